"""The Coordinator's rules for subtasks: their statuses, their starts and their merges.

There is no queue of work. Each rule compares the `SubtaskTable` with what should be true, and returns the events that
close the gap. The Coordinator applies the rules again after every commit, so a failure reaches its dependents a step at
a time, and a resume schedules as any other turn does. A rule must therefore return nothing once its own events have
been folded, or the Coordinator never stops ticking.
"""

from collections.abc import Callable, Collection

from plait.core.coordinator import assignments
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.findings.runs import guidance_lost
from plait.core.messages import Reopen
from plait.core.plan.commit_messages import commit_message, subtask_message
from plait.core.plan.machines import Phase
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError
from plait_protocol.graph import PlanGraph
from plait_protocol.values import Delta, SubtaskSpec, SubtaskStatus, Wait


def status(spec: SubtaskSpec, to: SubtaskStatus, reason: Reason | None = None, detail: str = "") -> e.Event:
    return e.AiSubTaskStatusChanged(to, spec.persona, reason, detail, subtask_id=spec.id)


def statuses(subtasks: SubtaskTable, stopping: bool, undecided: Collection[str] = ()) -> list[e.Event]:
    """The statuses that follow from what the subtasks and the Merger have reported.

    The `undecided` failures may yet be replaced, so their dependents wait.
    """
    events: list[e.Event] = []
    for subtask in subtasks:
        result = subtask.result
        if subtask.ended:
            if subtask.spec.id in subtasks.branch.dropped and not subtask.reason:
                events.append(status(subtask.spec, "done", Reason.DROPPED, "That settled a conflict."))
        elif subtask.phase is Phase.STARTED:
            events.append(status(subtask.spec, "running"))
        elif subtask.phase is Phase.SENT_BACK:
            continue  # `rework` ends it, whatever its result
        elif result and result.reason and result.reason.stops_the_plan and not stopping:
            return [*events, e.PlanStopping(result.reason, subtask.answer)]
        elif result and result.reason:
            events.append(status(subtask.spec, "error", result.reason, subtask.answer))
        elif result:
            events += [*lost_guidance(subtask), status(subtask.spec, "done")]
        elif not (subtask.active or stopping) and any(
            subtasks.by_id[dep].reason and dep not in undecided for dep in subtask.spec.deps
        ):
            events.append(status(subtask.spec, "error", Reason.DEPENDENCY_FAILED))
    return events


def lost_guidance(subtask: SubtaskState) -> list[e.Event]:
    """Reports guidance that came too late. The Subtask cannot, since a `tell` may be stored after its result."""
    heard = subtask.result.heard if isinstance(subtask.result, e.AiSubFlowCompleted) else None
    lost = [told.text for told in subtask.guidance if heard is not None and told.seq > heard]
    return [e.FindingReported.of(guidance_lost(subtask.spec.id, lost))] if lost else []


def stop(subtask: SubtaskState, reason: Reason) -> list[e.Event]:
    if subtask.ended or subtask.result or (subtask.stopping and subtask.active):
        return []
    if not subtask.active:
        return [status(subtask.spec, "error", reason)]
    return [e.SubtaskStopping(reason, subtask_id=subtask.spec.id, agent=each.assigned.agent) for each in subtask.active]


def tell(subtask: SubtaskState, text: str) -> list[e.Event]:
    """Stores the guidance for later attempts, and a copy for each running attempt that has an actor of its own."""
    agents = dict.fromkeys(["", *(each.assigned.agent for each in subtask.active)])
    return [e.SubtaskTold(text, subtask_id=subtask.spec.id, agent=agent) for agent in agents]


