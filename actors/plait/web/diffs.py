"""Reads git's diff into files and numbered rows.

A reviewer must see every file, so this parser refuses nothing, which no library offers. pygit2's `Diff.parse_diff`
refuses an empty new file, and a renamed or binary file with a space in its name. unidiff refuses any path that holds
" b/". Both refuse a conflict's long diff, which the journal stores with its middle cut out.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from plait.web.syntax import Piece, coloured

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@ ?(.*)")
_FACT = re.compile(r"^(rename from|rename to|new file mode|deleted file mode|old mode|new mode) (.*)", re.MULTILINE)
_KINDS: dict[str, Literal["added", "removed", "same"]] = {"+": "added", "-": "removed", " ": "same"}
_SPECIAL = {"120000": "link", "160000": "submodule"}


class Row(Struct, omit_defaults=True):
    """`old` and `new` are line numbers. `by` is the subtask that wrote the row, where several wrote the file."""

    kind: Literal["added", "removed", "same", "hunk", "note"]
    pieces: list[Piece]
    old: int = 0
    new: int = 0
    by: str = ""
    disputed: bool = False  # the other side of a conflict changes these lines too

    @property
    def text(self) -> str:
        return "".join(text for _, text in self.pieces)


class FileDiff(Struct):
    """`note` says in words what the rows cannot: that the file is new, renamed or binary."""

    path: str
    old_path: str
    note: str
    added: int
    removed: int
    rows: list[Row]


def parse(diff: str) -> list[FileDiff]:
    return [_file(part) for part in re.split(r"(?:\A|(?<=\n))diff --git ", diff)[1:]]


def with_colour(path: str, rows: Sequence[Row]) -> list[Row]:
    """Each side of each hunk is coloured by itself, so that an open quote on one does not spill into the other."""
    result = [replace(row) for row in rows]
    for _, hunk in groupby(result, lambda row: row.kind == "hunk"):
        lines = list(hunk)
        for changed in ("removed", "added"):
            side = [row for row in lines if row.kind in (changed, "same")]
            if changed == "added" or any(row.kind == changed for row in side):
                for row, pieces in zip(side, coloured([row.text for row in side], path=path), strict=True):
                    row.pieces = pieces
    return result


def _file(part: str) -> FileDiff:
    heading, mark, body = part.removesuffix("\n").partition("\n@@ ")
    names, facts = heading.partition("\n")[0], dict(_FACT.findall(heading))
    # Without a rename, the first line has the same name twice. A name may hold spaces, so take the second half.
    path = _unquoted(facts["rename to"]) if "rename to" in facts else _unquoted(names[len(names) // 2 + 1 :])[2:]
    old_path = _unquoted(facts["rename from"]) if "rename from" in facts else path
    rows = list(_rows(f"@@ {body}".split("\n"))) if mark else []
    added, removed = (sum(row.kind == kind for row in rows) for kind in ("added", "removed"))
    return FileDiff(path, old_path, _note(facts, "\nBinary files " in heading, rows), added, removed, rows)


def _note(facts: dict[str, str], is_binary: bool, rows: Sequence[Row]) -> str:
    mode = facts.get("new file mode") or facts.get("deleted file mode") or ""
    noun = _SPECIAL.get(mode) or ("binary file" if is_binary else "file" if rows else "empty file")
    parts = []
    if "rename from" in facts:
        unchanged = "" if rows or is_binary else ", with the same content"
        parts.append(f"renamed from {_unquoted(facts['rename from'])}{unchanged}")
    if mode:
        parts.append(f"{'new' if 'new file mode' in facts else 'deleted'} {noun}")
    elif is_binary:
        parts.append("binary file changed")
    if "100755" in (facts.get("new mode"), facts.get("new file mode")):
        parts.append("made executable")
    elif "old mode" in facts:
        parts.append("no longer executable")
    if _changes_line_ends(rows):
        parts.append("line ends changed")
    return "; ".join(parts)


def _changes_line_ends(rows: Sequence[Row]) -> bool:
    """The page does not show a carriage return at a line's end, so such lines would look unchanged."""
    removed = {row.text for row in rows if row.kind == "removed"}
    added = (row.text for row in rows if row.kind == "added")
    return any((text[:-1] if text.endswith("\r") else f"{text}\r") in removed for text in added)


def _rows(lines: list[str]) -> Iterator[Row]:
    old = new = 0
    for line in lines:
        mark, pieces = line[:1], [("", line[1:])]
        if hunk := _HUNK.match(line):
            old, new = int(hunk[1]), int(hunk[2])
            yield Row("hunk", [("", hunk[3])])
        elif kind := _KINDS.get(mark):
            has_old, has_new = kind != "added", kind != "removed"
            yield Row(kind, pieces, old if has_old else 0, new if has_new else 0)
            old, new = old + has_old, new + has_new
        else:
            yield Row("note", [("", line.removeprefix("\\ "))])


def _unquoted(name: str) -> str:
    """Git writes an unusual name as a C string."""
    if not name.startswith('"'):
        return name
    return codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace")
