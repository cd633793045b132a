"""Decides whether a subtask's new tests can prove anything about its code, and builds the files that will show it.

A test proves something if it asserts something, and fails without the code. Reading settles the first half, and a run
the second. Both must hold of one test, but a runner's exit status is about all of them, and a missing import fails a
whole file. So in the files for that run, the new tests that assert nothing are emptied, and the imports that only they
needed are gone. A test that the runner never reaches can still break its file in that way. Where that may be so, a
second run has the code, and tests that are made to fail.

Every guess here errs towards a failing run, and so towards no finding.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from posixpath import splitext
from typing import TYPE_CHECKING, NamedTuple

from plait.core.findings.assertions import asserts, definitions, heading
from plait.core.findings.changes import FILE, MAX_PARSED_IN_ALL, Change, Problem, Version, listed
from plait.core.findings.check_definition import Definition
from plait.core.findings.suites import ASSERTION, TestCase, belongs_to_tests, scope_of, without_constants, written_tests
from plait.core.textmerge.grammars import field_text, parse, text_of, walk
from plait.core.textmerge.testcases import framework_of
from plait_protocol.codes import FindingKind

if TYPE_CHECKING:
    from tree_sitter import Node

Edit = tuple[int, int, bytes]  # what replaces a range of a file


# The first of these words in an intent says what its subtask is for.
_PURPOSE = re.compile(
    r"(?i)(?P<tests>\b(?:add|write|extend|improve|increase)\w*(?: (?!and |with )[\w-]+){0,2}? "
    r"(?:tests?|coverage)\b(?!,? and)|^tests?\b|(?:添加|增加|编写|补充).{0,4}测试)"
    r"|(?P<same>\b(?:refactor|restructur|reorgani[sz]|renam|extract|inlin|simplif|clean|tid[yi]|dedup|consolidat|split"
    r"|moderni[sz]|optimi[sz]|speed|faster|annotat|reformat|migrat|rewrit|deduplicat)\w*|\b(?:move|perf|performance"
    r"|chore|docs|document|docstrings?|type hints|port|replace|without chang\w+)\b|重构|重命名|优化|简化|整理|迁移)"
    r"|(?P<differs>\b(?:add|fix|implement|support|handle|allow|accept|reject|prevent|create|introduce|feat|bug)"
    r"(?:e?[sd]|ing|ure)?\b|添加|增加|新增|实现|修复|支持)"
)
_NAMED_AS_TEST = re.compile(r"^test_.*\.py$|\.(test|spec)\.[cm]?[jt]sx?$")
_SUITE = re.compile(rb"(?m)^\s*(?:import|from) (?:unittest|pytest)\b")
_CONDITIONAL = re.compile(rb"(?i)if(?![a-z])|unless|except|catch|rescue|orskip|assume|cfg_attr|marks|abled(on|for|in)")
# Each row: a runner, the paths that it takes by default, and what a test's class and heading must match.
_SURELY_RUN = (
    (r"\bpytest\b", r"(^|/)test_[^/]*\.py$|_test\.py$", rb"^(?:Test\w* |\w+ .*TestCase|\n)"),
    (r"\b(unittest|manage\.py)\b", r"(^|/)test[^/]*\.py$", rb"^\w+ .*TestCase"),
    (r"\b(jest|vitest|mocha|ava|node --test)\b", r"\.(test|spec)\.\w+$", rb""),
    (r"\bgo test\b", r"_test\.go$", rb"\nfunc (?:Test|Fuzz)(?![a-z])"),
    (r"\bcargo (test|nextest)\b", r"(^|/)tests/[^/]+\.rs$", rb""),
    (r"\b(mvn|gradle)w?\b", r"src/test/.*Tests?\.(java|kt)$", rb"@\w*Test\b"),
    (r"\brspec\b", r"_spec\.rb$", rb""),
)
_FAIL = {
    ".py": b"raise AssertionError",
    ".rb": b"raise",
    ".go": b'panic("");',
    ".rs": b"panic!();",
    ".kt": b'error("");',
    ".java": b"if (true) throw new AssertionError();",
    ".cs": b"throw new System.Exception();",
    ".php": b"throw new \\Exception();",
    **dict.fromkeys((".c", ".cc", ".cpp", ".cxx"), b"__builtin_trap();"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"), b"throw new Error();"),
}


class Experiment(NamedTuple):
    """The runs that can show whether `tests` prove anything. Each has the files to write, or with None to delete."""

    tests: list[TestCase]
    without_code: dict[str, Version | None]  # over the fork; empty if the tests need not prove anything
    made_to_fail: dict[str, Version | None]  # over the work; empty if the tests are sure to be run


def examine(changes: Sequence[Change], intent: str, definition: Definition) -> Problem | Experiment | None:
    """A problem if reading shows one, and otherwise any new tests, with the runs that would show a problem."""
    files = [change for change in changes if all(version.mode.startswith(FILE) for version in change if version)]
    of_tests = [change for change in files if _is_for_tests(change)]
    code = [change for change in files if framework_of(change.path) and not _is_for_tests(change)]
    sources = [change for change in files if framework_of(change.path)]
    if not code or sum(len(each.before) + len(each.after) for each in sources) > MAX_PARSED_IN_ALL:
        return None
    added, changed = _added_and_changed([*of_tests, *(each for each in code if each.path.endswith(".rs"))])
    empty = [] if added or changed else [change.path for change in of_tests if _has_nothing_to_run(change)]
    if not (added or empty) or not _should_change_behaviour(intent, code):
        return Experiment([*added, *changed], {}, {}) if added or changed else None
    if empty:
        return Problem(FindingKind.TESTS_PROVE_NOTHING, (empty[0],), proves_nothing(f"no test in {listed(empty)}"))
    under_test = {name for change in code for name in _defined(change.new)}
    faults = {test.found.node.id: fault for test in (*added, *changed) if (fault := _fault(test, under_test))}
    sound = [test for test in (*added, *changed) if test.found.node.id not in faults]
    if not sound:
        what = "; ".join(
            f"{fault}: {listed(test.name for test in added if faults[test.found.node.id] == fault)}"
            for fault in dict.fromkeys(faults[test.found.node.id] for test in added)
        )
        return Problem(FindingKind.TESTS_PROVE_NOTHING, (added[0].path,), proves_nothing(what))
    if any(test.path == change.path for test in sound for change in code):
        return None  # a test that lives in the source file cannot be had without the code
    useless = [test for test in added if test.found.node.id in faults]
    return Experiment(sound, _without_code(of_tests, useless), _made_to_fail(of_tests, sound, definition))


def proves_nothing(why: str) -> str:
    advice = "add a test that the check runs, that asserts what the change does, and that fails without the change"
    return f"The new tests prove nothing about the code that came with them ({why}): {advice}."


def _is_for_tests(change: Change) -> bool:
    """A library's `testing.py` is code. A new file that defines tests for a test runner is not, whatever its name."""
    if change.name == "testing.py":
        return belongs_to_tests(change.path.removesuffix(change.name))
    return belongs_to_tests(change.path) or bool(
        not change.old and _SUITE.search(change.after) and written_tests(change.new)
    )


