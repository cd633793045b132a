"""Finds the trials that blame may need next, so that they can run beside the one that it needs now.

Blame's course is a function of its trials' results. So the search is run again with each outcome assumed, and what it
asks for then is worth starting. Only real results decide, so the verdict is the one that a serial search reaches.
"""

from collections import deque
from collections.abc import Callable, Generator
from typing import NamedTuple

from plait.core.merger.blame import BlameResult

MAX_LOOKAHEAD = 31  # five results ahead. Each further one would double the work for one more


class Trial(NamedTuple):
    steps: tuple[str, ...]
    confirm: bool


Run = Callable[[tuple[str, ...], bool], Generator[Trial, None, bool | None]]
Search = Callable[[Run], Generator[Trial, None, BlameResult]]


def next_trials(search: Search, on_record: Run, count: int) -> list[Trial]:
    """Up to `count`, the nearest first. `on_record` yields a trial whose result it does not have.

    A trial that confirms a failure runs alone, so it is never looked ahead to, or beyond.
    """
    count = min(count, MAX_LOOKAHEAD)
    trials: dict[Trial, None] = {}
    futures = deque[dict[tuple[str, ...], bool]]([{}])
    for _ in range(4 * count):  # many futures lead to the same trials
        if not futures or len(trials) >= count:
            break
        assumed = futures.popleft()
        if (trial := next(search(_assuming(assumed, on_record)), None)) and not trial.confirm:
            trials[trial] = None
            futures += (assumed | {trial.steps: passed} for passed in (True, False))
    return list(trials)


def _assuming(assumed: dict[tuple[str, ...], bool], on_record: Run) -> Run:
    def run(steps: tuple[str, ...], confirm: bool) -> Generator[Trial, None, bool | None]:
        return assumed[steps] if steps in assumed and not confirm else (yield from on_record(steps, confirm))

    return run
