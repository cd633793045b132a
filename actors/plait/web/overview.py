"""The project at a glance: each ticket, and each other conversation with an unfinished plan. All pages share it."""

import threading
from itertools import islice

from msgspec import Struct

from plait.core.wording import spending, states, tickets
from plait.core.wording.reasons import capitalised
from plait.core.wording.states import State
from plait.system.api import System
from plait.web.listing import ConversationList
from plait.web.plan_view import needs
from plait.web.refusals import in_page_words
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import TicketStatus

MOST_TICKETS = 200


class Item(Struct, kw_only=True):
    """`id` is that of its conversation, which exists only once it `has_plan`."""

    id: str
    title: str
    status: TicketStatus
    detail: str = ""
    until: float | None = None
    cost: str = ""
    has_plan: bool = True
    name: str = ""  # these four are a ticket's
    url: str = ""
    pull_request: str = ""
    branch: str = ""


class Glance(Struct):
    """`items` has the most urgent first. With `is_stalled`, tickets are under way but no `plait work` is running."""

    items: list[Item]
    states: dict[TicketStatus, State]
    ticket_cost: str
    is_stalled: bool


class Overview:
    def __init__(self, system: System, conversations: ConversationList) -> None:
        self._system, self._conversations, self._lock = system, conversations, threading.Lock()
        self._tickets: dict[str, TicketRecord] | None = None  # by conversation, oldest first
        self._changed: set[str] = set()

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        with self._lock:
            if isinstance(event, e.TicketEvent):
                self._changed.add(event.ticket)
            elif isinstance(event, e.PlanApplied) and (ticket := (self._tickets or {}).get(event.conversation_id)):
                self._changed.add(ticket.id)

    def now(self) -> Glance:
        records, every = self._read_tickets(), self._conversations.every()
        live = {each.id: _of_conversation(each.id, each.title, reports) for each, reports in every if reports}
        undeleted = {each.id for each, _ in every}
        shown = (record for record in records if record.conversation_id in undeleted or not record.plan_ids)
        items = [_of_ticket(record, live.pop(record.conversation_id, None)) for record in shown]
        is_due = any(item.status in ("waiting", "working", "queued") for item in items)
        return Glance(
            sorted([*items, *live.values()], key=lambda item: list(tickets.STATES).index(item.status)),
            {status: State(state.tone, capitalised(state.text)) for status, state in tickets.STATES.items()},
            spending.total((record.tokens, record.cost) for record in records) if records else "",
            is_due and not self._system.send(c.ListTickets(1)).working,
        )

    def _read_tickets(self) -> list[TicketRecord]:
        with self._lock:
            store, changed, self._changed = self._system.service.store, self._changed, set()
            records = [] if self._tickets is not None else list(islice(store.tickets(), MOST_TICKETS))[::-1]
            self._tickets = self._tickets or {}
            for record in (*records, *map(store.ticket, changed)):
                is_task = record.number is None and record.plan_ids
                if is_task and store.outline(record.plan_ids[-1]).applied:  # `plait work` notices only when it runs
                    record.status = "merged"
                self._tickets[record.conversation_id] = record
            return list(self._tickets.values())[::-1]


def _of_conversation(id: str, title: str, reports: list[Report]) -> Item:
    waits = [wait for report in reports for wait in report.limit_waits]
    cost = spending.total((report.tokens.spent, report.tokens.cost) for report in reports)
    item = Item(id=id, title=title, status="working", until=max((wait.until for wait in waits), default=None))
    item.cost = cost if any(report.tokens.spent for report in reports) else ""
    if labels := [need.label for report in reports for need in needs(report)]:
        item.status, item.detail = "needs_you", ", ".join(dict.fromkeys(labels))
    elif all(report.owner is None for report in reports):
        item.status, item.detail = "waiting", "No process is running it"
    elif waits:
        item.status, item.detail = "waiting", f"A limit of {waits[0].provider}"
    else:
        item.detail = states.done_count(reports[-1]) if reports[-1].subtasks else "Planning"
    return item


def _of_ticket(ticket: TicketRecord, live: Item | None) -> Item:
    """A ticket's status changes only when `plait work` next looks at it, so a plan that has moved on goes first."""
    item = Item(
        id=ticket.conversation_id,
        title=ticket.title,
        status=ticket.status,
        detail=capitalised(in_page_words(ticket.detail)),
        until=ticket.until,
        cost=spending.amount(ticket.tokens, ticket.cost) if ticket.tokens else "",
        has_plan=bool(ticket.plan_ids),
        name=tickets.name(ticket),
        url=ticket.url,
        pull_request=ticket.pull_request,
        branch=ticket.branch,
    )
    if live and ticket.status not in ("merged", "closed") and "working" in (ticket.status, live.status):
        item.status, item.detail, item.until = live.status, live.detail, live.until
    return item
