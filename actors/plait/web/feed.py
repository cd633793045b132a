"""What one page is sent: its whole conversation, and then whatever changes. All folding is done here."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import suppress

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from plait.system.api import System, applied
from plait.web.timeline import Lane, Timeline
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Conversation, PlanRecord, Report

BATCH_SECONDS = 0.1  # changes within this time go out as one update
IDLE_SECONDS = 2.0  # after this long, check that a plan still has an owner, and that the page is still open

_CHANGES_LIST = (
    e.ConversationCreated,
    e.ConversationDeleted,
    e.PlanOpened,
    e.AiPlanPaused,
    e.AiPlanResumed,
    e.PlanReopened,
    e.AiCompleted,
)
_CHANGES_CONVERSATION = (e.ConversationCreated, e.ConversationDeleted, e.PlanOpened, e.MessageAdded)


class Listing(Struct):
    """A conversation in the list. It is `open` while one of its plans has not ended."""

    id: str
    title: str
    created_at: float
    open: bool
    waiting: bool


class PlanUpdate(Struct, omit_defaults=True):
    """`lanes` are only those that changed. `report` is left out where nothing but the streaming text did."""

    id: str
    owned: bool
    streaming: dict[str, str]
    lanes: list[Lane]
    blame: str
    report: Report | None = None


class Update(Struct):
    """What is unset has not changed. `conversation` is null if there is none by that id."""

    now: float
    plans: list[PlanUpdate]
    project: str | UnsetType = UNSET
    conversations: list[Listing] | UnsetType = UNSET
    conversation: Conversation | UnsetType | None = UNSET


class StreamingReplies:
    """The text of replies that are still streaming. The log does not hold it, and a page may open late."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str | None, str], str] = {}
        self._lock = threading.Lock()

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        with self._lock:
            match event:
                case e.AiTextDelta(plan_id=plan_id, agent=agent):
                    self._texts[plan_id, agent] = self._texts.get((plan_id, agent), "") + event.text
                case e.ModelCallStarted() | e.ModelCallEnded() | e.AgentSpoke() | e.PromptTurnEnded():
                    self._texts.pop((event.plan_id, event.agent), None)
                case e.AiCompleted():
                    self._texts = {key: text for key, text in self._texts.items() if key[0] != event.plan_id}

    def of(self, plan_id: str) -> dict[str, str]:
        """By agent."""
        with self._lock:
            return {agent: text for (plan, agent), text in self._texts.items() if plan == plan_id}


class WatchedPlan:
    """Folds one plan's events, and remembers how much of the result the page has been sent."""

    def __init__(self, system: System, plan_id: str) -> None:
        self._system, self._id = system, plan_id
        events = _stored(system, plan_id)
        opened = next(event for event in events if isinstance(event, e.PlanOpened))
        self._fold, self._timeline = PlanFold(opened), Timeline()
        self._owned, self._confirmed_at = True, 0.0
        self._sent_seq, self._sent_live = 0, (True, dict[str, str]())
        self._sent_applied: str | None = None
        for event in events:
            self.apply(event)
        if time.time() - opened.at > IDLE_SECONDS:  # the owner of a newer one may not have announced itself yet
            self._ask_for_owner()

    def apply(self, event: e.Event) -> None:
        if event.seq > self._fold.report.seq:
            self._fold.apply(event)
            self._timeline.apply(event)
            self._owned, self._confirmed_at = self._owned or isinstance(event, e.PlanTakenUp), time.monotonic()

    @property
    def record(self) -> PlanRecord:
        return self._fold.report.plan

    def next_update(self, streaming: StreamingReplies, applied: str | None) -> PlanUpdate | None:
        if time.monotonic() - self._confirmed_at > IDLE_SECONDS:
            self._ask_for_owner()
        report, live = self._fold.report, (self._owned, streaming.of(self._id))
        changed = (report.seq, applied) != (self._sent_seq, self._sent_applied)
        if not changed and live == self._sent_live:
            return None
        lanes = [lane for lane in self._timeline.lanes.values() if lane.seq > self._sent_seq]
        update = PlanUpdate(self._id, *live, lanes, self._timeline.blame)
        if changed:
            update.report = replace(report, plan=replace(report.plan, applied=applied))
        self._sent_seq, self._sent_live, self._sent_applied = report.seq, live, applied
        return update

    def _ask_for_owner(self) -> None:
        """An owner that is killed leaves no event."""
        self._owned = not self._fold.report.ended and self._system.status(self._id).owner is not None
        self._confirmed_at = time.monotonic()


class PageUpdates:
    def __init__(self, system: System, streaming: StreamingReplies, conversation_id: str) -> None:
        self._system, self._streaming, self._id = system, streaming, conversation_id
        self._plans: dict[str | None, WatchedPlan] = {}
        self._relist = self._reread = True
        self._applied: dict[str, str | None] = {}
        self._asked_git = 0.0

    def updates(self, until: threading.Event) -> Generator[Update, None, None]:
        """The first is complete in itself, so a page that reconnects needs no place in the log."""
        with self._system.events(after=self._system.last_seq()) as events:
            first = self._update()
            first.project = self._system.root.name
            yield first
            sent = time.monotonic()
            while not (until.wait(BATCH_SECONDS) or events.closed):
                while event := events.get(0):
                    if isinstance(event, e.Event):
                        self._apply(event)
                reread, update = self._relist or self._reread, self._update()
                if reread or update.plans or time.monotonic() - sent > IDLE_SECONDS:
                    yield update
                    sent = time.monotonic()

    def _apply(self, event: e.Event) -> None:
        if isinstance(event, e.PlanApplied | e.PlanReopened):
            self._asked_git = 0.0
        self._relist |= isinstance(event, _CHANGES_LIST)
        self._reread |= isinstance(event, _CHANGES_CONVERSATION) and event.conversation_id == self._id
        if plan := self._plans.get(event.plan_id):
            plan.apply(event)

    def _update(self) -> Update:
        update = Update(time.time(), [])
        if self._relist:
            update.conversations = self._listings()
        if self._reread:
            update.conversation = conversation = self._conversation()
            plan_ids = conversation.plan_ids if conversation else []
            self._plans = {id: self._plans.get(id) or WatchedPlan(self._system, id) for id in plan_ids}
        self._relist = self._reread = False
        if time.monotonic() - self._asked_git > IDLE_SECONDS:  # a reset by hand leaves no event
            self._applied = applied(self._system, [plan.record for plan in reversed(self._plans.values())])
            self._asked_git = time.monotonic()
        changes = (
            plan.next_update(self._streaming, self._applied.get(plan.record.id)) for plan in self._plans.values()
        )
        update.plans = list(filter(None, changes))
        return update

    def _conversation(self) -> Conversation | None:
        if 0 < len(self._id) <= 200:
            with suppress(PlaitError):
                return self._system.conversation(self._id)
        return None

    def _listings(self) -> list[Listing]:
        unfinished = [plan for plan in self._system.plans() if plan.completed_at is None]
        busy = {plan.conversation_id for plan in unfinished}
        waiting = {plan.conversation_id for plan in unfinished if plan.waiting_for}
        return [
            Listing(c.id, c.title, c.created_at, c.id in busy, c.id in waiting) for c in self._system.conversations()
        ]


def _stored(system: System, plan_id: str) -> Iterator[e.Event]:
    after = 0
    while page := [e.decode_event(line) for line in system.replay(after, plan_id=plan_id)]:
        yield from page
        after = page[-1].seq
