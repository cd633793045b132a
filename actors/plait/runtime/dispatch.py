"""Delivers letters, and supervises: an actor lives while it has work, and is rebuilt from the log if it crashes."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from plait.runtime.journal import JournalError
from plait.runtime.seams import Core, Host, Log, Performer
from plait.runtime.shell import Shell
from plait.runtime.tenure import Cast, Tenure
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.messages import COORDINATOR, POOL, Ask, Charter, CloseAccount, Letter, Message, News, Order, Wake

MAX_CRASHES = 3  # of one actor, under one owner

Answer = Callable[[PlaitError | None], None]
OnCrash = Callable[[str, Charter | None, BaseException], None]

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Letter).decode


class NotRunning(PlaitError):
    """The plan left this owner before it could obey."""


class Post:
    """The desk of the BudgetPool, which belongs to no plan and has no events."""

    account = ""
    performer: Performer

    def __init__(self, dispatch: "Dispatch") -> None:
        self._dispatch = dispatch
        self.actors: dict[str, Actor] = {}

    def now(self) -> float:
        return self._dispatch.host.now()

    def post(self, letter: Letter) -> None:
        self._dispatch.post(letter)

    def answer(self, ticket: int, refusal: PlaitError | None) -> None:
        self._dispatch.answer(ticket, refusal)

    def commit(self, actor: str, events: Sequence[e.Event], now: float) -> News | None:
        raise AssertionError("the BudgetPool stores nothing")

    def heard_by(self, actor: str, after: int) -> list[e.Event]:
        return []


class Running(Post):
    """The desk of a plan's actors."""

    def __init__(
        self, dispatch: "Dispatch", tenure: Tenure, performer: Performer, ended: Callable[[PlaitError | None], None]
    ) -> None:
        super().__init__(dispatch)
        self.tenure, self.performer, self.ended = tenure, performer, ended
        self.account = tenure.charter.account
        self.crashes: Counter[str] = Counter()

    def commit(self, actor: str, events: Sequence[e.Event], now: float) -> News | None:
        news = self.tenure.commit(actor, events, now, self._tell)
        if isinstance(events[-1], e.AiCompleted):
            self.ended(None)
        return news

    def heard_by(self, actor: str, after: int) -> list[e.Event]:
        return self.tenure.heard_by(actor, after)

    def _tell(self, actor: str, news: News) -> None:
        self.post(Letter(self.account, actor, news))


class Actor:
    def __init__(self, dispatch: "Dispatch", desk: Post, shell: Shell) -> None:
        self.desk, self.shell = desk, shell
        self.turn = threading.Lock()
        self.unread = 0
        self.stopped = False
        self.mailbox = dispatch.host.spawn(partial(dispatch.run_turn, self))

    def stop(self) -> None:
        with self.turn:
            self.stopped = True
            self.shell.stop()
        self.mailbox.close()


