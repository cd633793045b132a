"""Narrows a subtask's attempts by evidence, cheapest first. Each step keeps only the best, so it never leaves none."""

import re
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Test, WorkEvidence

_CANNOT_LOAD = re.compile(
    r"ImportError|ModuleNotFoundError|SyntaxError|_FailedTest|errors? during collection|Cannot find module|error TS\d"
    r"|Failed to (load|resolve)|\[(build|setup) failed\]|could not compile|COMPILATION ERROR|LoadError|error CS\d"
)

Crossings = Mapping[tuple[int, int], e.TestsCrossed]  # by the attempt with the code, and the one with the tests


class Entry(NamedTuple):
    number: int
    evidence: WorkEvidence
    reason: Reason | None = None
    is_idle: bool = False  # it changed nothing
    missed_guidance: bool = False

    @property
    def flaws(self) -> list[str]:
        """The gravest first, with "" for each that it does not have."""
        return [
            f"it failed: {self.reason.phrase}" if self.reason else "",
            "it changed nothing" * self.is_idle,
            "it fails verify" * self.evidence.verify.startswith("failed"),
            f"a finding blocks it: {', '.join(self.evidence.blocks)}" * bool(self.evidence.blocks),
            "it had finished before your guidance came" * self.missed_guidance,
        ]

    @property
    def rank(self) -> list[bool]:
        """The least is the best. Work that passes verify beats work on which verify could not run."""
        return [*map(bool, self.flaws), self.evidence.verify != "passed"]


class Ranking(NamedTuple):
    best: list[Entry]  # in order of their numbers
    evidence: dict[int, str]


def by_own_evidence(entries: Sequence[Entry]) -> Ranking:
    least = min(each.rank for each in entries)
    evidence, best = dict[int, str](), dict[object, Entry]()
    for each in entries:
        evidence[each.number] = next(filter(None, each.flaws), "it passes verify" * (each.evidence.verify == "passed"))
        if each.rank != least:
            evidence[each.number] = evidence[each.number] or "verify could not run on it"
        else:
            twin = best.setdefault(each.evidence.tree or each.number, each)
            evidence[each.number] = (
                evidence[each.number] if twin is each else f"it is the same as attempt {twin.number}"
            )
    return Ranking(list(best.values()), evidence)


def crossings_needed(best: Sequence[Entry]) -> list[tuple[int, int]]:
    """With two attempts, a test that the other fails is one that only its author passes."""
    pairs = permutations(best, 2) if len(best) > 2 else ()
    return [(code.number, author.number) for code, author in pairs if author.evidence.tests]


def crossed(attempt: int, author: int, result: fx.Result) -> e.TestsCrossed:
    if not isinstance(result, fx.Checked) or result.error or result.refused:
        return e.TestsCrossed(attempt, author, None)
    passed = None if not result.passed and _CANNOT_LOAD.search(result.output) else result.passed
    return e.TestsCrossed(attempt, author, passed, result.failed)


def by_tests(ranking: Ranking, crossings: Crossings) -> Ranking:
    """A test counts against an attempt that fails it, if an attempt other than its author passes it."""
    failed: dict[int, list[str]] = {each.number: [] for each in ranking.best}
    for author in ranking.best:
        runs = [run for (code, of), run in crossings.items() if of == author.number and code in failed]
        names_tests = all(run.failed for run in runs if run.passed is False)
        for test in author.evidence.tests if names_tests else [None]:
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
