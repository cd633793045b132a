"""One incarnation of an actor. Each of its turns is: decide, commit, fold, act."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

from plait.runtime.seams import Core, Performer
from plait_protocol.effects import Effect, Result
from plait_protocol.errors import PlaitError
from plait_protocol.events import Event
from plait_protocol.messages import (
    Addressed,
    Ask,
    Claim,
    CloseAccount,
    Done,
    Granted,
    Input,
    Letter,
    News,
    OpenAccount,
    Outcome,
    Send,
    Short,
    Started,
    Tick,
)

MAX_TICKS = 10_000  # a core that never goes quiet is a bug, and must not fill the disk

_tickets = itertools.count(1)  # unique across incarnations, so that an answer to an earlier one is dropped
_TICK = Tick()


class Desk(Protocol):
    """What a shell needs from its plan."""

    account: str
    performer: Performer

    def now(self) -> float: ...

    def post(self, letter: Letter) -> None: ...

    def commit(self, actor: str, events: Sequence[Event], now: float) -> News | None:
        """Stores the events, and returns those that the actor itself hears."""

    def heard_by(self, actor: str, after: int) -> list[Event]: ...

    def answer(self, ticket: int, refusal: PlaitError | None) -> None: ...


class Shell:
    def __init__(self, name: str, core: Core, desk: Desk) -> None:
        self.name, self.core, self._desk = name, core, desk
        self.cursor = 0  # the seq of the last event folded
        self._begun = False
        self._ticked_at = -1
        self._tickets: dict[int, Effect] = {}
        self._in_flight: dict[Effect, tuple[int, Callable[[], None]]] = {}
        self._sent: set[Effect] = set()

    @property
    def idle(self) -> bool:
        return self.core.finished and not self._in_flight

    def receive(self, letter: Letter) -> None:
        if not self._begun:  # recovery is no more than this
            self._begun = True
            self._catch_up()
            self._step(Started())
            self._settle()
        match letter.message:
            case Outcome(ticket, result) if ticket in self._tickets:
                effect = self._tickets.pop(ticket)
                del self._in_flight[effect]
                self._step(Done(effect, result))
            case News() as news:
                self._hear(news)
            case Claim() | OpenAccount() | CloseAccount() as message:
                self._step(Addressed(letter.account, message))
            case Granted() | Short() as message:
                self._step(message)
            case Ask() as ask:
                self._obey(ask)
        self._settle()
        self._act()

    def stop(self) -> None:
        for _, cancel in self._in_flight.values():
            cancel()
        self._in_flight.clear()
        self._tickets.clear()

    def _obey(self, ask: Ask) -> None:
        self._catch_up()  # the person may have seen events that are still on their way here
        self._settle()
        now = self._desk.now()
        try:
            events = self.core.decide(ask.order, now)
        except PlaitError as refusal:
            self._desk.answer(ask.ticket, refusal)
            return
        self._commit(events, now)
        self._settle()
        self._desk.answer(ask.ticket, None)

    def _settle(self) -> None:
        for _ in range(MAX_TICKS):
            if self._ticked_at == self.cursor:
                return
            self._ticked_at = self.cursor
            self._step(_TICK)
        raise RuntimeError(f"{self.name} keeps deciding, with nothing new")

    def _step(self, message: Input) -> None:
        now = self._desk.now()
        self._commit(self.core.decide(message, now), now)

    def _commit(self, events: list[Event], now: float) -> None:
        if events and (news := self._desk.commit(self.name, events, now)):
            self._hear(news)

    def _hear(self, news: News) -> None:
        """Events are folded in the log's order, however late or often they arrive."""
        if news.after > self.cursor:
            self._catch_up()
        else:
            self._fold(news.events)

    def _catch_up(self) -> None:
        self._fold(self._desk.heard_by(self.name, self.cursor))

    def _fold(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.seq > self.cursor:
                self.cursor = event.seq
                self.core.apply(event)

    def _act(self) -> None:
        owed, desk = dict.fromkeys(self.core.owed()), self._desk
        for effect in [effect for effect in self._in_flight if effect not in owed]:
            ticket, cancel = self._in_flight.pop(effect)
            del self._tickets[ticket]
            cancel()
        sent: set[Effect] = set()
        for effect in owed:
            if isinstance(effect, Send):
                sent.add(effect)
                if effect not in self._sent:
                    desk.post(Letter(effect.account or desk.account, effect.to, effect.message))
            elif effect not in self._in_flight:
                ticket = next(_tickets)
                self._tickets[ticket] = effect
                self._in_flight[effect] = ticket, desk.performer.start(self.name, effect, partial(self._report, ticket))
        self._sent = sent

    def _report(self, ticket: int, result: Result) -> None:
        self._desk.post(Letter(self._desk.account, self.name, Outcome(ticket, result)))
