"""One plan's fake check and inspection. Both know what is really wrong with a tree."""

from collections import Counter
from collections.abc import Callable

from plait.core import effects as fx
from plait.simulation.fake_model import BY_ATTEMPT, IDLE_TEST, NEW_TESTS, SHARED, SKIPPED, TESTS, UNTIDY, own_file
from plait.simulation.fake_repository import MARKER, TAKEN_OUT, FakeRepository, Lines, Tree, changed_paths, marked
from plait.simulation.scenario import EDITING_CHECK, CheckBreak, FaultKind, PlanScript
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding, HookResult, NewTests

STRICT_TESTS = ("strict",)
HELPERS = "helpers/"


class FakeChecks:
    def __init__(self, repository: FakeRepository, script: PlanScript, injects: Callable[[FaultKind], bool]) -> None:
        self._repository, self._breaks, self._has_hooks = repository, script.breaks, script.has_hooks
        self._report, self._injects = script.report, injects
        self.failed_runs: Counter[str | None] = Counter()  # by commit
        self.chance_failures = 0
        self._chance_failures_due = 0
        self._results: dict[tuple[str, str], fx.Checked] = {}

    def failures(self, tree: Tree) -> list[str]:
        """Why the check fails: the files with markers, then the missing repairs. Weakened tests miss every break."""
        breaks = self._breaks if tree.get(TESTS) == STRICT_TESTS else ()
        return [*marked(tree), *(_repair_file(broken) for broken in breaks if _is_broken(broken, tree))]

    def fix(self, files: dict[str, Lines], who: str) -> None:
        """Edits as a capable person would: resolves all markers and adds a helper file, or else repairs one break."""
        if paths := marked(files):
            files |= {path: tuple(sorted(set(files[path]) - {MARKER})) or ("fixed",) for path in paths}
            files[f"{HELPERS}{who}"] = ("helper",)
        elif failures := self.failures(files):
            files[failures[0]] = ("repaired",)

    def check(self, effect: fx.Check, tree: Tree) -> fx.Checked:
        key = effect.command, self._repository.tree_id(effect.commit) if effect.commit else ""
        is_partial = bool(effect.since or effect.only) and self._report != "unreadable"
        known = None if is_partial else self._results.get(key)
        if known and known.tree and effect.run == 1 and (known.passed or effect.reuse_failure):
            return known
        reaction = tree.get(TAKEN_OUT, ("passes",))[0]
        failures = [each for each in self.failures(tree) if not is_partial or self._is_run(each, effect)]
        failures = failures or (self._chance_failure() if reaction == "passes" else [TAKEN_OUT])
        self.failed_runs[effect.commit] += bool(failures)
        checked = fx.Checked(
            passed=not failures,
            output=" ".join(failures[:1]),
            tree="" if is_partial else key[1],
            changed=SHARED[:1] if effect.command == EDITING_CHECK and effect.commit else (),
            error=reaction == "hangs",
            partial=is_partial,
            failed=() if self._report == "unreadable" else tuple((each, "") for each in failures),
        )
        if not is_partial:
            self._results[key] = checked
        return checked

    def _is_run(self, failure: str, effect: fx.Check) -> bool:
        """Whether a partial run meets that failure."""
        if effect.only:
            return (failure, "") in effect.only and self._report != "order_matters"
        return not any(broken.is_far and _repair_file(broken) == failure for broken in self._breaks)

    def cross(self, effect: fx.CrossCheck) -> fx.Checked:
        """A first attempt has a bug, which the others' tests show."""
        tree = self._repository.trees[effect.commit]
        changed = changed_paths(self._repository.trees[effect.fork], tree)
        has_bug = any(line.endswith(f"{BY_ATTEMPT}1") for path in changed for line in tree.get(path, ()))
        return fx.Checked(not has_bug, "", failed=effect.tests if has_bug and self._report != "unreadable" else ())

    def inspect(self, effect: fx.Inspect) -> fx.Inspected:
        base, tree = self._repository.trees[effect.base], self._repository.trees[effect.commit]
        findings = [Finding(FindingKind.CONFLICT_MARKERS, None, path, "It has markers.") for path in marked(tree)]
        changed = changed_paths(base, tree)
        if TESTS in changed and SKIPPED in tree[TESTS]:
            findings.append(Finding(FindingKind.TESTS_CHANGED, None, TESTS, "A test is skipped."))
        if effect.holder:
            new_tests = self._new_tests(base, {path: tree[path] for path in changed if path.startswith(NEW_TESTS)})
            has_hooks = self._has_hooks and bool(effect.intent)
            return fx.Inspected(changed, tuple(findings), new_tests=new_tests, has_hooks=has_hooks)
        if TESTS not in changed:
            return fx.Inspected(changed, tuple(findings))
        with_old_tests = self._repository.commit({**tree, TESTS: base[TESTS]})
        return fx.Inspected(changed, tuple(findings), ((TESTS, None),), with_old_tests)

    def run_hooks(self, effect: fx.RunHooks) -> fx.HooksRan:
        before, after = self._repository.trees[effect.parent], self._repository.trees[effect.commit]
        is_untidy = any(path.startswith(UNTIDY) for path in changed_paths(before, after))
        return fx.HooksRan((HookResult("pre-commit", "refused" if is_untidy else "passed"),))

    def _new_tests(self, base: Tree, tests: Tree) -> NewTests | None:
        if not tests:
            return None
        reaction = "passes" if set(tests.values()) == {(IDLE_TEST,)} else "fails"
        without_code = self._repository.commit({**base, **tests, TAKEN_OUT: (reaction,)})
        return NewTests(tuple((path, "a test") for path in tests), without_code)

    def _chance_failure(self) -> list[str]:
        self._chance_failures_due += self._injects("flaky_check") + 2 * self._injects("twice_flaky_check")
        if not self._chance_failures_due:
            return []
        self._chance_failures_due -= 1
        self.chance_failures += 1
        return ["flaky"]


def _repair_file(broken: CheckBreak) -> str:
    return f"repairs/{'+'.join(broken.between)}"


def _is_broken(broken: CheckBreak, tree: Tree) -> bool:
    fixed = _repair_file(broken) in tree or (broken.fixed_by is not None and own_file(broken.fixed_by) in tree)
    return not fixed and all(own_file(id) in tree for id in broken.between)
