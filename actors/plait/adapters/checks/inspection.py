"""Carries out `Inspect`: gives a change to the rules of `core.findings`, and finds the subtask behind each problem."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain, islice

from msgspec.structs import replace

from plait.adapters.checks import changes as git
from plait.adapters.checks.hook_files import commit_hooks
from plait.adapters.checks.markers import added_markers
from plait.adapters.files.access import Root, ToolError
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Entry, Repository
from plait.core import effects as fx
from plait.core.findings import contents, packages, paths
from plait.core.findings.changes import FILE, FOLDER, Change, Problem, Version
from plait.core.findings.check_definition import Definition, changed_definition
from plait.core.findings.collection import Collection
from plait.core.findings.new_tests import Experiment, examine
from plait.core.findings.old_tests import old_tests_of
from plait.core.findings.syntax import syntax_errors
from plait.core.findings.weakened_tests import weakened_tests
from plait.core.textmerge.testcases import framework_of
from plait_protocol.values import Finding, NewTests, PackageTests

MAX_OF_A_KIND = 50
_MAX_NEW_TESTS = 200  # that an event names
_MAX_REINSPECTED_FILES = 3000  # in all, to tell apart the subtasks that changed one file


def inspect(repository: Repository, effect: fx.Inspect, worktree: Root | None = None) -> fx.Inspected:
    """Carries out the effect. `worktree` is that of `effect.holder`. The caller must pin the result's commits."""
    inspection = _Inspection(repository, effect)
    changes = git.changes_between(repository, effect.base, effect.commit)
    changed = {v.path for change in changes for v in change if v and not v.mode.startswith(FOLDER)}
    problems = list(inspection.problems(effect.commit, changes))
    examined = examine(changes, effect.intent, inspection.definition) if effect.intent else None
    if isinstance(examined, Problem):
        problems.append(examined)
    if worktree:
        problems += map(paths.ignored_file, _left_out(repository, effect, worktree, changes))
    findings = [found for problem in _bounded(problems) for found in inspection.attributed(problem, len(changes))]
    old_tests = old_tests_of(changes)
    tests = tuple((readable(path), inspection.rewriter(path)) for path in old_tests)
    inspected = fx.Inspected(tuple(map(readable, sorted(changed))), tuple(findings), tests)
    if effect.holder:  # a holder's work is one commit, so it has no history
        new_tests = _new_tests(repository, effect, examined) if isinstance(examined, Experiment) else None
        return replace(inspected, new_tests=new_tests, has_hooks=bool(effect.intent and commit_hooks(repository)))
    commit = _commit(repository, effect.commit, old_tests, "The result with the base's tests") if old_tests else None
    doubtful = _packages(repository, effect.commit, inspection.definition, changes) if effect.check else ()
    findings += inspection.left_in_history(changes, problems)
    untried = tuple(islice(doubtful, packages.MAX_PACKAGES))
    return replace(inspected, findings=tuple(findings), with_old_tests=commit, packages=untried)


def _packages(
    repository: Repository, commit: str, check: Definition, changes: Sequence[Change]
) -> Iterator[PackageTests]:
    changed = [change.path for change in changes if change.becomes(FILE) and framework_of(change.path)]
    beside = git.neighbours(repository, commit, [f"{folder}/" for folder in packages.folders_above(changed)])
    for folder in packages.doubtful_packages(changed, beside, partial(repository.read, commit), check):
        if tests := packages.tests_of(folder, repository.files(commit, folder)):
            broken = {path: Version(path, "100644", content=packages.UNLOADABLE) for path in tests}
            names = tuple(readable(path.rpartition("/")[2]) for path in tests[:_MAX_NEW_TESTS])
            yield PackageTests(readable(folder), names, _commit(repository, commit, broken, "Tests made to fail"))


def _new_tests(repository: Repository, effect: fx.Inspect, experiment: Experiment) -> NewTests:
    """These commits have the fork as their parent and a fixed time, so the same files are never run twice."""
    tests, without_code, made_to_fail = experiment
    bare = failing = None
    if without_code:
        bare = _commit(repository, effect.base, without_code, "The new tests without their code")
    if made_to_fail:
        failing = _commit(repository, effect.commit, made_to_fail, "The new tests, made to fail", effect.base)
    return NewTests(tuple((readable(test.path), test.name) for test in tests[:_MAX_NEW_TESTS]), bare, failing)


def _commit(
    repository: Repository, onto: str, files: Mapping[str, Version | None], subject: str, parent: str = ""
) -> str:
    write = repository.objects.write_blob
    entries = {path: file and Entry(file.mode, file.id or write(file.content or b"")) for path, file in files.items()}
    return repository.commit(repository.edited(repository.tree(onto), entries), [parent or onto], f"{subject}\n", at=1)


