"""Finds the one step, or the pair of steps, that fails the check, and proves it.

A trial runs the check on a set of steps, and that set always includes its steps' deps. The search bisects the landing
order for the first step that makes the check fail. If that suspect passes with only its deps, the search keeps it in
every trial and bisects again for its partner.

Bisection alone would convict bystanders: a check can fail by chance, a later step can fix an earlier step's break, and
there may be several breaks. So the suspects must also be proven. Together they must fail twice, each part of them must
pass, and no larger set may have passed. If the proof fails, the search starts again within the smallest set that it saw
fail. When that set stops shrinking, nobody is named.

The search runs no check and keeps nothing between turns. It yields each trial and is sent the result, and `advance`
replays it from the start over the results on record. So a resume goes on at the very trial that was cut short.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, cast

MAX_TRIALS = 60  # after so many, the search only bisects. One break among n independent steps takes at most 2 log n + 3
MAX_SUSPECTS = 4  # more than two suspects convict nobody, but they make the failing set in the report smaller


class Trial(NamedTuple):
    """A run of the check on these steps. With `confirm`, a failure counts only after one more run, which runs alone."""

    steps: tuple[str, ...]
    confirm: bool = False


class BlameResult(NamedTuple):
    """`failing` is the culprits with their deps. With no culprits, `failing` is the smallest set that was seen to fail.

    If the base fails by itself, both are empty.
    """

    culprits: tuple[str, ...]
    failing: tuple[str, ...]


T = TypeVar("T")
Steps = frozenset[str]
Passed = bool | None  # None if the trial's steps do not merge without the other steps
Search = Generator[Trial, Passed, T]
OnRecord = Callable[[Trial], Passed | Trial]  # gives the trial back if its result is not on record

_BASE: Steps = frozenset()


@dataclass
class Blame:
    """The steps of `order` have failed the check together. The search looks at the `likely` steps first."""

    order: Sequence[str]
    deps: Mapping[str, Sequence[str]]
    likely: Steps = frozenset()
    _tried: dict[Steps, Passed] = field(default_factory=dict)

    def advance(self, on_record: OnRecord) -> Trial | BlameResult:
        """The first trial whose result is not on record, or else the verdict."""
        search = self._verdict()
        try:
            trial = next(search)
            while not isinstance(passed := on_record(trial), Trial):
                trial = search.send(passed)
        except StopIteration as ended:
            return cast(BlameResult, ended.value)
        return trial

    def _verdict(self) -> Search[BlameResult]:
        steps = frozenset(self.order)
        self._tried = {steps: False}
        # A failing base would fail this trial too, so a pass here saves a run on the base.
        if not (yield from self._passes(self._unlikely(steps) or frozenset(self.order[: len(steps) // 2]))):
            yield from self._passes(_BASE)
        while self._tried.get(_BASE) is not False:
            suspects = yield from self._suspects(steps)
            if (yield from self._proven(suspects)):
                return BlameResult(self._sorted(suspects), self._sorted(self._with_deps(suspects)))
            smallest = yield from self._smallest_failing()
            if len(smallest) >= len(steps) or self._tried.get(_BASE) is False:
                return BlameResult((), self._sorted(smallest))
            steps = smallest
        return BlameResult((), ())

    def _suspects(self, steps: Steps) -> Search[list[str]]:
        """Picks suspects from the failing `steps`, one by one, until the suspects fail with only their deps."""
        suspects: list[str] = []
        given = _BASE
        while steps - given and len(suspects) < MAX_SUSPECTS:
            suspect, steps = yield from self._cause(given, steps - given)
            suspects.append(suspect)
            if (yield from self._passes(given := self._with_deps(suspects))) is False:
                break
        return suspects

    def _cause(self, given: Steps, steps: Steps) -> Search[tuple[str, Steps]]:
        """A step that makes `given` and `steps` fail, and the steps among which to look for its partner.

        A later step may have fixed the first step that fails. So that step is a suspect only if the check passes
        without it and its dependents. Otherwise there is another break, and the search goes on among the other steps.
        """
        while True:
            unlikely = self._unlikely(steps)
            cleared = unlikely if unlikely and (yield from self._passes(given | unlikely)) else _BASE
            first = yield from self._first_to_fail(given | cleared, self._sorted(steps - cleared))
            affected = self._with_dependents(first) & steps
            if affected == {first} and (yield from self._passes(self._with_deps([first]))):
                return first, steps
            rest = steps - affected
            if not (rest and self._may_go_on) or (yield from self._passes(given | rest)) is not False:
                break
            steps = rest
        for dependent in reversed(self._sorted(affected - {first})):
            without = steps - self._with_dependents(dependent)
            if self._may_go_on and (yield from self._passes(given | without)):
                return dependent, without
        return first, rest

    def _unlikely(self, steps: Steps) -> Steps:
        """`steps` without the likely steps and their dependents. Empty if that takes out none, or over half."""
        rest = steps - self._with_dependents(*self.likely & steps)
        return rest if len(steps) / 2 <= len(rest) < len(steps) else _BASE

    def _first_to_fail(self, given: Steps, steps: Sequence[str]) -> Search[str]:
        """Bisects for a step that makes `given` and the steps before it fail."""
        known = [self._tried.get(given.union(steps[:n])) for n in range(len(steps))]
        bad = next((n for n in range(1, len(steps)) if known[n] is False), len(steps))
        good = max((n for n in range(bad) if known[n]), default=0)
        while bad - good > 1:
            middle = (good + bad) // 2
            if (yield from self._passes(given.union(steps[:middle]))) is False:
                bad = middle
            else:
                good = middle
        return steps[bad - 1]

    def _proven(self, suspects: Sequence[str]) -> Search[bool]:
        """Whether one or two suspects fail with their deps, and every part of that set passes."""
        whole = self._with_deps(suspects)
        if not 1 <= len(suspects) <= 2 or (yield from self._passes(whole)) is not False or self._passed_with(whole):
            return False
        if len(suspects) == 2:
            for suspect in suspects:
                if (yield from self._passes(self._with_deps([suspect]))) is False:
                    return False
        elif not (yield from self._passes(deps := whole - {*suspects})):
            # The deps may fail until another step fixes them. Then the suspect must also fail beside that step.
            fixed = self._passed_with(deps) if deps else None
            if not fixed or (yield from self._passes(fixed | whole)) is not False:
                return False
        return (yield from self._passes(whole, confirm=True)) is False

    def _smallest_failing(self) -> Search[Steps]:
        """The smallest set that fails twice, and is not part of a set that passed."""
        if self._tried.get(_BASE) is False:
            return _BASE
        for steps in sorted((steps for steps, passed in self._tried.items() if passed is False), key=len):
            if (yield from self._passes(steps, confirm=True)) is False and not self._passed_with(steps):
                return steps
        return frozenset(self.order)

    def _passed_with(self, steps: Steps) -> Steps | None:
        """The smallest set that holds `steps` and was seen to pass."""
        return min((tried for tried, passed in self._tried.items() if passed and steps <= tried), key=len, default=None)

    @property
    def _may_go_on(self) -> bool:
        return len(self._tried) < MAX_TRIALS

    def _passes(self, steps: Steps, *, confirm: bool = False) -> Search[Passed]:
        if confirm or steps not in self._tried:
            self._tried[steps] = yield Trial(self._sorted(steps), confirm)
        return self._tried[steps]

    def _sorted(self, steps: Iterable[str]) -> tuple[str, ...]:
        return tuple(filter(frozenset(steps).__contains__, self.order))

    def _with_deps(self, steps: Iterable[str]) -> Steps:
        found = set(steps)
        for earlier in reversed(self.order):
            if earlier in found:
                found.update(self.deps[earlier])
        return frozenset(found)

    def _with_dependents(self, *steps: str) -> Steps:
        found = set(steps)
        for later in self.order:
            if not found.isdisjoint(self.deps[later]):
                found.add(later)
        return frozenset(found)
