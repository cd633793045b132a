"""The updates that one page is sent: first its whole conversation, then whatever changes.

The page folds no events. The server folds them here, and sends finished views, so that the page and the terminal share
one set of rules. Each connection starts with a complete update, so a page can reconnect at any time with no cursor. Two
facts leave no event, and are polled: an owner that was killed, and a plan that was applied or reset by hand.
"""

import threading
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from plait.adapters.git.applied import History
from plait.adapters.git.branches import HEADS
from plait.adapters.git.program import readable
from plait.core.overview import Overview
from plait.core.plan.follow_up import current_warnings
from plait.runtime import streams
from plait.system import hosting
from plait.system.api import System
from plait.system.conversation_list import ConversationList, Listing, owner_of
from plait.system.overview import OverviewReader
from plait.system.service import Service
from plait.web.activity import Activity
from plait.web.decisions import Application, Decisions
from plait.web.plan_view import Message, PlanView, message, plan_view
from plait.web.refusals import in_page_words
from plait.web.streaming import StreamingReplies
from plait.web.timeline import Lane, Timeline
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Conversation, PlanRecord, Report

BATCH_SECONDS = 0.1  # changes within this time go out as one update
POLL_SECONDS = 0.5  # between polls for an owner that was killed, which leaves no event
IDLE_SECONDS = 2.0  # after this long with no update, the page is sent a heartbeat

_CHANGES_CONVERSATION = (e.ConversationCreated, e.ConversationDeleted, e.PlanOpened, e.MessageAdded)


@dataclass
class Shared:
    """What all pages of one server have in common."""

    system: System
    streaming: StreamingReplies
    conversations: ConversationList
    overview: OverviewReader
    decisions: Decisions


class PlanUpdate(Struct, omit_defaults=True):
    """`lanes` has only the lanes that changed. `report` and `view` are omitted if they did not change."""

    id: str
    streaming: dict[str, str]
    application: Application | None
    lanes: list[Lane]
    report: Report | None = None
    view: PlanView | None = None


class Checkout(Struct):
    """Where `Apply` would put a plan's work. `branch` is empty if HEAD is detached."""

    head: str | None
    branch: str


class ConversationView(Struct):
    title: str
    messages: list[Message]
    plan_ids: list[str]


class Update(Struct):
    """An unset field has not changed. `conversation` is null if no conversation has the page's id."""

    now: float
    plans: list[PlanUpdate]
    project: str | UnsetType = UNSET
    conversations: list[Listing] | UnsetType = UNSET
    overview: Overview | UnsetType = UNSET
    checkout: Checkout | UnsetType = UNSET
    older: int | UnsetType = UNSET  # how many conversations are not listed
    conversation: ConversationView | UnsetType | None = UNSET


class WatchedPlan:
    """Folds one plan's events, and remembers how much of the result the page has been sent."""

    def __init__(self, service: Service, plan_id: str) -> None:
        self._service, self._id = service, plan_id
        events = service.store.journal.read(streams.of_plan(plan_id))
        opened = next(event for event in events if isinstance(event, e.PlanOpened))
        self.fold, self._timeline, self._activity = PlanFold(opened), Timeline(), Activity()
        self._next_owner_poll, self._sent_seq = 0.0, 0
        self._sent: tuple[object, object] = None, None
        for event in events:
            self.apply(event)

    def apply(self, event: e.Event) -> None:
        if event.seq > self.fold.report.seq:
            for fold in (self.fold, self._timeline, self._activity):
                fold.apply(event)
            if isinstance(event, e.PlanTakenUp | e.AiCompleted):
                self._next_owner_poll = 0.0

    @property
    def record(self) -> PlanRecord:
        return self.fold.report.plan

    def next_update(self, shared: Shared, applied: str | None, warnings: tuple[str, ...]) -> PlanUpdate | None:
        report = self.fold.report
        if time.monotonic() >= self._next_owner_poll:
            report.owner, self._next_owner_poll = owner_of(self._service, self.fold), time.monotonic() + POLL_SECONDS
        stored = report.seq, report.owner, applied, warnings
        streaming = {} if report.owner is None else shared.streaming.of(self._id)
        live = streaming, shared.decisions.applications.get(self._id)
        if (stored, live) == self._sent:
            return None
        lanes = [lane for lane in self._timeline.lanes.values() if lane.seq > self._sent_seq]
        update = PlanUpdate(self._id, *live, lanes)
        if stored != self._sent[0]:
            warnings = tuple(map(in_page_words, warnings))
            update.report = replace(report, plan=replace(report.plan, applied=applied, warnings=warnings))
            update.view = plan_view(update.report, self._timeline, self._activity, self.fold.stopping)
        self._sent_seq, self._sent = report.seq, (stored, live)
        return update


