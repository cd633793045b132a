"""A plan's report as text: in full for `status`, and in short at the end of a run."""

import time
from collections.abc import Iterable
from itertools import groupby

from plait.cli import advice, describe
from plait.cli.layout import columns, indented, one_line, paragraphs, quoted, wrapped
from plait.cli.output import harmless
from plait.core.text import clip
from plait.core.wording import attempts, conflicts, reasons, spending, states
from plait.core.wording.reasons import counted
from plait_protocol.records import PlanRecord, Report, SubtaskRecord, Tokens

MAX_FILES = 30  # the most changed files to list; --json has them all


def status(report: Report) -> str:
    plan = report.plan
    facts = [("Status", f"{states.plan_state(plan)}{_ownership(report)}"), *_facts(report)]
    return paragraphs(
        f"Plan {plan.id}: {one_line(plan.request)}\n{indented(columns(facts))}",
        _answer(plan) if states.is_answered(plan) else "",
        "" if states.is_proposed(plan) else _subtasks(report),
        plan.cluster_wait and f"Commands wait for the cluster. {one_line(plan.cluster_wait, 300)}",
        _retries(report),
        _limits(report),
        _usage(report.tokens),
        _settled(report),
        _results(report),
        advice.cause(report),
        advice.decisions(report),
        advice.next_steps(report),
    )


def outcome(report: Report) -> str:
    """What came of a plan that has ended."""
    plan = report.plan
    if states.is_answered(plan):
        return _answer(plan)
    if plan.proposed:
        return "The plan was not accepted, so nothing has run."
    headline = f"Plan {plan.id}"
    if plan.status == "done":
        headline += " is done, but not in full." if report.shortfall else " is done."
    facts = f"{headline}\n{indented(columns(_facts(report)))}"
    return paragraphs(wrapped(harmless(plan.summary)), facts, _results(report))


def pause(report: Report) -> str:
    plan = report.plan
    is_spent = "budget" in plan.waiting_for and report.tokens.short_of != "prices"
    spent = f" It has used {describe.spending(report.tokens)}." if is_spent else ""
    headline = f"Plan {plan.id} is paused, and waits for {states.waits(plan.waiting_for)}.{spent}"
    return paragraphs(headline, _limits(report), advice.decisions(report))


def listing(plans: Iterable[PlanRecord]) -> str:
    def row(plan: PlanRecord) -> tuple[str, ...]:
        started = time.strftime("%Y-%m-%d %H:%M", time.localtime(plan.created_at))
        check = reasons.spaced(plan.check) if plan.check_command else "UNCHECKED"
        check = "" if states.is_answered(plan) else check
        return plan.id, started, states.plan_state(plan), check, str(plan.subtask_count), one_line(plan.request, 60)

    return columns([("PLAN", "STARTED", "STATUS", "CHECK", "SUBTASKS", "REQUEST"), *map(row, plans)], right=[4])


def compared(subtask: SubtaskRecord) -> str:
    """A subtask's attempts, if it has several, and why one was chosen."""
    rows = [
        (
            str(each.number),
            one_line(attempts.worker(each)),
            attempts.state(each),
            attempts.cost(each),
            one_line(attempts.evidence(each)),
        )
        for each in attempts.comparable(subtask)
    ]
    why = wrapped(indented(one_line(subtask.why_chosen, 1200)))
    return f"Attempts at {one_line(subtask.id)}:\n{indented(columns(rows))}\n{why}".rstrip() if rows else ""


def _results(report: Report) -> str:
    plan = report.plan
    return paragraphs(
        *map(compared, report.subtasks),
        _shortfall(report),
        _failure_output(report),
        _changed_files(plan),
        _findings(report),
        _work_in_place(plan),
    )


def _retries(report: Report) -> str:
    """The subtasks that wait to repeat a failed model call. `_limits` has those that wait for a provider's limit."""
    waiting = (subtask for subtask in report.subtasks if subtask.retrying and not states.is_limited(subtask, report))
    return "\n".join(f"{subtask.id} waits to try again: {subtask.retrying}" for subtask in waiting)


def _limits(report: Report) -> str:
    """The provider limits that the plan waits for, and why its budget is short if the token counts do not show that."""
    tokens, lines = report.tokens, states.limit_waits(report, describe.moment)
    if "budget" in report.plan.waiting_for and (tokens.unpriced or spending.is_discounted(tokens)):
        lines.append(spending.shortage(tokens))
    return wrapped(harmless("\n".join(lines)))


def _ownership(report: Report) -> str:
    if report.owner:
        return f", in process {report.owner}"
    return "" if report.ended else ", but no process is running it"