class Dispatch:
    """Its lock is taken before an actor's turn lock, never after."""

    def __init__(self, host: Host, cast: Cast, new_pool: Callable[[], Core], on_crash: OnCrash) -> None:
        self.host, self._cast, self._new_pool, self._on_crash = host, cast, new_pool, on_crash
        self.plans: dict[str, Running] = {}  # by account
        self.pool = Post(self)
        self.guests: dict[str, Callable[[Letter], None]] = {}  # accounts of no plan, for a host's own calls
        self._lock = threading.RLock()
        self._asks: dict[int, tuple[str, Answer]] = {}
        self._tickets = itertools.count(1)

    def open(self, log: Log, plan_id: str, performer: Performer, ended: Callable[[PlaitError | None], None]) -> None:
        """Runs a plan that has just been taken up. `ended` must not block, and must see to it that it is closed."""
        running = Running(self, Tenure(log, plan_id), performer, ended)
        with self._lock:
            self.plans[running.account] = running
        for actor in running.tenure.unfinished:
            self.post(Letter(running.account, actor, Wake()))

    def close(self, plan_id: str) -> None:
        """Stops a plan's actors where they are. Once this returns, none of them commits again."""
        with self._lock:
            if running := self._running(plan_id):
                del self.plans[running.account]
                for actor in running.actors.values():
                    actor.stop()
                self.post(Letter(running.account, POOL, CloseAccount()))
                for ticket, (account, _) in list(self._asks.items()):
                    if account == running.account:
                        self.answer(ticket, NotRunning(f"Plan {plan_id} is no longer running here."))

    def shut_down(self) -> None:
        with self._lock:
            for running in list(self.plans.values()):
                self.close(running.tenure.charter.plan_id)
            for actor in self.pool.actors.values():
                actor.stop()

    def ask(self, plan_id: str, actor: str, order: Order, answer: Answer) -> None:
        with self._lock:
            if not (running := self._running(plan_id)):
                answer(NotRunning(f"Plan {plan_id} is no longer running here."))
                return
            ticket = next(self._tickets)
            self._asks[ticket] = running.account, answer
        self.post(Letter(running.account, actor, Ask(ticket, order)))

    def answer(self, ticket: int, refusal: PlaitError | None) -> None:
        if asked := self._asks.pop(ticket, None):
            asked[1](refusal)

    def post(self, letter: Letter) -> None:
        self.host.send(_encode(letter))

    def deliver(self, frame: bytes) -> None:
        self._route(_decode(frame))

    def _route(self, letter: Letter) -> None:
        with self._lock:
            running, message = self.plans.get(letter.account), letter.message
            if letter.to == POOL and (running or letter.account in self.guests or isinstance(message, CloseAccount)):
                self._hand_to(self.pool, letter, self._new_pool)
            elif running:
                self._hand_to(running, letter, partial(self._cast, letter.to, running.tenure.charter))
            elif guest := self.guests.get(letter.account):
                guest(letter)

    def _hand_to(self, desk: Post, letter: Letter, new_core: Callable[[], Core]) -> None:
        if letter.to not in desk.actors:
            desk.actors[letter.to] = Actor(self, desk, Shell(letter.to, new_core(), desk))
        actor = desk.actors[letter.to]
        actor.unread += 1
        actor.mailbox.put(letter)

    def run_turn(self, actor: Actor, letter: Letter) -> None:
        crash = None
        with actor.turn:
            stopped, repeat = actor.stopped, isinstance(letter.message, Ask) and letter.message.ticket not in self._asks
            if not (stopped or repeat):
                try:
                    actor.shell.receive(letter)
                except (Exception, SystemExit) as error:  # pykka would stop the host's actors too
                    crash, actor.stopped = error, True
        with self._lock:
            actor.unread -= 1
            if stopped:
                self.post(letter)  # to its next incarnation, if there is to be one
            elif actor.desk.actors.get(letter.to) is actor and (crash or (actor.shell.idle and not actor.unread)):
                del actor.desk.actors[letter.to]
                actor.stop()
                if crash:
                    self._crashed(actor.desk, letter.to, letter.message, crash)

    def _crashed(self, desk: Post, name: str, message: Message, error: BaseException) -> None:
        cause = f"{type(error).__name__}: {error}"
        if not isinstance(desk, Running):
            self._on_crash(name, None, error)
            for running in list(self.plans.values()):
                self._count_crash(running, name, cause)
            return
        charter = desk.tenure.charter
        self._on_crash(name, charter, error)
        if isinstance(message, Ask):
            self.answer(message.ticket, PlaitError(f"Plait failed while it obeyed ({cause}). See `plait status`."))
        if isinstance(error, JournalError):
            self.close(charter.plan_id)
            desk.ended(error)
        elif desk.account in self.plans:
            self._count_crash(desk, name, cause)

    def _count_crash(self, running: Running, name: str, cause: str) -> None:
        running.crashes[name] += 1
        try:
            if running.crashes[name] > MAX_CRASHES:
                self._fail(running, f"{name} crashed {running.crashes[name]} times. {cause}")
            elif name == POOL:
                self._take_up_again(running)
            else:
                self.post(Letter(running.account, name, Wake()))
        except JournalError as error:
            running.ended(error)

    def _fail(self, running: Running, detail: str) -> None:
        self.close(running.tenure.charter.plan_id)
        if not _has_ended(running.tenure):
            running.tenure.commit("", [e.AiCompleted("error", "crashed", detail)], self.host.now(), lambda *_: None)
        running.ended(None)

    def _take_up_again(self, running: Running) -> None:
        """A new pool knows nothing, so the plan starts a new account, from the log."""
        plan_id, log = running.tenure.charter.plan_id, running.tenure.log
        self.close(plan_id)
        tenure = Tenure(log, plan_id)
        if not _has_ended(tenure):
            taken_up = replace(tenure.taken_up, settings=tenure.charter.settings)
            tenure.commit("", [taken_up], self.host.now(), lambda *_: None)
            self.open(log, plan_id, running.performer, running.ended)
            if reopened := self._running(plan_id):
                reopened.crashes = running.crashes

    def _running(self, plan_id: str) -> Running | None:
        return next((running for running in self.plans.values() if running.tenure.charter.plan_id == plan_id), None)


def _has_ended(tenure: Tenure) -> bool:
    marks = [event for event in tenure.heard_by(COORDINATOR, 0) if isinstance(event, e.AiCompleted | e.PlanReopened)]
    return bool(marks) and isinstance(marks[-1], e.AiCompleted)
