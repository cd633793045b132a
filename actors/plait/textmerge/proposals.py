"""Proposes whole-file merges for a file that git could not merge."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from plait.textmerge.by_line import LineMerge
from plait.textmerge.by_tree import TreeMerge
from plait.textmerge.grammars import MAX_PARSED_BYTES, is_binary, is_prose, parse
from plait.textmerge.pieces import Piece
from plait.textmerge.soundness import Soundness
from plait.textmerge.weave import Clash, pick


class Frame(NamedTuple):
    """A file with its edges set apart, so that the first and the last line merge like any other."""

    bom: bytes
    body: bytes
    tail: bytes


def candidates(path: str, base: bytes, ours: bytes, theirs: bytes) -> list[bytes]:
    """Up to six distinct merges that keep both sides' work, likeliest first. `base` is empty if both added the file.

    Our additions precede theirs in the first and follow them in the second, in every file alike.
    There are none for a binary file, or for one too large to parse.
    """
    if any(is_binary(text) or len(text) >= MAX_PARSED_BYTES for text in (base, ours, theirs)):
        return []
    newline = b"\r\n" if b"\r\n" in ours else b"\n"
    boms, bodies, tails = zip(*(_frame(text, newline) for text in (base, ours, theirs)), strict=True)
    merges = []
    for method in _methods(path, *bodies):
        with suppress(Clash, RecursionError):
            merges.append(pick(*boms) + re.sub(rb"\A\r?\n", b"", method()) + pick(*tails))
    if not merges:
        return []
    return list(filter(Soundness(path, base, ours, theirs).holds_for, dict.fromkeys(merges)))


def _frame(text: bytes, newline: bytes) -> Frame:
    content = text.removeprefix(BOM_UTF8)
    body = content.rstrip(b"\r\n")
    return Frame(text.removesuffix(content), body and newline + body, content.removeprefix(body))


def _methods(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[Callable[[], bytes]]:
    trees = [
        Piece(root, text, 0, len(text.rstrip()))
        for text in (base, ours, theirs)
        if (root := parse(path, text)) and not root.has_error
    ]
    if len(trees) == 3:
        old, mine, yours = trees
        for items, lines in ((True, True), (False, False), (False, True), (True, False)):
            yield partial(
                TreeMerge(our_items_first=items, our_lines_first=lines).merge, old if base else None, mine, yours
            )
    for ours_first in (True, False):
        yield partial(LineMerge(ours_first, is_prose(path)).merge, base, ours, theirs)
