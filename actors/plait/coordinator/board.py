"""Where each subtask stands, and so what may start and what may be merged."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from plait.agent.retry import STOPS_THE_PLAN
from plait_protocol import events as e
from plait_protocol.values import SubtaskSpec, SubtaskStatus


@dataclass
class Node:
    spec: SubtaskSpec
    number: int  # its place in plan order, from 1
    layer: int
    height: int = 1  # the length of the longest chain that starts here
    status: SubtaskStatus = "pending"
    reason: str | None = None
    attempts: int = 0
    assigned: e.SubtaskAssigned | None = None
    active: bool = False  # its actor has the work
    flowing: bool = False
    stopping: bool = False
    result: e.AiSubFlowCompleted | e.AiSubFlowCancelled | None = None
    halted: bool = False  # it ended with the whole plan, through no fault of its own
    unfinished: bool = False  # so did its agent's attempt, which can go on where it was
    floor: int = 0  # the index of the tip at which a resume put it back
    requested: bool = False
    held: bool = False
    was_held: bool = False
    landed: int | None = None  # the index of the tip that it made
    paths: tuple[str, ...] = ()  # that it changed there
    dropped: bool = False

    @property
    def ended(self) -> bool:
        return self.status in ("done", "error")

    @property
    def commit(self) -> str | None:
        return self.spec.commit or (self.result and self.result.commit) or None

    @property
    def answer(self) -> str:
        return self.result.output if isinstance(self.result, e.AiSubFlowCompleted) else ""


class Board:
    def __init__(self, created: e.AiPlanCreated, base: str | None) -> None:
        specs = {spec.id: spec for spec in created.plan.subtasks}
        placed = [(specs[item.id], layer) for layer, items in enumerate(created.layers) for item in items]
        self.nodes = {spec.id: Node(spec, number, layer) for number, (spec, layer) in enumerate(placed, 1)}
        for node in reversed(self.nodes.values()):
            for dep in self.deps(node):
                dep.height = max(dep.height, node.height + 1)
        self.created = created
        self.in_place = base is None
        self.tips = [base]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def deps(self, node: Node) -> list[Node]:
        return [self.nodes[dep] for dep in dict.fromkeys(node.spec.deps)]

    def apply(self, event: e.Event, stopping: e.PlanStopping | None) -> None:
        match event:
            case e.WorkLanded():
                self.tips.append(event.commit)
            case e.CaseClosed(dropped=dropped):
                for id in dropped:
                    self.nodes[id].dropped = True
            case e.MergerFinished():
                self.tips.append(event.commit)
        if node := self.nodes.get(event.subtask_id or ""):
            self._apply_to(node, event, stopping)

    def _apply_to(self, node: Node, event: e.Event, stopping: e.PlanStopping | None) -> None:
        match event:
            case e.SubtaskAssigned():
                node.assigned, node.active, node.result, node.unfinished = event, True, None, False
                node.attempts += not event.carry_on
            case e.AiSubFlowStarted():
                node.flowing = True
            case e.SubtaskStopping():
                node.stopping = True
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                node.active, node.result = False, event
            case e.AiSubTaskStatusChanged(status):
                node.status, node.reason = status, event.reason
                if status == "error":
                    node.halted = stopping is not None and event.reason in (stopping.reason, *STOPS_THE_PLAN)
                    node.unfinished |= node.halted and node.result is not None and node.spec.needs_model
                elif status == "pending":
                    node.result, node.flowing, node.stopping = None, False, False
                    node.floor = len(self.tips) - 1
                elif status == "done" and self.in_place:
                    node.requested, node.landed = True, 0
            case e.MergeRequested():
                node.requested = True
            case e.SubtaskHeld():
                node.held = node.was_held = True
            case e.CaseClosed():
                node.held = False
            case e.WorkLanded():
                node.held, node.landed, node.paths = False, len(self.tips) - 1, event.paths

    def blocked(self) -> set[str]:
        """The subtasks that a conflict holds, and their dependents."""
        blocked: set[str] = set()
        for node in self:
            if node.held or (blocked and node.landed is None and not blocked.isdisjoint(node.spec.deps)):
                blocked.add(node.spec.id)
        return blocked

    def ready(self, schedule: str) -> list[Node]:
        """What may start now, the longest chain first."""
        blocked = self.blocked()
        unsettled = [n for n in self if n.landed is None and n.status != "error" and n.spec.id not in blocked]
        ready = [
            node
            for node in unsettled
            if node.status == "pending"
            and not (node.active or node.result)
            and (schedule == "eager" or node.layer == unsettled[0].layer)
            and all(self.nodes[dep].landed is not None for dep in node.spec.deps)
        ]
        return ready if self.in_place else sorted(ready, key=lambda node: -node.height)

    def mergeable(self, schedule: str) -> list[Node]:
        """What may join the merge queue now. Under `layers` nothing overtakes a subtask that is still to come."""
        blocked, found = self.blocked(), []
        for node in self:
            if node.requested or node.status == "error" or node.spec.id in blocked:
                continue
            if node.status == "done":
                found.append(node)
            elif schedule == "layers":
                break
        return found

    def fork(self, node: Node, schedule: str) -> str | None:
        """The earliest tip that has all that the subtask should see, so that it sees no sibling's work."""
        earlier = [other for other in self if other.layer < node.layer and not other.was_held]
        seen = self.deps(node) + (earlier if schedule == "layers" else [])
        return self.tips[max(node.floor, 0, *(other.landed or 0 for other in seen))]

    def branch(self, plan_id: str, node: Node) -> str | None:
        """A retry gets a branch of its own, so that the failed attempt is kept."""
        if self.in_place:
            return None
        id = node.spec.id
        safe = re.sub(r"[^\w-]+", "-", id).strip("-")[:40]
        twins = any(other != id and other.casefold() == id.casefold() for other in self.nodes)
        if safe != id or twins:  # some file systems ignore case
            safe = f"{safe or 'task'}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
        return f"subtask/{plan_id}/{safe}" + (f".{node.attempts + 1}" if node.attempts else "")
