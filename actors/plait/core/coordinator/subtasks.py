"""Where each subtask stands, and so what may start and what may be merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from plait.core.agent.failures import STOPS_THE_PLAN
from plait.core.plan.branches import subtask_branch
from plait_protocol import events as e
from plait_protocol.graph import PlanGraph
from plait_protocol.values import SubtaskSpec, SubtaskStatus


@dataclass
class SubtaskState:
    spec: SubtaskSpec
    number: int  # from 1, in the order in which the subtasks joined the plan
    layer: int
    height: int = 1  # the length of the longest chain that starts here
    status: SubtaskStatus = "pending"
    reason: str | None = None
    attempts: int = 0
    assigned: e.SubtaskAssigned | None = None
    active: bool = False  # its actor has the work
    has_started: bool = False
    stopping: bool = False
    result: e.AiSubFlowCompleted | e.AiSubFlowCancelled | None = None
    stopped: bool = False  # by the user, on its own
    halted: bool = False  # it ended with the whole plan, through no fault of its own
    unfinished: bool = False  # its attempt was halted, or lacks its commit, and can go on where it was
    earliest_fork: int = 0  # the index of the earliest tip that it may fork from: a retry forks from the newest
    merge_requested: bool = False
    held: bool = False  # by a conflict
    was_held: bool = False
    landed: int | None = None  # the index of the tip that it made
    paths: tuple[str, ...] = ()  # that it changed there
    dropped: bool = False

    @property
    def ended(self) -> bool:
        return self.status in ("done", "error")

    @property
    def was_started(self) -> bool:
        return self.attempts > 0 or bool(self.spec.commit)

    @property
    def is_between_attempts(self) -> bool:
        """No agent has it, and no work of it counts."""
        if self.status == "error":
            return self.reason != "replaced"
        return self.status == "pending" and not (self.active or self.result)

    @property
    def settled(self) -> bool:
        """Its work is on the plan branch, or will not be."""
        return self.landed is not None or self.dropped

    @property
    def commit(self) -> str | None:
        return self.spec.commit or (self.result and self.result.commit) or None

    @property
    def answer(self) -> str:
        return self.result.output if isinstance(self.result, e.AiSubFlowCompleted) else ""


class SubtaskTable:
    def __init__(self, base: str | None) -> None:
        self.graph = PlanGraph()
        self.by_id: dict[str, SubtaskState] = {}  # in plan order; empty until there is a plan
        self.in_place = base is None
        self.tips = [base]  # each commit that the plan branch has been at
        self._numbers = 0

    def _follow(self, graph: PlanGraph) -> None:
        """A subtask that is new or changed starts afresh, from all that has landed."""
        self.graph, known, self.by_id = graph, self.by_id, {}
        for spec in graph:
            if (subtask := known.get(spec.id)) is None:
                self._numbers += 1
                subtask = SubtaskState(spec, self._numbers, 0)
            if spec.id not in known or spec != subtask.spec:
                subtask.earliest_fork, subtask.unfinished = len(self.tips) - 1, False
            subtask.spec, subtask.layer, subtask.height = spec, graph.layers[spec.id], 1
            self.by_id[spec.id] = subtask
        for subtask in reversed(self.by_id.values()):
            for dep in self.deps(subtask):
                dep.height = max(dep.height, subtask.height + 1)

    def __iter__(self) -> Iterator[SubtaskState]:
        return iter(self.by_id.values())

    def deps(self, subtask: SubtaskState) -> list[SubtaskState]:
        return [self.by_id[dep] for dep in dict.fromkeys(subtask.spec.deps)]

    def apply(self, event: e.Event, stopping: e.PlanStopping | None) -> None:
        if (graph := self.graph.after(event)) is not self.graph:
            self._follow(graph)
        match event:
            case e.WorkLanded():
                self.tips.append(event.commit)
            case e.CaseClosed(dropped=dropped):
                self._withdraw(dropped, dropped=True)
            case e.PlanAmended():
                self._withdraw(event.dropped, dropped=True)
                self._withdraw([id for id in event.restarted if self.by_id[id].status == "done"], dropped=False)
            case e.MergerFinished():
                self.tips.append(event.commit)
        if subtask := self.by_id.get(event.subtask_id or ""):
            self._apply_to(subtask, event, stopping)

    def _withdraw(self, ids: Sequence[str], *, dropped: bool) -> None:
        """The Merger cuts the plan branch back to before their work, and lands again what came later."""
        gone = [self.by_id[id] for id in ids]
        if cut := min((subtask.landed for subtask in gone if subtask.landed), default=0):
            self.tips.append(self.tips[cut - 1])
            for subtask in self:
                subtask.landed = None if (subtask.landed or 0) >= cut else subtask.landed
                subtask.earliest_fork = len(self.tips) - 1 if subtask.earliest_fork >= cut else subtask.earliest_fork
        for subtask in gone:
            subtask.dropped, subtask.held, subtask.merge_requested = dropped, False, dropped
            for id in self.graph.with_dependents(subtask.spec.id):
                self.by_id[id].unfinished = False  # its files hold the work that is gone

    def _apply_to(self, subtask: SubtaskState, event: e.Event, stopping: e.PlanStopping | None) -> None:
        match event:
            case e.SubtaskAssigned():
                subtask.assigned, subtask.active, subtask.result, subtask.unfinished = event, True, None, False
                subtask.attempts += not event.carry_on
            case e.AiSubFlowStarted():
                subtask.has_started = True
            case e.SubtaskStopping():
                subtask.stopping, subtask.stopped = True, stopping is None
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                subtask.active, subtask.result = False, event
            case e.AiSubTaskStatusChanged(status):
                subtask.status, subtask.reason = status, event.reason
                if status == "error":
                    subtask.stopped = event.reason == "cancelled" and (subtask.stopped or stopping is None)
                    subtask.halted = stopping is not None and event.reason in (stopping.reason, *STOPS_THE_PLAN)
                    subtask.halted &= not subtask.stopped
                    subtask.unfinished |= subtask.halted and subtask.result is not None and subtask.spec.needs_model
                    subtask.unfinished |= event.reason == "commit_failed"
                elif status == "pending":
                    subtask.result, subtask.has_started, subtask.stopping = None, False, False
                    subtask.stopped = subtask.halted = False
                    subtask.earliest_fork = len(self.tips) - 1
                elif status == "done" and self.in_place:
                    subtask.merge_requested, subtask.landed = True, 0
            case e.MergeRequested():
                subtask.merge_requested = True
            case e.SubtaskHeld():
                subtask.held = subtask.was_held = True
            case e.CaseClosed():
                subtask.held = False
            case e.WorkLanded():
                subtask.held, subtask.landed, subtask.paths = False, len(self.tips) - 1, event.paths

    def blocked(self) -> set[str]:
        """The subtasks that a conflict holds, and their dependents."""
        blocked: set[str] = set()
        for subtask in self:
            if subtask.held or (blocked and subtask.landed is None and not blocked.isdisjoint(subtask.spec.deps)):
                blocked.add(subtask.spec.id)
        return blocked

    def ready(self, schedule: str) -> list[SubtaskState]:
        """What may start now, the longest chain first."""
        blocked = self.blocked()
        unsettled = [n for n in self if not n.settled and n.status != "error" and n.spec.id not in blocked]
        ready = [
            subtask
            for subtask in unsettled
            if subtask.status == "pending"
            and not (subtask.active or subtask.result)
            and (schedule == "eager" or subtask.layer == unsettled[0].layer)
            and all(self.by_id[dep].landed is not None for dep in subtask.spec.deps)
        ]
        return ready if self.in_place else sorted(ready, key=lambda subtask: -subtask.height)

    def mergeable(self, schedule: str) -> list[SubtaskState]:
        """What may join the merge queue now. Under `layers` nothing overtakes a subtask that is still to come."""
        blocked, found = self.blocked(), []
        for subtask in self:
            if subtask.merge_requested or subtask.status == "error" or subtask.spec.id in blocked:
                continue
            if subtask.status == "done":
                found.append(subtask)
            elif schedule == "layers":
                break
        return found

    def fork(self, subtask: SubtaskState, schedule: str) -> str | None:
        """The earliest tip that has all that the subtask should see, so that it sees no sibling's work."""
        earlier = [other for other in self if other.layer < subtask.layer and not other.was_held]
        seen = self.deps(subtask) + (earlier if schedule == "layers" else [])
        return self.tips[max(subtask.earliest_fork, 0, *(other.landed or 0 for other in seen))]

    def branch(self, plan_id: str, subtask: SubtaskState) -> str | None:
        return None if self.in_place else subtask_branch(plan_id, subtask.spec.id, self.by_id, subtask.attempts + 1)
