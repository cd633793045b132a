"""All of a plan's subtasks and the plan branch, and so what may start and what may be merged."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile

from plait.core.addresses import PLANNER
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.plan import machines
from plait.core.plan.branches import subtask_branch
from plait.core.plan.machines import Phase
from plait_protocol import events as e
from plait_protocol.branch import PlanBranch, withdrawn_by
from plait_protocol.graph import PlanGraph


class SubtaskTable:
    def __init__(self, base: str | None) -> None:
        self.graph, self.branch = PlanGraph(), PlanBranch(base)
        self.by_id: dict[str, SubtaskState] = {}  # in plan order; empty until there is a plan
        self.in_place = base is None
        self.planners_files: dict[str, None] = {}  # the paths that the planner has read
        self._numbers = 0

    def __iter__(self) -> Iterator[SubtaskState]:
        return iter(self.by_id.values())

    def deps(self, subtask: SubtaskState) -> list[SubtaskState]:
        return [self.by_id[dep] for dep in dict.fromkeys(subtask.spec.deps)]

    def apply(self, event: e.Event, plan_stop: e.PlanStopping | None) -> None:
        self.branch.apply(event)
        if (graph := self.graph.after(event)) is not self.graph:
            self._follow(graph, event.seq)
        for withdrawn in (id for id in withdrawn_by(event) if self.by_id[id].status == "done"):
            for id in self.graph.with_dependents(withdrawn):
                self.by_id[id].resumable = []  # the attempt's files contain the withdrawn work
        match event:
            case e.AiToolCallStarted(_, "read_file", {"path": str(path)}, agent=PLANNER.name):
                self.planners_files[path] = None
            case e.PlanAmended(restarted=restarted):
                for id in restarted:
                    self.by_id[id].only_follows = not {*restarted}.isdisjoint(self.graph.specs[id].deps)
        if subtask := self.by_id.get(event.subtask_id or ""):
            subtask.apply(event, plan_stop)

    def require_legal(self, events: Iterable[e.Event], plan_stop: e.PlanStopping | None) -> None:
        """Raises before an illegal transition is stored, since no Coordinator could fold the log after that."""
        histories: dict[str, list[Phase]] = {}
        for event in events:
            plan_stop = None if isinstance(event, e.PlanReopened) else plan_stop
            subtask = self.by_id.get(id := event.subtask_id or "")
            if subtask and (trigger := subtask.trigger(event, plan_stop)):
                history = histories.setdefault(id, [*subtask.history])
                history.append(machines.subtask_after(id, history, trigger))

    def _follow(self, graph: PlanGraph, seq: int) -> None:
        """Updates the table to a new graph. A new or changed subtask starts afresh, from all that has landed."""
        self.graph, known, self.by_id = graph, self.by_id, {}
        for spec in graph:
            if (subtask := known.get(spec.id)) is None:
                self._numbers += 1
                subtask = SubtaskState(spec, self._numbers)
            if spec.id not in known or spec != subtask.spec:
                subtask.since, subtask.resumable = seq, []
            subtask.spec, subtask.layer, subtask.height = spec, graph.layers[spec.id], 1
            self.by_id[spec.id] = subtask
        for subtask in reversed(self.by_id.values()):
            for dep in self.deps(subtask):
                dep.height = max(dep.height, subtask.height + 1)

    def has_landed(self, id: str) -> bool:
        """Whether the subtask's work is on the plan branch. Without git, work has landed as soon as it is done."""
        return self.by_id[id].status == "done" if self.in_place else self.branch.landing(id) is not None

    def is_settled(self, id: str) -> bool:
        """Whether the subtask's work is on the plan branch, or was dropped."""
        return self.has_landed(id) or id in self.branch.dropped

    def is_last(self, subtask: SubtaskState, fork: str | None) -> bool:
        """Whether the subtask's work on `fork` would be the plan's whole result."""
        others = (each.spec.id for each in self if each is not subtask and not each.reason)
        return fork == self.branch.tip and all(map(self.has_landed, others))

    def _any(self, phase: Phase) -> bool:
        """Whether a subtask is in that phase. This cheap test lets the rules below skip most events of a large plan."""
        return phase in [subtask.history[-1] for subtask in self.by_id.values()]

    def blocked(self) -> set[str]:
        """The subtasks that a conflict holds, and their dependents."""
        if not self._any(Phase.HELD):
            return set()
        blocked: set[str] = set()
        for id, subtask in self.by_id.items():
            waits_for_one = blocked and not blocked.isdisjoint(subtask.spec.deps) and not self.has_landed(id)
            if subtask.phase is Phase.HELD or waits_for_one:
                blocked.add(id)
        return blocked

    def ready(self, schedule: str) -> list[SubtaskState]:
        """The subtasks that may start now. With git, those that head the longest chains come first."""
        if not self._any(Phase.WAITING):
            return []
        blocked = self.blocked()
        unsettled = [
            subtask
            for id, subtask in self.by_id.items()
            if not (subtask.status == "error" or id in blocked or self.is_settled(id))
        ]
        ready = [
            subtask
            for subtask in unsettled
            if subtask.phase is Phase.WAITING
            and all(_may_overtake(subtask, other, schedule) for other in _before_its_layer(subtask, unsettled))
            and all(map(self.has_landed, subtask.spec.deps))
        ]
        return ready if self.in_place else sorted(ready, key=lambda subtask: -subtask.height)

    def mergeable(self, schedule: str) -> list[SubtaskState]:
        """The subtasks that may join the merge queue now.

        If work is merged in the plan's order, the conflicts do not depend on which subtask finishes first. So `auto`
        leaves that order only for work that a dependent is waiting for.
        """
        if self.in_place or not self._any(Phase.SUCCEEDED):
            return []
        blocked, found, unfinished = self.blocked(), [], list[SubtaskState]()
        waiting = (each for each in self if each.phase is Phase.WAITING and each.spec.deps)
        awaited = {id for each in waiting if all(d.status == "done" for d in self.deps(each)) for id in each.spec.deps}
        for subtask in (each for id, each in self.by_id.items() if id not in blocked):
            rule = "layers" if schedule == "auto" and subtask.spec.id not in awaited else schedule
            if subtask.phase is Phase.SUCCEEDED and all(_may_overtake(subtask, each, rule) for each in unfinished):
                found.append(subtask)
            elif subtask.phase is Phase.SUCCEEDED or not subtask.ended:
                unfinished.append(subtask)
        return found

    def fork(self, subtask: SubtaskState, schedule: str) -> str | None:
        """The commit to start from: the earliest tip with all that the subtask needs, so no sibling's work shows."""
        earlier = [other for other in self if other.layer < subtask.layer and Phase.HELD not in other.history]
        seen = self.deps(subtask) + [other for other in earlier if not _may_overtake(subtask, other, schedule)]
        landings = filter(None, (self.branch.landing(other.spec.id) for other in seen))
        return self.branch.tip_at(max([subtask.since, *(landed.seq for landed in landings)]))

    def branch_name(self, plan_id: str, subtask: SubtaskState, attempt: int) -> str | None:
        return None if self.in_place else subtask_branch(plan_id, subtask.spec.id, self.by_id, attempt)


def _before_its_layer(subtask: SubtaskState, in_plan_order: Iterable[SubtaskState]) -> Iterator[SubtaskState]:
    return takewhile(lambda other: other.layer < subtask.layer, in_plan_order)


def _may_overtake(subtask: SubtaskState, earlier: SubtaskState, schedule: str) -> bool:
    """Whether a subtask may start or land before an earlier one, on which it does not depend."""
    if schedule != "auto":
        return schedule == "eager"
    mine, theirs = subtask.spec.files, earlier.spec.files
    return bool(mine and theirs) and not any(_may_meet(one, other) for one in mine for other in theirs)


def _may_meet(*declared: str) -> bool:
    """Whether two entries of `files` may name one file. An entry may be a folder or a glob."""
    one, other = sorted(map(_fixed_start, declared), key=len)
    return other.startswith(one)


@lru_cache(maxsize=4096)
def _fixed_start(entry: str) -> str:
    path = posixpath.normpath(entry.strip().replace("\\", "/")).lstrip("/").casefold()
    return "" if path == "." else re.split(r"[*?\[{]", f"{path}/")[0]