class _Inspection:
    def __init__(self, repository: Repository, effect: fx.Inspect) -> None:
        self._repository, self._effect = repository, effect
        self.definition = Definition(effect.check, cache(lambda path: repository.read(effect.base, path)))
        self._collection = Collection(self.definition)
        self._problems_at: dict[str, list[Problem]] = {}  # by step

    def problems(self, commit: str, changes: Sequence[Change]) -> Iterator[Problem]:
        built = list(paths.build_output(changes))
        yield from built
        yield from added_markers(self._repository, commit, changes)
        reported = {path for problem in built for path in problem.paths}
        changes = [change for change in changes if not paths.is_under(change.path, reported)]
        yield from weakened_tests(changes, self._collection.loses)
        yield from changed_definition(self.definition, changes)
        yield from syntax_errors(changes)
        yield from paths.outside_links(changes)
        for change in changes:
            yield from contents.likely_secret(change)
            yield from contents.large_file(change)
        new = {change.path for change in changes if change.has_new_path}
        neighbours = git.neighbours(self._repository, commit, new)
        yield from paths.case_clashes(new, neighbours)
        yield from paths.duplicate_migrations(new, neighbours)

    def attributed(self, problem: Problem, size: int) -> Iterator[Finding]:
        """A finding for the subtask that introduced the problem, or for each one that added a cause that blocks.

        `size` is the number of changed paths.
        """
        steps, holder = self._steps_that_changed(problem.paths), self._effect.holder
        if not steps:
            yield _finding(problem, holder.subtask_id if holder else None, problem.paths[0])
            return
        authors = {}
        for cause in sorted(problem.blocking) or [""]:
            left = list(steps)
            while len({subtask for _, subtask in left}) > 1 and self._existed_at(left[-2][0], problem, cause, size):
                left.pop()
            authors[left[-1][1]] = left[-1][0]
        for subtask, commit in authors.items():
            yield _finding(problem, subtask, next(path for path in problem.paths if path in self._steps[commit]))

    def left_in_history(self, changes: Sequence[Change], remaining: Sequence[Problem]) -> list[Finding]:
        """Findings for what one commit wrote and a later one took out, unless the result has that problem anyway."""
        repository, effect = self._repository, self._effect
        known = {(problem.kind, problem.paths[0]) for problem in remaining}
        commits = {
            problem: commit
            for commit, change in git.overwritten(repository, effect.base, effect.commit, changes)
            for problem in contents.only_in_history(change, commit)
            if (problem.kind, change.path) not in known
        }
        return [_finding(each, self._brought_by(commits[each]), each.paths[0]) for each in _bounded(list(commits))]

    def rewriter(self, path: str) -> str | None:
        """The last subtask that did more to the file than add lines, or else the last that changed it."""
        steps = self._steps_that_changed([path])
        for commit, subtask in reversed(steps if len(steps) > 1 else []):
            change = git.with_contents(self._repository, self._steps[commit][path])
            if Counter(change.before.splitlines()) - Counter(change.after.splitlines()):
                return subtask
        return steps[-1][1] if steps else None

    @cached_property
    def _steps(self) -> dict[str, dict[str, Change]]:
        commits = list(dict.fromkeys(commit for commit, _ in self._effect.steps))
        return git.changes_of_steps(self._repository, self._effect.base, commits)

    def _steps_that_changed(self, paths: Sequence[str]) -> list[tuple[str, str | None]]:
        first: dict[str, str | None] = {}
        for commit, subtask in self._effect.steps:  # a subtask that changed nothing repeats the commit before it
            first.setdefault(commit, subtask)
        return [step for step in first.items() if not self._steps[step[0]].keys().isdisjoint(paths)]

    def _brought_by(self, commit: str) -> str | None:
        """The subtask whose step is `commit`, or else the first whose step has `commit` in its history."""
        steps = self._effect.steps
        holding = (subtask for step, subtask in steps if self._repository.is_ancestor(commit, step))
        return next(chain((subtask for step, subtask in steps if step == commit), holding), None)

    def _existed_at(self, commit: str, problem: Problem, cause: str, size: int) -> bool:
        if commit not in self._problems_at and (len(self._problems_at) + 1) * size <= _MAX_REINSPECTED_FILES:
            changes = git.changes_between(self._repository, self._effect.base, commit)
            self._problems_at[commit] = list(self.problems(commit, changes))
        earlier = (other for other in self._problems_at.get(commit, []) if not cause or cause in other.blocking)
        return any(other.kind == problem.kind and other.paths[0] in problem.paths for other in earlier)


def _finding(problem: Problem, subtask: str | None, path: str) -> Finding:
    detail = " ".join(readable(problem.detail).splitlines())
    return Finding(
        problem.kind, subtask, readable(path), detail, problem.only_in_history, blocks=bool(problem.blocking)
    )


def _left_out(repository: Repository, effect: fx.Inspect, root: Root, changes: Sequence[Change]) -> list[str]:
    """The written files that still exist, and that the commit lacks."""
    existing = set()
    for path in set(effect.written) - {change.path for change in changes if change.becomes(FILE)}:
        with suppress(ToolError, OSError, ValueError):
            if os.path.lexists(file := root.locate(path)):
                existing.add(root.name_of(file))
    return sorted(existing - set(git.neighbours(repository, effect.commit, existing)))


def _bounded(problems: list[Problem]) -> Iterator[Problem]:
    """At most one problem for each kind and path, and at most `MAX_OF_A_KIND` of each kind.

    A blocking problem is never left out to make room for a problem that does not block.
    """
    counts: Counter[tuple[str, bool]] = Counter()
    blocking = [problem for problem in problems if problem.blocking]
    for problem in {(problem.kind, problem.paths[0]): problem for problem in (*problems, *blocking)}.values():
        key = problem.kind, bool(problem.blocking)
        counts[key] += 1
        if counts[key] <= MAX_OF_A_KIND:
            yield problem
