"""The changes that can be made to a plan. Each gives one `PlanAmended`, and the statuses that follow from it.

A plan can change while other actors work from it, so each change is checked against what has already happened. A
subtask that has not started can be changed or removed. One that failed or was stopped can be changed but not removed,
and then runs again. Finished work cannot be edited, only dropped or redone.

Dropping or redoing finished work cuts the plan branch back. That is allowed only at rest, when no merge is under way
and no subtask runs on the old tip. The finished subtasks that build on the work are dropped or redone with it, so the
result never holds a subtask without its dependencies. A refused change raises, and stores nothing.
"""

from collections.abc import Collection
from typing import Literal

from msgspec.structs import replace

from plait.core import presets
from plait.core.coordinator.rework import has_same_deps, restored
from plait.core.coordinator.schedule import status, unblocked
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.plan import validation
from plait.core.plan.consequences import dropped_with
from plait.core.plan.machines import Phase
from plait.core.plan_context import PlanContext
from plait.core.wording import reasons
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError
from plait_protocol.graph import PlanGraph
from plait_protocol.values import Plan, SubtaskSpec


def edit(subtasks: SubtaskTable, given: Plan, context: PlanContext, *, running: bool) -> list[e.Event]:
    """Replaces the plan with the user's version. Returns no events if nothing has changed."""
    known, listed = subtasks.graph.specs, {spec.id for spec in given.subtasks}
    if context.plan and context.plan.is_merge:
        raise PlaitError("A merge of existing branches has no plan to edit. Take a branch out with `plait drop`.")
    replaced = tuple(s.spec for s in subtasks if s.phase is Phase.REPLACED and s.spec.id not in listed)
    specs = tuple(known[spec.id] if _is_same(spec, known.get(spec.id)) else spec for spec in given.subtasks)
    plan = Plan(request=context.request, notes=given.notes, subtasks=specs + replaced if specs else ())
    validation.require_valid(plan, context.settings, context.host_tools)
    graph = PlanGraph.of(plan)
    _require_editable([s for s in subtasks if s.was_started and graph.specs.get(s.spec.id) != s.spec], graph)
    new = [spec for spec in specs if spec != known.get(spec.id)]
    gone = {s.spec.id: s.phase for s in subtasks if s.phase in (Phase.DROPPED, Phase.REPLACED)}
    if orphans := [(spec.id, dep) for spec in new for dep in spec.deps if dep in gone]:
        id, dep = orphans[0]
        way_out = f", or bring it back first with `plait redo {dep}`" if gone[dep] is Phase.DROPPED else ""
        raise PlaitError(f"{id} cannot build on {dep}, which was {gone[dep]}. Take it out of its deps{way_out}.")
    on_own_loop = (s for s in new if s.needs_model and not presets.of_persona(context.settings, s.persona, s.agent))
    lacking = [spec.id for spec in on_own_loop if not context.model(spec.persona).name]
    if running and lacking:
        raise PlaitError(f"{lacking[0]} needs a model, and this plan has none. Stop it, and resume with --model.")
    if list(graph) == list(subtasks.graph) and graph.notes == subtasks.graph.notes:
        return []
    return new_plan(subtasks, plan, "user", [s.id for s in new if s.id in known and subtasks.by_id[s.id].ended])


def new_plan(
    subtasks: SubtaskTable,
    plan: Plan,
    by: Literal["user", "planner"],
    restarted: Collection[str],
    replaced: tuple[str, ...] = (),
) -> list[e.Event]:
    """The events that make `plan` the current plan. The subtasks in `restarted` have ended, and run again."""
    graph = PlanGraph.of(plan)
    removed = tuple(id for id in subtasks.by_id if id not in graph.specs)
    again = unblocked(subtasks, graph, restarted)
    return [
        e.PlanAmended(by, plan, removed, replaced, restarted=again),
        *(status(graph.specs[id], "error", Reason.REPLACED, _failure(subtasks.by_id[id])) for id in replaced),
        *(status(graph.specs[id], "pending") for id in again),
    ]


def drop(subtasks: SubtaskTable, subtask: SubtaskState, *, running: bool) -> list[e.Event]:
    have_work = {each.spec.id for each in subtasks if each.status == "done"}.difference(subtasks.branch.dropped)
    if (id := subtask.spec.id) not in have_work:
        raise PlaitError(f"Subtask {id} has no work in the result, so there is nothing to drop.")
    _require_withdrawable(subtasks, running)
    gone = dropped_with(id, subtasks.graph, have_work)
    specs = (subtasks.graph.specs[each] for each in gone)
    statuses = (status(spec, "done", Reason.DROPPED, "" if spec.id == id else f"It builds on {id}.") for spec in specs)
    return [e.PlanAmended("user", dropped=gone), *statuses]


