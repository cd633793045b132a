"""Proposes whole-file merges for a file that git could not merge, and drops those that are not worth checking.

No rule about text can tell whether a merge is right; only the project's check can. So this package makes a few
*candidates* that each keep all of both sides' work, by syntax tree and by line, with the insertions in either order.
`Soundness` drops the candidates that are visibly broken, and the Merger checks the rest. It is always safe to give no
candidate, and never safe to give one that loses an edit.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from plait.core.textmerge.by_line import LineMerge
from plait.core.textmerge.by_tree import TreeMerge
from plait.core.textmerge.diff import at_most
from plait.core.textmerge.grammars import is_binary
from plait.core.textmerge.languages import MAX_BYTES, MAX_STEPS, is_prose, language_of
from plait.core.textmerge.notebooks import NotebookMerge, NotebookPiece
from plait.core.textmerge.pieces import whole
from plait.core.textmerge.soundness import Soundness
from plait.core.textmerge.three_way import Unmergeable, pick


class Frame(NamedTuple):
    """A file split into byte-order mark, body and final newlines, so that its first and last lines merge as usual."""

    bom: bytes
    body: bytes
    tail: bytes


def candidates(path: str, base: bytes, ours: bytes, theirs: bytes) -> list[bytes]:
    """Up to six distinct merges that keep both sides' work, likeliest first. `base` is empty if both added the file.

    In every file alike, the first merge tried puts our additions before theirs, and the second puts them after. A
    binary file, or one above its language's size limit, has no candidates.
    """
    language = language_of(path)
    limit = language.max_bytes if language else MAX_BYTES
    if any(is_binary(text) or len(text) > limit for text in (base, ours, theirs)):
        return []
    newline = b"\r\n" if b"\r\n" in ours else b"\n"
    boms, bodies, tails = zip(*(_frame(text, newline) for text in (base, ours, theirs)), strict=True)
    merges = []
    has_cells = language is not None and language.has_cells
    methods = [_by_cell] if has_cells else [_by_tree, _by_line]
    for method in methods:
        # If one order fails, the others would too, so the first failure ends the method.
        with at_most(MAX_STEPS), suppress(Unmergeable, RecursionError):
            for body in method(path, *bodies):
                merges.append(pick(*boms) + re.sub(rb"\A\r?\n", b"", body) + pick(*tails))
    if has_cells or not merges:  # `NotebookMerge` has already checked a notebook's soundness
        return list(dict.fromkeys(merges))
    return list(filter(Soundness(path, base, ours, theirs).holds_for, dict.fromkeys(merges)))


def _frame(text: bytes, newline: bytes) -> Frame:
    content = text.removeprefix(BOM_UTF8)
    body = content.rstrip(b"\r\n")
    return Frame(text.removesuffix(content), body and newline + body, content.removeprefix(body))


def _by_tree(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    old, mine, yours = (whole(path, text) for text in (base, ours, theirs))
    if mine and yours and (old or not base):
        for items, lines in ((True, True), (False, False), (False, True), (True, False)):
            yield TreeMerge(our_items_first=items, our_lines_first=lines).merge(old, mine, yours)


def _by_cell(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    old, mine, yours = (whole(path, text, NotebookPiece) for text in (base, ours, theirs))
    if mine and yours and (old or not base):
        for ours_first in (True, False):
            yield NotebookMerge(ours_first, ours_first, candidates).notebook(old, mine, yours)


def _by_line(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    for ours_first in (True, False):
        yield LineMerge(ours_first, is_prose(path)).merge(base, ours, theirs)
