"""The rules of the overview, which gives each ticket, and each other conversation, one status.

A ticket's stored status changes only when `plait work` next looks at the ticket. So its plans decide where they know
better: while one is unfinished, if one was run by hand after the last round, and for an item of `--tasks`, which has no
forge. Otherwise the stored status is shown, with its time if no `plait work` is running.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from plait.core.text import one_line
from plait.core.tickets.task import BRANCH_DELETED, failure, is_halted, why_waiting
from plait.core.wording import blocking, conflicts, states, tickets
from plait.core.wording.needs import needs
from plait.core.wording.states import State
from plait_protocol.codes import Reason
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import TicketStatus

FINISHED: tuple[TicketStatus, ...] = ("merged", "closed", "ignored")
_RUN_BY_HAND = "its last plan was run by hand, so it is not pushed. Apply that plan, or comment on the ticket"


class Item(Struct, kw_only=True):
    """`id` is that of its conversation, which exists only once there is a `plan_id`."""

    id: str
    title: str
    status: TicketStatus = "working"
    detail: str = ""
    until: float | None = None
    as_of: float | None = None  # when the status was stored, if the forge may have changed since
    spent: list[tuple[int, float | None]] = []  # tokens and dollars
    cost: str = ""
    plan_id: str = ""
    branch: str = ""
    name: str = ""  # these three are a ticket's
    url: str = ""
    pull_request: str = ""


class Overview(Struct):
    """`items` has the most urgent first. With `is_stalled`, tickets wait for a `plait work` that is not running."""

    items: list[Item] = []
    states: dict[TicketStatus, State] = {}
    ticket_cost: str = ""
    is_stalled: bool = False


class PlanBranches(NamedTuple):
    """What git says of the plans that have ended, by their ids."""

    applied: Container[str] = ()
    deleted: Container[str] = ()


def current_reports(reports: Sequence[Report]) -> list[Report]:
    """The plans that say how their conversation stands, newest first.

    A question, a stopped plan and one with nothing to apply leave the conversation as it was. An earlier plan counts
    beside the newest only if it has run again since, because the newest then lacks that work.
    """
    if unfinished := [each for each in reports if not each.ended]:
        return unfinished[::-1]
    *earlier, newest = (
        [each for each in reports if _has_result(each) or _has_failed(each)]
        or [each for each in reports if not states.is_answered(each.plan)]
        or reports
    )
    run_again = [each for each in earlier[::-1] if (each.plan.completed_at or 0) > newest.plan.created_at]
    return run_again if run_again and newest.plan.commit == newest.plan.base else [newest, *run_again]


def as_stored(ticket: TicketRecord, *, is_watched: bool) -> Item:
    """`is_watched` says whether a `plait work` is running, and so keeps the status up to date."""
    is_certain = is_watched or ticket.number is None or ticket.status in FINISHED
    return Item(
        id=ticket.conversation_id,
        title=ticket.title,
        status=ticket.status,
        detail=ticket.detail,
        until=ticket.until,
        as_of=None if is_certain else ticket.updated_at,
        spent=[(ticket.tokens, ticket.cost)],
        plan_id=ticket.plan_ids[-1] if ticket.plan_ids else "",
        branch=ticket.branch,
        name=tickets.name(ticket),
        url=ticket.url,
        pull_request=ticket.pull_request,
    )


def of_ticket(stored: Item, reports: Sequence[Report], branches: PlanBranches, round_ended_at: float | None) -> Item:
    """Corrects a ticket's `stored` item by its plans. `round_ended_at` is None while a round is open."""
    item, last = of_plans(stored, reports, branches), _deciding_report(reports, branches)
    unchanged = replace(stored, spent=item.spent)
    if not last.ended:
        asks = any(need.kind not in ("budget", "resume") for report in reports for need in needs(report))
        return unchanged if stored.status == "waiting" and item.status != "working" and not asks else item
    if round_ended_at is None and is_halted(last):  # the next `plait work` resumes the plan
        return replace(item, status="waiting", detail=why_waiting(last))
    if not stored.url:
        return item
    if round_ended_at is None:
        if why := failure(reports[-1], needs_change=False):
            return replace(item, status="needs_you", detail=why)
        return replace(item, status="waiting", detail="its plan is done, and is not pushed yet")
    if (last.plan.completed_at or 0) <= round_ended_at or item.status in FINISHED:
        return unchanged
    if item.status != "ready":
        return item
    if last.plan.pull_request:
        return replace(item, pull_request=last.plan.pull_request)
    return replace(item, status="needs_you", detail=_RUN_BY_HAND)


def of_plans(item: Item, reports: Sequence[Report], branches: PlanBranches) -> Item:
    """`item`, as its conversation's plans tell it."""
    last, unfinished = _deciding_report(reports, branches), [report for report in reports if not report.ended]
    if unfinished:
        status, detail = _progress(unfinished)
    elif last.plan.id in branches.applied:
        status, detail = "merged", ""
    elif last.plan.id in branches.deleted and _has_result(last):
        status, detail = "closed", BRANCH_DELETED
    else:
        status, detail = _outcome(last, is_ticket=bool(item.name))
    own_branch = last.plan.branch if status == "ready" else None
    return replace(
        item,
        status=status,
        detail=detail,
        until=max((wait.until for report in unfinished for wait in report.limit_waits), default=None),
        as_of=None,
        spent=[(report.tokens.spent, report.tokens.cost) for report in reports],
        plan_id=last.plan.id,
        branch=item.branch if item.url else own_branch or "",
    )


def _deciding_report(reports: Sequence[Report], branches: PlanBranches) -> Report:
    current = current_reports(reports)
    return next((each for each in current if each.plan.id not in branches.applied), current[0])


def _has_result(report: Report) -> bool:
    return report.plan.status == "done" and report.plan.has_work


def _has_failed(report: Report) -> bool:
    """Whether anything went wrong. A stop or a drop by the user is no failure."""
    has_lost_work = any(map(states.has_failed, report.subtasks)) or any(map(conflicts.set_aside, report.conflicts))
    return (report.plan.status == "error" or has_lost_work) and not states.was_stopped(report)


def _progress(reports: list[Report]) -> tuple[TicketStatus, str]:
    if labels := [need.label for report in reports for need in needs(report)]:
        return "needs_you", ", ".join(dict.fromkeys(labels))
    if all(report.owner is None for report in reports):
        return "waiting", "No process is running it"
    if waits := [wait for report in reports for wait in report.limit_waits]:
        return "waiting", f"A limit of {waits[0].provider}"
    if not (subtasks := reports[-1].subtasks):
        return "working", "Planning"
    retries = (f"; {each.id}'s model call failed, and is tried again" for each in subtasks if each.retrying)
    return "working", states.done_count(reports[-1]) + next(retries, "")


def _outcome(report: Report, is_ticket: bool) -> tuple[TicketStatus, str]:
    """A ticket follows the rule of `plait work`. In other conversations, a stop or a drop was the user's own wish."""
    plan = report.plan
    if plan.reason == Reason.ALL_SUBTASKS_FAILED and not states.was_stopped(report):
        return "needs_you", one_line(f"Subtask {states.cause_in_detail(report)}", 200)
    if (is_ticket or _has_failed(report)) and (why := failure(report, needs_change=not plan.has_work)):
        return "needs_you", why
    if not _has_result(report):
        return "closed", ""
    if blocks := blocking.blocking(report.findings):
        return "needs_you", blocking.count(blocks)
    return "ready", states.done_count(report) if report.shortfall else ""
