"""The decisions that a plan waits for, each with a short label."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from plait.core.wording import attempts, states
from plait_protocol.records import ApprovalRecord, QuestionRecord, Report


class Need(Struct):
    """A decision that waits for a person. `id` is that of its approval, question or conflict."""

    kind: Literal["plan", "approval", "question", "conflict", "budget", "resume"]
    label: str
    id: str = ""
    subtask_id: str | None = None


def needs(report: Report) -> Iterator[Need]:
    if report.ended:
        return
    if states.is_proposed(report.plan):
        yield Need("plan", "A plan to accept")
    for approval in states.open_approvals(report):
        wish = states.plans_wish(approval)
        label = f"Approval to {wish}" if wish else f"Approval{_within(approval)}"
        yield Need("approval", label, approval.id, approval.subtask_id)
    for asked in states.open_questions(report):
        yield Need("question", f"Question{_within(asked)}", asked.id, asked.subtask_id)
    for conflict in (each for each in states.open_conflicts(report) if each.escalated):
        label = f"Conflict in {conflict.file_path}" if conflict.conflict_type == "file" else "The check fails"
        yield Need("conflict", label, conflict.id)
    if "budget" in report.plan.waiting_for:
        yield Need("resume", "A price") if report.tokens.unpriced else Need("budget", "More budget")
    if "limit" in report.plan.waiting_for:
        yield Need("resume", "A resume, after the limit")


def _within(asked: ApprovalRecord | QuestionRecord) -> str:
    return attempts.with_attempt(f" in {asked.subtask_id}" if asked.subtask_id else "", asked.agent)
