"""Which of a sibling's changes to a file an edit overlaps."""

from collections.abc import Iterator
from enum import Enum
from typing import Literal, NamedTuple

from plait.core.textmerge.diff import at_most, gaps, matches, spend
from plait.core.textmerge.three_way import Edit, edits_of

MAX_STEPS = 3_000_000  # for one sibling's version


class Opaque(Enum):
    """A file with no lines to compare: it is binary, too large, or a link."""

    FILE = "file"


Version = str | Opaque | None  # None for no file


class Change(NamedTuple):
    before: Version
    after: Version


class Overlap(NamedTuple):
    """What the sibling did. `line` counts from 1, in the file as the sibling found it."""

    kind: Literal["changed", "created", "deleted", "opaque"]
    line: int = 0
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()


def overlaps(edit: Change, sibling: Change) -> list[Overlap]:
    """The sibling's hunks that the edit overlaps. The forks may differ, so both are diffed with `sibling.before`."""
    base, theirs = sibling
    if theirs is not Opaque.FILE and theirs in (base, edit.after):
        return []
    if edit.after is not Opaque.FILE and edit.after in (base, edit.before):
        return []
    if theirs is None:
        return [Overlap("deleted")]
    if not isinstance(base, Opaque) and not isinstance(theirs, Opaque) and not isinstance(edit.after, Opaque):
        old, new = _lines(base), _lines(theirs)
        with at_most(MAX_STEPS):
            hunks = list(edits_of(old, new, ours=False))
            if edit.after is not None:  # deleting the file overlaps every hunk
                mine = list(_hunks_of_edit(old, _lines(edit.before), _lines(edit.after)))
                spend(len(hunks) * len(mine))
                hunks = [hunk for hunk in hunks if any(_compete(hunk, own) for own in mine)]
            kind: Literal["changed", "created"] = "created" if base is None else "changed"
            return [Overlap(kind, h.start + 1, tuple(old[h.start : h.stop]), tuple(h.items)) for h in hunks]
    return [Overlap("opaque")]


def _compete(one: Edit[str], other: Edit[str]) -> bool:
    """Whether two different hunks change the same lines, or add lines in one place and so may define a name twice.

    Changes to neighbouring lines do not compete: git stops at them, but Plait's merge by line keeps both.
    """
    if (one.start, one.stop, one.items) == (other.start, other.stop, other.items):
        return False
    first, second = sorted((one, other), key=lambda hunk: (hunk.start, hunk.stop))
    return second.start < first.stop or first.competes_with(second)


def _hunks_of_edit(base: list[str], before: list[str], after: list[str]) -> Iterator[Edit[str]]:
    """The differences from `base` that this edit had a part in."""
    written, differences = [new for _, new in _diff(before, after)], _diff(base, after)
    spend(len(written) * len(differences))
    for old, new in differences:
        if any(_meet(new, part) for part in written):
            yield Edit(old.start, old.stop, after[new.start : new.stop], ours=True)


def _meet(one: range, other: range) -> bool:
    """Whether two ranges overlap. An empty range is where lines were removed, and meets the lines on both sides."""
    start, stop = max(one.start, other.start), min(one.stop, other.stop)
    return start < stop if one and other else start <= stop


def _diff(old: list[str], new: list[str]) -> list[tuple[range, range]]:
    return gaps(matches(old, new), len(old), len(new))


def _lines(version: Version) -> list[str]:
    return version.removesuffix("\n").split("\n") if version and isinstance(version, str) else []
