"""Puts the state of a plan, a subtask or a tool call into words."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from plait.core.plan.requests import PLAN_REQUESTS
from plait.core.text import clip, one_line
from plait.core.wording import reasons
from plait_protocol.codes import Reason
from plait_protocol.events import BlameTrialStarted
from plait_protocol.records import (
    ApprovalRecord,
    ConflictRecord,
    LimitWait,
    PlanRecord,
    QuestionRecord,
    Report,
    SubtaskRecord,
    ToolExecution,
)
from plait_protocol.values import Abort, Wait

Tone = Literal["pending", "running", "waiting", "done", "error", "stopped"]

MOMENT = "%a %d %b %H:%M:%S"  # for strftime. A limit may end days from now.

_ENDINGS = {Reason.DROPPED: "dropped", Reason.REPLACED: "replaced", Reason.DEPENDENCY_FAILED: "not run"}
_WAITS = {
    "approval": "an approval",
    "conflict": "a decision on a conflict",
    "budget": "more budget",
    "plan": "you to accept the plan",
    "question": "an answer",
    "limit": "a provider's limit to end",
}
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("stopped", "dropped", "replaced", "not run", "not merged"), "stopped"),
    "pending": "pending",
    "running": "running",
    "asking": "waiting",
    "waiting": "waiting",
    "held": "waiting",
    "done": "done",
    "merged": "done",
    "failed": "error",
}


class State(Struct, frozen=True):
    """A state in a few words, and the tone in which to show them."""

    tone: Tone
    text: str


def plans_wish(approval: ApprovalRecord) -> str:
    """What a whole plan asks to do. Empty for a subtask's call."""
    request = None if approval.subtask_id else PLAN_REQUESTS.get(approval.tool)
    return request.words.format(host=approval.host) if request else ""


def scope_of(approval: ApprovalRecord) -> str:
    """What an approval allows."""
    if approval.subtask_id:
        return "allow it once"
    return "allow it for every plan of this project" if approval.host else "allow it for this plan"


def open_approvals(report: Report) -> list[ApprovalRecord]:
    return [approval for approval in report.approvals if approval.status == "pending"]


def awaited_approvals(subtask: SubtaskRecord, report: Report) -> list[ApprovalRecord]:
    """The open approvals that the subtask waits for: its own, and the plan's for hosts that it was refused."""
    return [a for a in open_approvals(report) if a.subtask_id == subtask.id or a.host in subtask.awaited_hosts]


def open_questions(report: Report) -> list[QuestionRecord]:
    return [asked for asked in report.questions if asked.status == "pending"]


def open_conflicts(report: Report) -> list[ConflictRecord]:
    return [each for each in report.conflicts if each.resolution == "pending" and each.in_result is None]


def waits(waiting_for: tuple[Wait, ...]) -> str:
    return " and ".join(_WAITS[wait] for wait in waiting_for)


# Plans


def is_proposed(plan: PlanRecord) -> bool:
    return plan.proposed and plan.status != "error"


def is_answered(plan: PlanRecord) -> bool:
    """Whether the request was only a question, so that there is no work to speak of."""
    return bool(plan.answer) and not plan.subtask_count


def was_stopped(report: Report) -> bool:
    """Whether the user stopped the plan, or stopped its subtasks so that none succeeded or failed."""
    reason = report.plan.reason
    return reason == Reason.CANCELLED or (
        reason == Reason.ALL_SUBTASKS_FAILED and not any(map(has_failed, report.subtasks))
    )


def plan_state(plan: PlanRecord) -> str:
    """The plan's state in a few words. The record does not say whether a process is running the plan."""
    if plan.status == "done":
        return "answered" if is_answered(plan) else "applied" if plan.applied else "done"
    if plan.applied and plan.applied_unchecked:
        return "applied unchecked"
    if plan.status == "error":
        return "stopped" if plan.reason == Reason.CANCELLED else "check failed" if plan.check == "failed" else "failed"
    return f"waits for {waits(plan.waiting_for)}" if plan.waiting_for else plan.status


def plan_headline(report: Report) -> State:
    """The plan's state, for a heading. `report.owner` must be filled in."""
    plan = report.plan
    if was_stopped(report):
        return State("stopped", "Stopped")
    if plan.status == "done" and report.shortfall:
        return State("waiting", "Applied in part" if plan.applied else "Done in part")
    if report.ended:
        return State("done" if plan.status == "done" else "error", reasons.capitalised(plan_state(plan)))
    if report.paused or is_proposed(plan):
        return State("waiting", "Waiting for you")
    if report.owner is None:
        return State("stopped", "Not running")
    return State("running", "Running" if plan.status == "executing" else reasons.capitalised(plan.status))


def cause(report: Report) -> str:
    """Why a plan ended in an error."""
    if was_stopped(report) and report.plan.reason != Reason.CANCELLED:
        return "you stopped its subtasks"
    return reasons.phrase(report.plan.reason)


def cause_in_detail(report: Report) -> str:
    """The detail of a plan's error. If every subtask failed, this is the first failure, since most are alike."""
    if report.plan.reason == Reason.ALL_SUBTASKS_FAILED and (first := next(filter(has_failed, report.subtasks), None)):
        return f"{first.id} {ending(first.reason)}: {clip(first.detail, 1000)}".rstrip(": ")
    return report.plan.detail