class PageUpdates:
    """`listed` is how many conversations the page lists."""

    def __init__(self, shared: Shared, conversation_id: str, listed: int) -> None:
        self._shared, self._system, self._id, self._listed = shared, shared.system, conversation_id, listed
        self._plans: dict[str | None, WatchedPlan] = {}
        self._reread = True
        self._applied: dict[str, str | None] = {}
        self._next_git_poll = self._next_listing = 0.0
        self._listing: tuple[list[Listing], int] | None = None
        self._applications: list[Application | None] = []
        self._overview: Overview | None = None
        self._checkout: Checkout | None = None

    def updates(self, until: threading.Event) -> Generator[Update, None, None]:
        """Yields a complete update, and then the changes, until `until` is set."""
        with self._system.events(after=self._system.last_seq()) as events:
            first = self._update()
            first.project = self._system.root.name
            yield first
            sent = time.monotonic()
            while not (until.wait(BATCH_SECONDS) or events.closed):
                while event := events.get(0):
                    if isinstance(event, e.Event):
                        self._apply(event)
                update = self._update()
                if update != Update(update.now, []) or time.monotonic() - sent > IDLE_SECONDS:
                    yield update
                    sent = time.monotonic()

    def _apply(self, event: e.Event) -> None:
        if isinstance(event, e.PlanOpened | e.PlanApplied | e.PlanReopened):
            self._next_git_poll = 0.0
        self._reread |= isinstance(event, _CHANGES_CONVERSATION) and event.conversation_id == self._id
        if plan := self._plans.get(event.plan_id):
            plan.apply(event)

    def _update(self) -> Update:
        update = Update(time.time(), [])
        if self._reread:
            conversation, service, self._reread = self._conversation(), self._system.service, False
            plan_ids = conversation.plan_ids if conversation else []
            self._plans = {id: self._plans.get(id) or WatchedPlan(service, id) for id in plan_ids}
            update.conversation = _conversation_view(conversation) if conversation else None
        applications = [self._shared.decisions.applications.get(plan.record.id) for plan in self._plans.values()]
        if applications != self._applications:  # a refusal is shown only with the checkout that it is about
            self._applications, self._next_git_poll = applications, 0.0
        if time.monotonic() >= self._next_git_poll:  # a reset by hand leaves no event
            newest_first = [plan.record for plan in reversed(self._plans.values())]
            for record in newest_first:
                self._shared.decisions.forget_outdated(record.id)
            self._applied = self._system.service.store.applied(newest_first)
            if self._plans and (checkout := self._read_checkout()) != self._checkout:
                update.checkout = self._checkout = checkout
            self._next_git_poll = time.monotonic() + IDLE_SECONDS
        reports = [plan.fold.report for plan in self._plans.values()]
        applied = {id: commit for id, commit in self._applied.items() if commit}
        for plan in self._plans.values():
            warnings = current_warnings(plan.fold, reports, applied)
            if changed := plan.next_update(self._shared, applied.get(plan.record.id), warnings):
                update.plans.append(changed)
        if time.monotonic() >= self._next_listing:
            if (listing := self._shared.conversations.newest(self._listed)) != self._listing:
                update.conversations, update.older = self._listing = listing
            if (overview := self._shared.overview.read()) != self._overview:
                update.overview = self._overview = overview
            self._next_listing = time.monotonic() + POLL_SECONDS
        return update

    def _read_checkout(self) -> Checkout:
        if (repository := hosting.repository(self._system)) is None:
            return Checkout(None, "")
        history = History(repository)
        return Checkout(history.head, readable(history.ref.partition(HEADS)[2]))

    def _conversation(self) -> Conversation | None:
        if 0 < len(self._id) <= 200:
            with suppress(PlaitError):
                return self._system.conversation(self._id)
        return None


def _conversation_view(conversation: Conversation) -> ConversationView:
    """The conversation's messages, without the plans' summaries, which the page shows as each plan's result."""
    shown = (said for said in conversation.messages if said.role == "user" or not said.plan_id)
    messages = [message(said.seq, said.created_at, said.role, said.content) for said in shown]
    return ConversationView(conversation.title, messages, conversation.plan_ids)
