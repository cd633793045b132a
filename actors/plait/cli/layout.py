"""Laying out plain text: single lines, indented blocks, and columns that wide characters do not push apart."""

import unicodedata
from collections.abc import Iterable, Sequence

from plait.cli.output import harmless


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(harmless(text[: limit * 10]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def indented(text: str, margin: str = "  ") -> str:
    return "\n".join((margin + line).rstrip(" ") for line in text.split("\n"))


def abridged(text: str, lines: int) -> str:
    """The head and the tail of a long text."""
    rows, half = text.rstrip("\n").split("\n"), lines // 2
    if len(rows) > lines + 1:
        rows[half:-half] = [f"[… {len(rows) - 2 * half} more lines …]"]
    return "\n".join(rows)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def columns(rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Aligns rows of equal length. The columns numbered in `right` hold figures; an empty one takes no room."""
    table = [[one_line(cell, 1000) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def padded(number: int, cell: str) -> str:
        padding = " " * (widths[number] - _width(cell))
        return padding + cell if number in right else cell + padding

    return "\n".join("  ".join(padded(n, cell) for n, cell in enumerate(row) if widths[n]).rstrip() for row in table)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
