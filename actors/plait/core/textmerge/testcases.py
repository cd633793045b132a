"""Finds the tests in a source file, and what keeps them from running."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from plait.core.textmerge.frameworks import Framework
from plait.core.textmerge.grammars import child, is_preamble, parse, text_of, walk
from plait.core.textmerge.languages import language_of

if TYPE_CHECKING:
    from tree_sitter import Node


class FoundTest(NamedTuple):
    name: str
    node: "Node"
    body: "Node | None"

    def holds(self, position: int) -> bool:
        return self.node.start_byte <= position < max(self.node.end_byte, (self.body or self.node).end_byte)


@dataclass(frozen=True)
class Counts:
    """How often each test is defined, and how many skips apply to each."""

    tests: Counter[str] = field(default_factory=Counter)
    skips: Counter[str] = field(default_factory=Counter)


def framework_of(path: str) -> Framework | None:
    language = language_of(path)
    return language.tests if language else None


def find_tests(framework: Framework, root: "Node") -> list[FoundTest]:
    nodes = (node for node in walk(root) if node.type in framework.functions or node.type in framework.calls)
    named = ((node, _test_name(framework, node)) for node in nodes)
    return [FoundTest(name.decode(errors="replace"), node, _body(node)) for node, name in named if name]


def count_tests(path: str, text: bytes | None) -> Counts:
    found = Counts()
    framework = framework_of(path)
    if text is None or framework is None or (root := parse(path, text)) is None:
        return found
    tests = find_tests(framework, root)
    found.tests.update(test.name for test in tests)
    for match in re.finditer(framework.skip, text):
        start = match.end() - len(match[0].lstrip())
        node = root.descendant_for_byte_range(start, start + 1)
        if (node and not re.search("comment|string", node.type)) or match[0].startswith(b"//go:"):
            found.skips.update(_affected(node or root, tests))
    if focused := {test.name for test in tests if _is_focused(framework, test.node)}:
        found.skips.update(found.tests.keys() - focused)
    return found


def _is_focused(framework: Framework, test: "Node") -> bool:
    """Whether `test`, or its suite, switches all other tests off, as `it.only` does."""
    calls = (node for node in _outwards(test) if node.type in framework.calls)
    return any(re.match(framework.focus, _callee(call)) for call in calls)


def _affected(skip: "Node", tests: list[FoundTest]) -> list[str]:
    """The tests that `skip` applies to: the test that holds it, or else those of the nearest scope that has any."""
    if around := [test.name for test in tests if test.holds(skip.start_byte)]:
        return around[-1:]
    for scope in map(_marked_by, _outwards(skip)):
        if inside := [test.name for test in tests if scope.start_byte <= test.node.start_byte < scope.end_byte]:
            return inside
    return []


def _outwards(node: "Node | None") -> Iterator["Node"]:
    while node:
        yield node
        node = node.parent


def _marked_by(node: "Node") -> "Node":
    """The node that `node` applies to. That is the next item for a Rust attribute, and otherwise `node` itself."""
    if "comment" not in node.type:
        while is_preamble(node) and (following := node.next_named_sibling):
            node = following
    return node


def _test_name(framework: Framework, node: "Node") -> bytes | None:
    if macro := re.match(framework.macro, text_of(node)):
        return macro[1].strip(b'"')
    if node.type in framework.calls:
        arguments = re.match(framework.callee, _callee(node)) and child(node, "arguments")
        title = text_of(arguments.named_children[0]) if arguments and arguments.named_children else b""
        return title[1:-1] if title.startswith((b'"', b"'", b"`")) else None
    name = node
    while inner := name.child_by_field_name("name") or name.child_by_field_name("declarator"):
        name = inner
    marks = text_of(node)[: name.start_byte - node.start_byte] + b"".join(_preamble(node))
    is_test = name != node and (re.match(framework.name, text_of(name)) or re.search(framework.mark, marks))
    return text_of(name).strip(b"`") if is_test else None


def _preamble(node: "Node") -> Iterator[bytes]:
    """The attributes and doc comments before `node`."""
    before = node.prev_named_sibling
    while before and is_preamble(before):
        if "comment" not in before.type or text_of(before).startswith(b"/**"):
            yield text_of(before)
        before = before.prev_named_sibling


def _callee(call: "Node") -> bytes:
    return text_of(call.children[0])


def _body(test: "Node") -> "Node | None":
    """A test's body: the function's own, the block or function passed to a call, or the block after a macro."""
    given = child(test, "arguments") if "call" in test.type else None
    last = given.named_children[-1:] if given else []
    for holder in (test, *filter(None, [child(test, "block")]), *(node for each in last for node in walk(each))):
        if body := child(holder, "body") or child(holder, "function_body"):
            return child(body, "block") or body if body.type == "function_body" else body
    following = test.parent and test.parent.next_named_sibling
    return following if given and following and following.type == "compound_statement" else None
