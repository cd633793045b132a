"""A plan's subtasks and their dependencies, as one value that every fold of the plan shares."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from plait_protocol import events as e
from plait_protocol.values import Plan, SubtaskSpec

_GIVE_A_PLAN = (e.AiPlanCreated, e.PlanAmended)


class PlanGraph(Struct, frozen=True):
    """`after` returns a new object only when an event sets the plan, so a fold can detect a change by identity."""

    specs: dict[str, SubtaskSpec] = {}  # in plan order, so a subtask comes after its dependencies
    layers: dict[str, int] = {}
    notes: str = ""

    def __iter__(self) -> Iterator[SubtaskSpec]:
        return iter(self.specs.values())

    def after(self, event: e.Event) -> "PlanGraph":
        return self.of(event.plan) if isinstance(event, _GIVE_A_PLAN) and event.plan else self

    @classmethod
    def of(cls, plan: Plan) -> "PlanGraph":
        placed = {spec.id: (spec, n) for n, layer in enumerate(layers(plan.subtasks)) for spec in layer}
        specs = {id: spec for id, (spec, _) in placed.items()}
        return cls(specs, {id: n for id, (_, n) in placed.items()}, plan.notes)

    def position(self, id: str) -> int:
        return list(self.specs).index(id)

    def with_dependents(self, id: str) -> list[str]:
        """`id` and every subtask that depends on it, directly or not, in plan order."""
        found = {id: None}
        for spec in self:
            if any(dep in found for dep in spec.deps):
                found[spec.id] = None
        return list(found)


def layers(subtasks: Sequence[SubtaskSpec]) -> list[list[SubtaskSpec]]:
    """Groups subtasks into layers by Kahn's algorithm, keeping their order. Omits any that can never start."""
    unmet = [set(spec.deps) for spec in subtasks]
    dependents: defaultdict[str, list[int]] = defaultdict(list)
    for index, deps in enumerate(unmet):
        for dep in deps:
            dependents[dep].append(index)
    found, layer = [], [index for index, deps in enumerate(unmet) if not deps]
    while layer:
        found.append([subtasks[index] for index in layer])
        freed = []
        for spec in found[-1]:
            for index in dependents.pop(spec.id, ()):
                unmet[index].remove(spec.id)
                if not unmet[index]:
                    freed.append(index)
        layer = sorted(freed)
    return found
