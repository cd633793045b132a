"""Counts the rounds and the checks that blame takes with several checks at once: `bin/bench blame`.

The search is the real one. The check is a function, and every run of it takes one round.
"""

import random
from itertools import product
from statistics import mean

from plait.core.merger.blame import Blame, Trial
from plait.core.merger.lookahead import next_trials


class Search:
    def __init__(self, size, culprits, at_once):
        self.culprits, self.at_once = culprits, at_once
        self.blame = Blame(range(size), dict.fromkeys(range(size), ()))
        self.results, self.rounds = {Trial(tuple(range(size))): False}, [1]  # the tip has failed once
        self.run(self.ahead(at_once - 1), beside=1)  # and is run again
        while isinstance(trial := self.blame.advance(self.on_record), Trial):
            self.run([trial] if trial.confirm else self.ahead(at_once) or [trial])
        assert set(trial.culprits) == culprits

    def ahead(self, count):
        return next_trials(self.blame, self.on_record, count)

    def on_record(self, trial):
        return self.results.get(trial, trial)

    def run(self, trials, beside=0):
        if checks := len(trials := set(trials) - self.results.keys()) + beside:
            self.results |= {trial: not self.culprits <= set(trial.steps) for trial in trials}
            self.rounds.append(checks)


def main():
    print("Means of 20 draws, as rounds / checks.")
    for (name, guilty), size in product({"one culprit": 1, "a pair": 2, "the base": 0}.items(), (8, 32, 100)):
        draws, cells = [set(random.Random(seed).sample(range(size), guilty)) for seed in range(20)], []
        for at_once in (1, 2, 4, 8, 16):
            searches = [Search(size, culprits, at_once).rounds for culprits in draws]
            cells.append(f"| {at_once} at once: {mean(map(len, searches)):4.1f} / {mean(map(sum, searches)):2.0f}")
        print(f"{name:11} of {size:3}", *cells)


if __name__ == "__main__":
    main()
