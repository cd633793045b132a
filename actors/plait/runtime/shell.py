"""One incarnation of an actor. Each of its turns is: decide, commit, fold, act.

The core's state is the fold of the stored events that the actor hears, so the shell folds an event only after the log
has numbered it. `cursor` is the last seq folded. If a batch does not follow the cursor, the shell reads the log,
which makes late, repeated and lost batches harmless. After each turn the shell compares the effects that the core owes
with those in flight: it starts the new ones, and cancels those that are no longer owed.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Protocol

from plait.core.actor_factory import Core
from plait.core.addresses import Address
from plait.core.effects import Effect, Result
from plait.core.messages import (
    Addressed,
    Amend,
    Ask,
    BudgetRequest,
    CloseAccount,
    Done,
    Envelope,
    EventBatch,
    Granted,
    Input,
    Limited,
    OpenAccount,
    Outcome,
    OverBudget,
    Send,
    Started,
    Tick,
)
from plait.core.plan.staleness import refuse_if_stale
from plait.runtime.ports import EffectExecutor
from plait_protocol.commands import Decision
from plait_protocol.errors import PlaitError
from plait_protocol.events import Event

MAX_TICKS = 10_000  # a core that never goes quiet is a bug, and must not fill the disk

_tickets = itertools.count(1)  # unique across incarnations, so that an answer to an earlier one is dropped
_TICK = Tick()


class ActorContext(Protocol):
    """What a shell needs from the runtime."""

    account: str
    executor: EffectExecutor

    def now(self) -> float: ...

    def post(self, envelope: Envelope) -> None: ...

    def commit(self, actor: Address, events: Sequence[Event], now: float) -> EventBatch | None:
        """Stores the events, and returns those that the actor itself hears."""

    def heard_by(self, actor: Address, after: int) -> list[Event]: ...

    def answer(self, ticket: int, refusal: PlaitError | None) -> None: ...


class Shell:
    def __init__(self, address: Address, core: Core, context: ActorContext) -> None:
        self.address, self.core, self._context = address, core, context
        self.cursor = 0  # the seq of the last event folded
        self._begun = False
        self._ticked_at = -1
        self._tickets: dict[int, Effect] = {}
        self._in_flight: dict[Effect, tuple[int, Callable[[], None]]] = {}
        self._sent: set[Effect] = set()

    @property
    def idle(self) -> bool:
        return self.core.finished and not self._in_flight

    def receive(self, envelope: Envelope) -> None:
        if not self._begun:  # recovery needs nothing more than the first turn's catching up
            self._begun = True
            self._catch_up()
            self._step(Started())
            self._settle()
        match envelope.message:
            case Outcome(ticket, result) if ticket in self._tickets:
                effect = self._tickets.pop(ticket)
                del self._in_flight[effect]
                self._step(Done(effect, result))
            case EventBatch() as batch:
                self._hear(batch)
            case BudgetRequest() | OpenAccount() | CloseAccount() as message:
                self._step(Addressed(envelope.account, message))
            case Granted() | OverBudget() | Limited() as message:
                self._step(message)
            case Ask() as ask:
                self._handle(ask)
        self._settle()
        self._act()

    def stop(self) -> None:
        for _, cancel in self._in_flight.values():
            cancel()
        self._in_flight.clear()
        self._tickets.clear()

    def _handle(self, ask: Ask) -> None:
        self._catch_up()  # the person may have seen events that are still on their way here
        self._settle()
        now = self._context.now()
        decision = ask.command.change if isinstance(ask.command, Amend) else ask.command
        try:
            if isinstance(decision, Decision):  # it may have gone stale on its way here
                refuse_if_stale(decision, partial(self._context.heard_by, self.address))
            events = self.core.decide(ask.command, now)
        except PlaitError as refusal:
            self._context.answer(ask.ticket, refusal)
            return
        self._commit(events, now)
        self._settle()
        self._context.answer(ask.ticket, None)

    def _settle(self) -> None:
        for _ in range(MAX_TICKS):
            if self._ticked_at == self.cursor:
                return
            self._ticked_at = self.cursor
            self._step(_TICK)
        raise RuntimeError(f"{self.address.name} keeps deciding, with nothing new")

    def _step(self, message: Input) -> None:
        now = self._context.now()
        self._commit(self.core.decide(message, now), now)

    def _commit(self, events: list[Event], now: float) -> None:
        if events and (batch := self._context.commit(self.address, events, now)):
            self._hear(batch)

    def _hear(self, batch: EventBatch) -> None:
        """Events are folded in the log's order, however late or often they arrive."""
        if batch.after > self.cursor:
            self._catch_up()
        else:
            self._fold(batch.events)

    def _catch_up(self) -> None:
        self._fold(self._context.heard_by(self.address, self.cursor))

    def _fold(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.seq > self.cursor:
                self.cursor = event.seq
                self.core.apply(event)

    def _act(self) -> None:
        owed, context = dict.fromkeys(self.core.owed()), self._context
        for effect in [effect for effect in self._in_flight if effect not in owed]:
            ticket, cancel = self._in_flight.pop(effect)
            del self._tickets[ticket]
            cancel()
        for effect in owed:
            if isinstance(effect, Send):
                if effect not in self._sent:
                    context.post(Envelope(effect.account or context.account, effect.to, effect.message))
            elif effect not in self._in_flight:
                ticket = next(_tickets)
                self._tickets[ticket] = effect
                cancel = context.executor.start(self.address, effect, partial(self._report, ticket))
                self._in_flight[effect] = ticket, cancel
        self._sent = {effect for effect in owed if isinstance(effect, Send)}

    def _report(self, ticket: int, result: Result) -> None:
        self._context.post(Envelope(self._context.account, self.address, Outcome(ticket, result)))
