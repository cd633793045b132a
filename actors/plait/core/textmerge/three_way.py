"""The three-way merge of any sequences: lines, tokens or the children of a syntax node.

Each side is diffed against the base, which gives edits to ranges of the base. Edits that overlap, or that compete for
one place, form a group. If only one side changed a group, or both changed it alike, the result is clear. For any other
group, the caller's `settle` decides.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from plait.core.textmerge.diff import gaps, matches

T = TypeVar("T", bound=Hashable)

Settle = Callable[[list[T], list[T], list[T]], list[T]]
"""Merges the base, ours and theirs of a stretch that both sides edited, or raises `Unmergeable`."""


class Unmergeable(Exception):
    """The two sides cannot both be kept."""


@dataclass(frozen=True)
class Edit(Generic[T]):
    """One side put `items` in place of `base[start:stop]`."""

    start: int
    stop: int
    items: list[T]
    ours: bool

    def competes_with(self, later: "Edit[T]") -> bool:
        """Whether both edits insert in one place, or one inserts next to a deletion that it may belong to."""
        inserts = [edit.start == edit.stop for edit in (self, later)]
        return self.stop == later.start and (all(inserts) or (any(inserts) and not (self.items and later.items)))

    def is_repeated_by(self, other: "Edit[T]") -> bool:
        """Whether this is an insertion that the other side also made, at an edge of a larger edit."""
        size = len(self.items)
        return (self.start == self.stop == other.start and other.items[:size] == self.items) or (
            self.start == self.stop == other.stop and other.items[-size:] == self.items
        )


def pick(base: T, ours: T, theirs: T) -> T:
    """The version that changed; ours, if both did."""
    return theirs if ours == base else ours


def is_one_sided(base: object, ours: object, theirs: object) -> bool:
    """Whether `pick` would lose nothing."""
    return base in (ours, theirs) or ours == theirs


def merge_sequences(base: Sequence[T], ours: Sequence[T], theirs: Sequence[T], settle: Settle[T]) -> list[T]:
    """Applies both sides' edits. Unlike in git, edits that are merely adjacent do not conflict."""
    edits = [*edits_of(base, ours, ours=True), *edits_of(base, theirs, ours=False)]
    edits.sort(key=lambda edit: (edit.start, edit.stop))
    merged: list[T] = []
    done = 0
    for group in _overlapping(edits):
        start, stop = group[0].start, max(edit.stop for edit in group)
        old = list(base[start:stop])
        mine, yours = (_apply(base, start, stop, [e for e in group if e.ours is side]) for side in (True, False))
        merged += base[done:start]
        merged += (yours if mine == old else mine) if is_one_sided(old, mine, yours) else settle(old, mine, yours)
        done = stop
    return [*merged, *base[done:]]


def edits_of(base: Sequence[T], side: Sequence[T], *, ours: bool) -> Iterator[Edit[T]]:
    for old, new in gaps(matches(base, side), len(base), len(side)):
        yield Edit(old.start, old.stop, list(side[new.start : new.stop]), ours)


def _overlapping(edits: list[Edit[T]]) -> list[list[Edit[T]]]:
    groups: list[list[Edit[T]]] = []
    reach = -1
    for i, edit in enumerate(edits):
        neighbours = edits[max(i - 1, 0) : i + 2]
        if any(other.start < other.stop and edit.is_repeated_by(other) for other in neighbours):
            continue
        if edit.start < reach or (groups and groups[-1][-1].competes_with(edit)):
            groups[-1].append(edit)
        else:
            groups.append([edit])
        reach = max(reach, edit.stop)
    return groups


def _apply(base: Sequence[T], start: int, stop: int, edits: list[Edit[T]]) -> list[T]:
    items: list[T] = []
    for edit in edits:
        items += [*base[start : edit.start], *edit.items]
        start = edit.stop
    return [*items, *base[start:stop]]
