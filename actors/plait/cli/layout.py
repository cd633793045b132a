"""Laying out plain text: single lines, indented blocks, and columns that wide characters do not push apart."""

import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from plait.cli.output import harmless, is_terminal, visible

_QUOTE_MARGIN = re.compile(r" *[│>] ")
_HANGING = " " * 6  # deeper than any of Plait's own lines is indented


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(harmless(text[: limit * 10]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def indented(text: str, margin: str = "  ") -> str:
    return "\n".join((margin + line).rstrip(" ") for line in text.split("\n"))


def quoted(text: str, indent: str = "  ") -> str:
    """Quotes a model's or a command's text, behind a margin that none of Plait's own lines has."""
    return wrapped(indented(visible(text.replace("\r\n", "\n")), f"{indent}│ "))


def wrapped(text: str) -> str:
    """Wraps long lines for a terminal, keeping each continuation out of the first column.

    Text in the first column could pass for Plait's own. A wrapped quote continues behind ┆, so that the continuation is
    not mistaken for a new line of a command.
    """
    if not is_terminal(sys.stdout):
        return text
    width = shutil.get_terminal_size().columns

    def rows(line: str) -> str:
        margin = found[0] if (found := _QUOTE_MARGIN.match(line)) else ""
        onward, words = margin.replace("│", "┆") or _HANGING, line[len(margin) :].expandtabs(4)
        if _width(margin + words) <= width:
            return line
        return margin + f"\n{onward}".join(_rows(words, width - len(onward)))

    return "\n".join(map(rows, text.split("\n")))


def abridged(text: str, lines: int) -> str:
    """The head and the tail of a long text."""
    rows, half = text.rstrip("\n").split("\n"), lines // 2
    if len(rows) > lines + 1:
        rows[half:-half] = [f"[… {len(rows) - 2 * half} more lines …]"]
    return "\n".join(rows)


def paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def columns(rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> str:
    """Aligns rows of equal length. The columns numbered in `right` are right-aligned. Empty columns are dropped."""
    table = [[one_line(cell, 1000) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def padded(number: int, cell: str) -> str:
        padding = " " * (widths[number] - _width(cell))
        return padding + cell if number in right else cell + padding

    return "\n".join("  ".join(padded(n, cell) for n, cell in enumerate(row) if widths[n]).rstrip() for row in table)


def _rows(line: str, width: int) -> Iterator[str]:
    """Splits `line` into rows of at most `width` cells, after a space where possible. No character is dropped."""
    row, used = "", 0
    for word in re.findall(r"[^ ]+ ?| ", line):
        for piece in [word] if _width(word) <= width else word:
            if row and used + _width(piece) > width:
                yield row
                row, used = "", 0
            row, used = row + piece, used + _width(piece)
    yield row


def _width(text: str) -> int:
    """How many cells of a terminal `text` fills."""
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text if not unicodedata.combining(c))
