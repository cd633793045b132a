"""Finds what two sequences share, by patience diff, and bounds the work spent on one file.

The bound counts steps, not seconds, so that a busy machine finds the same merges.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from difflib import SequenceMatcher
from itertools import pairwise

Match = tuple[int, int]

# A stretch with no unique item to anchor on takes quadratic time. Past this many pairs it counts as rewritten.
MAX_COMPARISONS = 40_000


def matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Match]:
    """The positions of the items that both sequences share, ascending in both."""
    spend(4 * (len(old) + len(new)))
    head = shared_head(old, new)
    tail = shared_head(old[head:][::-1], new[head:][::-1])
    middle = _anchored(old[head : len(old) - tail], new[head : len(new) - tail])
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(old) - back, len(new) - back) for back in range(tail, 0, -1)),
    ]


def gaps(found: Sequence[Match], old_length: int, new_length: int) -> list[tuple[range, range]]:
    """The stretches of both sequences that lie between their matches."""
    fence = [(-1, -1), *found, (old_length, new_length)]
    between = ((range(i + 1, k), range(j + 1, m)) for (i, j), (k, m) in pairwise(fence))
    return [(old, new) for old, new in between if old or new]


def shared_head(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    """How many items both sequences begin with."""
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _anchored(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Match]:
    if not old or not new:
        return []
    if len(old) * len(new) <= MAX_COMPARISONS:
        spend(sum(map(Counter(new).__getitem__, old)))
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        return [(i + step, j + step) for i, j, size in blocks for step in range(size)]
    in_new = _unique_positions(new)
    anchors = _longest_ascending([(i, in_new[item]) for item, i in _unique_positions(old).items() if item in in_new])
    if not anchors:
        return []
    between = [
        (a.start + i, b.start + j)
        for a, b in gaps(anchors, len(old), len(new))
        for i, j in matches(old[a.start : a.stop], new[b.start : b.stop])
    ]
    return sorted(anchors + between)


def _unique_positions(items: Sequence[Hashable]) -> dict[Hashable, int]:
    counts = Counter(items)
    return {item: i for i, item in enumerate(items) if counts[item] == 1}


def _longest_ascending(pairs: list[Match]) -> list[Match]:
    tops: list[Match] = []
    previous: dict[Match, Match | None] = {}
    for pair in pairs:
        pile = bisect_left(tops, pair[1], key=lambda top: top[1])
        previous[pair] = tops[pile - 1] if pile else None
        tops[pile : pile + 1] = [pair]
    chain = tops[-1:]
    while chain and (link := previous[chain[-1]]):
        chain.append(link)
    return chain[::-1]


_steps_left: ContextVar[int] = ContextVar("steps_left")


class _Exhausted(Exception):
    pass


@contextmanager
def at_most(steps: int) -> Iterator[None]:
    """Leaves the block early once it has spent that many steps, each about a microsecond's work."""
    token = _steps_left.set(steps)
    try:
        with suppress(_Exhausted):
            yield
    finally:
        _steps_left.reset(token)


def spend(steps: int) -> None:
    left = _steps_left.get() - steps
    if left < 0:
        raise _Exhausted
    _steps_left.set(left)
