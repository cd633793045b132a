"""Proposes whole-file merges for a file that git could not merge."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from plait.core.textmerge.by_line import LineMerge
from plait.core.textmerge.by_tree import TreeMerge
from plait.core.textmerge.effort import at_most
from plait.core.textmerge.grammars import is_binary, is_prose, parse
from plait.core.textmerge.pieces import Piece
from plait.core.textmerge.soundness import Soundness
from plait.core.textmerge.weave import Clash, pick

MAX_BYTES = 400_000
MAX_STEPS = 4_000_000


class Frame(NamedTuple):
    """A file with its edges set apart, so that the first and the last line merge like any other."""

    bom: bytes
    body: bytes
    tail: bytes


def candidates(path: str, base: bytes, ours: bytes, theirs: bytes) -> list[bytes]:
    """Up to six distinct merges that keep both sides' work, likeliest first. `base` is empty if both added the file.

    Our additions precede theirs in the first and follow them in the second, in every file alike.
    There are none for a binary file, or for one larger than `MAX_BYTES`.
    """
    if any(is_binary(text) or len(text) > MAX_BYTES for text in (base, ours, theirs)):
        return []
    newline = b"\r\n" if b"\r\n" in ours else b"\n"
    boms, bodies, tails = zip(*(_frame(text, newline) for text in (base, ours, theirs)), strict=True)
    merges = []
    for method in (_by_tree(path, *bodies), _by_line(path, *bodies)):
        # What clashes in one order clashes in all.
        with at_most(MAX_STEPS), suppress(Clash, RecursionError):
            for body in method:
                merges.append(pick(*boms) + re.sub(rb"\A\r?\n", b"", body) + pick(*tails))
    if not merges:
        return []
    return list(filter(Soundness(path, base, ours, theirs).holds_for, dict.fromkeys(merges)))


def _frame(text: bytes, newline: bytes) -> Frame:
    content = text.removeprefix(BOM_UTF8)
    body = content.rstrip(b"\r\n")
    return Frame(text.removesuffix(content), body and newline + body, content.removeprefix(body))


def _by_tree(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    old, mine, yours = (_whole(path, text) for text in (base, ours, theirs))
    if mine and yours and (old or not base):
        for items, lines in ((True, True), (False, False), (False, True), (True, False)):
            yield TreeMerge(our_items_first=items, our_lines_first=lines).merge(old, mine, yours)


def _by_line(path: str, base: bytes, ours: bytes, theirs: bytes) -> Iterator[bytes]:
    for ours_first in (True, False):
        yield LineMerge(ours_first, is_prose(path)).merge(base, ours, theirs)


def _whole(path: str, text: bytes) -> Piece | None:
    root = parse(path, text)
    return Piece(root, text, 0, len(text.rstrip())) if text and root and not root.has_error else None
