"""Counts the rounds and the checks that blame takes, with its lookahead and with a k-way split: `bin/bench blame`.

The search is the real one. The check is a function, and every run of it takes one round.
"""

import random
from itertools import product
from statistics import mean

from plait.core.merger.blame import Blame, Trial
from plait.core.merger.lookahead import next_trials


class Lookahead:
    def __init__(self, size, culprits, at_once):
        self.culprits, self.at_once = culprits, at_once
        self.blame = self.search(range(size), dict.fromkeys(range(size), ()))
        self.results, self.rounds = {Trial(tuple(range(size))): False}, [1]  # the tip has failed once
        self.run(self.ahead(at_once - 1), beside=1)  # and is run again
        while isinstance(trial := self.blame.advance(self.on_record), Trial):
            self.run([trial] if trial.confirm else self.ahead(at_once) or [trial])
        assert set(trial.culprits) == culprits

    def search(self, order, deps):
        return Blame(order, deps)

    def ahead(self, count):
        return next_trials(self.blame, self.on_record, count)

    def on_record(self, trial):
        return self.results.get(trial, trial)

    def run(self, trials, beside=0):
        if checks := len(trials := set(trials) - self.results.keys()) + beside:
            self.results |= {trial: not self.culprits <= set(trial.steps) for trial in trials}
            self.rounds.append(checks)


class KWay(Lookahead):
    """Each bisection cuts its range in `at_once` places, and checks those side by side."""

    def search(self, order, deps):
        blame, parts = Blame(order, deps), self.at_once + 1

        def first_to_fail(given, steps):
            known = [blame._tried.get(given.union(steps[:n])) for n in range(len(steps))]
            bad = next((n for n in range(1, len(steps)) if known[n] is False), len(steps))
            good = max((n for n in range(bad) if known[n]), default=0)
            while bad - good > 1:
                cuts = sorted({good + (bad - good) * n // parts for n in range(1, parts)} - {good})
                self.run(Trial(blame._sorted(given.union(steps[:cut]))) for cut in cuts)
                for cut in cuts:
                    if not (yield from blame._passes(given.union(steps[:cut]))):
                        bad = cut
                        break
                    good = cut
            return steps[bad - 1]

        blame._first_to_fail = first_to_fail
        return blame

    def ahead(self, count):
        return []


def main():
    print("Means of 20 draws, as rounds / checks: with the lookahead, and with a k-way split.")
    for (name, guilty), size in product({"one culprit": 1, "a pair": 2, "the base": 0}.items(), (8, 32, 100)):
        draws, cells = [set(random.Random(seed).sample(range(size), guilty)) for seed in range(20)], []
        for at_once, design in product((1, 2, 4, 8, 16), (Lookahead, KWay)):
            searches = [design(size, culprits, at_once).rounds for culprits in draws]
            label = f"| {at_once} at once:" if design is Lookahead else ""
            cells.append(f"{label} {mean(map(len, searches)):4.1f} / {mean(map(sum, searches)):2.0f}")
        print(f"{name:11} of {size:3}", *cells)


if __name__ == "__main__":
    main()
