"""The Coordinator's rules for subtasks: their statuses, their starts and their merges.

There is no queue of work. Each rule compares the `SubtaskTable` with what should be true, and returns the events that
close the gap. The Coordinator applies the rules again after every commit, so a failure reaches its dependents a step at
a time, and a resume schedules as any other turn does. A rule must therefore return nothing once its own events have
been folded, or the Coordinator never stops ticking.
"""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.agent import recap
from plait.core.coordinator.change_request import asks_for_change
from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.findings.runs import guidance_lost
from plait.core.messages import Reopen
from plait.core.plan.commit_messages import commit_message, subtask_message
from plait.core.plan.machines import Phase
from plait.core.plan.workers import can_edit, workers
from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError
from plait_protocol.graph import PlanGraph
from plait_protocol.values import Delta, SubtaskSpec, SubtaskStatus, Wait

MAX_OUTLINED = 30  # the most subtasks that an agent's outline of the plan lists
MAX_PATHS = 60  # the most changed files that an agent is told of, for each dependency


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
    """Reports guidance that came too late for the agent. A `tell` may cross the result, so no Subtask can."""
    heard = subtask.result.heard if isinstance(subtask.result, e.AiSubFlowCompleted) else None
    lost = [told.text for told in subtask.guidance if heard is not None and told.seq > heard]
    return [e.FindingReported.of(guidance_lost(subtask.spec.id, lost))] if lost else []


def stop(subtask: SubtaskState, reason: Reason) -> list[e.Event]:
    if subtask.ended or subtask.result or (subtask.stopping and subtask.active):
        return []
    active = (each.assigned.agent for each in subtask.current if each.result is None)
    stops: list[e.Event] = [e.SubtaskStopping(reason, subtask_id=subtask.spec.id, agent=agent) for agent in active]
    return stops or [status(subtask.spec, "error", reason)]


def tell(subtask: SubtaskState, text: str) -> list[e.Event]:
    """The guidance goes on record for later attempts, and to each of those that run."""
    agents = dict.fromkeys(["", *(each.assigned.agent for each in subtask.current if each.result is None)])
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
            events += (begun := _attempts(subtasks, context, subtask))
            room -= sum(isinstance(each, e.SubtaskAssigned) for each in begun)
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


def _attempts(subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState) -> list[e.Event]:
    """Carries on the attempts that were halted, or else starts one for each worker."""
    if halted := subtask.resumable:
        unfinished = [each.assigned for each in halted if each.was_cut_short]
        if len(halted) > 1 and not unfinished:
            return [status(subtask.spec, "running")]  # only the choice is left
        again = (replace(old, attempt=old.attempt or halted[-1].number) for old in unfinished or [halted[-1].assigned])
        return [event for old in again for event in _carried_on(subtasks, context, subtask, old)]
    own = ("",) if subtasks.in_place else workers(subtask.spec, context.settings)
    fork, events = subtasks.fork(subtask, context.settings.schedule), list[e.Event]()
    for number, worker in enumerate(own, len(subtask.attempts) + 1):
        assigned = _assignment(subtasks, context, subtask, number, fork, worker)
        if len(own) == 1:
            return [assigned]
        before = subtask.earlier or (subtask.attempts[-1] if subtask.attempts else None)
        events += _with_own_actor(subtask, assigned, [before] if before else [])
    return events


def _carried_on(
    subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState, old: e.SubtaskAssigned
) -> list[e.Event]:
    new = _assignment(subtasks, context, subtask, old.attempt, old.fork, old.worker)
    kept = {name: getattr(old, name) for name in ("branch", "agent", "tried", "escalated")}
    fallback, is_last = new.has_fallback and not old.escalated, new.is_last and not old.agent
    ended = subtask.attempts[old.attempt - 1].result
    unheard = [told.text for told in subtask.guidance if old.agent and ended and told.seq > ended.seq]
    told = (e.SubtaskTold(text, subtask_id=old.subtask_id, agent=old.agent) for text in unheard)
    return [replace(new, carry_on=True, has_fallback=fallback, is_last=is_last, **kept), *told]


