"""Delivers envelopes, and supervises: an actor lives while it has work, and is rebuilt from the log if it crashes.

An envelope names an account, which is one plan under one owner. The dispatcher drops an envelope whose account is not
open, so nothing from an earlier owner reaches a new one. An actor is created by its first envelope, and removed once it
is idle. A crash removes it too, and a `Wake` brings it back from the log. The BudgetPool has no log, so after it
crashes every plan is taken up again under a new account, and its agents tell the new pool what they hold.
"""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from plait.core.actor_factory import Core, create_core
from plait.core.addresses import POOL, Address
from plait.core.budget_pool.core import BudgetPool
from plait.core.messages import ActorCommand, Ask, CloseAccount, Envelope, EventBatch, Message, Outcome, Wake
from plait.core.plan_context import PlanContext
from plait.runtime.journal import JournalError
from plait.runtime.ports import ActorRuntime, EffectExecutor, Log
from plait.runtime.session import Observer, PlanSession
from plait.runtime.shell import Shell
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError

MAX_CRASHES = 3  # of one actor, under one owner

Answer = Callable[[PlaitError | None], None]
OnCrash = Callable[[Address, PlanContext | None, BaseException], None]

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Envelope).decode


class NotRunning(PlaitError):
    """The plan left this owner before it could handle the command."""


class PoolActors:
    """The BudgetPool's `ActorContext`. It belongs to no plan, and has no events."""

    account = ""
    executor: EffectExecutor

    def __init__(self, dispatcher: "Dispatcher") -> None:
        self.now, self.post, self.answer = dispatcher.host.now, dispatcher.post, dispatcher.answer
        self.actors: dict[Address, Actor] = {}

    def commit(self, actor: Address, events: Sequence[e.Event], now: float) -> EventBatch | None:
        raise AssertionError("the BudgetPool stores nothing")

    def heard_by(self, actor: Address, after: int) -> list[e.Event]:
        return []


class PlanActors(PoolActors):
    """The `ActorContext` that a plan's actors share."""

    def __init__(self, dispatcher: "Dispatcher", session: PlanSession, executor: EffectExecutor, ended: Answer) -> None:
        super().__init__(dispatcher)
        self.session, self.executor, self.ended = session, executor, ended
        self.account = session.context.account
        self.crashes: Counter[Address] = Counter()

    def commit(self, actor: Address, events: Sequence[e.Event], now: float) -> EventBatch | None:
        batches = self.session.commit(events, now)
        own = batches.pop(actor, None)
        for other, batch in batches.items():
            self.post(Envelope(self.account, other, batch))
        if isinstance(events[-1], e.AiCompleted):
            self.ended(None)
        return own

    def heard_by(self, actor: Address, after: int) -> list[e.Event]:
        return self.session.heard_by(actor, after)


class Actor:
    def __init__(self, dispatcher: "Dispatcher", group: PoolActors, shell: Shell) -> None:
        self.group, self.shell = group, shell
        self.turn = threading.Lock()
        self.unread = 0
        self.stopped = False
        self.mailbox = dispatcher.host.spawn(partial(dispatcher.run_turn, self))

    def stop(self) -> None:
        with self.turn:
            self.stopped = True
            self.shell.stop()
        self.mailbox.close()


