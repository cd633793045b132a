"""What a plan needs from its user, with the very commands that give it."""

import re
import shlex

from plait.cli import describe
from plait.cli.layout import abridged, columns, indented, one_line, paragraphs, quoted, wrapped
from plait.cli.output import harmless
from plait.cli.proposal import proposal, size
from plait_protocol.records import ApprovalRecord, ConflictRecord, QuestionRecord, Report, SubtaskRecord

Suggestion = tuple[str, str]  # a command, and what it does

_CAUSES = {
    "cancelled": "It was cancelled.",
    "all_subtasks_failed": "Every subtask failed.",
    "check_failed": "The check fails on the result.",
    "check_failed_on_base": "The check fails on the result, and it failed before the plan too.",
    "bad_key": "The provider refused the API key.",
    "no_credit": "The provider's account is out of credit, or at its spending limit.",
    "wrong_api": "The provider wants another API for this model.",
    "bad_model": "The provider does not know the model, or is not at that address.",
    "not_logged_in": "The agent that plans is not logged in.",
    "agent_missing": "The agent that plans is not installed.",
    "gave_up": "The planner says that it cannot be done.",
    "no_worktree": "No worktree could be made.",
    "branch_taken": "Plait cannot move its branch while that has your commits, or is checked out.",
    "crashed": "A part of Plait kept crashing.",
}


def cause(report: Report) -> str:
    """Why a plan ended in an error."""
    plan = report.plan
    headline = f"Plan {plan.id} is not done ({plan.reason}). {_CAUSES.get(plan.reason or '', '')}".rstrip()
    if plan.reason == "all_subtasks_failed" and not any(map(describe.has_failed, report.subtasks)):
        headline = f"Plan {plan.id} is not done, since you stopped its subtasks."
    return paragraphs(headline, quoted(detail) if (detail := harmless(plan.detail).strip()) else "")


def decisions(report: Report) -> str:
    """A proposed plan and each open question, approval and conflict, and how to answer it."""
    return paragraphs(
        _proposal(report) if describe.is_proposed(report.plan) else "",
        *map(_question, describe.open_questions(report)),
        *map(_approval, describe.open_approvals(report)),
        *(_conflict(conflict, report) for conflict in describe.open_conflicts(report)),
    )


def next_steps(report: Report, *, in_conversation: bool = False) -> str:
    steps = _after_the_end(report) if report.ended else _on_the_way(report)
    if in_conversation:  # where the plan goes without saying
        plan = re.compile(f"( --plan)? {report.plan.id}")
        steps = [(re.sub("^plait ", "/", plan.sub("", command, 1)), meaning) for command, meaning in steps]
    return f"Next:\n{_listed(steps)}" if steps else ""


def larger_budget(report: Report) -> int:
    tokens = report.tokens
    return max(2 * tokens.budget, tokens.spent + tokens.reserved + 100_000)


def larger_max_cost(report: Report) -> float:
    return round(max(2 * (report.tokens.max_cost or 0), (report.tokens.cost or 0) + 1), 2)


def _on_the_way(report: Report) -> list[Suggestion]:
    plan = report.plan
    if "budget" in plan.waiting_for and report.tokens.short_of == "max-cost":
        return [(f"plait resume {plan.id} --max-cost {larger_max_cost(report):g}", "carry on with more money")]
    if "budget" in plan.waiting_for:
        return [(f"plait resume {plan.id} --budget {larger_budget(report)}", "carry on with more tokens")]
    if report.owner:
        return []
    return [(f"plait resume {plan.id}", "carry on, once you have decided" if report.paused else "carry on")]


