"""The project at a glance: each ticket, and each other conversation that is unfinished or has lately ended.

A ticket's stored status changes only when `plait work` next looks at it. So its plans go first wherever they can tell:
while one is unfinished, and always for an item of `--tasks`, which has no forge.
"""

import threading
import time
from collections.abc import Callable
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from plait.core.text import one_line
from plait.core.tickets.task import failure, is_halted
from plait.core.wording import blocking, spending, states, tickets
from plait.core.wording.reasons import capitalised
from plait.core.wording.states import State
from plait.system import hosting
from plait.system.api import System
from plait.web.listing import ConversationList
from plait.web.plan_view import needs
from plait.web.refusals import in_page_words
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import TicketStatus

MOST_TICKETS = 200
MOST_ENDED = 50  # conversations that are no ticket's
ENDED_SECONDS = 3 * 86_400  # how long those stay, which covers a weekend
HEAD_SECONDS = 2.0  # between polls for a merge by hand, which leaves no event


class Item(Struct, kw_only=True):
    """`id` is that of its conversation, which exists only once there is a `plan_id`."""

    id: str
    title: str
    status: TicketStatus = "working"
    detail: str = ""
    until: float | None = None
    spent: list[tuple[int, float | None]] = []  # tokens and dollars
    cost: str = ""
    plan_id: str = ""
    branch: str = ""
    name: str = ""  # these three are a ticket's
    url: str = ""
    pull_request: str = ""


class Glance(Struct):
    """`items` has the most urgent first. With `is_stalled`, tickets wait for a `plait work` that is not running."""

    items: list[Item]
    states: dict[TicketStatus, State]
    ticket_cost: str
    is_stalled: bool


