"""Plays many scenarios, on every processor, and counts what happened in them."""

import gc
import multiprocessing
import os
import signal
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import get_args

import hypothesis
from msgspec.structs import replace

from plait.core.plan import validation
from plait.simulation.failure import Failure, describe_failure
from plait.simulation.generate import scenarios
from plait.simulation.invariants import Invariant
from plait.simulation.scenario import MODEL, FaultKind, Scenario
from plait.simulation.ticket_story import TOKEN, TicketStory
from plait.simulation.world import World, play
from plait_protocol.errors import PlaitError
from plait_protocol.events import (
    EVENT_TYPES,
    AiAgentRound,
    ConversationCreated,
    ConversationDeleted,
    PlanApplied,
    PlanPushed,
)
from plait_protocol.settings import Settings
from plait_protocol.values import Plan

BATCH = 100  # plans; each batch is a Hypothesis run of its own, so memory stays flat

_NOT_SIMULATED = (ConversationCreated, ConversationDeleted, PlanApplied, PlanPushed)  # a System writes these


@dataclass
class Findings:
    """What a simulation met, as counts, and the first failure if there was one."""

    plans: int = 0
    subtasks: int = 0
    turns: int = 0
    faults: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(get_args(FaultKind), 0)))
    events: Counter[str] = field(
        default_factory=lambda: Counter({kind.__name__: 0 for kind in EVENT_TYPES if kind not in _NOT_SIMULATED})
    )
    endings: Counter[str] = field(default_factory=Counter)
    failure: Failure | None = None

    def _count(self, world: World) -> None:
        self.plans += len(world.monitors)
        self.subtasks += sum(len(monitor.report.subtasks) for monitor in world.monitors)
        self.turns += sum(type(event) is AiAgentRound and bool(event.subtask_id) for event in world.log.events)
        self.faults.update(world.runtime.injected)
        self.events.update(event.type for event in world.log.events)
        plans = (monitor.report.plan for monitor in world.monitors)
        self.endings.update(plan.reason or ("paused" if plan.waiting_for else plan.status) for plan in plans)

    def _add(self, other: "Findings") -> None:
        self.plans += other.plans
        self.subtasks += other.subtasks
        self.turns += other.turns
        self.faults.update(other.faults)
        self.events.update(other.events)
        self.endings.update(other.endings)
        self.failure = self.failure or other.failure


def simulate(
    runs: int = 1000,
    seed: int = 0,
    *,
    plan: Plan | None = None,
    settings: Settings | None = None,
    invariants: Sequence[Invariant] = (),
    workers: int | None = None,
    shrink: bool = True,
    progress: Callable[[int], object] = lambda plans: None,
) -> Findings:
    """Simulates at least `runs` plans, and stops at the first violation. `plan` and `settings` replace the drawn ones.

    With `invariants` the simulation stays in this process, unless you give `workers`. Workers must be able to import
    the invariants.
    """
    if plan:
        validation.require_valid(plan, settings or Settings())
    if settings:
        check, price = "check" if settings.check is None else settings.check, settings.prices.get(settings.model)
        settings = replace(settings, model=MODEL, check=check, prices={MODEL: price} if price else {})
    sizes = [min(BATCH, runs - done) for done in range(0, runs, BATCH)]
    batch = partial(_batch, plan, settings, tuple(invariants), shrink)
    total = Findings()
    workers = min(workers or (1 if invariants else os.cpu_count() or 1), len(sizes))
    for findings in _map(batch, [(seed * 1_000_003 + n, size) for n, size in enumerate(sizes)], workers):
        total._add(findings)
        progress(total.plans)
        if total.failure:
            break
    return total


def _map(
    batch: Callable[[tuple[int, int]], Findings], batches: list[tuple[int, int]], workers: int
) -> Iterator[Findings]:
    if workers <= 1:
        yield from map(batch, batches)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _begin_worker) as pool:
        upcoming, ahead = iter(batches), deque[Future[Findings]]()
        try:
            while True:  # in order, so that a seed finds the same failure on any number of workers
                ahead.extend(pool.submit(batch, next_one) for next_one in islice(upcoming, 2 * workers - len(ahead)))
                if not ahead:
                    return
                yield ahead.popleft().result()
        except BrokenProcessPool as error:
            advice = "In a script, call simulate under `if __name__ == '__main__':`, or give it workers=1."
            raise PlaitError(f"A worker of the simulation died. {advice}") from error
        finally:
            for worker in list(pool._processes.values()):  # `kill_workers` needs Python 3.14
                worker.kill()


def _begin_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent kills its workers
    gc.freeze()
    gc.set_threshold(30_000)  # a world's objects all die together, so frequent collections would free nothing


def _batch(
    plan: Plan | None, settings: Settings | None, invariants: Sequence[Invariant], shrink: bool, batch: tuple[int, int]
) -> Findings:
    (seed, size), findings = batch, Findings()

    @hypothesis.settings(
        max_examples=size,
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate],
    )
    @hypothesis.seed(seed)
    @hypothesis.given(scenarios(plan, settings))
    def holds(scenario: Scenario) -> None:
        world, violation = play(scenario, invariants)
        findings._count(world)
        if violation:
            findings.failure = describe_failure(scenario, str(violation), invariants, shrink)
        if violation or findings.plans >= size:
            raise _BatchDone

    with suppress(_BatchDone):
        holds()
    for story_seed in range(seed * BATCH, seed * BATCH + size) if not (plan or settings or findings.failure) else ():
        violation = (story := TicketStory(story_seed)).play()
        findings.events.update(event.type for event in story.events)
        if violation:
            findings.failure = Failure(violation, "\n".join(story.timeline), f"{TOKEN}{story_seed}")
            break
    return findings


class _BatchDone(BaseException):
    """Ends a batch early. Hypothesis would treat an `Exception` as a failed test, and play the scenario again."""
