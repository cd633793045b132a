"""Merges by syntax tree, which sees two new arguments where a line merge sees one call rewritten twice.

The merge recurses over three versions of a node. If only one side changed the node, that side wins. Otherwise
`identify` gives each child a key that is the same in all three versions, the lists of keys are merged like lines, and
each surviving child is merged in turn. If that fails, the node's text is merged by line. No edit of either side may be
dropped silently: where both cannot be kept, `Unmergeable` is raised.
"""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from plait.core.textmerge.by_line import LineMerge
from plait.core.textmerge.diff import matches, shared_head
from plait.core.textmerge.documentation import both_wordings
from plait.core.textmerge.exits import goes_last, hands_over
from plait.core.textmerge.grammars import is_preamble
from plait.core.textmerge.layout import Merged, join, join_block, join_list
from plait.core.textmerge.matching import identify
from plait.core.textmerge.pieces import Piece
from plait.core.textmerge.three_way import Unmergeable, is_one_sided, merge_sequences, pick

Keys = list[Hashable]
Children = dict[Hashable, Piece]

# If one side put brackets around a list, they must enclose the other side's new items too.
BRACKETS = {"(": -1, ")": 1}


@dataclass(frozen=True)
class TreeMerge:
    """Where both sides insert in one place, the fields say which goes first: among list items, and among lines."""

    our_items_first: bool
    our_lines_first: bool

    def merge(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        """Raises `Unmergeable` unless every edit of both sides can be kept. `base` is None if both added the piece."""
        if base is None:
            return self._unite(ours, theirs)
        if is_one_sided(base.body, ours.body, theirs.body):
            return pick(base.lead, ours.lead, theirs.lead) + pick(base.body, ours.body, theirs.body)
        if base.kind == ours.kind == theirs.kind and base.children and ours.children and theirs.children:
            with suppress(Unmergeable):
                return self._merge_children(base, ours, theirs)
        try:
            return LineMerge(self.our_lines_first, prose=base.is_text).merge(base.text, ours.text, theirs.text)
        except Unmergeable:
            return both_wordings(base, ours, theirs, ours_first=self.our_lines_first)

    def _unite(self, ours: Piece, theirs: Piece) -> bytes:
        """Merges a piece that both sides added. Apart from equal pieces, only mappings and their wrappers can merge."""
        if ours.body == theirs.body:
            return ours.text
        if ours.kind != theirs.kind or not (ours.children and theirs.children):
            raise Unmergeable
        if ours.kind in ours.language.wrappers and len(ours.children) == len(theirs.children):
            with suppress(Unmergeable):
                return join(
                    [self._merge_child(None, *pair) for pair in zip(ours.children, theirs.children, strict=True)]
                )
        if ours.is_mapping:
            return self._merge_children(None, ours, theirs)
        raise Unmergeable

    def _merge_children(self, base: Piece | None, ours: Piece, theirs: Piece) -> bytes:
        earlier = base.children if base else []
        old: Children = dict(enumerate(earlier))
        mine, yours = identify(earlier, ours), identify(earlier, theirs)
        pieces = mine | yours
        keys = merge_sequences(list(old), list(mine), list(yours), partial(self._settle, ours, pieces))

        counts = Counter(keys)
        for key, piece in (*mine.items(), *yours.items()):
            if key in old and not counts[key] and piece.normalised != old[key].normalised:
                raise Unmergeable  # one side edited what the other deleted
            if key in old and counts[key] and (counts[key] > 1 or key not in mine or key not in yours):
                raise Unmergeable  # one side moved what the other moved elsewhere or deleted

        first = {key: i for i, key in reversed(list(enumerate(keys)))}
        merged = [
            self._merge_child(old.get(key), mine.get(key), yours.get(key))
            for i, key in enumerate(keys)
            if i == first[key] or not _is_needed_once(ours, pieces[key])
        ]
        return join_list(merged, base, ours, theirs) if ours.is_list else join_block(merged, ours, theirs)

    def _merge_child(self, base: Piece | None, ours: Piece | None, theirs: Piece | None) -> Merged:
        if ours and theirs:
            separator = pick(base.separator if base else b"", ours.separator, theirs.separator)
            return Merged(ours, self.merge(base, ours, theirs), separator)
        (added,) = filter(None, (ours, theirs))
        return Merged(added, added.text, added.separator)

    def _settle(self, parent: Piece, pieces: Children, base: Keys, ours: Keys, theirs: Keys) -> Keys:
        if not (parent.is_list or parent.is_block):
            raise Unmergeable
        base = [key for key in base if key in ours or key in theirs or key not in pieces]  # the rest moved away
        if base:
            return _after_deletions(base, ours, theirs)
        ours_first = self.our_items_first
        if not parent.is_list:
            mine, yours = ([pieces[key] for key in keys] for keys in (ours, theirs))
            if hands_over(mine, yours):
                return _interleave(parent, pieces, ours[:-1], theirs)
            if hands_over(yours, mine):
                return _interleave(parent, pieces, theirs[:-1], ours)
            only_mine = [pieces[key] for key in ours if key not in theirs]
            only_yours = [pieces[key] for key in theirs if key not in ours]
            ours_first = self.our_lines_first != (goes_last(only_mine) and not goes_last(only_yours))
        return _interleave(parent, pieces, *((ours, theirs) if ours_first else (theirs, ours)))


def _after_deletions(base: Keys, ours: Keys, theirs: Keys) -> Keys:
    """Settles a stretch where one side only deleted, and the other only deleted or only inserted."""
    old = set(base)
    for deleter, other in ((ours, theirs), (theirs, ours)):
        survivors = set(deleter)
        if survivors < old and (set(other) < old or set(other) > old):
            return [key for key in other if key in survivors or key not in old]
    raise Unmergeable


def _interleave(parent: Piece, pieces: Children, first: Keys, second: Keys) -> Keys:
    """Combines two insertions in one place. Their common start, and whatever is needed only once, is not repeated."""
    head = shared_head(first, second)
    shared = [(i, j) for i, j in matches(first, second) if i < head or _is_needed_once(parent, pieces[first[i]])]
    keys: Keys = []
    i = j = 0
    for k, m in [*shared, (len(first), len(second))]:
        keys += sorted(first[i:k] + second[j:m], key=lambda key: BRACKETS.get(pieces[key].kind, 0))
        keys += first[k : k + 1]
        i, j = k + 1, m + 1
    return keys


def _is_needed_once(parent: Piece, piece: Piece) -> bool:
    """Whether one copy is enough if both sides add `piece`: yes for an import or a definition, no for a call."""
    if is_preamble(piece.node):
        return b"\n" in piece.lead  # a comment at the end of a line belongs to that line
    is_once = parent.is_list or bool(piece.name) or piece.is_import or piece.kind in piece.language.exits
    return is_once or not piece.node.is_named
