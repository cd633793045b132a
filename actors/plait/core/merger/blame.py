"""Finds the one step, or the pair, that fails the check, and proves it.

It tries only sets closed under deps. Each trial is a generator, which yields whatever must be run to know its result.
"""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Need = TypeVar("Need")
Steps = frozenset[str]

MAX_TRIALS = 60  # after these it only bisects. One break among n independent steps takes at most 2 log n + 3
MAX_SUSPECTS = 4  # more than two convict nobody, but make the failing set that it reports smaller
_BASE: Steps = frozenset()


class BlameResult(NamedTuple):
    """`failing` is the culprits with their deps. With no culprits, it is the smallest set that was seen to fail."""

    culprits: tuple[str, ...]
    failing: tuple[str, ...]


@dataclass
class Blame(Generic[Need]):
    """All of `order` together has failed.

    `run(steps, confirm)` says whether those steps pass, or None if they do not merge without the others. With
    `confirm`, it believes a failure only after one more run. The steps in `likely` are looked at first.
    """

    order: Sequence[str]
    deps: Mapping[str, Sequence[str]]
    run: Callable[[tuple[str, ...], bool], Generator[Need, None, bool | None]]
    likely: Steps = frozenset()
    _tried: dict[Steps, bool | None] = field(default_factory=dict)

    def verdict(self) -> Generator[Need, None, BlameResult]:
        """If the base fails by itself, `failing` is empty."""
        steps = frozenset(self.order)
        self._tried = {steps: False}
        # A red base would fail this trial too, so a pass here saves a run on the base.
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

    def _suspects(self, steps: Steps) -> Generator[Need, None, list[str]]:
        """Picks steps from the failing `steps`, one by one, until those picked fail with just their deps."""
        suspects: list[str] = []
        given = _BASE
        while steps - given and len(suspects) < MAX_SUSPECTS:
            suspect, steps = yield from self._cause(given, steps - given)
            suspects.append(suspect)
            if (yield from self._passes(given := self._with_deps(suspects))) is False:
                break
        return suspects

    def _cause(self, given: Steps, steps: Steps) -> Generator[Need, None, tuple[str, Steps]]:
        """A step that makes `given` and `steps` fail, and the steps among which to look for its partner.

        The first step to fail may have been mended by a later one. So it counts only if leaving it out helps. If that
        does not help, there is another break, and the search goes on without it.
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
        """`steps` without the likely ones and their dependents, if that leaves most of them but not all."""
        rest = steps - self._with_dependents(*self.likely & steps)
        return rest if len(steps) / 2 <= len(rest) < len(steps) else _BASE

    def _first_to_fail(self, given: Steps, steps: Sequence[str]) -> Generator[Need, None, str]:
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

    def _proven(self, suspects: Sequence[str]) -> Generator[Need, None, bool]:
        whole = self._with_deps(suspects)
        if not 1 <= len(suspects) <= 2 or (yield from self._passes(whole)) is not False or self._passed_with(whole):
            return False
        if len(suspects) == 2:
            for suspect in suspects:
                if (yield from self._passes(self._with_deps([suspect]))) is False:
                    return False
        elif not (yield from self._passes(deps := whole - {*suspects})):
            # Its deps may be a red layer that another step mends. Then it must also fail beside that step.
            mended = self._passed_with(deps) if deps else None
            if not mended or (yield from self._passes(mended | whole)) is not False:
                return False
        return (yield from self._passes(whole, confirm=True)) is False

    def _smallest_failing(self) -> Generator[Need, None, Steps]:
        """Of the sets whose failure repeats, and that no larger set was seen to mend."""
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

    def _passes(self, steps: Steps, *, confirm: bool = False) -> Generator[Need, None, bool | None]:
        if confirm or steps not in self._tried:
            self._tried[steps] = yield from self.run(self._sorted(steps), confirm)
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
