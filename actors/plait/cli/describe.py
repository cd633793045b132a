"""Single events and records in plain words."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from plait.cli.layout import columns, counted, indented, one_line, quoted
from plait.cli.output import visible
from plait_protocol import events as e
from plait_protocol.records import (
    ApprovalRecord,
    ConflictRecord,
    PlanRecord,
    QuestionRecord,
    Report,
    SubtaskRecord,
    Tokens,
)
from plait_protocol.values import Finding, Wait

_WAITS = {
    "approval": "an approval",
    "conflict": "a decision on a conflict",
    "budget": "more budget",
    "plan": "you to accept the plan",
    "question": "an answer",
}
_RESOLVERS = {"merger": "the Merger", "reviewer": "the Reviewer", "user": "you"}
_RESOLUTIONS = {"a": "side a kept", "b": "side b kept", "merged": "merged", "manual": "edited by hand"}
_NO_FAILURES = {"cancelled": "stopped", "dropped": "dropped", "replaced": "replaced"}  # by a subtask's reason
_WITHDRAWN = "the plan branch changed, so it is asked anew if it is still there"


def event(event: e.Event) -> str:
    """Empty for an event that only Plait itself cares about."""
    who = one_line(event.subtask_id or "")
    match event:
        case e.PlanOpened():
            return f"Plan {event.plan_id}: {one_line(event.request)}"
        case e.PlanRejected((str(fault),)) if fault.startswith("NoPlan"):
            return "The planner gave no plan, and is asked again."
        case e.PlanRejected(faults):
            return f"The planner is sent back to work: {one_line(' '.join(faults))}"
        case e.AiPlanCreated(layers):
            rows = [
                ("" if index else f"layer {number}", item.id, item.persona, one_line(item.intent, 80))
                for number, layer in enumerate(layers, 1)
                for index, item in enumerate(layer)
            ]
            return f"{counted(len(rows), 'subtask')} in {counted(len(layers), 'layer')}:\n{indented(columns(rows))}"
        case e.RequestAnswered():
            return "The request is a question, and the planner answers it."
        case e.PlanProposed():
            return "The plan is proposed."
        case e.RevisionRequested(text):
            return f"The planner is asked to revise the plan: {one_line(text)}"
        case e.PlanAccepted():
            return "The plan is accepted."
        case e.ReplanStarted(failed):
            return f"{names(failed)} failed, so the planner looks for another way."
        case e.PlanAmended():
            return amendment(event)
        case e.AiSubTaskStatusChanged(status, reason=None):
            return f"{who}: {status}"
        case e.AiSubTaskStatusChanged(reason="dependency_failed"):
            return f"{who}: not run (dependency_failed)"
        case e.AiSubTaskStatusChanged(reason=str(reason)):
            return f"{who}: {_NO_FAILURES.get(reason) or f'failed ({reason})'}"
        case e.SubtaskTold(text):
            return f"{who}: is told: {one_line(text)}"
        case e.QuestionAsked(id, text):
            return f"{who or 'The planner'}: asks question {id}: {one_line(text)}"
        case e.QuestionAnswered(id, answer):
            return f"Question {id} is {'withdrawn.' if answer is None else f'answered: {one_line(answer)}'}"
        case e.ModelCallEnded(failure=str(failure)) if event.retry_at and failure != "renegotiated":
            return f"{who or event.role}: {retrying(event)}: {one_line(event.detail, 600)}"
        case e.AiApprovalRequired():
            return f"{who or 'Plait'}: needs approval {event.approval_id}: {call(event.tool, event.arguments)}"
        case e.AiApprovalResolved():
            why = f": {one_line(event.reason)}" if event.reason else ""
            return f"{who or 'Plait'}: approval {event.approval_id} is {event.status}{why}"
        case e.WorkReturned(verify_failed, findings):
            causes = ["verify failed"] * verify_failed + list(dict.fromkeys(found.kind for found in findings))
            return f"{who}: sent back to its agent ({', '.join(causes)})"
        case e.FindingReported(kind, path, detail):
            return f"Finding: {finding(Finding(kind, event.subtask_id, path, detail))}"
        case e.WorkLanded():
            return f"{who}: merged" if who else "The repair is merged."
        case e.AiConflictDetected():
            return f"Conflict {event.conflict_id}: {conflict_line(event)}"
        case e.AiConflictRecommended(id, advice):
            return f"Conflict {id}: the Reviewer recommends {advice.resolution}: {one_line(advice.reason)}"
        case e.AiConflictResolved(id, "manual", "merger"):
            return f"Conflict {id} is withdrawn: {_WITHDRAWN}."
        case e.AiConflictResolved(id, "a" | "b", "merger"):
            return f"Conflict {id} cannot be settled without a person, so a subtask is set aside."
        case e.AiConflictResolved(id, resolution, resolver):
            return f"Conflict {id} is settled by {_RESOLVERS[resolver]}: {_RESOLUTIONS[resolution]}."
        case e.CheckFinished(is_verify=False):
            where = event.commit[:10] if event.commit else "the project folder"
            return f"The check {'passed' if event.passed else 'failed'} on {where}."
        case e.BlameTrialStarted():
            return f"Looking for what broke the check: {trial(event)}."
        case e.BudgetChanged(budget):
            return f"The budget is now {counted(budget, 'token')}."
        case e.AiPlanPaused(waiting_for):
            return f"Waiting for {waits(waiting_for)}."
        case e.PlanReopened():
            return f"Plan {event.plan_id} is reopened."
        case e.PlanStopping("all_subtasks_failed"):
            return "Stopping, since no subtask is done."
        case e.PlanStopping(reason):
            return f"Stopping ({reason})."
        case e.PlanApplied(commit):
            return f"Applied as {commit[:10]}."
    return ""


def amendment(amended: e.PlanAmended, added: Sequence[str] = (), changed: Sequence[str] = ()) -> str:
    """The event does not say what was `added` or `changed`, since it holds only the new plan."""
    parts = {
        "replaced": amended.replaced,
        "added": added,
        "changed": changed,
        "removed": amended.removed,
        "dropped": amended.dropped,
        "restarted": amended.restarted,
    }
    listed = "; ".join(f"{verb} {names(ids)}" for verb, ids in parts.items() if ids)
    return f"{'You' if amended.by == 'user' else 'The planner'} changed the plan{listed and ': '}{listed}."


def names(ids: Sequence[str]) -> str:
    return one_line(", ".join(ids), 600)


def trial(started: e.BlameTrialStarted) -> str:
    if not started.tried:
        return "trying the base, with no subtask"
    return f"trying {started.tried} of {counted(started.total, 'subtask')}"


def warnings(event: e.Event | e.AiTextDelta) -> tuple[str, ...]:
    if isinstance(event, e.AiPlanCreated) and event.why:
        return (event.why,)
    return event.warnings if isinstance(event, e.PlanOpened) else ()


def finding(found: Finding) -> str:
    where = ", ".join(one_line(part) for part in (found.subtask_id, found.path) if part)
    return f"{found.kind}{f' ({where})' if where else ''}: {one_line(found.detail, 600)}"


def call(tool: str, arguments: Mapping[str, Any]) -> str:
    """A tool call on one line."""
    subject = next((arguments[name] for name in ("command", "pattern", "path", "title") if name in arguments), "")
    return one_line(visible(f"{'$' if tool == 'run_command' else tool} {subject}"))


def retrying(failed: e.ModelCallEnded) -> str:
    return f"the model call failed, and is tried again in {max(round(failed.retry_at - failed.at), 1)} s"


def dollars(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 1 and round(amount, 2) != amount else 2}f}"


def waits(waiting_for: tuple[Wait, ...]) -> str:
    return " and ".join(_WAITS[wait] for wait in waiting_for)


def conflict_line(conflict: ConflictRecord | e.AiConflictDetected) -> str:
    a, b, file = one_line(conflict.subtask_a), one_line(conflict.subtask_b or ""), one_line(conflict.file_path)
    if conflict.conflict_type == "file":
        return f"{a} and {b} clash in {file}."
    where = f", in {file}" if file else ""
    return f"{a} and {b} fail the check together{where}." if b else f"{a} fails the check alone{where}."


def settlement(conflict: ConflictRecord) -> str:
    if (conflict.resolution, conflict.resolved_by) == ("manual", "merger"):
        return f"withdrawn: {_WITHDRAWN}"
    if id := set_aside(conflict):
        return f"{id} was set aside"
    return f"{_RESOLUTIONS[conflict.resolution]}, by {_RESOLVERS[conflict.resolved_by or 'user']}"


def set_aside(conflict: ConflictRecord) -> str:
    """The subtask that an unattended run left out because of this conflict, if any."""
    losers = {"a": conflict.subtask_b or "", "b": conflict.subtask_a}
    return one_line(losers.get(conflict.resolution, "")) if conflict.resolved_by == "merger" else ""


def sides(conflict: ConflictRecord, report: Report) -> dict[str, str]:
    """The sides that can be kept, and what keeping each would mean."""
    a, b = conflict.subtask_a, conflict.subtask_b

    def drop(id: str) -> str:
        dependents = _dependents(id, report)
        return f"drop {id} and its dependents ({', '.join(dependents) or 'none'})"

    if b is None:
        return {"b": drop(a)}
    if conflict.conflict_type == "semantic":
        return {"a": f"keep {a}: {drop(b)}", "b": f"keep {b}: {drop(a)}"}
    return {"a": f"keep {a}'s lines where they clash", "b": f"keep {b}'s lines where they clash"}


def request(approval: ApprovalRecord) -> str:
    """Who asks, what for and where. Nothing of the call is cut or dropped."""
    match approval.tool, approval.arguments:
        case "work_in_place", _:
            wish = "work without a worktree."
        case "run_command", {"command": str(command)}:
            lines = command.count("\n") + 1
            wish = f"run{f' these {lines} lines' if lines > 1 else ''}:\n{quoted(visible(command))}"
        case tool, arguments:
            wish = f"call {tool}:\n{quoted(json.dumps(arguments, ensure_ascii=False, indent=2))}"
    who = one_line(approval.subtask_id or "Plait")
    return visible(f"{who} asks to {wish}\nWhere: {approval.where}\nRisk: {approval.risk} ({approval.why})")


def question(asked: QuestionRecord) -> str:
    return f"{one_line(asked.subtask_id or 'The planner')} asks:\n{quoted(asked.text.strip())}"


def awaited(subtask: SubtaskRecord, report: Report) -> str:
    """The call or the question that a subtask waits on, if any."""
    calls = (call(a.tool, a.arguments) for a in open_approvals(report) if a.subtask_id == subtask.id)
    questions = (one_line(asked.text) for asked in open_questions(report) if asked.subtask_id == subtask.id)
    return next(calls, "") or next(questions, "")


def has_failed(subtask: SubtaskRecord) -> bool:
    """By itself: it was not stopped or replaced, and no dependency let it down."""
    return subtask.status == "error" and subtask.reason not in (*_NO_FAILURES, "dependency_failed")


def why_left_out(subtask: SubtaskRecord) -> str:
    return _NO_FAILURES.get(subtask.reason or "", subtask.reason or "")


def subtask_state(subtask: SubtaskRecord, report: Report) -> str:
    if subtask.reason:
        return _NO_FAILURES.get(subtask.reason, "failed" if has_failed(subtask) else "not run")
    if subtask.merged:
        return "merged"
    if subtask.status == "running" and awaited(subtask, report):
        return "asking"
    if subtask.status == "done" and any(subtask.id in (c.subtask_a, c.subtask_b) for c in open_conflicts(report)):
        return "held"
    return subtask.status


def is_proposed(plan: PlanRecord) -> bool:
    return plan.proposed and plan.status == "planning"


def is_answered(plan: PlanRecord) -> bool:
    """Whether the request was only a question, so that there is no work to speak of."""
    return bool(plan.answer) and not plan.subtask_count


def plan_state(plan: PlanRecord) -> str:
    if plan.status == "done" and is_answered(plan):
        return "answered"
    if plan.status == "done":
        return "applied" if plan.applied else "done"
    if plan.status == "error":
        return f"error ({plan.reason})"
    return f"paused ({', '.join(plan.waiting_for)})" if plan.waiting_for else plan.status


def check(plan: PlanRecord) -> str:
    if not plan.check_command:
        return "UNCHECKED: the project has no check"
    return f"{plan.check.replace('not_run', 'not run')}: {plan.check_command}"


def spending(tokens: Tokens) -> str:
    cap = "" if tokens.max_cost is None else f" of {dollars(tokens.max_cost)}"
    reported = sum(usage.total for usage in tokens.reported.values())
    nothing = f"no cost reported{cap}" if tokens.reported else f"costing $0.00{cap}"
    extras = [
        f"{reported:,} as reported by {names(list(tokens.reported))}" if tokens.reported else "",
        f"{tokens.cached:,} cached" if tokens.cached else "",
        f"{tokens.reserved:,} more reserved" if tokens.reserved else "",
        f"costing {dollars(tokens.cost)}{cap}" if tokens.cost is not None else cap and nothing,
    ]
    return ", ".join(filter(None, [f"{tokens.spent:,} of {tokens.budget:,}", *extras]))


def done_count(report: Report) -> str:
    done = sum(subtask.status == "done" and not subtask.reason for subtask in report.subtasks)
    return f"{done}/{sum(subtask.reason != 'replaced' for subtask in report.subtasks)} done"


def open_approvals(report: Report) -> list[ApprovalRecord]:
    return [approval for approval in report.approvals if approval.status == "pending"]


def open_questions(report: Report) -> list[QuestionRecord]:
    return [asked for asked in report.questions if asked.status == "pending"]


def open_conflicts(report: Report) -> list[ConflictRecord]:
    return [conflict for conflict in report.conflicts if conflict.resolution == "pending"]


def _dependents(id: str, report: Report) -> list[str]:
    found = [id]
    for subtask in report.subtasks:  # layer by layer, so one pass is enough
        if any(dep in found for dep in subtask.deps):
            found.append(subtask.id)
    return found[1:]
