"""Finds the conflicts that git misses, because the two changes are on different lines.

Git merges two additions of one key, and puts a changelog entry under a release that was made meanwhile. Such a file is
turned into an ordinary conflict: each change that the fault depends on gets markers, and all else stays merged. A
change is to blame if the fault goes away without it.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from plait.core.textmerge.diff import at_most, gaps, matches, spend
from plait.core.textmerge.duplicates import duplicated
from plait.core.textmerge.grammars import MAX_PARSED_BYTES, is_binary
from plait.core.textmerge.headings import under_wrong_heading
from plait.core.textmerge.languages import MAX_STEPS

MAX_NAMED = 5


class Hunk(NamedTuple):
    """What each version has in place of the merged lines from `start` to `stop`."""

    start: int
    stop: int
    base: bytes
    ours: bytes
    theirs: bytes


@dataclass(frozen=True)
class HiddenConflict:
    kinds: list[str]  # such as "doubled: limits"
    lines: list[bytes]
    hunks: list[Hunk]

    def favouring(self, *, ours: bool) -> bytes:
        return _replaced(self.lines, {hunk: hunk.ours if ours else hunk.theirs for hunk in self.hunks})

    def marked(self, our_label: str, their_label: str) -> bytes:
        newline = b"\r\n" if self.lines[0].endswith(b"\r\n") else b"\n"

        def between_markers(hunk: Hunk) -> bytes:
            markers = f"<<<<<<< {our_label}", "||||||| the base", "=======", f">>>>>>> {their_label}"
            sides = hunk.ours, hunk.base, hunk.theirs, b""
            texts = (text + newline if text and not text.endswith(b"\n") else text for text in sides)
            return b"".join(marker.encode() + newline + text for marker, text in zip(markers, texts, strict=True))

        return _replaced(self.lines, {hunk: between_markers(hunk) for hunk in self.hunks})


def hidden_conflict(path: str, base: bytes, ours: bytes, theirs: bytes, merged: bytes) -> HiddenConflict | None:
    """The conflict in `merged`, a merge with no markers, if it has one."""

    def faults(text: bytes) -> set[tuple[str, bytes, bytes]]:
        twice = {("doubled", name, b"") for name in duplicated(path, ours, theirs, text)}
        moved = under_wrong_heading(path, base, ours, theirs, text)
        return twice | {("moved under another heading", heading, line) for line, heading in moved}

    if merged in (ours, theirs) or len(merged) > MAX_PARSED_BYTES or is_binary(merged):
        return None
    if not (found := faults(merged)):
        return None
    kinds = sorted({f"{kind}: {_shown(name) or 'none'}" for kind, name, _ in found})[:MAX_NAMED]
    lines = merged.splitlines(keepends=True)
    with at_most(4 * MAX_STEPS):
        to_blame = []
        for hunk in sorted([*_changes(theirs, lines, by_us=True), *_changes(ours, lines, by_us=False)]):
            spend(len(merged))
            if found - faults(_replaced(lines, {hunk: hunk.base})):
                to_blame.append(hunk)
        conflict = HiddenConflict(kinds, lines, to_blame)
        are_apart = all(one.stop <= other.start for one, other in pairwise(to_blame))
        if are_apart and not any(found & faults(conflict.favouring(ours=side)) for side in (True, False)):
            return conflict
    return HiddenConflict(kinds, lines, [Hunk(0, len(lines), base, ours, theirs)])


def _changes(other_side: bytes, merged: list[bytes], *, by_us: bool) -> list[Hunk]:
    """One side's changes, which are where the merge differs from the other side."""
    other = other_side.splitlines(keepends=True)
    found = []
    for old, new in gaps(matches(other, merged), len(other), len(merged)):
        before, after = b"".join(other[old.start : old.stop]), b"".join(merged[new.start : new.stop])
        found.append(Hunk(new.start, new.stop, before, *((after, before) if by_us else (before, after))))
    return found


def _replaced(lines: list[bytes], texts: dict[Hunk, bytes]) -> bytes:
    parts, done = [], 0
    for hunk, text in texts.items():
        parts += [*lines[done : hunk.start], text]
        done = hunk.stop
    return b"".join([*parts, *lines[done:]])


def _shown(name: bytes) -> str:
    """`name` on one line and with no comma, since commas separate the kinds of a conflict."""
    return " ".join(name.decode(errors="replace").replace(",", " ").split())[:80]
