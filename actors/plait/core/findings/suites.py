"""Says which files hold tests, and describes each test so that two versions of it can be compared."""

import re
from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from plait.core.findings.changes import FILE, Version
from plait.core.textmerge.frameworks import NEVER
from plait.core.textmerge.grammars import field_text, parse, text_of
from plait.core.textmerge.languages import LANGUAGES
from plait.core.textmerge.testcases import FoundTest, count_tests, find_tests, framework_of

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_FILES = dict.fromkeys(language.tests.files for language in LANGUAGES if language.tests)
_TEST_FILE = re.compile("|".join([*_TEST_FILES, r"_(test|spec)\.\w+$|(^|/)(conftest\.py|tests\.rs)$"]))

ASSERTION = re.compile(
    rb"(?i)assert|expect|should|raise|throw|reject|warns|verify|require|check|fail|panic|fatal|error"
    rb"|refute|must_|wont_"
)
_ALWAYS_TRUE = re.compile(
    rb"(?im)(?:self\.)?(?:assert(?:\.ok|[._]?(?:is)?true|!)?|expect_true|require|check)"
    rb"[ (]+(?:true|1)\b(?= *[),;\r\n]|$)"
    rb"|expect\(true\)(?:\.|->)\w+(?: \w+)?[( ]true\)?"
    rb"|(?:self\.)?assert[._]?\w*eq\w*!?\((.{1,200}), *\1\)|assert (.{1,200}) == \2\s*$"
    rb"|expect\((.{1,200})\)\.to(?:Be|Equal)\(\3\)"
)
# A `try` whose failure is thrown away.
_SWALLOWED = re.compile(
    rb"(?s)\btry:(?:(?!\bexcept\b).){1,2000}except(?: (?:AssertionError|\w{0,4}Exception)\b[\w ]*)?:\s*(?:pass|\.\.\.)"
    rb"|\btry \{(?:(?!\bcatch\b).){1,2000}catch *(?:\((?:\w+|(?:AssertionError|Throwable) \w+)\) *)?\{\s*\}"
)
_NAMED_SKIP = re.compile(rb"(?m)^(?!pytestmark\b)(\w+) = pytest\.mark\.(?:skip|xfail)")
_NO_HELPER = {b"print", b"println", b"log", b"Log", b"Logf", b"len", b"str", b"repr", b"skip", b"return"}


class TestCase(NamedTuple):
    path: str
    name: str
    source: bytes
    lines: tuple[bytes, ...]  # the lines of the test's body, without comments
    words: Counter[bytes]
    calls: frozenset[bytes]
    asserts: bool
    skips: int
    found: FoundTest


def is_test(path: str) -> bool:
    """Whether a test runner would take a file of that name."""
    return bool((framework := framework_of(path)) and re.search(framework.files, path))


def belongs_to_tests(path: str) -> bool:
    """Whether the file is a test, or a helper or fixture for tests."""
    return bool(_TEST_FILE.search(path))


def has_tests(version: Version | None) -> bool:
    if version is None or not version.mode.startswith(FILE):
        return False
    if (framework := framework_of(version.path)) and framework.inline != NEVER:
        return bool(re.search(framework.mark, version.content or b""))
    return is_test(version.path)


def tests_in(version: Version | None) -> list[TestCase]:
    """The tests that a runner would find."""
    return [test for test in written_tests(version) if _is_collected(test.found.node)] if has_tests(version) else []


def written_tests(version: Version | None) -> list[TestCase]:
    """All that its author meant as a test, whatever the name of its file or its class."""
    if not (version and (framework := framework_of(version.path))):
        return []
    text = version.content or b""
    if (framework.inline != NEVER and not has_tests(version)) or (root := parse(version.path, text)) is None:
        return []
    may_skip = re.search(framework.skip, text) or re.search(framework.focus, text)
    skips = count_tests(version.path, _with_marks_spelled_out(text)).skips if may_skip else Counter()
    found = find_tests(framework, root)
    return [_describe(version.path, test, skips[test.name]) for test in found if not _is_nested(test.node)]


def without_constants(code: bytes) -> bytes:
    """The code without its strings, and without the assertions that cannot fail."""
    return re.sub(rb'"[^"\n]*"|\'[^\'\n]*\'', b"", _SWALLOWED.sub(b"", _ALWAYS_TRUE.sub(b"", code)))


def _with_marks_spelled_out(text: bytes) -> bytes:
    """Inlines each pytest skip that is kept in a variable, so that it counts only for the tests that use it."""
    for name in _NAMED_SKIP.findall(text):
        text = re.sub(rb"(@|marks=|pytestmark = )%s\b" % name, rb"\1pytest.mark.skip", text)
    return _NAMED_SKIP.sub(rb"\1 = unused", text)


def scope_of(test: "Node") -> "Node | None":
    """The function or class around a Python test."""
    outer = test.parent if test.type == "function_definition" else None
    while outer and outer.type not in ("function_definition", "class_definition"):
        outer = outer.parent
    return outer


def _is_nested(test: "Node") -> bool:
    return (outer := scope_of(test)) is not None and outer.type == "function_definition"


def _is_collected(test: "Node") -> bool:
    """Python's runners pass over the classes that are not test classes."""
    outer = scope_of(test)
    return outer is None or b"Test" in field_text(outer, "name") or bool(field_text(outer, "superclasses"))


def _describe(path: str, test: FoundTest, skips: int) -> TestCase:
    body = test.body or test.node.children[-1]  # a test call may pass its function by name
    code = bytearray()
    for statement in _statements(body):
        if text_of(statement).rstrip(b";") == b"return":
            break
        if "comment" not in statement.type and not text_of(statement).startswith((b'"', b"'")):
            code += re.sub(rb"(?m)^\s*(?:#|//).*", b"", text_of(statement)) + b"\n"
    bare = without_constants(bytes(code))
    calls = frozenset(re.findall(rb"\b(\w+)!?\(", bare)) - _NO_HELPER
    words = Counter(re.findall(rb"\w+", bytes(code)))
    lines = tuple(line.strip() for line in bytes(code).splitlines())
    source = text_of(test.node) + text_of(body)
    return TestCase(path, test.name, source, lines, words, calls, bool(ASSERTION.search(bare)), skips, test)


def _statements(body: "Node") -> list["Node"]:
    if not re.search("block|compound_statement|body_statement", body.type):
        return [body]
    return [
        inner
        for node in body.named_children
        for inner in (node.named_children if node.type == "statement_list" else [node])
    ]