class Dispatcher:
    """The dispatcher's lock is taken before an actor's turn lock, never after."""

    def __init__(self, host: ActorRuntime, on_crash: OnCrash) -> None:
        self.host, self._on_crash = host, on_crash
        self.plans: dict[str, PlanActors] = {}  # by account
        self.pool = PoolActors(self)
        self.host_accounts: dict[str, Callable[[Envelope], None]] = {}  # for an embedding host's own model calls
        self._lock = threading.RLock()
        self._asks: dict[int, tuple[str, Answer]] = {}
        self._tickets = itertools.count(1)

    def open(
        self, log: Log, plan_id: str, executor: EffectExecutor, ended: Answer, observe: Observer | None = None
    ) -> None:
        """Runs a plan that has just been taken up. `ended` must not block, and must get `close` called later."""
        plan = PlanActors(self, PlanSession(log, plan_id, observe), executor, ended)
        with self._lock:
            self.plans[plan.account] = plan
        for actor in plan.session.unfinished:
            self.post(Envelope(plan.account, actor, Wake()))

    def close(self, plan_id: str) -> None:
        """Stops a plan's actors where they are. Once this returns, none of them commits again."""
        with self._lock:
            if plan := self._find(plan_id):
                del self.plans[plan.account]
                for actor in plan.actors.values():
                    actor.stop()
                self.post(Envelope(plan.account, POOL, CloseAccount()))
                for ticket, (account, _) in list(self._asks.items()):
                    if account == plan.account:
                        self.answer(ticket, NotRunning(f"Plan {plan_id} is no longer running here."))

    def shut_down(self) -> None:
        with self._lock:
            for plan in list(self.plans.values()):
                self.close(plan.session.context.plan_id)
            for actor in self.pool.actors.values():
                actor.stop()

    def ask(self, plan_id: str, actor: Address, command: ActorCommand, answer: Answer) -> None:
        with self._lock:
            if not (plan := self._find(plan_id)):
                answer(NotRunning(f"Plan {plan_id} is no longer running here."))
                return
            ticket = next(self._tickets)
            self._asks[ticket] = plan.account, answer
        self.post(Envelope(plan.account, actor, Ask(ticket, command)))

    def answer(self, ticket: int, refusal: PlaitError | None) -> None:
        if asked := self._asks.pop(ticket, None):
            asked[1](refusal)

    def post(self, envelope: Envelope) -> None:
        carry = self.host.hand_over if isinstance(envelope.message, Outcome) else self.host.send
        carry(_encode(envelope))

    def deliver(self, frame: bytes) -> None:
        envelope = _decode(frame)
        with self._lock:
            plan, host_call = self.plans.get(envelope.account), self.host_accounts.get(envelope.account)
            if envelope.to == POOL and (plan or host_call or isinstance(envelope.message, CloseAccount)):
                self._hand_to(self.pool, envelope, BudgetPool)
            elif plan:
                self._hand_to(plan, envelope, partial(create_core, envelope.to, plan.session.context))
            elif host_call:
                host_call(envelope)

    def _hand_to(self, group: PoolActors, envelope: Envelope, new_core: Callable[[], Core]) -> None:
        if envelope.to not in group.actors:
            group.actors[envelope.to] = Actor(self, group, Shell(envelope.to, new_core(), group))
        actor = group.actors[envelope.to]
        actor.unread += 1
        actor.mailbox.put(envelope)

    def run_turn(self, actor: Actor, envelope: Envelope) -> None:
        crash = None
        with actor.turn:
            stopped = actor.stopped
            repeat = isinstance(envelope.message, Ask) and envelope.message.ticket not in self._asks
            if not (stopped or repeat):
                try:
                    actor.shell.receive(envelope)
                except (Exception, SystemExit) as error:  # pykka would stop the host's actors too
                    crash, actor.stopped = error, True
        with self._lock:
            actor.unread -= 1
            if stopped:
                self.post(envelope)  # to the actor's next incarnation, if its plan is still open
            elif actor.group.actors.get(envelope.to) is actor and (crash or (actor.shell.idle and not actor.unread)):
                del actor.group.actors[envelope.to]
                actor.stop()
                if crash:
                    self._crashed(actor.group, envelope.to, envelope.message, crash)

    def _crashed(self, group: PoolActors, address: Address, message: Message, error: BaseException) -> None:
        cause = f"{type(error).__name__}: {error}"
        if not isinstance(group, PlanActors):
            self._on_crash(address, None, error)
            for plan in list(self.plans.values()):
                self._count_crash(plan, address, cause)
            return
        context = group.session.context
        self._on_crash(address, context, error)
        if isinstance(message, Ask):
            failure = PlaitError(f"Plait failed while it handled that ({cause}). See `plait status`.")
            self.answer(message.ticket, failure)
        if isinstance(error, JournalError):
            self.close(context.plan_id)
            group.ended(error)
        elif group.account in self.plans:
            self._count_crash(group, address, cause)

    def _count_crash(self, plan: PlanActors, address: Address, cause: str) -> None:
        plan.crashes[address] += 1
        try:
            if plan.crashes[address] > MAX_CRASHES:
                self._fail(plan, f"{address.name} crashed {plan.crashes[address]} times. {cause}")
            elif address == POOL:
                self._take_up_again(plan)
            else:
                self.post(Envelope(plan.account, address, Wake()))
        except JournalError as error:
            plan.ended(error)

    def _fail(self, plan: PlanActors, detail: str) -> None:
        self.close(plan.session.context.plan_id)
        if not plan.session.has_ended:
            plan.session.commit([e.AiCompleted("error", Reason.CRASHED, detail)], self.host.now())
        plan.ended(None)

    def _take_up_again(self, plan: PlanActors) -> None:
        """A new pool knows nothing, so the plan starts a new account, from the log."""
        plan_id, log = plan.session.context.plan_id, plan.session.log
        self.close(plan_id)
        session = PlanSession(log, plan_id, plan.session.observe)
        if session.take_up(replace(session.taken_up, settings=session.context.settings), None, self.host.now()):
            self.open(log, plan_id, plan.executor, plan.ended, session.observe)
            if reopened := self._find(plan_id):
                reopened.crashes = plan.crashes

    def _find(self, plan_id: str) -> PlanActors | None:
        return next((plan for plan in self.plans.values() if plan.session.context.plan_id == plan_id), None)
