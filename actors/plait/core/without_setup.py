"""Takes what `setup` did to a tracked file back out, when somebody has edited that file since.

Both are changes to the file as `setup` left it: the *undo* leads back to the file before `setup`, and the *edit* leads
to the file as it is now. Where only one of them changes a line, that one is taken, even beside a line of the other.
Where both do, the same is tried by words. An edit that has replaced most of `setup`'s words there stands as it is.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plait.core.textmerge.diff import at_most, gaps, matches

_MAX_STEPS = 20_000_000
_LINES, _WORDS = re.compile(rb"[^\n]*\n|[^\n]+"), re.compile(rb"[\w\x80-\xff]+|\s+|.")


class _Hunk(NamedTuple):
    start: int
    stop: int
    text: bytes
    is_undo: bool


def without_setup(before: bytes, after: bytes, now: bytes) -> bytes | None:
    """`now`, less the change from `before` to `after`. None if that change cannot be told from the later edit."""
    if now != before and b"\0" in before + after:
        return None
    with at_most(_MAX_STEPS):
        return _undone(before, after, now, _LINES)
    return None


def _undone(before: bytes, after: bytes, now: bytes, unit: re.Pattern[bytes]) -> bytes | None:
    items, result, done = unit.findall(after), list[bytes](), 0
    hunks = [*_hunks(items, unit.findall(before), is_undo=True), *_hunks(items, unit.findall(now), is_undo=False)]
    for group in _overlapping(hunks):
        start, stop = group[0].start, max(hunk.stop for hunk in group)
        undos, edits = [hunk for hunk in group if hunk.is_undo], [hunk for hunk in group if not hunk.is_undo]
        undone, edited = (_applied(items, start, stop, side) for side in (undos, edits))
        of_setup = _covered(undos)
        remaining = of_setup - _covered(edits)
        text: bytes | None
        if not edits:
            text = undone
        elif not remaining and all(hunk.text and hunk.text in edited for hunk in undos):  # undone already
            text = edited
        elif start == stop:  # the edit adds to the place from which `setup` deleted
            text = undone + edited
        elif unit is _LINES:
            text = _undone(undone, b"".join(items[start:stop]), edited, _WORDS)
        else:
            kept, written = (sum(items[index].isalnum() for index in each) for each in (remaining, of_setup))
            text = edited if of_setup and 2 * kept < max(written, 1) else None
        if text is None:
            return None
        result += [*items[done:start], text]
        done = stop
    return b"".join([*result, *items[done:]])


def _hunks(old: Sequence[bytes], new: Sequence[bytes], *, is_undo: bool) -> Iterator[_Hunk]:
    for gone, added in gaps(matches(old, new), len(old), len(new)):
        yield _Hunk(gone.start, gone.stop, b"".join(new[added.start : added.stop]), is_undo)


def _overlapping(hunks: list[_Hunk]) -> list[list[_Hunk]]:
    """The hunks in order, grouped where they share an item or add in one place."""
    groups: list[list[_Hunk]] = []
    reached = -1
    for hunk in sorted(hunks):
        if not (groups and (hunk.start < reached or hunk[:2] == groups[-1][-1][:2])):
            groups.append([])
        groups[-1].append(hunk)
        reached = max(reached, hunk.stop)
    return groups


def _applied(items: Sequence[bytes], start: int, stop: int, hunks: list[_Hunk]) -> bytes:
    parts = []
    for hunk in hunks:
        parts += [*items[start : hunk.start], hunk.text]
        start = hunk.stop
    return b"".join([*parts, *items[start:stop]])


def _covered(hunks: list[_Hunk]) -> set[int]:
    return {index for hunk in hunks for index in range(hunk.start, hunk.stop)}
