"""Finds the one step, or the pair, that fails the check.

It tries only sets closed under deps. Each trial is a generator, which yields whatever must be run to know its result.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

Need = TypeVar("Need")

MAX_TRIALS = 60  # where there are several breaks; one break among n steps takes about 2 log n + 3


class Trial(NamedTuple):
    passed: bool | None  # None where the steps would not merge without the others
    output: str = ""


class Culprits(NamedTuple):
    step: str
    partner: str | None


@dataclass
class Blame(Generic[Need]):
    """The base is known to pass, and all of `order` to fail with `output`."""

    order: Sequence[str]
    deps: Mapping[str, Sequence[str]]
    output: str
    run: Callable[[tuple[str, ...]], Generator[Need, None, Trial]]
    _tried: dict[frozenset[str], Trial] = field(default_factory=dict)

    def culprits(self) -> Generator[Need, None, Culprits]:
        everything = set(self.order)
        self._tried = {frozenset(): Trial(True), frozenset(everything): Trial(False, self.output)}
        first = yield from self._first_to_fail(set(), self.order)
        # A prefix may be red from a break that a later step mends, so a suspect counts only if its removal helps.
        for suspect in reversed(self._sorted(self._with_dependents(first))):
            rest = everything - self._with_dependents(suspect)
            if (yield from self._try(rest)).passed:
                return (yield from self._with_partner(suspect, rest))
        green = yield from self._largest_green()
        suspect = yield from self._likeliest(green)
        return (yield from self._with_partner(suspect, green))

    def _with_partner(self, suspect: str, green: set[str]) -> Generator[Need, None, Culprits]:
        own = self._with_deps(suspect)
        others = self._sorted(green - own)
        if not others or (yield from self._try(own)).passed is False:
            return Culprits(suspect, None)
        partner = yield from self._first_to_fail(own, others)
        upto = set(others[: others.index(partner) + 1])
        if (yield from self._try(own - {suspect} | upto)).passed is False:  # red without the suspect: mended later
            for other in reversed(others):
                if self._may_go_on and (yield from self._try(own | green - self._with_dependents(other))).passed:
                    return Culprits(suspect, other)
        return Culprits(suspect, partner)

    def _first_to_fail(self, given: set[str], steps: Sequence[str]) -> Generator[Need, None, str]:
        """Bisects for a step that turns `given` and the steps before it red. With all of `steps` it is red."""
        good, bad = 0, len(steps)
        while bad - good > 1:
            middle = (good + bad) // 2
            if (yield from self._try(given | set(steps[:middle]))).passed is False:
                bad = middle
            else:
                good = middle
        return steps[bad - 1]

    def _largest_green(self) -> Generator[Need, None, set[str]]:
        """Adds what keeps the check green, alone or with the dependents that may mend it, until nothing does."""
        green: set[str] = set()
        grew = True
        while grew:
            grew = False
            for step in self.order:
                for added in ({step}, self._with_dependents(step)):
                    wider = green.union(*map(self._with_deps, added))
                    if wider != green and self._may_go_on and (yield from self._try(wider)).passed:
                        green, grew = wider, True
        return green

    def _likeliest(self, green: set[str]) -> Generator[Need, None, str]:
        """Of the steps that turn `green` red, the earliest whose failure is most like the final one."""
        best, words = (-1.0, ""), set(self.output.split())
        for step in self._sorted(set(self.order) - green):
            if best[1] and not self._may_go_on:
                break
            trial = yield from self._try(green | self._with_deps(step))
            own = set(trial.output.split())
            likeness = len(own & words) / (len(own) or 1) if trial.passed is False else 0.0
            if likeness > best[0]:
                best = likeness, step
        return best[1]

    @property
    def _may_go_on(self) -> bool:
        return len(self._tried) < MAX_TRIALS

    def _try(self, steps: set[str]) -> Generator[Need, None, Trial]:
        key = frozenset(steps)
        if key not in self._tried:
            self._tried[key] = yield from self.run(tuple(self._sorted(steps)))
        return self._tried[key]

    def _sorted(self, steps: set[str]) -> list[str]:
        return [step for step in self.order if step in steps]

    def _with_deps(self, step: str) -> set[str]:
        found = {step}
        for earlier in reversed(self.order):
            if earlier in found:
                found.update(self.deps[earlier])
        return found

    def _with_dependents(self, step: str) -> set[str]:
        found = {step}
        for later in self.order:
            if not found.isdisjoint(self.deps[later]):
                found.add(later)
        return found
