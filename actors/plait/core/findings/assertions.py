"""Says whether a new test asserts anything. In doubt it does, since a helper that Plait cannot see may assert."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from plait.core.findings.suites import ASSERTION, TestCase, without_constants
from plait.core.textmerge.grammars import text_of, walk

if TYPE_CHECKING:
    from tree_sitter import Node

# Assertions by other names: those of tape, AVA and node:assert, snapshots, and what panics in Rust.
_OTHER_ASSERTION = re.compile(
    rb"(?i)\b(?:t|tap|is)\.(?!log|skip|parallel|run|helper|cleanup|tempdir|setenv|end|plan|pass)\w+\(|equals?\w*[(!]"
    rb"|\b(?:ok|match|eq|same)[(!]|snap|golden|\.unwrap|\?[;.]"
)
_IN_HEADING = re.compile(
    rb"(?i)@Test\(.*expected\w* *=|should_panic|raises|ExpectedException|//\s*(?:unordered )?output:"
)
_ONLY_THAT_IT_EXISTS = re.compile(
    rb"""(?m)^(?:self\.)?assert(?:True)?[ (]+(?:hasattr|callable)\(.*|^expect\(typeof [\w.]+\)\.\w+\(.function.*"""
)
_ASSIGNED = re.compile(rb"(?m)^\s*(?:(?:const|let|var|val) )?\$?(\w+) *:?=(?!=)")
_CALLED = re.compile(rb"(?<![\w.])((?:self\.|this\.|\$this->)?)(\w+)(?:\.\w+)?!?\(")
_HANDS_ON = re.compile(rb"(?<!\.)[(,] *(?:t|done|self)[,)]")  # to a helper, which can then fail the test
_IMPORT = re.compile(
    rb"(?ms)^from (\S+) import (\(.*?\)|[^\n]*)|^(?:import|const|var|let|use) [^;\n{]*(?:\{.*?\})?[^;\n]*"
)
_OF_TESTS = re.compile(rb"(?i)(?<!unit)(?<!py)(?<!vi)(?<!node:)test|helper|support|common|spec|['\" ]\.?[./]*utils?\b")
_DEFINITION = re.compile(r"function|method|class|macro_definition|variable_declarator")


def asserts(test: TestCase, under_test: Collection[bytes]) -> bool:
    """`under_test` are the names that the changed code defines. A call of its `check_age` asserts nothing."""
    code = without_constants(_ONLY_THAT_IT_EXISTS.sub(b"", b"\n".join(test.lines)))
    if _has_assertion(code, under_test) or _HANDS_ON.search(code) or _IN_HEADING.search(heading(test) + test.source):
        return True
    root = test.found.node
    while root.parent:
        root = root.parent
    defined = dict(definitions(root))
    return _calls_helper(code, under_test, defined, _imported_helpers(text_of(root)) | _parameters(test))


def heading(test: TestCase) -> bytes:
    """The decorators or attributes that stand before a test's own node."""
    found, before = b"", test.found.node.prev_named_sibling
    while before and before.type in ("decorator", "attribute_item"):
        found, before = text_of(before) + found, before.prev_named_sibling
    return found


def definitions(root: "Node") -> Iterator[tuple[bytes, "Node"]]:
    """The functions and classes, each with its name."""
    for node in walk(root):
        if _DEFINITION.search(node.type) and not re.search("call|invocation", node.type):
            name = node.child_by_field_name("name") or node.child_by_field_name("declarator")
            value = node.child_by_field_name("value")
            if name and (node.type != "variable_declarator" or (value and _DEFINITION.search(value.type))):
                yield text_of(name), node


def _has_assertion(code: bytes, under_test: Collection[bytes]) -> bool:
    plain = {*under_test, *_ASSIGNED.findall(code)}
    rest = re.sub(rb"\w+", lambda word: b"x" if word[0] in plain and b"assert" not in word[0] else word[0], code)
    return bool(ASSERTION.search(rest) or _OTHER_ASSERTION.search(rest))


def _calls_helper(code: bytes, under_test: Collection[bytes], defined: dict[bytes, "Node"], unseen: set[bytes]) -> bool:
    """Follows the calls of what the file defines. `unseen` are the helpers that other files define."""
    pending = _CALLED.findall(code)
    for receiver, name in pending:
        if node := defined.pop(name, None):
            if _has_assertion(inner := without_constants(text_of(node)), under_test):
                return True
            pending += (call for call in _CALLED.findall(inner) if call[1] != name)
        elif name not in under_test and (receiver or name in unseen):
            return True
    return False


def _imported_helpers(text: bytes) -> set[bytes]:
    imports = (found for found in _IMPORT.finditer(text) if _OF_TESTS.search(b" " + (found[1] or found[0])))
    return {name for found in imports for name in re.findall(rb"\w+", found[2] or found[0])}


def _parameters(test: TestCase) -> set[bytes]:
    """A fixture may be a function that asserts."""
    parameters = test.found.node.child_by_field_name("parameters")
    names = re.findall(rb"\w+", text_of(parameters)) if parameters else []
    return {name for name in names if re.search(rb"(?<![\w.])%s\(" % name, test.source)}
