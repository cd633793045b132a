"""Builds the `SubtaskAssigned` for each attempt: its worker, fork and branch, and what its agent is told."""

from collections.abc import Sequence

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.agent import recap
from plait.core.coordinator.change_request import asks_for_change
from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.plan.machines import Phase
from plait.core.plan.workers import can_edit, workers
from plait.core.plan_context import PlanContext
from plait.core.text import one_line
from plait_protocol import events as e

MAX_OUTLINED = 30  # the most subtasks that an agent's outline of the plan lists
MAX_PATHS = 60  # the most changed files that an agent is told of, for each dependency


def attempts(subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState) -> list[e.Event]:
    """Carries on the attempts that were halted, or else starts one for each worker.

    Returns nothing if several attempts had all finished before the halt, so that only the choice is left.
    """
    if halted := subtask.resumable:
        unfinished = halted if len(halted) == 1 else [each for each in halted if each.was_cut_short]
        return [event for attempt in unfinished for event in _carried_on(subtasks, context, subtask, attempt)]
    names = ("",) if subtasks.in_place else workers(subtask.spec, context.settings)
    fork = subtasks.fork(subtask, context.settings.schedule)
    assigned = [
        _assignment(subtasks, context, subtask, number, fork, worker)
        for number, worker in enumerate(names, len(subtask.attempts) + 1)
    ]
    if len(assigned) == 1:
        return [assigned[0]]
    before = [subtask.earlier] if subtask.earlier else subtask.attempts[-1:]
    return [event for each in assigned for event in _with_own_actor(subtask, each, before)]


def escalation(subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState) -> list[e.Event]:
    """Starts the attempt of `escalate-to`, from the same fork as the attempts that fell short."""
    number, fork = len(subtask.attempts) + 1, subtask.current[-1].assigned.fork
    assigned = _assignment(subtasks, context, subtask, number, fork, context.settings.escalate_to)
    return _with_own_actor(subtask, replace(assigned, escalated=True, has_fallback=False), subtask.current)


def _carried_on(
    subtasks: SubtaskTable, context: PlanContext, subtask: SubtaskState, halted: AttemptState
) -> list[e.Event]:
    old = halted.assigned
    new = _assignment(subtasks, context, subtask, halted.number, old.fork, old.worker)
    assigned = replace(
        new,
        carry_on=True,
        branch=old.branch,
        agent=old.agent,
        tried=old.tried,
        escalated=old.escalated,
        has_fallback=new.has_fallback and not old.escalated,
        is_last=new.is_last and not old.agent,
    )
    if not (old.agent and halted.result):
        return [assigned]
    # An attempt with an actor of its own gets copies of the guidance only while it runs.
    unheard = (told.text for told in subtask.guidance if told.seq > halted.result.seq)
    return [assigned, *(e.SubtaskTold(text, subtask_id=old.subtask_id, agent=old.agent) for text in unheard)]


def _with_own_actor(
    subtask: SubtaskState, assigned: e.SubtaskAssigned, before: Sequence[AttemptState]
) -> list[e.Event]:
    """One of several attempts. Its actor is new, so it is told of the attempts `before` it, and all the guidance."""
    id, agent = subtask.spec.id, Address("subtask", subtask.spec.id, assigned.attempt).name
    told = (e.SubtaskTold(each.text, subtask_id=id, agent=agent) for each in subtask.guidance)
    return [replace(assigned, agent=agent, tried="\n\n".join(map(_tried, before)), is_last=False), *told]


def _tried(attempt: AttemptState) -> str:
    assert attempt.result
    ending = recap.ending(attempt.result.reason, attempt.answer, attempt.assigned.fork, attempt.result.commit)
    if attempt.succeeded and not attempt.has_work:
        return f"{ending}\n\nIt changed no file."
    if attempt.evidence.verify in ("failed", "failed_before"):
        return f"{ending} That work fails its tests."
    return ending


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
    lines = [_outline_line(other) for other in shown]
    if rest := len(all_subtasks) - len(shown):
        lines.append(f"… and {rest} more.")
    return "\n".join(lines)


def _changed(subtasks: SubtaskTable, subtask: SubtaskState) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The files that each of the subtask's dependencies changed."""
    landings = {dep: subtasks.branch.landing(dep) for dep in subtask.spec.deps}
    return tuple((dep, _at_most(each.paths, MAX_PATHS)) for dep, each in landings.items() if each and each.paths)


def _outline_line(subtask: SubtaskState) -> str:
    spec = subtask.spec
    after = f" (after {', '.join(_at_most(spec.deps, 10))})" if spec.deps else ""
    files = f" [writes {', '.join(_at_most(spec.files, 10))}]" if spec.files else ""
    return f"- {spec.id}{after}: {one_line(spec.goal, 400)}{files}"


def _at_most(items: tuple[str, ...], count: int) -> tuple[str, ...]:
    return items if len(items) <= count else (*items[:count], f"and {len(items) - count} more")
