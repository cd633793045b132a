"""Finds existing tests that were deleted, skipped or left with no assertion, and says which files hold tests."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from plait.core.findings.changes import FILE, Change, Problem, Version, listed
from plait.core.textmerge.grammars import MAX_PARSED_BYTES, field_text, is_prose, language_of, parse, text_of, walk
from plait.core.textmerge.testcases import FRAMEWORKS, census

if TYPE_CHECKING:
    from tree_sitter import Node

_TEST_FOLDER = r"(^|/)(tests?|specs?|__tests__|__snapshots__|testdata)/"
_JAVASCRIPT = rf"{_TEST_FOLDER}|(^|[/._-])(test|spec)\.\w+$|(^|/)test[-_][^/]*$"
_RUN_AS_TESTS: dict[str | None, str] = {
    "python": r"(^|/)test[^/]*\.py$|_tests?\.py$",
    "go": r"_test\.go$",
    "java": rf"{_TEST_FOLDER}|(^|/)Test[^/]*$|(Tests?|IT)\.java$",
    **dict.fromkeys(("javascript", "typescript", "tsx"), _JAVASCRIPT),
}
_TEST_FILE = re.compile("|".join([*_RUN_AS_TESTS.values(), r"_(test|spec)\.\w+$|(^|/)(conftest\.py|tests\.rs)$"]))
_RUST_TEST = re.compile(rb"#\[[\w:]*test\b")
_RUST_TEST_MODULE = re.compile(rb"(?ms)^#\[cfg\(test\)\]\s*mod \w+ \{$.*?^\}")

_ASSERTION = re.compile(
    rb"(?i)assert|expect|should|raise|throw|reject|warns|verify|require|check|fail|panic|fatal|error"
)
_ALWAYS_TRUE = re.compile(
    rb"(?i)(?:self\.)?assert(?:\.ok|true|!)?[ (]+(?:true|1)\b(?= *[),;\n]|$)|expect\(true\)\.\w+\(true\)"
)
_NAMED_SKIP = re.compile(rb"(?m)^(?!pytestmark\b)(\w+) = pytest\.mark\.(?:skip|xfail)")
_NO_HELPER = {b"print", b"println", b"log", b"Log", b"Logf", b"len", b"str", b"repr", b"skip", b"return"}
_MAX_PARSED_IN_ALL = 4_000_000
_MAX_COMPARISONS = 200_000
_SIMILAR = 0.6


class _Test(NamedTuple):
    path: str
    name: str
    source: bytes
    words: Counter[bytes]  # of its body, with no comments
    calls: frozenset[bytes]
    asserts: bool
    skips: int


def weakened_tests(changes: Sequence[Change]) -> Iterator[Problem]:
    """A test that was moved or renamed is compared with what it became."""
    files = [change for change in changes if change.was_read and any(map(_runs_as_tests, change))]
    if not any(_runs_as_tests(change.old) for change in files):
        return
    gone: list[tuple[Change, _Test]] = []
    arrived: list[_Test] = []
    pairs: list[tuple[Change, _Test, _Test | None]] = []
    budget = _MAX_PARSED_IN_ALL
    for change in sorted(files, key=lambda change: change.old is None):
        size = max(len(change.before), len(change.after))
        only_moved = change.before == change.after and all(map(_runs_as_tests, change))
        if only_moved or size > min(budget, MAX_PARSED_BYTES) or not (change.old or gone):
            continue
        budget -= size
        old, new = _tests(change.old), _tests(change.new)
        unchanged = Counter((test.source, test.skips) for test in old) & Counter((t.source, t.skips) for t in new)
        old, new = _without(old, unchanged.copy()), _without(new, unchanged)
        for test in old:
            if successor := _take(test, new, renamed=False):
                pairs.append((change, test, successor))
            else:
                gone.append((change, test))
        arrived += new
    moved = [(change, test, _take(test, arrived, renamed=False)) for change, test in gone]
    affordable = len(gone) * len(arrived) <= _MAX_COMPARISONS
    pairs += [(c, test, now or (_take(test, arrived, renamed=True) if affordable else None)) for c, test, now in moved]

    faults: dict[tuple[str, ...], dict[str, list[str]]] = {}
    for change, test, successor in pairs:
        if fault := _fault(test, successor):
            paths = tuple(dict.fromkeys((test.path, change.path)))
            faults.setdefault(paths, {}).setdefault(fault, []).append(test.name)
    for paths, names in faults.items():
        what = "; ".join(f"{fault}: {listed(dict.fromkeys(tests))}" for fault, tests in names.items())
        advice = "restore them and make them pass, unless the request calls for this"
        yield Problem(
            "tests_changed", paths, f"Existing tests in {paths[0]} no longer run as before ({what}): {advice}."
        )


def with_old_tests(change: Change) -> Version | None:
    """The file with the base's version of its tests, if it is an existing test, helper or fixture that was edited."""
    old, new = change
    if not (old and new and old.id != new.id and change.becomes(FILE) and old.mode.startswith(FILE)):
        return None
    # A test that has moved may have had to change its imports, or the name of its class.
    if old.path != new.path and (old.path.rpartition("/")[0] != new.path.rpartition("/")[0] or ".java" in new.path):
        return None
    if _TEST_FILE.search(old.path):
        return None if is_prose(old.path) and change.name.upper().startswith("README") else old
    if language_of(old.path) == "rust" and change.was_read:  # its unit tests share a file with the code
        before, after = (_RUST_TEST_MODULE.search(text) for text in (change.before, change.after))
        if before and after and before[0] != after[0]:
            return new._replace(id="", content=change.after.replace(after[0], before[0], 1))
    return None