def _has_nothing_to_run(change: Change) -> bool:
    """Whether a new file is named as a test, though no runner finds one in it, and it checks nothing as it loads."""
    if change.old or not _NAMED_AS_TEST.search(change.name) or written_tests(change.new):
        return False
    code = without_constants(change.after)
    if change.name.endswith(".py"):
        return not re.search(rb"(?m)^(?!(?:def|class|import|from)\b|if __name__.*\s+unittest\.main|[\s#@)]|$)", code)
    return not (ASSERTION.search(code) or re.search(rb"\b(?:it|test|describe|exit\w*)\b", code))


def _added_and_changed(changes: Sequence[Change]) -> tuple[list[TestCase], list[TestCase]]:
    """The new tests, and the tests that were edited. A test that was only moved or renamed is neither."""
    old = [test for change in changes for test in written_tests(change.old)]
    new = [test for change in changes for test in written_tests(change.new)]
    gained = Counter(test.name for test in new) - Counter(test.name for test in old)
    bodies = {(heading(test), test.lines) for test in old}
    differing = [test for test in new if (heading(test), test.lines) not in bodies]
    return [test for test in differing if test.name in gained], [test for test in differing if test.name not in gained]


def _should_change_behaviour(intent: str, code: Sequence[Change]) -> bool:
    """Whether the change is a feature or a fix, whose new tests must fail without it.

    The intent's words decide, if they say. But a new public function that the change never calls marks a feature
    whatever the intent says, unless another function has gone, as in a rename, or the intent says "refactor".
    """
    before = {name for change in code for name in _defined(change.old)}
    after = {name for change in code for name in _defined(change.new)}
    uses = Counter(name for change in code for name in re.findall(rb"\w+", change.after))
    has_uncalled = any(uses[name] < 2 and not name.startswith(b"_") for name in after - before)
    purpose = _PURPOSE.search(intent[:2000])
    if purpose and (purpose[0].lower().startswith("refactor") or not (has_uncalled and before <= after)):
        return purpose.lastgroup == "differs"
    return has_uncalled


