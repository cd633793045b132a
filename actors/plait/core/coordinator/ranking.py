"""Narrows a subtask's attempts by evidence, cheapest first. Each step keeps only the best, so it never leaves none."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from plait.core import effects as fx
from plait.core.wording import reasons
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Test, WorkEvidence

_CANNOT_LOAD = re.compile(
    r"ImportError|ModuleNotFoundError|SyntaxError|_FailedTest|errors? during collection|Cannot find module|error TS\d"
    r"|Failed to (load|resolve)|\[(build|setup) failed\]|could not compile|COMPILATION ERROR|LoadError|error CS\d"
)

CrossChecks = Mapping[tuple[int, int], e.TestsCrossed]  # by the attempt with the code, and the one with the tests


class Entry(NamedTuple):
    """What the ranking knows of one attempt."""

    number: int
    evidence: WorkEvidence
    reason: Reason | None = None
    changed_nothing: bool = False
    missed_guidance: bool = False

    @property
    def flaws(self) -> dict[str, bool]:
        """Each flaw that an attempt can have, the gravest first, and whether this attempt has it."""
        return {
            f"it failed: {reasons.phrase(self.reason)}": self.reason is not None,
            "it changed nothing": self.changed_nothing,
            "it fails verify": self.evidence.verify in ("failed", "failed_before"),
            f"a finding blocks it: {', '.join(self.evidence.blocks)}": bool(self.evidence.blocks),
            "it had finished before your guidance came": self.missed_guidance,
        }

    @property
    def rank(self) -> list[bool]:
        """The least is the best. Work that passes verify beats work on which verify could not run."""
        return [*self.flaws.values(), self.evidence.verify != "passed"]

    @property
    def description(self) -> str:
        """The attempt's gravest flaw, or that it passes verify, or "" if nothing is known of it."""
        flawless = "it passes verify" if self.evidence.verify == "passed" else ""
        return next((flaw for flaw, has_it in self.flaws.items() if has_it), flawless)


class Ranking(NamedTuple):
    best: list[Entry]  # in order of their numbers
    evidence: dict[int, str]  # what the user is told of each attempt, by its number


def by_own_evidence(entries: Sequence[Entry]) -> Ranking:
    """Keeps the attempts of the best rank. Of several with the same tree, only the first is kept."""
    least = min(each.rank for each in entries)
    best: dict[str | int, Entry] = {}
    evidence: dict[int, str] = {}
    for each in entries:
        tree = each.evidence.tree or each.number
        if each.rank != least:
            evidence[each.number] = each.description or "verify could not run on it"
        elif tree in best:
            evidence[each.number] = f"it is the same as attempt {best[tree].number}"
        else:
            best[tree], evidence[each.number] = each, each.description
    return Ranking(list(best.values()), evidence)


def cross_checks_needed(best: Sequence[Entry]) -> list[tuple[int, int]]:
    """The pairs of an attempt, and another attempt whose new tests are to run on its code.

    Two attempts need none: a test counts only if an attempt other than its author passes it.
    """
    if len(best) <= 2:
        return []
    return [(code.number, author.number) for code, author in permutations(best, 2) if author.evidence.tests]


def cross_checked(attempt: int, author: int, result: fx.Result) -> e.TestsCrossed:
    """Tests that could not run or load have neither passed nor failed."""
    if not isinstance(result, fx.Checked) or result.error or result.refused:
        return e.TestsCrossed(attempt, author, None)
    passed = None if not result.passed and _CANNOT_LOAD.search(result.output) else result.passed
    return e.TestsCrossed(attempt, author, passed, result.failed)


def by_tests(ranking: Ranking, cross_checks: CrossChecks) -> Ranking:
    """A test counts against an attempt that fails it, if an attempt other than its author passes it."""
    failed: dict[int, list[str]] = {each.number: [] for each in ranking.best}
    for author in ranking.best:
        runs = [run for (code, of), run in cross_checks.items() if of == author.number and code in failed]
        names_tests = all(run.failed for run in runs if run.passed is False)
        tests = author.evidence.tests if names_tests else [None]  # None stands for all of them together
        for test in tests:
            failing = [run.attempt for run in runs if run.passed is False and (not test or _is_among(test, run.failed))]
            if len(failing) < sum(run.passed is not None for run in runs):
                for number in failing:
                    failed[number].append(f"{test[1] if test else 'a test'} of attempt {author.number}")
    fewest = min(map(len, failed.values()))
    notes = {number: f"it fails {', '.join(tests[:5])}" for number, tests in failed.items() if tests}
    return Ranking([each for each in ranking.best if len(failed[each.number]) == fewest], ranking.evidence | notes)


def _is_among(test: Test, failed: Sequence[Test]) -> bool:
    """A runner's report may give only a path, or only a name."""
    return any(path in ("", test[0]) and (not name or name.endswith(test[1])) for path, name in failed)