def verdict(plan: PlanRecord) -> State:
    if not plan.check_command:
        return State("waiting", "UNCHECKED: the project has no check")
    if plan.applied and plan.applied_unchecked:
        why = "passed only without your newer changes" if plan.check == "passed" else reasons.spaced(plan.check)
        return State("error" if plan.check == "failed" else "waiting", f"{why}; applied UNCHECKED")
    tones: dict[str, Tone] = {"passed": "done", "failed": "error", "not_run": "stopped"}
    return State(tones[plan.check], reasons.spaced(plan.check))


def checking_again(plan: PlanRecord) -> str:
    return f"The result is not what was checked, so the check runs again before it is applied: {plan.check_command}"


def trial(started: BlameTrialStarted) -> str:
    """How far the search for what broke the check has come."""
    if not started.tried:
        return "trying the base, with no subtask"
    return f"trying {started.tried} of {reasons.counted(started.total, 'subtask')}"


def waiting_for_cluster(why: str) -> str:
    return f"Waiting for the cluster. {why}"


def limit_waits(report: Report, moment: Callable[[float], str]) -> list[str]:
    """One line for each provider whose limit agents wait for. `moment` formats a time for the reader."""
    by_provider: dict[str, list[LimitWait]] = {}
    for wait in report.limit_waits:
        by_provider.setdefault(wait.provider, []).append(wait)
    lines = []
    for provider, waiting in by_provider.items():
        who = one_line(", ".join(wait.subtask_id or f"the {wait.agent.partition('/')[0]}" for wait in waiting), 200)
        last = max(waiting, key=lambda wait: wait.until)
        lines.append(f"Waiting for {limit(provider, moment(last.until))}: {who}. {one_line(last.detail, 600)}".strip())
    return lines


def limit(provider: str, until: str) -> str:
    return f"a limit of {provider}, until {until}"


def done_share(report: Report) -> tuple[int, int]:
    """How many subtasks are done, and how many should be. A replaced subtask does not count."""
    done = sum(s.status == "done" and subtask_state(s, report) in ("done", "merged") for s in report.subtasks)
    return done, sum(subtask.reason != Reason.REPLACED for subtask in report.subtasks)


def done_count(report: Report) -> str:
    done, wanted = done_share(report)
    missing = Counter(subtask_state(subtask, report) for subtask in report.shortfall)
    del missing["held"]  # the shortfall has these only once the plan has ended, so they are counted apart
    missing["held by a conflict"] = sum(_is_held(subtask, report) for subtask in report.subtasks)
    return ", ".join([f"{done} of {wanted} done", *(f"{count} {word}" for word, count in missing.items() if count)])


# Subtasks


def has_failed(subtask: SubtaskRecord) -> bool:
    """Whether the subtask itself failed, as opposed to being stopped, dropped, replaced or skipped."""
    return subtask.reason is not None and subtask.reason.is_failure


def is_limited(subtask: SubtaskRecord, report: Report) -> bool:
    return any(wait.subtask_id == subtask.id for wait in report.limit_waits)


def has_agent(subtask: SubtaskRecord) -> bool:
    is_existing_branch = subtask.branch == subtask.id
    return not (subtask.run or is_existing_branch)


def worker(subtask: SubtaskRecord) -> str:
    """Who does the subtask: "command", "branch", or a persona with its outside agent if it has one."""
    if not has_agent(subtask):
        return "command" if subtask.run else "branch"
    agent = subtask.outside_agent or subtask.agent
    return subtask.persona_id + (agent and f" ({agent})")


def ending(reason: Reason | None) -> str:
    """How a subtask with this reason ended."""
    if reason is None or reason.is_failure:
        return f"failed ({reasons.phrase(reason)})"
    return _ENDINGS.get(reason, "stopped")


def subtask_state(subtask: SubtaskRecord, report: Report) -> str:
    """The subtask's state in a word or two, as a key of `_TONES`."""
    if subtask.reason:
        return "failed" if subtask.reason.is_failure else ending(subtask.reason)
    if subtask.merged and subtask.status == "done":
        return "merged"
    if subtask.stopping:
        return "stopped"
    if subtask.status == "running":
        asks = awaited_approvals(subtask, report) or subtask.id in (q.subtask_id for q in open_questions(report))
        return "asking" if asks else "waiting" if is_limited(subtask, report) else "running"
    if _is_held(subtask, report):
        return "held"
    return "not merged" if subtask.status == "done" and report.ended and report.plan.branch else subtask.status


def _is_held(subtask: SubtaskRecord, report: Report) -> bool:
    """Whether an open conflict keeps the subtask's finished work off the plan branch."""
    is_unmerged = subtask.status == "done" and not (subtask.reason or subtask.merged)
    return is_unmerged and any(subtask.id in (c.subtask_a, c.subtask_b) for c in open_conflicts(report))


def subtask_headline(subtask: SubtaskRecord, report: Report) -> State:
    word = subtask_state(subtask, report)
    text = f"failed: {reasons.phrase(subtask.reason)}" if has_failed(subtask) else word
    return State(_TONES[word], reasons.capitalised(text))


# Tool calls

_ABORTS: dict[Abort | None, State] = {
    "denied": State("stopped", "denied"),
    "interrupted": State("stopped", "interrupted"),
    "worker_lost": State("stopped", "interrupted"),
    "timed_out": State("error", "timed out"),
}


def call_state(call: ToolExecution) -> State:
    if call.result is None:
        return State("running", "running")
    if call.aborted in _ABORTS:
        return _ABORTS[call.aborted]
    if call.tool == "run_command" and call.exit_code:
        return State("error", f"exit status {call.exit_code}")
    return State("error", "failed") if call.error else State("done", "done")