def redo(subtasks: SubtaskTable, subtask: SubtaskState, guidance: str, *, running: bool) -> list[e.Event]:
    spec, graph, dropped = subtask.spec, subtasks.graph, subtasks.branch.dropped
    if not (subtask.ended or subtask.under_way):
        raise PlaitError(
            f"Subtask {spec.id} is yet to run. Guide it with `plait tell {spec.id} TEXT`, change it with `plait edit`, "
            f"or leave it out with `plait cancel --subtask {spec.id}`."
        )
    if not subtask.ended:
        raise PlaitError(f"Subtask {spec.id} has not ended. Guide it with `plait tell`, or stop it first.")
    if subtask.phase is Phase.REPLACED:
        raise PlaitError(f"The planner has replaced {spec.id}. Redo what took its place: `plait status` lists it.")
    if guidance and not spec.needs_model:
        other_way = ", or fix its command with `plait edit`" if spec.run and subtask.status == "error" else ""
        raise PlaitError(f"Subtask {spec.id} has no agent, so nobody would hear that. Leave the text out{other_way}.")
    if spec.commit and not subtask.reason:
        raise PlaitError(f"{spec.id} is an existing branch, so there is nothing to do again.")
    if missing := [dep.spec.id for dep in subtasks.deps(subtask) if dep.reason and dep.phase is not Phase.HALTED]:
        raise PlaitError(f"{spec.id} builds on {missing[0]}, which is not in the result. Redo that one first.")
    again = {spec.id}
    if subtask.status == "done":
        _require_withdrawable(subtasks, running)
        for other in (subtasks.by_id[id] for id in graph.with_dependents(spec.id)):
            has_its_deps = all(dep.spec.id in again or not dep.reason for dep in subtasks.deps(other))
            stays_dropped = other.spec.id in dropped and spec.id not in dropped
            if other.status == "done" and has_its_deps and not stays_dropped:
                again.add(other.spec.id)
    restarted = unblocked(subtasks, graph, again)
    told = [e.SubtaskTold(guidance, subtask_id=spec.id)] if guidance else []
    return [
        e.PlanAmended("user", restarted=restarted),
        *told,
        *(status(graph.specs[id], "pending") for id in restarted),
    ]


def pick(subtasks: SubtaskTable, subtask: SubtaskState, number: int, *, running: bool) -> list[e.Event]:
    """Replaces the subtask's work with that of another attempt. That is a redo whose result exists already."""
    id = subtask.spec.id
    offered = {each.number: each for each in subtask.attempts if each.succeeded and not each.assigned.sent_back}
    if (attempt := offered.get(number)) is None:
        choices = f"Choose from {', '.join(map(str, offered))}." if offered else "It has none."
        raise PlaitError(f"Subtask {id} has no attempt {number} that succeeded. {choices}")
    if subtask.status == "done" and not subtask.reason and attempt is subtask.outcome:
        raise PlaitError(f"Attempt {number} is the work of {id} already.")
    events = redo(subtasks, subtask, "", running=running)
    if not has_same_deps(subtasks, subtask, attempt):
        raise PlaitError(f"What {id} builds on has changed since attempt {number}. Run `plait redo {id}`.")
    chosen = e.AttemptChosen(number, "user", "You picked it.", subtask_id=id)
    ended = status(subtask.spec, "running"), status(subtask.spec, "done")  # so that another change can follow at once
    return [*events, chosen, *restored(subtask, attempt), *ended]


def _require_editable(started: list[SubtaskState], graph: PlanGraph) -> None:
    """Refuses to remove a subtask that has started, or to change one unless it is between attempts."""
    may_change = {s.spec.id for s in started if s.is_between_attempts}
    if refused := [s for s in started if s.spec.id not in may_change or s.spec.id not in graph.specs]:
        ids, advice = ", ".join(s.spec.id for s in refused), " ".join(dict.fromkeys(map(_advice_for, refused)))
        raise PlaitError(f"What has started cannot be changed or removed: {ids}. {advice}")


def _advice_for(subtask: SubtaskState) -> str:
    if subtask.is_between_attempts:
        return "One that failed or was stopped can be changed, but must stay in the plan."
    if subtask.reason:
        return f"One that was {subtask.reason} is out of the result already, and must stay as it was."
    if subtask.status == "done":
        return "Keep one that is done as it was, and use `plait redo` or `plait drop`."
    return "Guide one that is running with `plait tell`, or stop it with `plait cancel --subtask` and edit again."


def _require_withdrawable(subtasks: SubtaskTable, running: bool) -> None:
    """Refuses to cut the plan branch back while a merge or a subtask may be using it, or if there is no branch."""
    if subtasks.in_place:
        raise PlaitError("This plan worked in the project folder itself, so Plait cannot take work out of it.")
    if running or any(subtask.under_way for subtask in subtasks):
        raise PlaitError(
            "Finished work can be taken out only when the plan is at rest, with no subtask under way. "
            "Let it end, or stop it with `plait cancel`."
        )


def _is_same(given: SubtaskSpec, known: SubtaskSpec | None) -> bool:
    def plain(spec: SubtaskSpec) -> SubtaskSpec:
        return replace(spec, intent=spec.goal.strip(), run=spec.run.strip(), deps=tuple(sorted(set(spec.deps))))

    return known is not None and plain(given) == plain(known)


def _failure(subtask: SubtaskState) -> str:
    attempt = subtask.outcome or subtask.attempts[-1]
    reason = attempt.result.reason if attempt.result else None
    return f"It had failed ({reasons.phrase(reason)}). {attempt.answer}".rstrip()
