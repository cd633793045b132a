"""The list of conversations, each with the state of its plans."""

import threading
import time
from collections import defaultdict
from typing import NamedTuple

from msgspec import Struct

from plait.core.wording import states
from plait.core.wording.needs import needs
from plait.core.wording.states import State
from plait.runtime import streams
from plait.system.api import System
from plait.system.service import Service
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import Conversation, Report

ANNOUNCE_SECONDS = 2.0  # for this long after a plan is taken up, its owner may not have announced itself yet

_URGENCY = ("waiting", "running", "stopped")


class Listing(Struct):
    """`state` is that of the conversation's most urgent unfinished plan, or else of its last plan."""

    id: str
    title: str
    created_at: float
    state: State | None


class ConversationState(NamedTuple):
    conversation: Conversation
    unfinished: list[Report]
    last_ended_at: float  # when one of its plans last ended, or 0


class ConversationList:
    """Keeps a live fold of each unfinished plan. A finished plan is folded only when its conversation is listed."""

    def __init__(self, system: System) -> None:
        self._service, self._lock = system.service, threading.Lock()
        self._store = self._service.store
        self._conversations: list[Conversation] | None = None
        self._last_plans: dict[str, str] = {}  # by conversation
        self._last_ended_at: dict[str, float] = {}  # by conversation
        self._unfinished: dict[str, PlanFold] = {}
        self._endings: dict[str, State] = {}
        self._changed: set[str] | None = None  # the plans with new events; None until the journal is first read

    def hear(self, event: e.Event | e.AiTextDelta) -> None:
        if isinstance(event, e.Event):
            with self._lock:
                if isinstance(event, e.ConversationCreated | e.ConversationDeleted):
                    self._conversations = None
                if isinstance(event, e.PlanOpened):
                    self._last_plans[event.conversation_id] = event.plan_id or ""
                if event.plan_id and self._changed is not None:
                    self._changed.add(event.plan_id)

    def newest(self, count: int) -> tuple[list[Listing], int]:
        """The newest `count` conversations and any older one with an unfinished plan, and how many are left out."""
        with self._lock:
            every = self._read()
            shown = [each for place, each in enumerate(every) if place < count or each.unfinished]
            return [self._listing(each.conversation, each.unfinished) for each in shown], len(every) - len(shown)

    def every(self) -> list[ConversationState]:
        """Newest first."""
        with self._lock:
            return self._read()

    def _read(self) -> list[ConversationState]:
        self._catch_up()
        if self._conversations is None:
            self._conversations = self._store.conversations(2**31)
        unfinished = defaultdict[str, list[Report]](list)
        for fold in self._unfinished.values():
            fold.report.owner = owner_of(self._service, fold)
            unfinished[fold.report.plan.conversation_id].append(fold.report)
        return [
            ConversationState(each, unfinished[each.id], self._last_ended_at.get(each.id, 0))
            for each in self._conversations
        ]

    def _catch_up(self) -> None:
        journal = self._store.journal
        if self._changed is None:
            self._changed = set()
            for opened in reversed(list(journal.newest(streams.PLANS))):
                self._last_plans[opened.conversation_id] = plan_id = opened.plan_id or ""
                if ending := journal.ending(plan_id):
                    self._note_end(opened.conversation_id, ending.at)
                else:
                    self._changed.add(plan_id)
        while self._changed:
            plan_id = self._changed.pop()
            self._endings.pop(plan_id, None)
            fold = self._unfinished.pop(plan_id, None) or self._store.fold(plan_id)
            for event in journal.read(streams.of_plan(plan_id), fold.report.seq):
                fold.apply(event)
            if fold.report.ended:
                self._note_end(fold.report.plan.conversation_id, fold.report.plan.completed_at or 0)
            else:
                self._unfinished[plan_id] = fold

    def _note_end(self, conversation_id: str, at: float) -> None:
        self._last_ended_at[conversation_id] = max(at, self._last_ended_at.get(conversation_id, 0))

    def _listing(self, conversation: Conversation, unfinished: list[Report]) -> Listing:
        state = min(map(_state, unfinished), key=lambda state: _URGENCY.index(state.tone), default=None)
        if state is None and (last := self._last_plans.get(conversation.id)):
            if last not in self._endings:
                report = self._store.fold(last).report
                report.plan.applied = None  # only git knows whether the plan is still applied
                self._endings[last] = states.plan_headline(report)
            state = self._endings[last]
        return Listing(conversation.id, conversation.title, conversation.created_at, state)


def _state(report: Report) -> State:
    return State("waiting", "Waiting for you") if next(needs(report), None) else states.plan_headline(report)


def owner_of(service: Service, fold: PlanFold) -> int | None:
    """The pid of the process that runs a plan, or None. It is 0 while a new owner has yet to announce itself."""
    if fold.report.ended:
        return None
    try:
        owner = service.owner(fold.report.plan.id)
    except PlaitError:  # the plan ran in this process, and the journal could not record its end
        return None
    return 0 if owner is None and time.time() - fold.taken_up.at < ANNOUNCE_SECONDS else owner
