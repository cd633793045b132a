"""The rules of the overview, which gives each ticket, and each other conversation, one status.

A ticket's stored status changes only when `plait work` next looks at the ticket. So its plans decide where they know
better: while one is unfinished, if one has ended since, and for an item of `--tasks`, which has no forge. Otherwise the
stored status is shown, with its time if no `plait work` is running.
"""

from collections.abc import Container, Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.core.text import one_line
from plait.core.tickets.task import failure, is_halted, why_waiting
from plait.core.wording import blocking, states, tickets
from plait.core.wording.needs import needs
from plait.core.wording.states import State
from plait_protocol.codes import Reason
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import TicketStatus

FINISHED: tuple[TicketStatus, ...] = ("merged", "closed", "ignored")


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


def may_be_outdated(ticket: TicketRecord, last_ended_at: float) -> bool:
    """Whether the ticket's plans, which have all ended, may know better than its stored status."""
    return last_ended_at > ticket.updated_at or (ticket.number is None and ticket.status not in FINISHED)


def deciding_report(reports: Sequence[Report]) -> Report:
    """The plan whose state is that of its conversation. A plan that only answered a question comes last."""
    candidates = [each for each in reports if not each.ended] or reports
    with_work = [each for each in candidates if not states.is_answered(each.plan)]
    return max(with_work or reports, key=lambda each: each.plan.completed_at or 0)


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


def of_ticket(stored: Item, reports: Sequence[Report], applied: Container[str], *, in_a_round: bool) -> Item:
    """Corrects a ticket's `stored` item by its plans. `in_a_round`, `plait work` has yet to deliver its latest plan."""
    item, last = of_plans(stored, reports, applied), deciding_report(reports)
    unchanged = replace(stored, spent=item.spent)
    if not last.ended:
        asks = any(need.kind not in ("budget", "resume") for report in reports for need in needs(report))
        return unchanged if stored.status == "waiting" and item.status != "working" and not asks else item
    if in_a_round and is_halted(last):  # the next `plait work` resumes the plan
        return replace(item, status="waiting", detail=why_waiting(last))
    if not stored.url:
        return item
    if in_a_round and not failure(last, needs_change=False):
        return replace(item, status="waiting", detail="its plan is done, and is not pushed yet")
    if item.status == "ready":
        return replace(item, detail="its last plan was run by hand, so it is not pushed")
    return item if item.status == "needs_you" else unchanged


def of_plans(item: Item, reports: Sequence[Report], applied: Container[str]) -> Item:
    """`item`, as its conversation's plans tell it. `applied` has the ids of the plans that the checkout holds."""
    last, unfinished = deciding_report(reports), [report for report in reports if not report.ended]
    if unfinished:
        status, detail = _progress(unfinished)
    else:
        status, detail = ("merged", "") if last.plan.id in applied else _outcome(last, is_ticket=bool(item.name))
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
    has_failed = plan.status == "error" or any(map(states.has_failed, report.subtasks))
    if (is_ticket or (has_failed and not states.was_stopped(report))) and (why := failure(report)):
        return "needs_you", why
    if plan.status != "done" or not plan.branch or plan.commit == plan.base:
        return "closed", ""
    if blocks := blocking.blocking(report.findings):
        return "needs_you", blocking.count(blocks)
    return "ready", states.done_count(report) if report.shortfall else ""
