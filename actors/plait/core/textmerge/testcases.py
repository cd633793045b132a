"""Finds the tests in a source file, and what keeps them from running."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import field_text, is_preamble, language_of, parse, text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node


@dataclass(frozen=True)
class Framework:
    """How a language's test runners recognise a test, and how one is switched off."""

    test_name: Callable[["Node"], bytes | None]
    skip: re.Pattern[bytes]


@dataclass(frozen=True)
class Census:
    """How often each test is defined, and how many skips bear on each."""

    tests: Counter[str] = field(default_factory=Counter)
    skips: Counter[str] = field(default_factory=Counter)


def census(path: str, text: bytes | None) -> Census:
    found = Census()
    framework = FRAMEWORKS.get(language_of(path))
    if text is None or framework is None or (root := parse(path, text)) is None:
        return found
    tests = {node: name.decode(errors="replace") for node in walk(root) if (name := framework.test_name(node))}
    found.tests.update(tests.values())
    for match in framework.skip.finditer(text):
        node = root.descendant_for_byte_range(match.start(), match.start() + 1)
        if (node and not re.search("comment|string", node.type)) or match[0].startswith(b"//go:"):
            found.skips.update(_affected(node or root, tests))
    if focused := {name for node, name in tests.items() if framework is JAVASCRIPT and _is_focused(node)}:
        found.skips.update(found.tests.keys() - focused)
    return found


def _is_focused(test: "Node") -> bool:
    """In JavaScript, `only` on a test or on its suite switches all the others off."""
    calls = (node for node in _outwards(test) if node.type == "call_expression")
    return any(re.match(rb"\w+\.only\b|f(?:it|describe)$", field_text(call, "function")) for call in calls)


def _affected(skip: "Node", tests: dict["Node", str]) -> list[str]:
    """A skip bears on the tests of the nearest thing around it that has any."""
    for scope in _outwards(skip):
        if scope.type == "attribute_item":  # in Rust it stands beside what it marks
            scope = _attributed(scope)
        if inside := [tests[node] for node in walk(scope) if node in tests]:
            return inside
    return []


def _outwards(node: "Node | None") -> Iterator["Node"]:
    while node:
        yield node
        node = node.parent


def _attributed(node: "Node") -> "Node":
    while is_preamble(node) and (following := node.next_named_sibling):
        node = following
    return node


def _name(node: "Node") -> bytes:
    return field_text(node, "name")


def _python_test(node: "Node") -> bytes | None:
    return _name(node) if node.type == "function_definition" and _name(node).startswith(b"test") else None


def _go_test(node: "Node") -> bytes | None:
    is_function = node.type in ("function_declaration", "method_declaration")
    return _name(node) if is_function and _name(node).startswith((b"Test", b"Fuzz", b"Example")) else None


def _java_test(node: "Node") -> bytes | None:
    if node.type != "method_declaration":
        return None
    annotated = re.search(rb"@[\w.]*Test", text_of(node.children[0]))
    return _name(node) if annotated or _name(node).startswith(b"test") else None


def _rust_test(node: "Node") -> bytes | None:
    if node.type == "function_item":
        before = node.prev_named_sibling
        while before and is_preamble(before):
            if re.match(rb"#\[[\w:]*test\b", text_of(before)):
                return _name(node)
            before = before.prev_named_sibling
    return None


def _javascript_test(node: "Node") -> bytes | None:
    if node.type != "call_expression":
        return None
    callee, arguments = node.children[0], node.children[-1].named_children
    is_test = re.match(rb"[xf]?(?:it|test|specify)(?:\.(?!describe|step)|$)", text_of(callee))
    return text_of(arguments[0])[1:-1] if is_test and arguments and "string" in arguments[0].type else None


JAVASCRIPT = Framework(
    _javascript_test,
    re.compile(
        rb"\b(?:x(?:it|test|describe)\(|(?:it|test|describe|suite|this|t)\.(?:skip|todo|fixme|fail)|skip: *true)"
    ),
)
FRAMEWORKS: dict[str | None, Framework] = {
    "python": Framework(
        _python_test,
        re.compile(
            rb"(?<=@)(?:skip|xfail|expectedFailure)|\b(?:pytest|mark|unittest)\.(?:skip|xfail|importorskip|expectedF)"
            rb"|\b[sS]kipTest\b|\b__test__ *= *False"
        ),
    ),
    "javascript": JAVASCRIPT,
    "typescript": JAVASCRIPT,
    "tsx": JAVASCRIPT,
    "rust": Framework(_rust_test, re.compile(rb"#\[(?:ignore|cfg_attr\(.*\bignore\b|cfg\((?:any\(\)|false)\))")),
    "go": Framework(_go_test, re.compile(rb"\.Skip(?:f|Now)?\(|//go:build ignore")),
    "java": Framework(
        _java_test, re.compile(rb"@[\w.]*(?:Disabled|Ignore\b)|\bassume(?:True|False|That)\(|enabled *= *false")
    ),
}
