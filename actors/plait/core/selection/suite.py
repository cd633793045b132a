"""Finds the test runners in a check, and puts their narrowed runs back into it."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence

from plait.core.findings.check_definition import Definition
from plait.core.permissions.shell_words import SimpleCommand, parse
from plait.core.selection.compiled import ALL_PACKAGES, Cargo, Go, Maven
from plait.core.selection.node import node_runner
from plait.core.selection.python import Pytest
from plait.core.selection.runner import Change, Runner, Snapshot
from plait.core.textmerge.testcases import framework_of
from plait_protocol.values import Test

NOTHING = ""  # in place of a command, where there is no test to run
MAX_TESTS = 200  # with more failures than this, a run of just those saves little

_DOCUMENT = re.compile(r"\.(md|rst|adoc)$")
_AMONG_TESTS = re.compile(r"(^|/)(tests?|fixtures?|testdata|__\w+__)/")
_COLOUR = re.compile(r"\x1b\[[\d;]*m|\r")


class Suite:
    """Each method that narrows returns a command, or None if only the whole check will do."""

    def __init__(self, check: str, snapshot: Snapshot) -> None:
        self._check, self._snapshot = check, snapshot
        self._definition = Definition(check, snapshot.read)
        self._runners = [*self._pytest(), *self._others()]  # each with where its text starts

    def to_change(self, change: Change) -> str | None:
        if not self._runners or self._has_doctests:
            return None
        if not (paths := [path for path in change.paths if not self._is_inert(path)]):
            return NOTHING
        if not set(paths) <= set(self._snapshot.paths):
            return None  # no import leads to a file that is gone
        change = change._replace(paths=paths)
        return self._edited(lambda runner: runner.to_change(change) if all(map(runner.follows, paths)) else None)

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        if not all(any(not path or runner.follows(path) for _, runner in self._runners) for path, _ in tests):
            return None
        files = {"", *self._snapshot.paths}
        if not (present := [test for test in tests if test[0] in files]):
            return NOTHING

        def narrowed(runner: Runner) -> str | None:
            own = [(path, name) for path, name in present if runner.follows(path) or not (path or runner.names_files)]
            return runner.to_tests(own) if own else None

        return self._edited(narrowed)

    def failed(self, output: str) -> tuple[Test, ...]:
        """The tests that a failure's report names."""
        if not self._runners:
            return ()
        plain, files = _COLOUR.sub("", output), {"", *self._snapshot.paths}
        tests = dict.fromkeys(test for _, runner in self._runners for test in runner.failed(plain) if test[0] in files)
        return tuple(tests) if len(tests) <= MAX_TESTS else ()

    def ran_nothing(self, output: str) -> bool:
        return any(runner.nothing_ran.search(_COLOUR.sub("", output)) for _, runner in self._runners)

    def _edited(self, narrowed: Callable[[Runner], str | None]) -> str | None:
        command = self._check
        for start, runner in reversed(self._runners):
            if text := narrowed(runner):
                command = command[:start] + text + command[start + len(runner.text) :]
        return None if command == self._check else command

    def _is_inert(self, path: str) -> bool:
        """Whether the file is a document that no code names."""
        if not _DOCUMENT.search(path) or _AMONG_TESTS.search(path):
            return False
        name = posixpath.basename(path)
        return name not in self._check and not any(map(framework_of, self._snapshot.holding([name])))

    @property
    def _has_doctests(self) -> bool:
        options = (self._definition.pytest_options(each.folder) for _, each in self._runners if type(each) is Pytest)
        return self._definition.mentions("--doctest") or any("--doctest" in str(each) for each in options)

    def _pytest(self) -> Iterator[tuple[int, Runner]]:
        """`PYTEST_ADDOPTS` gives every run the same relative paths, so all runs must start in one folder."""
        runs = (folder for folder, words in self._definition.programs if "pytest" in map(posixpath.basename, words))
        folders = set(map(posixpath.normpath, runs))
        if len(folders) == 1:
            yield 0, Pytest("", folders.pop(), self._snapshot)

    def _others(self) -> Iterator[tuple[int, Runner]]:
        position = 0
        for part in (part for part in parse(self._check).commands if part.words and not part.wraps):
            spelling = r"\s+".join(rf"""(?:{word}|'{word}'|"{word}")""" for word in map(re.escape, part.words))
            if found := re.compile(rf"(?<![\w./-]){spelling}(?![\w./-])").search(self._check, position):
                position = found.end()
                if runner := self._runner(part, found[0]):
                    yield found.start(), runner

    def _runner(self, part: SimpleCommand, text: str) -> Runner | None:
        if part.folder is None or part.folder.startswith(("/", "..")):
            return None
        match part.program, *part.arguments:
            case "go", "test", *_ if ALL_PACKAGES.search(text):
                return Go(text, part.folder, self._snapshot)
            case "cargo", "test", *_:
                return Cargo(text, part.folder, self._snapshot)
            case "mvn" | "mvnw", *goals if {"test", "verify", "package"} & {*goals}:
                return Maven(text, part.folder, self._snapshot)
        return node_runner(part.words, text, part.folder, self._snapshot)
