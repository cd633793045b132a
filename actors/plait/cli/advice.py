"""Tells the user what a plan needs from them, with the exact commands to type."""

import re

from plait.cli import describe
from plait.cli.layout import abridged, columns, indented, one_line, paragraphs, quoted, wrapped
from plait.cli.output import harmless
from plait.cli.proposal import proposal, size
from plait.core.wording import conflicts, states
from plait.core.wording.next_steps import next_steps as steps_for
from plait_protocol.codes import Reason
from plait_protocol.records import ApprovalRecord, ConflictRecord, QuestionRecord, Report

Suggestion = tuple[str, str]  # a command, and what it does


def cause(report: Report) -> str:
    """Why a plan ended in an error. Empty for any other plan."""
    if (plan := report.plan).status != "error":
        return ""
    detail = harmless(states.cause_in_detail(report)).strip()
    if plan.reason == Reason.ALL_SUBTASKS_FAILED:  # the report already shows each subtask's failure
        detail = detail.partition("\n")[0].removesuffix(":")
    return paragraphs(f"Plan {plan.id} is not done: {states.cause(report)}.", detail and quoted(detail))


def decisions(report: Report) -> str:
    """A proposed plan and each open question, approval and conflict, and how to answer it."""
    return paragraphs(
        _proposal(report) if states.is_proposed(report.plan) else "",
        *map(_question, states.open_questions(report)),
        *map(_approval, states.open_approvals(report)),
        *(_conflict(conflict, report) for conflict in states.open_conflicts(report)),
    )


def next_steps(report: Report, *, in_conversation: bool = False) -> str:
    steps = [
        (step.typed, step.meaning)
        for step in steps_for(report)
        if not (in_conversation and step.kind in ("request", "fix"))
    ]
    if in_conversation:  # a conversation's commands start with a slash, and need no plan id
        plan = re.compile(f"( --plan)? {report.plan.id}")
        steps = [(re.sub("^plait ", "/", plan.sub("", command, 1)), meaning) for command, meaning in steps]
    return f"Next:\n{_listed(steps)}" if steps else ""


def _proposal(report: Report) -> str:
    id = report.plan.id
    steps = [
        (f"plait accept {id}", "let it start"),
        (f"plait revise --plan {id} TEXT", "send it back to the planner, with what to change"),
        (f"plait edit {id}", "change it in your editor, or give --plan FILE"),
        (f"plait show {id} --plan", "print it as a plan file"),
        (f"plait cancel {id}", "stop here"),
    ]
    return paragraphs(f"The proposed plan has {size(report)}.", proposal(report), _listed(steps))


def _question(asked: QuestionRecord) -> str:
    return f"Question {asked.id}: {describe.question(asked)}\n{_listed([(f'plait answer {asked.id} TEXT', 'reply')])}"


def _approval(approval: ApprovalRecord) -> str:
    steps = [
        (f"plait approve {approval.id}", states.scope_of(approval)),
        (f"plait deny {approval.id}", "refuse it; --reason TEXT tells an agent why"),
    ]
    if approval.kinds:
        steps.insert(1, (f"plait approve {approval.id} --always", f"trust {', '.join(approval.kinds)} in this subtask"))
    return f"Approval {approval.id}: {describe.request(approval)}\n{_listed(steps)}"


def _conflict(conflict: ConflictRecord, report: Report) -> str:
    lines, choices = [f"Conflict {conflict.id}: {describe.conflict_line(conflict)}"], conflicts.sides(conflict, report)
    if conflict.output:
        lines.append(quoted(harmless(abridged(conflict.output, 12))))
    lines += [one_line(line, 700) for line in conflicts.open_advice(conflict)]
    if conflict.recommendation:
        choices["merged"] = "accept the recommendation"
    if conflict.worktree:
        choices["manual"] = f"take your edits in {conflict.worktree}"
    elif conflict.escalated:
        choices["manual"] = "make a worktree to edit in"
    steps = [(f"plait resolve {conflict.id} {choice}", meaning) for choice, meaning in choices.items()]
    return "\n".join([*map(wrapped, lines), _listed(steps)])


def _listed(steps: list[Suggestion]) -> str:
    """Formats the commands so that each line can be pasted into a shell."""
    return indented(columns((command, f"# {meaning}") for command, meaning in steps))
