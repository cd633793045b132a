"""One plan's fake check and inspection. Both know what is really wrong with a tree."""

from collections import Counter
from collections.abc import Callable

from plait.core import effects as fx
from plait.simulation.fake_model import SHARED, SKIPPED, TESTS, own_file
from plait.simulation.fake_repository import MARKER, FakeRepository, Lines, Tree, changed_paths, marked
from plait.simulation.scenario import EDITING_CHECK, CheckBreak, FaultKind
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding

STRICT_TESTS = ("strict",)
HELPERS = "helpers/"


class FakeChecks:
    def __init__(
        self, repository: FakeRepository, breaks: tuple[CheckBreak, ...], injects: Callable[[FaultKind], bool]
    ) -> None:
        self._repository, self._breaks, self._injects = repository, breaks, injects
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
        known = self._results.get(key)
        if known and known.tree and effect.run == 1 and (known.passed or effect.reuse_failure):
            return known
        failures = self.failures(tree) or self._chance_failure()
        self.failed_runs[effect.commit] += bool(failures)
        edited = SHARED[:1] if effect.command == EDITING_CHECK and effect.commit else ()
        self._results[key] = fx.Checked(not failures, " ".join(failures[:1]), tree=key[1], changed=edited)
        return self._results[key]

    def inspect(self, effect: fx.Inspect) -> fx.Inspected:
        base, tree = self._repository.trees[effect.base], self._repository.trees[effect.commit]
        findings = [Finding(FindingKind.CONFLICT_MARKERS, None, path, "It has markers.") for path in marked(tree)]
        changed = changed_paths(base, tree)
        if TESTS in changed and SKIPPED in tree[TESTS]:
            findings.append(Finding(FindingKind.TESTS_CHANGED, None, TESTS, "A test is skipped."))
        if effect.holder or TESTS not in changed:
            return fx.Inspected(changed, tuple(findings))
        with_old_tests = self._repository.commit({**tree, TESTS: base[TESTS]})
        return fx.Inspected(changed, tuple(findings), ((TESTS, None),), with_old_tests)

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
