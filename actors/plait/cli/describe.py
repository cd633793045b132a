"""Describes single events and records as lines for a terminal. The words for their states are in `core/wording/`."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from plait.cli.layout import one_line, quoted
from plait.cli.output import visible
from plait.core.plan.consequences import is_withdrawal
from plait.core.wording import attempts, conflicts, reasons, states
from plait.core.wording.reasons import counted
from plait.core.wording.spending import dollars, in_full
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.fold import refusal
from plait_protocol.records import ApprovalRecord, ConflictRecord, QuestionRecord, Report, SubtaskRecord, Tokens
from plait_protocol.values import Finding

_QUIET_RETRIES = ("renegotiated", "rate_limited")  # nothing went wrong, or `LimitWaitStarted` says what did
_SUBJECTS = ("command", "pattern", "path", "title", "host")  # the arguments that say what a tool call is about


def event(event: e.Event) -> str:
    """The line that describes `event`, or "" for an event that users need not see."""
    who = one_line(attempts.author(event))
    match event:
        case e.PlanOpened():
            return f"Plan {event.plan_id}: {one_line(event.request)}"
        case e.PlanRejected((str(fault),)) if fault.startswith("NoPlan"):
            return "The planner gave no plan, and is asked again."
        case e.PlanRejected(faults):
            return f"The planner is sent back to work: {one_line(' '.join(faults))}"
        case e.AiPlanCreated(layers):
            return f"{counted(sum(map(len, layers)), 'subtask')} in {counted(len(layers), 'layer')}"
        case e.RequestAnswered():
            return "The request is a question, and the planner answers it."
        case e.PlanProposed():
            return "The plan is proposed."
        case e.RevisionRequested(text):
            return f"The planner is asked to revise the plan: {one_line(text)}"
        case e.PlanAccepted():
            return "The plan is accepted."
        case e.ReplanStarted(failed) if failed:
            return f"{names(failed)} failed, so the planner looks for another way."
        case e.PlanAmended():
            return amendment(event)
        case e.AiSubTaskStatusChanged(status, reason=None):
            return f"{who}: {status}"
        case e.AiSubTaskStatusChanged(reason=Reason.DEPENDENCY_FAILED as reason):
            return f"{who}: not run ({reasons.phrase(reason)})"
        case e.AiSubTaskStatusChanged(reason=str(reason)):
            return f"{who}: {states.ending(reason)}"
        case e.SubtaskTold(text, agent=""):
            return f"{who}: is told: {one_line(text)}"
        case e.QuestionAsked(id, text):
            return f"{who or 'The planner'}: asks question {id}: {one_line(text)}"
        case e.QuestionAnswered(id, answer):
            return f"Question {id} is {'withdrawn.' if answer is None else f'answered: {one_line(answer)}'}"
        case e.LimitWaitStarted():
            said = one_line(event.detail.removeprefix(f"{event.provider}: "), 600)
            return f"{who or event.agent}: {limited(event)}: {said}".removesuffix(": ")
        case e.ModelCallEnded(failure=str(failure)) if event.retry_at and failure not in _QUIET_RETRIES:
            return f"{who or event.role}: {retrying(event)}: {one_line(event.detail, 600)}"
        case e.AiApprovalRequired():
            return f"{who or 'Plait'}: needs approval {event.approval_id}: {call(event.tool, event.arguments)}"
        case e.AiApprovalResolved():
            why = f": {one_line(event.reason)}" if event.reason else ""
            return f"{who or 'Plait'}: approval {event.approval_id} is {event.status}{why}"
        case e.WorkReturned(verify_failed, findings):
            kinds = dict.fromkeys(reasons.spaced(found.kind) for found in findings)
            causes = ["verify failed", *kinds] if verify_failed else kinds
            return f"{who}: sent back to its agent ({', '.join(causes)})"
        case e.SubtaskAssigned() if event.sent_back:
            return f"{who}: sent back to its agent, for something that the result lacks or breaks"
        case e.SubtaskAssigned(escalated=True, carry_on=False):
            return f"{who}: escalated to {one_line(event.worker)}"
        case e.AiSubFlowCompleted() if event.agent:
            return f"{who}: {states.ending(event.reason) if event.reason else 'done'}"
        case e.JudgeAsked(numbers):
            return f"{who}: the judge compares attempts {', '.join(map(str, numbers))}"
        case e.AttemptChosen(number, _, why):
            return f"{who}: attempt {number} is chosen. {one_line(why, 600)}"
        case e.FindingReported():
            return f"Finding: {finding(event.finding)}"
        case e.WorkLanded():
            return f"{who}: merged" if who else "The repair is merged."
        case e.AiConflictDetected():
            return f"Conflict {event.conflict_id}: {conflict_line(event)}"
        case e.AiConflictRecommended(id, advice):
            return f"Conflict {id}: {conflicts.recommends(advice)}: {one_line(advice.reason)}"
        case e.WorktreeReleased(edits_branch=branch) if branch:
            return f"Your edits in that conflict's worktree were not used. They are kept on the branch {branch}."
        case e.AiConflictResolved(id) if is_withdrawal(event):
            return f"Conflict {id} is withdrawn: {conflicts.WITHDRAWN}."
        case e.AiConflictResolved(id, "a" | "b", "merger"):
            return f"Conflict {id} cannot be settled without a person, so a subtask is set aside."
        case e.AiConflictResolved(id, resolution, resolver):
            return f"Conflict {id} is decided by {conflicts.RESOLVERS[resolver]}: {conflicts.RESOLUTIONS[resolution]}."
        case e.CheckFinished(is_verify=False):
            where = event.commit[:10] if event.commit else "the project folder"
            return f"The check {'passed' if event.passed else 'failed'} on {where}."
        case e.BlameTrialStarted():
            return f"Looking for what broke the check: {states.trial(event)}."
        case e.CommandPlaced(machine, step):
            return one_line(f"{who}: {step} on {machine}" if who else f"The check runs on {machine}.")
        case e.WorkerLost(machine):
            return one_line(f"{who}: lost its worker, {machine}" if who else f"The check lost its worker, {machine}.")
        case e.WorkerRefused(machine, why):
            return one_line(refusal(machine, why), 600)
        case e.ClusterWaiting(why):
            return one_line(states.waiting_for_cluster(why), 600)
        case e.ClusterReady():
            return "The cluster is ready."
        case e.BudgetChanged(budget, max_cost):
            cap = "" if max_cost is None else f", and the cost limit {dollars(max_cost)}"
            return f"The budget is now {counted(budget, 'token')}{cap}."
        case e.AiPlanPaused(waiting_for):
            return f"Waiting for {states.waits(waiting_for)}."
        case e.PlanReopened():
            return f"Plan {event.plan_id} is reopened."
        case e.PlanStopping(Reason.ALL_SUBTASKS_FAILED):
            return "Stopping, since no subtask is done."
        case e.PlanStopping(Reason.CANCELLED):
            return "Stopping."
        case e.PlanStopping(reason):
            return f"Stopping: {reasons.phrase(reason)}."
        case e.PlanApplied(commit):
            return f"Applied as {commit[:10]}."
    return ""


def amendment(amended: e.PlanAmended, added: Sequence[str] = (), changed: Sequence[str] = ()) -> str:
    """Describes an amendment. The caller supplies `added` and `changed`, since the event holds only the new plan."""
    parts = {
        "replaced": amended.replaced,
        "added": added,
        "changed": changed,
        "removed": amended.removed,
        "dropped": amended.dropped,
        "restarted": amended.restarted,
    }
    listed = "; ".join(f"{verb} {names(ids)}" for verb, ids in parts.items() if ids)
    who = "You" if amended.by == "user" else "The planner"
    return f"{who} changed the plan: {listed}." if listed else f"{who} changed the plan."


def names(ids: Sequence[str]) -> str:
    return one_line(", ".join(ids), 600)


def warnings(event: e.Event | e.AiTextDelta) -> tuple[str, ...]:
    if isinstance(event, e.AiPlanCreated) and event.why:
        return (event.why,)
    return event.warnings if isinstance(event, e.PlanOpened | e.ModelCallEnded) else ()


def finding(found: Finding) -> str:
    return f"{one_line(reasons.finding_heading(found), 600)}: {one_line(found.detail, 600)}"


def call(tool: str, arguments: Mapping[str, Any]) -> str:
    """A tool call on one line."""
    subject = next((arguments[name] for name in _SUBJECTS if name in arguments), "")
    return one_line(visible(f"{'$' if tool == 'run_command' else tool} {subject}"))


def retrying(failed: e.ModelCallEnded) -> str:
    return f"the model call failed, and is tried again in {max(round(failed.retry_at - failed.at), 1)} s"


def limited(wait: e.LimitWaitStarted) -> str:
    return one_line(f"waiting for {states.limit(wait.provider, moment(wait.retry_at))}", 600)


def moment(at: float) -> str:
    return time.strftime(states.MOMENT, time.localtime(at))


def request(approval: ApprovalRecord) -> str:
    """Describes an approval: who asks, for what, and where. The call is shown in full, since the user must judge it."""
    match approval.tool, approval.arguments:
        case _ if of_plan := states.plans_wish(approval):
            wish = f"{of_plan}."
        case "run_command", {"command": str(command)}:
            lines = command.count("\n") + 1
            verb = f"run these {lines} lines" if lines > 1 else "run"
            wish = f"{verb}:\n{quoted(visible(command))}"
        case tool, arguments:
            wish = f"call {tool}:\n{quoted(json.dumps(arguments, ensure_ascii=False, indent=2))}"
    who = one_line(attempts.with_attempt(approval.subtask_id or "Plait", approval.agent))
    return visible(f"{who} asks to {wish}\nWhere: {approval.where}\nRisk: {approval.risk} ({approval.why})")


def question(asked: QuestionRecord) -> str:
    who = one_line(attempts.with_attempt(asked.subtask_id or "The planner", asked.agent))
    return f"{who} asks:\n{quoted(asked.text.strip())}"


def awaited(subtask: SubtaskRecord, report: Report) -> str:
    """The call or the question that a subtask waits on, if any."""
    calls = (call(a.tool, a.arguments) for a in states.awaited_approvals(subtask, report))
    questions = (one_line(asked.text) for asked in states.open_questions(report) if asked.subtask_id == subtask.id)
    return next(calls, "") or next(questions, "")


def conflict_line(conflict: ConflictRecord | e.AiConflictDetected) -> str:
    return one_line(conflicts.story(conflict), 1000)


def spending(tokens: Tokens) -> str:
    return one_line(in_full(tokens), 1000)
