"""Reads the overview: every ticket, and each other conversation that is unfinished or has lately ended."""

import threading
import time
from collections.abc import Callable, Iterable

from plait.adapters.git.branches import HEADS
from plait.core import overview as rules
from plait.core.overview import FINISHED, Item, Overview, PlanBranches
from plait.core.wording import spending, tickets
from plait.core.wording.reasons import capitalised
from plait.core.wording.states import State
from plait.runtime import streams
from plait.system import hosting
from plait.system.api import System
from plait.system.conversation_list import ConversationList, ConversationState
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.records import PlanRecord, Report, TicketRecord

ENDED_SECONDS = 3 * 86_400  # how long a conversation stays after its end, which covers a weekend
POLL_SECONDS = 2.0  # between polls for a merge, reset or deletion by hand, which leaves no event


class OverviewReader:
    """Keeps what it has read, so a host that reads again must pass it every event through `hear`.

    `reword` puts Plait's advice in the host's terms. It takes several git commands to find out whether a plan was
    merged by hand, so a host that polls can have each read ask about only `plans_per_read` plans. The rest follow.
    """

    def __init__(
        self,
        system: System,
        conversations: ConversationList,
        reword: Callable[[str], str] = str,
        plans_per_read: int | None = None,
    ) -> None:
        self._system, self._conversations, self._reword = system, conversations, reword
        self._store, self._plans_per_read, self._lock = system.service.store, plans_per_read, threading.Lock()
        self._tickets: dict[str, TicketRecord] | None = None  # by conversation, oldest first
        self._reports: dict[str, list[Report]] = {}  # by conversation
        self._applied: dict[str, bool] = {}  # by plan, as stored until git has been asked
        self._asked: set[str] = set()  # the plans that git has been asked about since HEAD moved
        self._deleted: set[str] = set()  # the plans whose branch was gone at the last poll
        self._head: str | None = None
        self._next_git_poll = 0.0
        self._heard: list[e.Event] = []  # handled by the next read, so that a writer never waits for git

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        if isinstance(event, e.TicketEvent | e.PlanOpened | e.PlanReopened | e.AiCompleted | e.PlanApplied):
            self._heard.append(event)

    def read(self) -> Overview:
        with self._lock:
            records = self._catch_up()
            is_watched = bool(records) and self._system.send(c.ListTickets(1)).working
            listed = {each.conversation.id: each for each in self._conversations.every()}
            relevant = (each for id, each in listed.items() if self._plans_decide(each, records.get(id)))
            plans = {each.conversation.id: reports for each in relevant if (reports := self._reports_of(each))}
            branches = self._branches(
                each.plan for reports in plans.values() for each in rules.current_reports(reports)
            )
            of_tickets = [
                self._of_ticket(record, plans.get(id), branches, is_watched) for id, record in reversed(records.items())
            ]
            of_others = [
                rules.of_plans(Item(id=id, title=listed[id].conversation.title), reports, branches)
                for id, reports in plans.items()
                if id not in records
            ]
        shown = [item for item in of_tickets if item.id in listed or not item.plan_id]  # the others were deleted
        under_way = {id for id, each in listed.items() if each.unfinished}
        is_due = any(
            item.status in ("waiting", "queued") or (item.status == "working" and item.id not in under_way)
            for item in shown
        )
        shown += [item for item in of_others if item.status not in FINISHED]
        for item in shown:
            item.detail = capitalised(self._reword(item.detail))
            item.cost = spending.total(item.spent) if any(tokens for tokens, _ in item.spent) else ""
        return Overview(
            sorted(shown, key=lambda item: list(tickets.STATES).index(item.status)),
            {status: State(state.tone, capitalised(state.text)) for status, state in tickets.STATES.items()},
            spending.total(pair for item in of_tickets for pair in item.spent) if of_tickets else "",
            is_due and not is_watched,
        )

    def _catch_up(self) -> dict[str, TicketRecord]:
        heard = [self._heard.pop(0) for _ in range(len(self._heard))]
        if self._tickets is None:
            self._tickets = {record.conversation_id: record for record in reversed(list(self._store.tickets()))}
        changed = dict.fromkeys(event.ticket for event in heard if isinstance(event, e.TicketEvent))
        self._tickets |= {record.conversation_id: record for record in map(self._store.ticket, changed)}
        for event in (each for each in heard if not isinstance(each, e.TicketEvent)):
            self._reports.pop(event.conversation_id, None)
            self._applied.pop(event.plan_id or "", None)
            self._asked.discard(event.plan_id or "")
        return self._tickets

    def _reports_of(self, state: ConversationState) -> list[Report]:
        """Oldest first. The conversation list has the live report of each unfinished plan."""
        id, live = state.conversation.id, {report.plan.id: report for report in state.unfinished}
        known = self._reports.get(id)
        if known is None or not all(each.ended or each.plan.id in live for each in known):  # one has just ended
            conversation = self._store.conversation(id)
            plan_ids = conversation.plan_ids if conversation else []
            known = self._reports[id] = [self._store.fold(plan_id).report for plan_id in plan_ids]
        return list(({report.plan.id: report for report in known} | live).values())

    def _branches(self, plans: Iterable[PlanRecord]) -> PlanBranches:
        ended = [plan for plan in plans if plan.completed_at is not None]
        if ended and time.monotonic() >= self._next_git_poll and (repository := hosting.repository(self._system)):
            self._next_git_poll, refs = time.monotonic() + POLL_SECONDS, repository.refs(f"{HEADS}plan/")
            self._deleted = {plan.id for plan in ended if f"{HEADS}{plan.branch}" not in refs}
            if (head := repository.resolve("HEAD")) != self._head:
                self._head, self._asked = head, set()
        due = [plan for plan in ended if plan.id not in self._asked]
        self._applied |= {plan.id: bool(plan.applied) for plan in due if plan.id not in self._applied}
        due.sort(key=lambda plan: self._applied[plan.id])  # a merge by hand is likelier than a reset
        answers = self._store.applied(due[: self._plans_per_read])
        self._asked.update(answers)
        self._applied |= {id: commit is not None for id, commit in answers.items()}
        return PlanBranches({id for id, is_applied in self._applied.items() if is_applied}, self._deleted)

    def _of_ticket(
        self, ticket: TicketRecord, reports: list[Report] | None, branches: PlanBranches, is_watched: bool
    ) -> Item:
        stored = rules.as_stored(ticket, is_watched=is_watched)
        if not reports:
            return stored
        events = self._store.journal.newest(streams.of_ticket(ticket.id))
        latest = next((each for each in events if isinstance(each, e.RoundStarted | e.RoundEnded)), None)
        if isinstance(latest, e.RoundStarted):
            return rules.of_ticket(stored, reports, branches, round_ended_at=None)
        return rules.of_ticket(stored, reports, branches, latest.at if latest else 0.0)

    def _plans_decide(self, state: ConversationState, ticket: TicketRecord | None) -> bool:
        """Whether the conversation's plans must be read, which is slow. An ended merge of `apply`'s needs nobody."""
        if state.unfinished or (ticket and ticket.status not in FINISHED):
            return True
        is_recent = state.last_ended_at > time.time() - ENDED_SECONDS
        return is_recent and not self._store.being_applied(state.conversation.id)
