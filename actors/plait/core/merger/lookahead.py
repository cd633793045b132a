"""Finds the trials that blame may need next, so that they can run beside the trial that blame needs now.

Blame's course depends only on the results of its trials. So the lookahead runs the search again with a pass assumed for
the missing trial, and again with a failure assumed, and notes which trial each run asks for. It walks this tree of
futures breadth first. Blame itself sees only real results, so its verdict is the verdict of a serial search.

A k-way split would speed up only the bisections. Blame's other trials rule out the base and prove the suspects guilty,
and the lookahead overlaps those too, with no knowledge of the search.
"""

from collections import deque
from functools import partial

from plait.core.merger.blame import Blame, OnRecord, Trial

MAX_LOOKAHEAD = 31  # trials, which is five results ahead. One more result would take twice as many


def next_trials(blame: Blame, on_record: OnRecord, count: int) -> list[Trial]:
    """Up to `count` trials, the nearest first. A trial that confirms a failure must run alone, so it ends a future."""

    def assuming(assumed: dict[Trial, bool], trial: Trial) -> bool | Trial | None:
        return assumed[trial] if trial in assumed else on_record(trial)

    count = min(count, MAX_LOOKAHEAD)
    trials: dict[Trial, None] = {}
    futures = deque[dict[Trial, bool]]([{}])
    for _ in range(4 * count):  # many futures lead to the same trials
        if not futures or len(trials) >= count:
            break
        assumed = futures.popleft()
        if isinstance(trial := blame.advance(partial(assuming, assumed)), Trial) and not trial.confirm:
            trials[trial] = None
            futures += (assumed | {trial: passed} for passed in (True, False))
    return list(trials)
