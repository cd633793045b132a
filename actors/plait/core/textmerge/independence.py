"""Decides whether two changes to one file are independent, so that the check alone may accept a merge of them.

A check that passes says little about lines that it never runs. That does no harm where the sides add whole definitions,
imports, keys, keyword parameters or prose, since those mean the same in any order. Statements do not. So each side is
reduced to its `Edit`s: where each one is, what it rewrites, which names it reads and writes, and whether it can exit.
Two changes are independent if no edit of one meets an edit of the other. What is not understood is dependent.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from posixpath import basename

from plait.core.textmerge.diff import at_most, gaps, matches, spend
from plait.core.textmerge.duplicates import PLAIN_DEFINITION
from plait.core.textmerge.grammars import is_preamble, is_scope
from plait.core.textmerge.languages import MAX_STEPS, is_prose, language_of
from plait.core.textmerge.matching import identify
from plait.core.textmerge.notebooks import programs
from plait.core.textmerge.pieces import Piece, whole
from plait.core.textmerge.usage import Usage, overlap, usage_of

# The way down from the root of the base, as an index among the children at each level. 2.5 is between 2 and 3.
Position = tuple[float, ...]
ROOT = (0.0,)

# Lists whose order means nothing, by their kind of node, and by the name that they are assigned to.
UNORDERED_KIND = re.compile(r"enum|export_clause|^set$|^selectors$")
UNORDERED_NAME = re.compile(rb"__all__|__slots__|.*(?:dependencies|requires?)")
UNORDERED_FILE = re.compile(r"\..*ignore|.*requirements.*\.(?:txt|in)")
# A branch that one constant selects, whatever branches come before it.
CASE_KIND = re.compile(r"case|_arm$|^when|switch_(?:section|rule|block_statement_group)")
CONSTANT_CASE = re.compile(rb"""(?:case |when )?[\w.:"'/-]+?\s*(?::\s|=>|->|\n)""")
ALTERNATIVE = re.compile(r"elif|els[ei]|except|catch|rescue|finally|decorator")


@dataclass(frozen=True)
class Edit:
    """What one side did to one statement, key or definition. `scope` is the function or class around it.

    The reads and exits in `usage` are only those that the edit brought.
    """

    scope: Position
    position: Position
    text: bytes
    usage: Usage
    is_key: bool

    def meets(self, other: "Edit") -> bool:
        return self != other and (self._disturbs(other) or other._disturbs(self))

    def _disturbs(self, other: "Edit") -> bool:
        mine, yours = self.usage, other.usage
        is_inside = self.position[-1].is_integer() and other.position[: len(self.position)] == self.position
        if is_inside and (self.is_key or not other.is_key or other.position[-1].is_integer()):
            return True
        if self.scope != other.scope:
            return False
        if overlap(mine.writes, yours.reads | yours.writes):
            return True
        if mine.exits and yours.runs and other.position >= self.position:
            return True
        # Elsewhere the base says which edit runs first. Here that is a guess, so even a possible effect counts.
        touches = self.position[:-1] == other.position[:-1] and abs(self.position[-1] - other.position[-1]) < 1
        is_cut_off = mine.raises and (yours.calls or yours.raises)
        return touches and bool(is_cut_off or overlap(mine.may_write, yours.reads))


def are_independent(path: str, base: bytes, ours: bytes, theirs: bytes) -> bool:
    """`base` is empty if both sides added the file."""
    if is_prose(path) and not ours.startswith(b"#!"):
        return True
    with at_most(MAX_STEPS), suppress(RecursionError):
        if (language := language_of(path)) is None:
            return all(_only_defines(path, base.splitlines(), side.splitlines()) for side in (ours, theirs))
        if language.has_cells:
            return are_independent(*programs(base, ours, theirs))
        old, mine, yours = (whole(path, text) for text in (base, ours, theirs))
        if mine and yours and (old or not base):
            my_edits, your_edits = (list(_Walk(side, old, ROOT).edits(old, side, ROOT)) for side in (mine, yours))
            spend(len(my_edits) * len(your_edits))
            return not any(one.meets(other) for one, other in product(my_edits, your_edits))
    return False


