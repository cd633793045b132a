"""Which child of the base each child of a side descends from."""

from collections import Counter
from collections.abc import Iterator

from plait.textmerge.diff import Match, gaps, matches
from plait.textmerge.pieces import Piece

MIN_LIKENESS = 0.4
MAX_COMPARISONS = 2_500


def ancestors(base: list[Piece], side: list[Piece]) -> dict[int, int]:
    """Maps positions in `side` to positions in `base`: by name, else by text, else by likeness."""
    named = _uniquely_named(base)
    found = {j: named[name] for name, j in _uniquely_named(side).items() if name in named}
    taken = set(found.values())
    old = [i if i in taken else piece.gist for i, piece in enumerate(base)]
    new = [found.get(j, piece.gist) for j, piece in enumerate(side)]
    same = matches(old, new)
    found |= {j: i for i, j in same}
    for removed, added in gaps(same, len(base), len(side)):
        olds, news = [i for i in removed if i not in taken], [j for j in added if j not in found]
        if len(olds) * len(news) <= MAX_COMPARISONS:
            found |= {j: i for i, j in _alike(base, side, olds, news)}
    return found


def _uniquely_named(pieces: list[Piece]) -> dict[bytes, int]:
    counts = Counter(piece.name for piece in pieces)
    return {piece.name: i for i, piece in enumerate(pieces) if piece.name and counts[piece.name] == 1}


def _alike(base: list[Piece], side: list[Piece], olds: list[int], news: list[int]) -> Iterator[Match]:
    """Pairs the most alike first, then what lies before them and what lies after."""
    if len(olds) == len(news) == 1:
        yield olds[0], news[0]
        return
    scores = {(i, j): _likeness(base[i], side[j]) for i in olds for j in news}
    paired: list[Match] = []
    for i, j in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[i, j] >= MIN_LIKENESS and all((i - k) * (j - m) > 0 for k, m in paired):
            paired.append((i, j))
    yield from paired


def _likeness(old: Piece, new: Piece) -> float:
    if old.kind != new.kind:
        return 0
    shared = len(old.words & new.words)
    # Code mostly grows, so how much of the old survives counts for more than how much is new.
    return (2 * shared / max(len(old.words), 1) + shared / max(len(new.words), 1)) / 3
