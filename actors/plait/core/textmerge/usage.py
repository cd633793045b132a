"""What a statement does, as far as its syntax shows: the names that it reads and writes, and whether it can exit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import is_scope, text_of, walk
from plait.core.textmerge.languages import Language
from plait.core.textmerge.names import name_of

if TYPE_CHECKING:
    from tree_sitter import Node

Name = tuple[bytes, ...]  # `self.limits["rate"]` is (self, limits, rate)

NAME = re.compile(rb"""[@$]?[^\W\d]\w*(?:(?:\??\.|->|::)\w+|\[["'][\w-]+["']\])*""")
WRITING_KIND = re.compile(
    r"assignment|declarator$|_var_declaration|let_declaration|variable_declaration|(?:var|const)_spec"
    r"|update_expression|(?:inc|dec|delete|for|for_in)_statement|named_expression|as_pattern_target|range_clause"
)
CALL_KIND = re.compile(r"call|invocation")
TEST = re.compile(rb"""\w+[ (]\s*["'`]""")  # as in `it("adds", ...)`
# Calls that change their receiver even where their value is used, and calls that do not return.
MUTATOR = re.compile(rb"pop|shift|next|read|take|remove|insert|push|splice|setdefault|sort$|reverse$")
ENDS = re.compile(rb"(?i)(?:\w+\.)*(?:_?exit|abort|panic!?|bail!|fatal\w*|raise|fail|die)\b")


@dataclass(frozen=True)
class Usage:
    reads: frozenset[Name] = frozenset()
    writes: frozenset[Name] = frozenset()
    runs: bool = False  # a definition does not
    exits: bool = False

    def writes_what_is_used_by(self, other: "Usage") -> bool:
        used = other.reads | other.writes
        return any(name[: len(written)] == written[: len(name)] for written in self.writes for name in used)


def usage_of(language: Language, statement: "Node") -> Usage:
    """A call whose value is not used must be there for its effect, so it counts as writing all that it is given."""
    name = name_of(language, statement)
    if language.cascades:  # `margin` sets `margin-top` too
        return Usage(writes=frozenset([(b"%d" % _depth(statement), *name.split(b"-"))] if name else []))
    if _defines(statement) and (name or is_scope(statement) or TEST.match(text_of(statement))):
        return Usage()
    writes = {name for node in walk(statement) for name in _written(language, node)}
    return Usage(frozenset(_names(statement)), frozenset(writes), runs=True, exits=_exits(language, statement))


def _depth(node: "Node") -> int:
    return 1 + _depth(node.parent) if node.parent else 0


def _defines(node: "Node") -> bool:
    """Whether `node` ends in a function or a class that it does not run."""
    if is_scope(node) or not node.named_children:
        return is_scope(node)
    is_call = CALL_KIND.search(node.type) and not TEST.match(text_of(node))
    return not is_call and _defines(node.named_children[-1])


def _exits(language: Language, node: "Node") -> bool:
    is_exit = node.type in language.exits and "binary" not in node.type
    if is_exit or node.type.startswith("yield") or text_of(node).endswith(b")?"):
        return True
    if CALL_KIND.search(node.type) and ENDS.match(text_of(node)):
        return True
    return not is_scope(node) and any(_exits(language, each) for each in node.named_children)


def _written(language: Language, node: "Node") -> Iterator[Name]:
    if (WRITING_KIND.search(node.type) or text_of(node).endswith((b"++", b"--"))) and node.named_children:
        yield from _names(node.named_children[node.named_children[0].type == "mutable_specifier"])
    elif (CALL_KIND.search(node.type) or node.type == "binary") and (callee := next(_names(node), None)):
        if _is_discarded(language, node):
            yield from (name for name in _names(node) if name != callee)
        if callee[1:] and (_is_discarded(language, node) or MUTATOR.match(callee[-1])):
            yield callee[:-1]
        elif node.type == "binary" and _is_discarded(language, node):
            yield callee


def _is_discarded(language: Language, node: "Node") -> bool:
    parent = node.parent
    while parent and parent.type.startswith(("await", "try_expression")):
        parent = parent.parent
    return parent is not None and (parent.type == "expression_statement" or parent.type in language.blocks)


def _names(node: "Node") -> Iterator[Name]:
    """The names in `node`, each with its attributes, in the order of the text."""
    text = text_of(node)
    if "comment" in node.type or node.type.endswith("_content") or node.type == "string_fragment":
        return
    if NAME.fullmatch(text) and not node.type.endswith(("_start", "true", "false", "none", "null", "nil")):
        yield tuple(re.findall(rb"[\w-]*\w", text))
        return
    parts = [each for each in node.named_children if node.type != "keyword_argument" or each != node.children[0]]
    if CALL_KIND.search(node.type) and (callee := NAME.match(text)):  # some grammars have no node for `a.b` in `a.b()`
        yield tuple(re.findall(rb"[\w-]*\w", callee[0]))
        parts = [each for each in parts if each.end_byte > node.start_byte + callee.end()]
    for each in parts:
        yield from _names(each)