def _defined(version: Version | None) -> set[bytes]:
    root = parse(version.path, version.content or b"") if version else None
    tests = {test.name.encode() for test in written_tests(version)} if version and version.path.endswith(".rs") else ()
    return {name for name, _ in definitions(root) if name not in tests} if root else set()


def _fault(test: TestCase, under_test: set[bytes]) -> str | None:
    framework, own = framework_of(test.path), heading(test) + test.source
    if test.skips and framework and re.search(framework.skip, own) and not _CONDITIONAL.search(own):
        return "skipped"
    return None if asserts(test, under_test) else "no assertion"


def _without_code(changes: Sequence[Change], useless: Sequence[TestCase]) -> dict[str, Version | None]:
    files: dict[str, Version | None] = {change.old.path: None for change in changes if change.old}
    for change in changes:
        if (new := change.new) and new.content is not None and framework_of(new.path):
            emptied = (edit for test in useless if test.path == new.path for edit in _emptied(test))
            text = _edited(new.content, emptied)
            new = _with_content(new, _edited(text, _unused_imports(new.path, text, change.before)))
        files[change.path] = new
    return files


def _made_to_fail(changes: Sequence[Change], tests: Sequence[TestCase], check: Definition) -> dict[str, Version | None]:
    edits = [(test.path, _failing(test)) for test in tests]
    if all(_is_surely_run(test, check) for test in tests) or not all(edit for _, edit in edits):
        return {}
    return {
        change.path: _with_content(change.new, _edited(change.after, own))
        for change in changes
        if change.new and (own := [edit for path, edit in edits if edit and path == change.path])
    }


def _is_surely_run(test: TestCase, check: Definition) -> bool:
    """Whether a runner that loads the test's file runs the test too."""
    outer = scope_of(test.found.node)
    shape = b"%s %s" % (field_text(outer, "name"), field_text(outer, "superclasses")) if outer else b""
    return not test.skips and any(
        check.mentions(runner) and re.search(path, test.path) and re.search(form, shape + b"\n" + test.source)
        for runner, path, form in _SURELY_RUN
    )


def _emptied(test: TestCase) -> Iterator[Edit]:
    if (body := test.found.body) and (test.path.endswith(".py") or text_of(body).startswith(b"{")):
        yield body.start_byte, body.end_byte, b"pass" if test.path.endswith(".py") else b"{}"


def _failing(test: TestCase) -> Edit | None:
    """Adds a statement that fails: at the end if the test may skip itself on the way, and else at the start."""
    body, statement = test.found.body, _FAIL.get(splitext(test.path)[1])
    if not (body and statement):
        return None
    at_end = test.skips and b"return" not in text_of(body)
    if text_of(body).startswith(b"{"):
        at = body.end_byte - 1 if at_end else body.start_byte + 1
        return at, at, b"\n" + statement + b"\n"
    if not test.path.endswith((".py", ".rb")):
        return None
    indent = text_of(test.found.node)[: body.start_byte - test.found.node.start_byte].rpartition(b"\n")[2]
    line = b"; " if indent.strip() else b"\n" + indent
    at = body.end_byte if at_end else body.start_byte
    return at, at, line + statement if at_end else statement + line


def _unused_imports(path: str, text: bytes, before: bytes) -> Iterator[Edit]:
    """Removes each newly imported name that nothing uses, in Python and JavaScript."""
    if (root := parse(path, text)) is None:
        return
    for node in root.named_children:
        if node.type not in ("import_statement", "import_from_statement"):
            continue
        items = node.children_by_field_name("name") or [each for each in walk(node) if each.type == "import_specifier"]
        rest = text[: node.start_byte] + text[node.end_byte :] + b"\n" + before
        kept = [item for item in items if re.search(rb"\b%s\b" % re.escape(_bound_name(item)), rest)]
        if kept and kept != items:
            yield items[0].start_byte, items[-1].end_byte, b", ".join(map(text_of, kept))
        elif items and not kept:
            yield node.start_byte, node.end_byte, b""


def _bound_name(imported: "Node") -> bytes:
    return text_of(imported).split()[-1].partition(b".")[0]


def _edited(text: bytes, edits: Iterable[Edit]) -> bytes:
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _with_content(version: Version, content: bytes) -> Version:
    return version if content == version.content else version._replace(id="", content=content)
