"""The Coordinator's rules for subtasks: their statuses, their starts and their merges."""

from plait.agent import retry
from plait.agent.commits import commit_message, subtask_message
from plait.coordinator.board import Board, Node
from plait.coordinator.outline import changed, outline
from plait.coordinator.waits import Waits
from plait_protocol import events as e
from plait_protocol.audience import SUBTASK
from plait_protocol.messages import Charter
from plait_protocol.values import Delta, SubtaskStatus


def status(node: Node, to: SubtaskStatus, reason: str | None = None, detail: str = "") -> e.Event:
    return e.AiSubTaskStatusChanged(to, node.spec.persona, reason, detail, subtask_id=node.spec.id)


def statuses(board: Board, stopping: bool) -> list[e.Event]:
    """The statuses that follow from what the subtasks and the Merger have reported."""
    events: list[e.Event] = []
    for node in board:
        result = node.result
        if node.ended:
            if node.dropped and not node.reason:
                events.append(status(node, "done", "dropped"))
        elif node.flowing and node.status == "pending":
            events.append(status(node, "running"))
        elif result and result.reason in retry.STOPS_THE_PLAN and not stopping:
            return [*events, e.PlanStopping(result.reason or "", node.answer)]
        elif result:
            events.append(status(node, "error", result.reason, node.answer) if result.reason else status(node, "done"))
        elif not (node.active or stopping) and any(board.nodes[dep].reason for dep in node.spec.deps):
            events.append(status(node, "error", "dependency_failed"))
    return events


def stop(node: Node, reason: str) -> list[e.Event]:
    if node.ended or node.stopping or node.result:
        return []
    return [e.SubtaskStopping(reason, subtask_id=node.spec.id) if node.active else status(node, "error", reason)]


def merges(board: Board, charter: Charter) -> list[e.Event]:
    events: list[e.Event] = []
    for node in board.mergeable(charter.settings.schedule):
        spec = node.spec
        if spec.commit:
            delta = Delta(spec.commit, joins=spec.commit)
            message = commit_message(f"Merge branch '{spec.id}'", "", plan=charter.plan_id, subtask=spec.id)
        else:
            assert node.assigned and node.commit, "a done subtask has sealed its work"
            delta = Delta(node.commit, node.assigned.fork)
            message = subtask_message(charter.plan_id, spec, node.answer)
        events.append(e.MergeRequested(delta, message, node.answer, subtask_id=spec.id))
    return events


def starts(board: Board, charter: Charter, waits: Waits) -> list[e.Event]:
    """Assigns what is ready, while there is room. Once the budget is short, new agents would only add to the queue."""
    schedule = charter.settings.schedule
    active = [waits.of_agent(SUBTASK + node.spec.id) for node in board if node.active]
    room = 1 - len(active) if board.in_place else charter.settings.parallel - active.count(None)
    if room <= 0:
        return []
    events: list[e.Event] = []
    for node in board.ready(schedule):
        if node.spec.commit:
            events += [status(node, "running"), status(node, "done")]
        elif room > 0 and not (node.spec.needs_model and "budget" in active):
            events.append(_assignment(board, charter, node))
            room -= 1
    return events


def revive(board: Board, retry_failed: bool) -> list[e.Event]:
    """Puts back what the plan's stop cut short, and on a retry all that failed."""
    return [status(node, "pending") for node in board if node.status == "error" and (retry_failed or node.halted)]


def _assignment(board: Board, charter: Charter, node: Node) -> e.Event:
    earlier = node.assigned if node.unfinished else None
    return e.SubtaskAssigned(
        spec=node.spec,
        number=node.number,
        fork=earlier.fork if earlier else board.fork(node, charter.settings.schedule),
        branch=earlier.branch if earlier else board.branch(charter.plan_id, node),
        notes=board.created.plan.notes,
        answers=tuple((dep.spec.id, dep.answer) for dep in board.deps(node)),
        carry_on=earlier is not None,
        outline=outline(board, node) if node.spec.needs_model else "",
        changed=changed(board, node),
        subtask_id=node.spec.id,
    )