def escalation(subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState) -> list[e.Event]:
    number, fork = len(subtask.attempts) + 1, subtask.current[-1].assigned.fork
    assigned = _assignment(subtasks, context, subtask, number, fork, context.settings.escalate_to)
    return _with_own_actor(subtask, replace(assigned, escalated=True, has_fallback=False), subtask.current)


def _with_own_actor(
    subtask: SubtaskState, assigned: e.SubtaskAssigned, before: Sequence[AttemptState]
) -> list[e.Event]:
    """One of several attempts. Its actor is new, so it is given the subtask's guidance again."""
    id, agent = subtask.spec.id, Address("subtask", subtask.spec.id, assigned.attempt).name
    told = (e.SubtaskTold(each.text, subtask_id=id, agent=agent) for each in subtask.guidance)
    return [replace(assigned, agent=agent, tried="\n\n".join(map(_tried, before)), is_last=False), *told]


def _tried(attempt: AttemptState) -> str:
    assert attempt.result
    ending = recap.ending(attempt.result.reason, attempt.answer, attempt.assigned.fork, attempt.result.commit)
    if not (attempt.result.reason or attempt.has_work):
        return f"{ending}\n\nIt changed no file."
    return ending + " That work fails its tests." * attempt.evidence.verify.startswith("failed")


def _assignment(
    subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState, attempt: int, fork: str | None, worker: str
) -> e.SubtaskAssigned:
    spec = subtask.spec
    return e.SubtaskAssigned(
        spec=spec,
        number=subtask.number,
        fork=fork,
        branch=subtasks.branch_name(context.plan_id, subtask, attempt),
        notes=subtasks.graph.notes,
        answers=tuple((dep.spec.id, dep.answer) for dep in subtasks.deps(subtask)),
        outline=_outline(subtasks, subtask) if spec.needs_model else "",
        changed=_changed(subtasks, subtask),
        expects_change=bool(spec.files or (can_edit(spec, context.settings) and asks_for_change(spec.intent))),
        attempt=attempt,
        planners_files=tuple(subtasks.planners_files)[:MAX_PATHS],
        is_last=subtasks.is_last(subtask, fork),
        worker=worker,
        has_fallback=bool(context.settings.escalate_to) and spec.needs_model and not subtasks.in_place,
        subtask_id=spec.id,
    )


def _outline(subtasks: SubtaskTable, subtask: SubtaskState) -> str:
    """The list of subtasks that an agent is shown: all of a small plan, or its own part of a large one."""
    all_subtasks = [other for other in subtasks if other.phase not in (Phase.REPLACED, Phase.DROPPED)]
    if len(all_subtasks) == 1:
        return ""
    start = [other.number for other in all_subtasks].index(subtask.number) // MAX_OUTLINED * MAX_OUTLINED
    shown = all_subtasks[start : start + MAX_OUTLINED]
    lines = [_entry(other) for other in shown]
    if rest := len(all_subtasks) - len(shown):
        lines.append(f"… and {rest} more.")
    return "\n".join(lines)


def _changed(subtasks: SubtaskTable, subtask: SubtaskState) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The files that each of the subtask's dependencies changed."""
    landings = {dep: subtasks.branch.landing(dep) for dep in subtask.spec.deps}
    return tuple((dep, _at_most(each.paths, MAX_PATHS)) for dep, each in landings.items() if each and each.paths)


def _entry(subtask: SubtaskState) -> str:
    spec = subtask.spec
    after = f" (after {', '.join(_at_most(spec.deps, 10))})" if spec.deps else ""
    files = f" [writes {', '.join(_at_most(spec.files, 10))}]" if spec.files else ""
    return f"- {spec.id}{after}: {one_line(spec.goal, 400)}{files}"


def _at_most(items: tuple[str, ...], count: int) -> tuple[str, ...]:
    return items if len(items) <= count else (*items[:count], f"and {len(items) - count} more")