@dataclass(frozen=True)
class _Walk:
    """Descends into one side. `unit` is the innermost statement or key so far, which any edit inside it rewrites."""

    unit: Piece
    old_unit: Piece | None
    unit_position: Position
    statement: "_Walk | None" = None  # around `unit`, if that is a key
    scope: Position = ()

    def edits(self, old: Piece | None, new: Piece, position: Position) -> Iterator[Edit]:
        if old and (old.body == new.body or (_is_inert(old) and _is_inert(new))):
            return
        if old and not (old.kind == new.kind and old.children and new.children):
            yield from self._edits()
            return
        walk = replace(self, scope=position) if is_scope(new.node) else self
        earlier = old.children if old else []
        removed, added, last = dict(enumerate(earlier)), [], -1
        for key, child in identify(earlier, new).items():
            if isinstance(key, int) and key > last:
                last, inner, before = key, (*position, float(key)), removed.pop(key)
                yield from walk._enter(new, before, child, inner).edits(before, child, inner)
            elif not _is_inert(child):
                added.append(walk._enter(new, None, child, (*position, last + 0.5)))
        for each in added:
            yield from each._edits(*removed.values())
        for index, child in removed.items():
            if old and not _is_inert(child):
                edit, *_ = walk._enter(old, child, child, (*position, float(index)))._edits()
                yield edit
                if edit.usage.runs:  # it may have been wrapped or moved, and then what follows it has no certain place
                    is_moved = any(each.unit.normalised == child.normalised for each in added)
                    yield replace(edit, position=(*position, -0.5 if is_moved else index + 0.5), usage=Usage(exits=1))

    def _enter(self, parent: Piece, old: Piece | None, child: Piece, position: Position) -> "_Walk":
        is_new_argument = old is None and parent.is_list and "argument" in parent.kind  # `Placement` guards its place
        is_unordered = parent.is_list and UNORDERED_NAME.fullmatch(self.unit.name or b"")
        if is_new_argument or is_unordered or _is_key(parent, child):
            return _Walk(child, old, position, self.statement or self, self.scope)
        is_statement = parent.is_block and "sequence" not in parent.kind
        if parent.kind in ("if_statement", "try_statement"):  # its condition belongs to the whole
            is_statement = bool(ALTERNATIVE.match(child.kind))
        return _Walk(child, old, position, None, self.scope) if is_statement or is_scope(parent.node) else self

    def _edits(self, *replaced: Piece) -> Iterator[Edit]:
        unit, statement = self.unit, self.statement
        usage = _usage(unit).since(_usage(each) for each in (self.old_unit, *replaced) if each)
        if statement or (unit.node.parent and is_scope(unit.node.parent) and not unit.is_block):
            usage = Usage(reads=usage.reads)  # a key, or a part of a signature
        elif not self.old_unit and (ALTERNATIVE.match(unit.kind) or CASE_KIND.search(unit.kind)):
            usage = replace(usage, runs=True, exits=1)  # one branch keeps the next from running
        yield Edit(self.scope, self.unit_position, unit.normalised, usage, is_key=statement is not None)
        if statement and self.scope:  # a new argument may change the value that its statement hands to the next
            *block, index = statement.unit_position
            yield Edit(self.scope, (*block, index + 0.5), b"", Usage(may_write=_usage(statement.unit).writes), True)


def _usage(piece: Piece) -> Usage:
    spend(len(piece.text))
    return usage_of(piece.language, piece.node)


def _is_inert(piece: Piece) -> bool:
    """Whether `piece` does nothing when it runs: an import, a comment, a docstring or a bracket."""
    is_docstring = piece.kind == "expression_statement" and [c.kind for c in piece.children] == ["string"]
    is_mark = piece.kind in ("(", ")", "keyword_separator", "pass_statement")
    return piece.is_import or is_preamble(piece.node) or is_docstring or is_mark


def _is_key(parent: Piece, child: Piece) -> bool:
    """Whether `child` is found by its name, and not by its place among its siblings."""
    if CASE_KIND.search(child.kind) and not is_scope(child.node):
        return bool(CONSTANT_CASE.match(child.body))
    if not parent.is_list:
        return child.kind in child.language.keyed and parent.is_mapping and not child.language.cascades
    if "parameter" in parent.kind:
        has_default = b"=" in child.body or child.kind == "keyword_parameter"
        return has_default and child.kind not in child.language.positional
    is_spread = child.body.startswith((b"*", b".."))
    return not is_spread and bool(child.name or UNORDERED_KIND.search(parent.kind) or "shorthand" in child.kind)


def _only_defines(path: str, base: list[bytes], side: list[bytes]) -> bool:
    """Whether a side of a file with no grammar only adds whole definitions, keys and comments."""
    if UNORDERED_FILE.fullmatch(basename(path)):
        return not any(line.startswith(b"!") for line in set(side) - set(base))  # an exception depends on its place
    for removed, added in gaps(matches(base, side), len(base), len(side)):
        lines = [line for line in side[added.start : added.stop] if not re.match(rb"\s*(?:[#;})]|//|end$|$)", line)]
        if removed or not all(line[:1].isspace() or PLAIN_DEFINITION.match(line) for line in lines):
            return False
        if lines and lines[0][:1].isspace():  # it continues a definition that was there
            return False
    return True
