"""From a failing scenario to a small one, by leaving out whatever the failure does not need."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from plait.simulation.scenario import Job, Scenario, Work

T = TypeVar("T")


def shrunk(scenario: Scenario, fails: Callable[[Scenario], bool]) -> Scenario:
    while smaller := next(filter(fails, _smaller(scenario)), None):
        scenario = smaller
    return scenario


def _smaller(scenario: Scenario) -> Iterator[Scenario]:
    yield from (replace(scenario, faults=faults) for faults in _without_one(scenario.faults))
    yield from (replace(scenario, jobs=jobs) for jobs in _without_one(scenario.jobs) if jobs)
    if scenario.delays:
        yield replace(scenario, delays=b"")
    for jobs in _with_one_smaller(scenario.jobs, _smaller_jobs):
        yield replace(scenario, jobs=jobs)
        for sooner in (2, 10, 35) if scenario.faults else ():  # with less to do, a fault's moment comes sooner
            faults = tuple(replace(fault, step=max(fault.step - sooner, 0)) for fault in scenario.faults)
            yield replace(scenario, jobs=jobs, faults=faults)


def _smaller_jobs(job: Job) -> Iterator[Job]:
    for works in _without_one(job.works):
        if ids := {work.spec.id for work in works}:
            specs = (replace(work.spec, deps=tuple(dep for dep in work.spec.deps if dep in ids)) for work in works)
            kept = tuple(replace(work, spec=spec) for work, spec in zip(works, specs, strict=True))
            yield replace(job, works=kept, breaks=tuple(b for b in job.breaks if ids.issuperset(b.between)))
    yield from (replace(job, breaks=breaks) for breaks in _without_one(job.breaks))
    yield from (plain for plain in (replace(job, planner="none"), replace(job, resumes=0)) if plain != job)
    yield from (replace(job, works=works) for works in _with_one_smaller(job.works, _smaller_works))


def _smaller_works(work: Work) -> Iterator[Work]:
    yield from (replace(work, turns=turns) for turns in _without_one(work.turns))
    yield from (replace(work, spec=replace(work.spec, deps=deps)) for deps in _without_one(work.spec.deps))
    if work.fails:
        yield replace(work, fails=False)


def _without_one(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    return (items[:n] + items[n + 1 :] for n in reversed(range(len(items))))


def _with_one_smaller(items: tuple[T, ...], smaller: Callable[[T], Iterator[T]]) -> Iterator[tuple[T, ...]]:
    return ((*items[:n], less, *items[n + 1 :]) for n, item in enumerate(items) for less in smaller(item))