def merges(subtasks: SubtaskTable, context: PlanContext) -> list[e.Event]:
    events: list[e.Event] = []
    for subtask in subtasks.mergeable(context.settings.schedule):
        spec = subtask.spec
        if spec.commit:
            delta = Delta(spec.commit, spec.fork or None, spec.commit)
            message = commit_message(f"Merge branch '{spec.id}'", "", plan=context.plan_id, subtask=spec.id)
        else:
            assert subtask.result and subtask.result.commit, "a done subtask has committed its work"
            delta = Delta(subtask.result.commit, subtask.current[-1].assigned.fork)
            message = subtask_message(context, spec, subtask.answer)
        agent = subtask.current[-1].assigned.agent if subtask.current else ""
        events.append(e.MergeRequested(delta, message, subtask.answer, subtask_id=spec.id, agent=agent))
    return events


def starts(
    subtasks: SubtaskTable, context: PlanContext, waits_of: Callable[[SubtaskState], list[Wait | None]]
) -> list[e.Event]:
    """Assigns ready subtasks while there is room. No agent starts while another waits for more budget.

    A subtask that waits for the user does not count against `parallel`. Without git, only one subtask runs at a time.
    """
    schedule = context.settings.schedule
    active = [wait for subtask in subtasks if subtask.active for wait in waits_of(subtask)]
    room = 1 - len(active) if subtasks.in_place else context.settings.parallel - active.count(None)
    if room <= 0:
        return []
    events: list[e.Event] = []
    for subtask in subtasks.ready(schedule):
        if subtask.spec.commit:
            events += [status(subtask.spec, "running"), status(subtask.spec, "done")]
        elif room > 0 and not (subtask.spec.needs_model and "budget" in active):
            assigned = assignments.attempts(subtasks, context, subtask)
            events += assigned or [status(subtask.spec, "running")]
            room -= sum(isinstance(each, e.SubtaskAssigned) for each in assigned)
    return events


def revive(subtasks: SubtaskTable, reopen: Reopen) -> list[e.Event]:
    """Restarts subtasks on a resume: those halted with the plan or lacking a commit, and with `retry` failed ones."""
    if reopen.only is not None:
        return _revive_only(subtasks, reopen.only)

    def runs_again(subtask: SubtaskState) -> bool:
        match subtask.phase:
            case Phase.FAILED:
                return reopen.retry or bool(subtask.reason and subtask.reason.runs_again)
            case Phase.STOPPED:
                return reopen.retry and not reopen.skip_stopped
        return subtask.phase is Phase.HALTED

    chosen = {subtask.spec.id for subtask in subtasks if runs_again(subtask)}
    return [status(subtasks.graph.specs[id], "pending") for id in unblocked(subtasks, subtasks.graph, chosen)]


def _revive_only(subtasks: SubtaskTable, chosen: Collection[str]) -> list[e.Event]:
    again = unblocked(subtasks, subtasks.graph, chosen)
    for subtask in (subtasks.by_id[id] for id in chosen):
        id = subtask.spec.id
        if subtask.status != "error" or subtask.phase is Phase.REPLACED:
            raise PlaitError(f"Subtask {id} has not failed or been stopped, so it cannot be chosen to run again.")
        if lacking := [dep.spec.id for dep in subtasks.deps(subtask) if dep.reason and dep.spec.id not in again]:
            raise PlaitError(f"{id} builds on {lacking[0]}, so it cannot run again without that.")
    # Mark the other halted subtasks as stopped by the user, or the next resume would run them after all.
    left_out = [each.spec for each in subtasks if each.phase is Phase.HALTED and each.spec.id not in again]
    return [
        *(status(subtasks.graph.specs[id], "pending") for id in again),
        *(event for spec in left_out for event in (status(spec, "pending"), status(spec, "error", Reason.CANCELLED))),
    ]


def unblocked(subtasks: SubtaskTable, graph: PlanGraph, restarted: Collection[str]) -> tuple[str, ...]:
    """`restarted`, plus the skipped subtasks whose dependencies are no longer failed, in plan order."""
    found: list[str] = []
    failed: set[str] = set()
    for spec in graph:
        subtask = subtasks.by_id.get(spec.id)
        if spec.id in restarted or (subtask and subtask.phase is Phase.SKIPPED and failed.isdisjoint(spec.deps)):
            found.append(spec.id)
        elif subtask and subtask.reason:
            failed.add(spec.id)
    return tuple(found)
