"""Which pull request each step of a plan builds on, when each step gets one of its own."""

from collections.abc import Sequence

from plait_protocol.events import WorkLanded
from plait_protocol.graph import PlanGraph


def stacked(steps: Sequence[WorkLanded], graph: PlanGraph) -> dict[str, str | None]:
    """Maps each step to the one beneath it, if any.

    A step needs its dependencies, and the earlier steps that changed its files. A repair, which has no subtask, needs
    every earlier step. A pull request has only one base. So if a step needs two steps and neither builds on the other,
    their stacks are joined into one.
    """
    dependents = {each.step: set(graph.with_dependents(each.subtask_id)) for each in steps if each.subtask_id}
    parents: dict[str, str | None] = {}
    roots: dict[str, str] = {}
    for number, step in enumerate(steps):
        needed = [
            earlier.step
            for earlier in steps[:number]
            if step.subtask_id is None
            or step.subtask_id in dependents.get(earlier.step, ())
            or not {*step.paths}.isdisjoint(earlier.paths)
        ]
        if needed and not set(needed) <= _chain(parents, needed[-1]):
            joined = {roots[each] for each in needed}
            needed = [each for each in parents if roots[each] in joined]
            parents |= dict(zip(needed, [None, *needed], strict=False))
            roots |= dict.fromkeys(needed, needed[0])
        parents[step.step] = needed[-1] if needed else None
        roots[step.step] = roots[needed[-1]] if needed else step.step
    return parents


def _chain(parents: dict[str, str | None], step: str | None) -> set[str]:
    found = set()
    while step:
        found.add(step)
        step = parents[step]
    return found