class Overview:
    """All pages share one. `reword` puts Plait's advice in the reader's terms."""

    def __init__(
        self, system: System, conversations: ConversationList, reword: Callable[[str], str] = in_page_words
    ) -> None:
        self._system, self._conversations, self._reword = system, conversations, reword
        self._store, self._lock = system.service.store, threading.Lock()
        self._tickets: dict[str, TicketRecord] | None = None  # by conversation, oldest first
        self._reports: dict[str, list[Report]] = {}  # by conversation
        self._applied: dict[str, str | None] = {}  # by plan, as of `_head`
        self._head: str | None = None
        self._next_head_poll = 0.0
        self._heard: list[e.Event] = []  # taken in by the next reader, so that a writer never waits for git

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        if isinstance(event, e.TicketEvent | e.PlanOpened | e.PlanReopened | e.AiCompleted | e.PlanApplied):
            self._heard.append(event)

    def now(self) -> Glance:
        with self._lock:
            records, every = self._catch_up(), self._conversations.every()
            unfinished = {each.id: reports for each, reports in every}
            of_tickets = [self._of_ticket(record, unfinished.get(id, [])) for id, record in reversed(records.items())]
            others = [(each, reports) for each, reports in every if each.id not in records]
            of_others = [
                self._of_plans(Item(id=each.id, title=each.title), reports)
                for place, (each, reports) in enumerate(others)
                if reports or (place < MOST_ENDED and self._has_lately_ended(each.id))
            ]
        shown = [item for item in of_tickets if item.id in unfinished or not item.plan_id]
        is_due = any(
            item.status in ("waiting", "queued") or (item.status == "working" and not unfinished.get(item.id))
            for item in shown
        )
        shown += [item for item in of_others if item.status not in ("merged", "closed")]
        for item in shown:
            item.detail = capitalised(self._reword(item.detail))
            item.cost = spending.total(item.spent) if any(tokens for tokens, _ in item.spent) else ""
        return Glance(
            sorted(shown, key=lambda item: list(tickets.STATES).index(item.status)),
            {status: State(state.tone, capitalised(state.text)) for status, state in tickets.STATES.items()},
            spending.total(pair for item in of_tickets for pair in item.spent) if of_tickets else "",
            is_due and not self._system.send(c.ListTickets(1)).working,
        )

    def _catch_up(self) -> dict[str, TicketRecord]:
        heard = [self._heard.pop(0) for _ in range(len(self._heard))]
        if self._tickets is None:
            newest = list(islice(self._store.tickets(), MOST_TICKETS))
            self._tickets = {record.conversation_id: record for record in reversed(newest)}
        changed = dict.fromkeys(event.ticket for event in heard if isinstance(event, e.TicketEvent))
        self._tickets |= {record.conversation_id: record for record in map(self._store.ticket, changed)}
        for event in (each for each in heard if not isinstance(each, e.TicketEvent)):
            self._reports.pop(event.conversation_id, None)
            self._applied.pop(event.plan_id or "", None)
        if self._applied and time.monotonic() >= self._next_head_poll:
            repository, self._next_head_poll = hosting.repository(self._system), time.monotonic() + HEAD_SECONDS
            if (head := repository.resolve("HEAD") if repository else None) != self._head:
                self._head, self._applied = head, {}
        return self._tickets

    def _plans(self, conversation_id: str) -> list[Report]:
        """Oldest first. Only the reports of plans that have ended are up to date."""
        if conversation_id not in self._reports:
            conversation = self._store.conversation(conversation_id)
            ids = conversation.plan_ids if conversation else []
            self._reports[conversation_id] = [self._store.fold(id).report for id in ids]
        return self._reports[conversation_id]

    def _has_lately_ended(self, conversation_id: str) -> bool:
        since = time.time() - ENDED_SECONDS
        return any((report.plan.completed_at or 0) > since for report in self._plans(conversation_id))

    def _is_applied(self, report: Report) -> bool:
        if (plan := report.plan).id not in self._applied:
            self._applied |= {plan.id: plan.applied} if plan.applied else self._store.applied([plan])
        return self._applied[plan.id] is not None

    def _of_ticket(self, ticket: TicketRecord, unfinished: list[Report]) -> Item:
        stored = Item(
            id=ticket.conversation_id,
            title=ticket.title,
            status=ticket.status,
            detail=ticket.detail,
            until=ticket.until,
            spent=[(ticket.tokens, ticket.cost)],
            plan_id=ticket.plan_ids[-1] if ticket.plan_ids else "",
            branch=ticket.branch,
            name=tickets.name(ticket),
            url=ticket.url,
            pull_request=ticket.pull_request,
        )
        if not (unfinished or (ticket.number is None and self._plans(stored.id))):
            return stored
        item = self._of_plans(stored, unfinished)
        is_at_rest = item.status != "working" if unfinished else is_halted(self._plans(stored.id)[-1])
        if ticket.status == "waiting" and is_at_rest:  # the next `plait work` resumes it
            return replace(stored, spent=item.spent)
        return item

    def _of_plans(self, item: Item, unfinished: list[Report]) -> Item:
        if not (unfinished or all(report.ended for report in self._plans(item.id))):  # the list heard of an end first
            del self._reports[item.id]
            unfinished = [report for report in self._plans(item.id) if not report.ended]
        reports = list({report.plan.id: report for report in (*self._plans(item.id), *unfinished)}.values())
        with_work = [each for each in unfinished or reports if not states.is_answered(each.plan)]
        last = max(with_work or reports, key=lambda each: each.plan.completed_at or 0)
        if unfinished:
            status, detail = _progress(unfinished)
        else:
            status, detail = ("merged", "") if self._is_applied(last) else _outcome(last, is_task=bool(item.name))
        return replace(
            item,
            status=status,
            detail=detail,
            until=max((wait.until for report in unfinished for wait in report.limit_waits), default=None),
            spent=[(report.tokens.spent, report.tokens.cost) for report in reports],
            plan_id=last.plan.id,
            branch=item.branch if item.url else (last.plan.branch or "") * (status == "ready"),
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


def _outcome(report: Report, is_task: bool) -> tuple[TicketStatus, str]:
    """A task follows the rule of `plait work`. In other conversations, a stop or a drop was the user's own wish."""
    plan = report.plan
    if plan.reason == Reason.ALL_SUBTASKS_FAILED and not states.was_stopped(report):
        return "needs_you", one_line(f"Subtask {states.cause_in_detail(report)}", 200)
    has_failed = plan.status == "error" or any(map(states.has_failed, report.subtasks))
    if (is_task or (has_failed and not states.was_stopped(report))) and (why := failure(report)):
        return "needs_you", why
    if plan.status != "done" or not plan.branch or plan.commit == plan.base:
        return "closed", ""
    if blocks := blocking.blocking(report.findings):
        return "needs_you", blocking.count(blocks)
    return "ready", states.done_count(report) * bool(report.shortfall)
