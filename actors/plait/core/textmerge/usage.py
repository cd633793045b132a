"""What a statement does, as far as its syntax shows: the names that it reads and writes, and whether it can exit."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
RAISES = re.compile(rb"raise|throw|.*\)\?$", re.DOTALL)
ENDS = re.compile(rb"(?i)(?:\w+\.)*(?:_?exit|abort|panic!?|bail!|fatal\w*|raise|fail|die)\b")


@dataclass(frozen=True)
class Usage:
    reads: frozenset[Name] = frozenset()
    writes: frozenset[Name] = frozenset()
    may_write: frozenset[Name] = frozenset()  # all that is given to a call which is there for its effect
    runs: bool = False  # a definition does not
    calls: bool = False
    exits: int = 0  # how many ways it has to leave quietly, as with `return` or `break`
    raises: int = 0

    def since(self, earlier: Iterable["Usage"]) -> "Usage":
        """Without the reads and the exits of the statements that this one replaces."""
        new = self
        for old in earlier:
            exits, raises = max(new.exits - old.exits, 0), max(new.raises - old.raises, 0)
            new = replace(new, reads=new.reads - old.reads, exits=exits, raises=raises)
        return new


def overlap(these: frozenset[Name], those: frozenset[Name]) -> bool:
    """Whether a name of one set is a name of the other, or a part of it, as `a.b` is of `a`."""
    return any(one[: len(other)] == other[: len(one)] for one in these for other in those)


def usage_of(language: Language, statement: "Node") -> Usage:
    name = name_of(language, statement)
    if language.cascades:  # `margin` sets `margin-top` too
        return Usage(writes=frozenset([(b"%d" % _depth(statement), *name.split(b"-"))] if name else []))
    if _defines(statement) and (name or is_scope(statement) or TEST.match(text_of(statement))):
        return Usage()
    nodes, exits = list(walk(statement)), list(_exits(language, statement))
    calls = [node for node in nodes if CALL_KIND.search(node.type)]
    given = (name for call in calls if _is_discarded(language, call) for name in _given(call))
    raises = sum(bool(RAISES.match(text_of(node))) for node in exits)
    return Usage(
        reads=frozenset(_names(statement)),
        writes=frozenset(name for node in nodes for name in _written(language, node)),
        may_write=frozenset(given),
        runs=True,
        calls=bool(calls),
        exits=len(exits) - raises,
        raises=raises,
    )


def _depth(node: "Node") -> int:
    return 1 + _depth(node.parent) if node.parent else 0


def _defines(node: "Node") -> bool:
    """Whether `node` ends in a function or a class that it does not run."""
    if is_scope(node) or not node.named_children:
        return is_scope(node)
    is_call = CALL_KIND.search(node.type) and not TEST.match(text_of(node))
    return not is_call and _defines(node.named_children[-1])


def _exits(language: Language, node: "Node") -> Iterator["Node"]:
    is_exit = node.type in language.exits and "binary" not in node.type
    is_fatal = CALL_KIND.search(node.type) and ENDS.match(text_of(node))
    if is_exit or is_fatal or node.type.startswith("yield") or text_of(node).endswith(b")?"):
        yield node
    elif not is_scope(node):
        for each in node.named_children:
            yield from _exits(language, each)


def _written(language: Language, node: "Node") -> Iterator[Name]:
    is_append = node.type == "binary" and _is_discarded(language, node)  # Ruby's `list << item`
    if node.named_children and (is_append or WRITING_KIND.search(node.type) or text_of(node).endswith((b"++", b"--"))):
        is_mutable = node.named_children[0].type == "mutable_specifier"  # Rust's `let mut x`
        yield from _names(node.named_children[1 if is_mutable else 0])
    elif CALL_KIND.search(node.type) and len(callee := next(_names(node), ())) > 1:
        changes = _is_discarded(language, node) or MUTATOR.match(callee[-1])
        if changes and callee[:-1] not in ((b"self",), (b"this",)):
            yield callee[:-1]


def _given(call: "Node") -> list[Name]:
    """The receiver and the arguments."""
    callee, *arguments = list(_names(call)) or [()]
    return [*filter(None, [callee[:-1]]), *arguments]


def _is_discarded(language: Language, node: "Node") -> bool:
    parent = node.parent
    while parent and parent.type.startswith(("await", "try_expression")):
        parent = parent.parent
    return (
        parent is not None and parent.type in ("expression_statement", *language.blocks) and "if_s" not in parent.type
    )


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
