"""Merges a comment or a docstring that both sides reworded. Such text does not run, so both wordings can be kept."""

import re

from plait.core.textmerge.by_line import LINE
from plait.core.textmerge.pieces import Piece
from plait.core.textmerge.three_way import Unmergeable, merge_sequences, pick
from plait.core.textmerge.tokens import words

DELIMITED = re.compile(rb'(?s)([rRuU]?"{3}|/\*+)(.*?)(\s*(?:"{3}|\*/))')
# A comment that a tool reads, such as `# type: int` or `//go:build`. It can have only one value.
DIRECTIVE = re.compile(rb"#!|\W*[\w.-]+(?::| ?=)")


def both_wordings(base: Piece, ours: Piece, theirs: Piece, *, ours_first: bool) -> bytes:
    """Keeps both sides' wordings. Raises `Unmergeable` unless all three are documentation on lines of their own."""
    versions = (base, ours, theirs)
    if not all(_is_documentation(piece) and b"\n" in piece.lead for piece in versions):
        raise Unmergeable

    def both(old: list[bytes], mine: list[bytes], yours: list[bytes]) -> list[bytes]:
        if words(b"".join(old)) - (words(b"".join(mine)) | words(b"".join(yours))):
            raise Unmergeable  # both replaced one word, such as a version or a default
        first, second = (mine, yours) if ours_first else (yours, mine)
        return first + [line for line in second if line not in first or not line.strip()]

    parts = [found for piece in versions if (found := DELIMITED.fullmatch(piece.body))]
    if not parts and "comment" in ours.kind and not any(DIRECTIVE.match(piece.body) for piece in versions):
        return ours.lead + ours.margin.join(both([base.body], [ours.body], [theirs.body]))
    if len(parts) < len(versions):
        raise Unmergeable
    # With a break before it, the text after the opening quotes is a line like any other.
    old, mine, yours = (LINE.findall(ours.margin + part[2]) for part in parts)
    text = b"".join(merge_sequences(old, mine, yours, both)).removeprefix(ours.margin)
    return ours.lead + pick(*(part[1] for part in parts)) + text + pick(*(part[3] for part in parts))


def _is_documentation(piece: Piece) -> bool:
    statement = piece.node.parent
    is_docstring = piece.kind == "string" and statement is not None and statement.type == "expression_statement"
    return is_docstring or "comment" in piece.kind