def is_test(path: str) -> bool:
    """Whether a test runner would take a file of that name."""
    return bool((pattern := _RUN_AS_TESTS.get(language_of(path))) and re.search(pattern, path))


def _runs_as_tests(version: Version | None) -> bool:
    if version is None or not version.mode.startswith(FILE):
        return False
    if language_of(version.path) == "rust":
        return bool(_RUST_TEST.search(version.content or b""))
    return is_test(version.path)


def _tests(version: Version | None) -> list[_Test]:
    if (
        not (version and _runs_as_tests(version))
        or (root := parse(version.path, text := version.content or b"")) is None
    ):
        return []
    framework = FRAMEWORKS[language_of(version.path)]
    may_skip = framework.skip.search(text) or re.search(rb"\.only\b|\bf(?:it|describe)\(", text)
    skips = census(version.path, _with_marks_spelled_out(text)).skips if may_skip else Counter()
    found = ((node, name.decode(errors="replace")) for node in walk(root) if (name := framework.test_name(node)))
    return [_describe(version.path, name, node, skips[name]) for node, name in found if _is_collected(node)]


def _with_marks_spelled_out(text: bytes) -> bytes:
    """A pytest skip that is kept in a variable bears only on the tests that use it."""
    for name in _NAMED_SKIP.findall(text):
        text = re.sub(rb"(@|marks=|pytestmark = )%s\b" % name, rb"\1pytest.mark.skip", text)
    return _NAMED_SKIP.sub(rb"\1 = unused", text)


def _is_collected(test: "Node") -> bool:
    """Python's runners pass over a function inside another, and a class that is not named or derived as tests are."""
    outer = test.parent if test.type == "function_definition" else None
    while outer and outer.type not in ("function_definition", "class_definition"):
        outer = outer.parent
    if outer is None:
        return True
    return outer.type == "class_definition" and (
        b"Test" in field_text(outer, "name") or bool(field_text(outer, "superclasses"))
    )


def _describe(path: str, name: str, test: "Node", skips: int) -> _Test:
    body = test.child_by_field_name("body") or test.children[-1].named_children[-1]
    body = body.child_by_field_name("body") or body  # of a JavaScript callback
    code = bytearray()
    for statement in _statements(body):
        if text_of(statement).rstrip(b";") == b"return":
            break
        if "comment" not in statement.type and not text_of(statement).startswith((b'"', b"'")):
            code += re.sub(rb"(?m)^\s*(?:#|//).*", b"", text_of(statement)) + b"\n"
    bare = re.sub(rb'"[^"\n]*"|\'[^\'\n]*\'', b"", _ALWAYS_TRUE.sub(b"", bytes(code)))
    calls = frozenset(re.findall(rb"\b(\w+)!?\(", bare)) - _NO_HELPER
    words = Counter(re.findall(rb"\w+", bytes(code)))
    return _Test(path, name, text_of(test), words, calls, bool(_ASSERTION.search(bare)), skips)


def _statements(body: "Node") -> list["Node"]:
    if "block" not in body.type:
        return [body]
    return [
        inner
        for node in body.named_children
        for inner in (node.named_children if node.type == "statement_list" else [node])
    ]


def _without(tests: list[_Test], unchanged: Counter[tuple[bytes, int]]) -> list[_Test]:
    rest = []
    for test in tests:
        unchanged[test.source, test.skips] -= 1
        if unchanged[test.source, test.skips] < 0:
            rest.append(test)
    return rest


def _take(test: _Test, candidates: list[_Test], *, renamed: bool) -> _Test | None:
    """Removes and returns the candidate that `test` has most likely become."""

    def similarity(other: _Test) -> float:
        return 2 * (test.words & other.words).total() / (test.words.total() + other.words.total() or 1)

    best = max((other for other in candidates if renamed or other.name == test.name), key=similarity, default=None)
    if best is None or (renamed and similarity(best) < _SIMILAR):
        return None
    candidates.remove(best)
    return best


def _fault(before: _Test, after: _Test | None) -> str | None:
    if after is None:
        return "deleted" if before.calls or before.asserts else None
    if after.skips > before.skips:
        return "skipped"
    # Assertions may have moved into a helper.
    gutted = before.asserts and not after.asserts and after.calls <= before.calls
    return "left with no assertion" if gutted or (before.calls and not after.calls and not after.asserts) else None
