"""Matches the children of a side's node with the children of the base's node.

Syntax nodes have no identity across versions, so a match is inferred: first by a unique name, then by equal text, and
last by similar words among the children that are left. A matched child is keyed by its position in the base. A new
child is keyed by its content, so that the same addition on both sides gets the same key.
"""

from collections import Counter
from collections.abc import Hashable

from plait.core.textmerge.diff import Match, gaps, matches, spend
from plait.core.textmerge.grammars import is_preamble
from plait.core.textmerge.pieces import Piece

MIN_LIKENESS = 0.4
OTHER_KIND_WEIGHT = 0.75
MAX_COMPARISONS = 2_500


def identify(base: list[Piece], parent: Piece) -> dict[Hashable, Piece]:
    """Keys each child of `parent` by its position in `base`. A new child is keyed by what it is and what it follows."""
    side = parent.children
    spend(20 * len(side))
    known = _ancestors(base, side)
    keyed: dict[Hashable, Piece] = {}
    seen: Counter[Hashable] = Counter()
    after = -1
    for j, (child, label) in enumerate(zip(side, _labels(side), strict=True)):
        if j in known:
            after = known[j]
            keyed[after] = child
        else:
            # An import or a key is the same one wherever a side put it.
            unordered = child.is_import or parent.is_mapping or (child.name and parent.is_list)
            what = (child.name or label, None if unordered else after)
            seen[what] += 1
            keyed[what, seen[what]] = child
    return keyed


def _labels(pieces: list[Piece]) -> list[Hashable]:
    """A label to compare each piece by. A comment or an attribute, such as `#[test]`, includes the piece after it."""
    labels: list[Hashable] = []
    owner = b""
    for piece in reversed(pieces):
        if is_preamble(piece.node):
            labels.append((piece.normalised, owner))
        else:
            labels.append(piece.normalised)
            owner = piece.name or piece.normalised
    return labels[::-1]


def _ancestors(base: list[Piece], side: list[Piece]) -> dict[int, int]:
    """Maps positions in `side` to positions in `base`: by name, else by text, else by likeness."""
    named = _uniquely_named(base)
    found = {j: named[name] for name, j in _uniquely_named(side).items() if name in named}
    taken = set(found.values())
    same = matches(
        [i if i in taken else label for i, label in enumerate(_labels(base))],
        [found.get(j, label) for j, label in enumerate(_labels(side))],
    )
    found |= {j: i for i, j in same}
    for removed, added in gaps(same, len(base), len(side)):
        olds, news = [i for i in removed if i not in taken], [j for j in added if j not in found]
        if len(olds) * len(news) <= MAX_COMPARISONS:
            found |= {j: i for i, j in _alike(base, side, olds, news)}
    return found


def _uniquely_named(pieces: list[Piece]) -> dict[bytes, int]:
    counts = Counter(piece.name for piece in pieces)
    return {piece.name: i for i, piece in enumerate(pieces) if piece.name and counts[piece.name] == 1}


def _alike(base: list[Piece], side: list[Piece], olds: list[int], news: list[int]) -> list[Match]:
    """Pairs old and new children by likeness, best first. No pair may cross an earlier pair."""
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]
    spend(8 * len(olds) * len(news))
    scores = {(i, j): _likeness(base[i], side[j]) for i in olds for j in news}
    paired: list[Match] = []
    for i, j in sorted(scores, key=lambda pair: -scores[pair]):
        if scores[i, j] >= MIN_LIKENESS and all((i - k) * (j - m) > 0 for k, m in paired):
            paired.append((i, j))
    return paired


def _likeness(old: Piece, new: Piece) -> float:
    if old.normalised == new.normalised:
        return 1
    if old.kind != new.kind and any(child.is_block for child in new.children):
        return 0  # the new block may wrap the old piece, but is not a version of it
    shared = len(old.words & new.words)
    # Code mostly grows, so how much of the old survives counts for more than how much is new.
    overlap = (2 * shared / max(len(old.words), 1) + shared / max(len(new.words), 1)) / 3
    return overlap if old.kind == new.kind else overlap * OTHER_KIND_WEIGHT