def _after_the_end(report: Report) -> list[Suggestion]:
    plan = report.plan
    resume, steps = f"plait resume {plan.id}", list[Suggestion]()
    has_work = plan.branch and plan.commit != plan.base and not plan.applied
    failed = [s for s in report.subtasks if describe.has_failed(s)]
    if failed and plan.reason in (None, "all_subtasks_failed"):
        steps.append((f"plait show {plan.id} --subtask {shlex.quote(failed[0].id)}", "see what went wrong"))
    if plan.status == "done" and has_work:
        steps += [
            (f"plait diff {plan.id}", "see the change"),
            (f"plait apply {plan.id}", "merge it into your checkout"),
        ]
    match plan.reason:
        case None | "all_subtasks_failed":
            steps += [*_retries(report), *_amendments(report)]
        case "check_failed" | "check_failed_on_base":
            steps.append((f"{resume} --check CMD", "judge it by another check"))
            if has_work:
                steps.append((f"plait apply {plan.id} --unchecked", "take it as it is"))
            steps += _amendments(report)
        case "bad_model":
            steps.append((f"{resume} --model NAME", "carry on with another model; --base-url changes the address"))
        case "branch_taken":
            steps.append((f"git branch -m {plan.branch} NAME", "keep that branch as your own"))
            steps.append((resume, "then carry on, on a new one"))
        case "wrong_api":
            steps.append((f"{resume} --api NAME", "carry on with that API"))
        case _:
            steps.append((resume, "carry on"))
    return steps


def _retries(report: Report) -> list[Suggestion]:
    resume, reasons = f"plait resume {report.plan.id}", {s.reason for s in report.shortfall if s.status == "error"}
    if "commit_failed" in reasons:
        return [(resume, "commit the work that could not be, once the cause is mended")]
    if "cancelled" not in reasons:
        return [(f"{resume} --retry", "run the failed subtasks again")] if reasons - {"dependency_failed"} else []
    if reasons <= {"cancelled", "dependency_failed"}:
        return [(f"{resume} --retry", "run the stopped subtasks again")]
    return [
        (f"{resume} --retry", "run the failed and the stopped subtasks again"),
        (f"{resume} --retry --skip-stopped", "run only the failed ones again"),
    ]


def _amendments(report: Report) -> list[Suggestion]:
    plan = report.plan
    if plan.applied and plan.commit != plan.base:
        return []
    merged = [subtask for subtask in report.subtasks if subtask.merged]
    missing = [subtask for subtask in report.shortfall if subtask.reason != "dependency_failed"]
    steps = []
    if missing:
        guided = _had_an_agent(missing[0])
        command = f"plait redo --plan {plan.id} {shlex.quote(missing[0].id)}{' TEXT' * guided}"
        steps.append((command, f"have just that one done again{', with guidance' * guided}"))
    elif any(map(_had_an_agent, merged)):
        steps.append((f"plait redo --plan {plan.id} ID TEXT", "have a subtask done again, with guidance"))
    if len(merged) > 1:
        steps.append((f"plait drop --plan {plan.id} ID", "take a subtask out of the result"))
    return steps


def _had_an_agent(subtask: SubtaskRecord) -> bool:
    is_existing_branch = subtask.branch == subtask.id
    return bool(subtask.started_at) and not (subtask.run or is_existing_branch)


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
        (f"plait approve {approval.id}", "allow it once"),
        (f"plait deny {approval.id}", "refuse it; --reason TEXT tells its agent why"),
    ]
    if approval.kinds:
        steps.insert(1, (f"plait approve {approval.id} --always", f"trust {', '.join(approval.kinds)} in this subtask"))
    return f"Approval {approval.id}: {describe.request(approval)}\n{_listed(steps)}"


def _conflict(conflict: ConflictRecord, report: Report) -> str:
    lines, choices = [f"Conflict {conflict.id}: {describe.conflict_line(conflict)}"], describe.sides(conflict, report)
    if conflict.output:
        lines.append(quoted(harmless(abridged(conflict.output, 12))))
    if advised := conflict.recommendation:
        lines.append(f"The Reviewer recommends {advised.resolution}: {one_line(advised.reason, 600)}")
        choices["merged"] = "accept the recommendation"
    else:
        lines.append(one_line(conflict.why, 600) or "Plait is still trying to settle it.")
    if conflict.worktree:
        choices["manual"] = f"take your edits in {conflict.worktree}"
    steps = [(f"plait resolve {conflict.id} {choice}", meaning) for choice, meaning in choices.items()]
    return "\n".join([*map(wrapped, lines), _listed(steps)])


def _listed(steps: list[Suggestion]) -> str:
    """Each line can be pasted into a shell as it is."""
    return indented(columns((command, f"# {meaning}") for command, meaning in steps))
