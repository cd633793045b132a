"""Merges by syntax tree, which sees two new arguments where lines see one rewritten call."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from plait.textmerge.by_line import merge_lines
from plait.textmerge.layout import join_list
from plait.textmerge.lineage import ancestors
from plait.textmerge.pieces import Piece
from plait.textmerge.weave import Clash, is_one_sided, pick, weave

# Nodes whose children commas separate.
LISTS = {
    *("argument_list", "arguments", "parameters", "formal_parameters", "parameter_list", "type_parameters"),
    *("list", "tuple", "set", "array", "array_expression", "array_initializer", "flow_sequence", "literal_value"),
    *("dictionary", "object", "object_pattern", "inline_table", "flow_mapping", "field_initializer_list"),
    *("named_imports", "export_clause", "use_list", "enum_variant_list"),
}
# Nodes that hold any number of statements, members or entries.
BLOCKS = {
    *("module", "program", "source_file", "document", "block", "statement_block", "statement_list"),
    *("class_body", "interface_body", "constructor_body", "declaration_list", "field_declaration_list"),
    *("table", "block_mapping", "block_sequence", "object_type", "import_spec_list", "decorated_definition"),
    *("if_statement", "try_statement", "switch_body", "match_block", "jsx_opening_element"),
}


@dataclass(frozen=True)
class TreeMerge:
    """Where both sides add in one place, which goes first: among the items of a list, and among lines."""

    our_items_first: bool
    our_lines_first: bool

    def merge(self, base: Piece, ours: Piece, theirs: Piece) -> bytes:
        """Raises `Clash` unless every edit of both sides can be kept."""
        if is_one_sided(base.text, ours.text, theirs.text):
            return pick(base.text, ours.text, theirs.text)
        if is_one_sided(base.body, ours.body, theirs.body):
            return pick(base.lead, ours.lead, theirs.lead) + pick(base.body, ours.body, theirs.body)
        if base.kind == ours.kind == theirs.kind and base.children and ours.children and theirs.children:
            with suppress(Clash):
                return self._merge_children(base, ours, theirs)
        return merge_lines(base.text, ours.text, theirs.text, ours_first=self.our_lines_first, prose=base.is_text)

    def _merge_children(self, base: Piece, ours: Piece, theirs: Piece) -> bytes:
        old: dict[Hashable, Piece] = dict(enumerate(base.children))
        mine, yours = _identify(base, ours), _identify(base, theirs)
        keys = weave(list(old), list(mine), list(yours), partial(self._settle, base, mine | yours))
        kept = set(keys)
        for key, piece in (*mine.items(), *yours.items()):
            if key not in kept and (key not in old or piece.body.split() != old[key].body.split()):
                raise Clash  # one side edited what the other deleted
        if any(count > 1 and key in old for key, count in Counter(keys).items()):
            raise Clash  # both moved one child, to different places

        merged = [
            (mine.get(key) or yours[key], self._merge_child(old.get(key), mine.get(key), yours.get(key)))
            for key in dict.fromkeys(keys)
        ]
        if base.kind in LISTS:
            return join_list(merged, base, ours, theirs)
        return b"".join(text + piece.comma for piece, text in merged)

    def _merge_child(self, base: Piece | None, ours: Piece | None, theirs: Piece | None) -> bytes:
        if base and ours and theirs:
            return self.merge(base, ours, theirs)
        if base or (ours and theirs and ours.body.split() != theirs.body.split()):
            raise Clash
        return next(piece.text for piece in (ours, theirs) if piece)

    def _settle(
        self,
        parent: Piece,
        pieces: dict[Hashable, Piece],
        base: list[Hashable],
        ours: list[Hashable],
        theirs: list[Hashable],
    ) -> list[Hashable]:
        if base or parent.kind not in LISTS | BLOCKS:
            raise Clash
        ours_first = self.our_items_first if parent.kind in LISTS else self.our_lines_first
        return ours + theirs if ours_first else theirs + ours


def _identify(base: Piece, side: Piece) -> dict[Hashable, Piece]:
    """Keys a side's children so that two sides' keys are equal only for one and the same thing."""
    known = ancestors(base.children, side.children)
    keyed: dict[Hashable, Piece] = {}
    seen: Counter[Hashable] = Counter()
    after = -1
    for j, child in enumerate(side.children):
        if j in known:
            after = known[j]
            keyed[after] = child
        else:
            seen[label := (after, child.gist)] += 1
            keyed[label, seen[label]] = child
    return keyed