def _answer(plan: PlanRecord) -> str:
    return f"The planner answers:\n{quoted(plan.answer.strip())}"


def _facts(report: Report) -> list[tuple[str, str]]:
    plan, tokens = report.plan, ("Tokens", describe.spending(report.tokens))
    if states.is_answered(plan):
        return [tokens]
    if (plan.proposed and report.ended) or plan.status == "planning" or not report.subtasks:
        branch = "none yet"
    elif plan.branch:
        branch = plan.branch + (", with no change" if report.ended and plan.commit == plan.base else "")
    else:
        branch = "none: it works in the project folder itself"
    check = states.verdict(plan).text
    if plan.check_command:
        check += f": {plan.check_command}"
    if plan.cluster and plan.check_machine:
        check += f", last on {one_line(plan.check_machine)}"
    cluster = [("Cluster", one_line(plan.cluster))] if plan.cluster else []
    return [("Branch", branch), ("Check", check), *cluster, tokens]


def _subtasks(report: Report) -> str:
    def cells(subtask: SubtaskRecord) -> tuple[str, ...]:
        rounds = f"round {subtask.round}/{subtask.max_rounds}" if subtask.status == "running" and subtask.round else ""
        state = states.subtask_state(subtask, report)
        doing = describe.awaited(subtask, report) or subtask.intent
        who = states.worker(subtask)
        if subtask.machine:
            state += f"{' on' if subtask.status == 'running' else ', ran on'} {one_line(subtask.machine, 60)}"
        return subtask.id, who, state, rounds, one_line(doing, 60)

    rows = [
        ("" if index else f"layer {layer + 1}", *cells(subtask))
        for layer, subtasks in groupby(report.subtasks, lambda subtask: subtask.layer)
        for index, subtask in enumerate(subtasks)
    ]
    return f"Subtasks, {states.done_count(report)}:\n{indented(columns(rows))}" if rows else ""


def _usage(tokens: Tokens) -> str:
    rows = [
        (name, f"{usage.prompt:,}", f"{usage.cached:,}", f"{usage.completion:,}", f"{usage.total:,}")
        for name, usage in [
            *((f"{role} role", usage) for role, usage in tokens.by_role.items()),
            *((f"subtask {id}", usage) for id, usage in tokens.by_subtask.items()),
        ]
    ]
    table = columns([("", "prompt", "of it cached", "completion", "total"), *rows], right=range(1, 5))
    return f"Tokens:\n{indented(table)}" if rows else ""


def _settled(report: Report) -> str:
    rows = [
        (c.id, describe.conflict_line(c), conflicts.settlement(c, report))
        for c in report.conflicts
        if c.resolution != "pending"
    ]
    return f"Settled conflicts:\n{indented(columns(rows))}" if rows else ""


def _changed_files(plan: PlanRecord) -> str:
    files = () if plan.completed_at is None else plan.changed_files  # a reopened plan's list is out of date
    lines = [one_line(file) for file in files[:MAX_FILES]]
    if len(files) > MAX_FILES:
        lines.append(f"… and {len(files) - MAX_FILES:,} more")
    return f"{counted(len(files), 'file')} changed:\n" + indented("\n".join(lines)) if files else ""


def _work_in_place(plan: PlanRecord) -> str:
    """The warnings of a plan that works in the project folder. They say how to restore what an agent deleted."""
    return "\n".join(map(harmless, plan.warnings)) if plan.base is None else ""


def _failure_output(report: Report) -> str:
    """The output of each failed subtask that printed more than a line. Identical outputs are shown once."""
    alike: dict[str, list[str]] = {}
    for subtask in filter(states.has_failed, report.subtasks):
        if "\n" in (detail := harmless(clip(subtask.detail, 1000)).strip()):
            alike.setdefault(detail, []).append(subtask.id)
    return paragraphs(*(f"{one_line(', '.join(ids))} failed:\n{quoted(detail)}" for detail, ids in alike.items()))


def _findings(report: Report) -> str:
    lines = "\n".join(map(describe.finding, report.findings))
    return f"{counted(len(report.findings), 'finding')}:\n{wrapped(indented(lines))}" if lines else ""


def _shortfall(report: Report) -> str:
    rows = [
        (
            s.id,
            states.ending(s.reason) if s.reason else "done, but not merged",
            s.branch if s.branch and s.commit else "no branch",
        )
        for s in report.shortfall
    ]
    return f"Left out, and where its work is kept:\n{indented(columns(rows))}" if rows else ""
