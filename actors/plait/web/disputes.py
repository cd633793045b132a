"""Finds the rows that a conflict is about, in the diffs of its two sides."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain, groupby
from typing import NamedTuple

from plait.core.wording.reasons import counted
from plait.web.diffs import Row

CONTEXT = 3  # rows on either side of a disputed one
LONG_RUN = 40  # consecutive changed rows; a shorter run is easy to read whole


class _Edit(NamedTuple):
    """`rows` replace the base's lines from `start` up to, and without, `end`."""

    start: int
    end: int
    rows: list[Row]

    @property
    def content(self) -> tuple[int, int, list[str]]:
        return self.start, self.end, [row.text for row in self.rows]


def mark(rows: Sequence[Row], other: Sequence[Row]) -> None:
    """Git's rule: two edits conflict if they overlap or touch, unless they are the same. Both diffs have one base."""
    theirs, first = list(_edits(other)), 0
    for edit in _edits(rows):
        while first < len(theirs) and theirs[first].end < edit.start:
            first += 1
        last = first
        while last < len(theirs) and theirs[last].start <= edit.end:
            last += 1
        touching = [each.content for each in theirs[first:last]]
        if touching and edit.content not in touching:
            for row in edit.rows:
                row.disputed = True


def excerpt(rows: Sequence[Row]) -> list[Row]:
    """The disputed rows with their context, and a row for each stretch that is left out. With none, all rows."""
    near = {place + step for place, row in enumerate(rows) if row.disputed for step in range(-CONTEXT, CONTEXT + 1)}
    kept: list[Row] = []
    for is_near, group in groupby(enumerate(rows), lambda each: each[0] in near):
        part = [row for _, row in group]
        changed = sum(row.kind in ("added", "removed") for row in part)
        is_kept = is_near or not near or len(part) <= CONTEXT
        kept += part if is_kept else [Row("hunk", [("", f"{counted(changed, 'changed line')} not in dispute")])]
    return kept


def _edits(rows: Sequence[Row]) -> Iterator[_Edit]:
    """A run of lines that was rewritten one for one is taken line by line, so that a large one is not all marked."""
    line = 1  # the base's next line
    for is_changed, group in groupby((row for row in rows if row.old or row.new), lambda row: row.kind != "same"):
        run = list(group)
        if not is_changed:
            line = run[-1].old + 1
            continue
        for removed, added in _aligned(run):
            if len(removed) == len(added):
                yield from (_Edit(old.old, old.old + 1, [old, new]) for old, new in zip(removed, added, strict=True))
            else:
                yield _Edit(line, line + len(removed), removed + added)
            line += len(removed)


def _aligned(run: list[Row]) -> list[tuple[list[Row], list[Row]]]:
    """Splits a long run into removed rows and the rows that replace them, by the words that both sides have."""
    removed, added = ([row for row in run if row.kind == kind] for kind in ("removed", "added"))
    if len(run) < LONG_RUN:
        return [(removed, added)]
    old, new = ([re.findall(r"\w+", row.text) for row in side] for side in (removed, added))
    shared = set(chain(*old)) & set(chain(*new))
    before, after = ([tuple(word for word in words if word in shared) for words in side] for side in (old, new))
    return [(removed[a:b], added[c:d]) for _, a, b, c, d in SequenceMatcher(None, before, after).get_opcodes()]
