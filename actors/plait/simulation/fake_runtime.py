"""The runtime's seams on one thread: a virtual clock, a network that delays and repeats, and a log in memory."""

import heapq
import itertools
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.messages import Envelope
from plait.runtime.streams import streams
from plait.simulation.scenario import Fault, FaultKind, Scenario
from plait_protocol.events import Event


class Killed(BaseException):
    """The process dies here."""


class Crash(Exception):
    """A bug strikes an actor here."""


class MemoryLog:
    def __init__(self, observe: Callable[[Event], None]) -> None:
        self.events: list[Event] = []
        self._streams: defaultdict[str, list[Event]] = defaultdict(list)
        self._observe = observe

    def append(self, events: Sequence[Event], then: Callable[[list[Event]], None] | None = None) -> list[Event]:
        numbered = [replace(event, seq=seq) for seq, event in enumerate(events, len(self.events) + 1)]
        for event in numbered:
            self.events.append(event)
            for stream in streams(event):
                self._streams[stream].append(event)
            self._observe(event)
        if then:
            then(numbered)
        return numbered

    def read(self, stream: str, after: int = 0) -> list[Event]:
        events = self._streams[stream]
        return events[bisect_right(events, after, key=lambda event: event.seq) :]


class _Mailbox:
    def __init__(self, stage: "FakeRuntime", receive: Callable[[Envelope], None]) -> None:
        self._stage, self._receive = stage, receive

    def put(self, envelope: Envelope) -> None:
        self._stage.turns.append((self._receive, envelope))

    def close(self) -> None:
        pass


class FakeRuntime:
    def __init__(self, scenario: Scenario) -> None:
        self.time, self.steps = 0.0, 0
        self.deliver: Callable[[bytes], None] = lambda frame: None
        self.turns: deque[tuple[Callable[[Envelope], None], Envelope]] = deque()
        self.struck: Counter[str] = Counter()
        self.notes: list[tuple[float, str]] = []
        self._agenda: list[tuple[float, int, bool, Callable[[], None]]] = []
        self._order = itertools.count()
        self._delays = itertools.cycle(scenario.delays or b"\0")
        self._coming = deque(sorted(scenario.faults, key=lambda fault: fault.step))
        self.armed: dict[FaultKind, list[Fault]] = {}
        self._fuse: tuple[int, BaseException] | None = None
        self._doomed: tuple[str, Address] | None = None  # an actor that crashes on every turn
        self._doomed_turns = 0

    # What the runtime sees

    def now(self) -> float:
        """Each step of a turn reads the clock, so this is where a kill or a crash gets between two of them."""
        if self._fuse:
            steps, blow = self._fuse
            self._fuse = (steps - 1, blow) if steps else None
            if not steps:
                raise blow
        return self.time

    def send(self, frame: bytes) -> None:
        delivery = partial(self._carry, frame)
        if self.armed and self.strikes("double_message"):
            self.later(self.jitter() * 20, delivery)
        self.later(30 if self.armed and self.strikes("late_message") else self.jitter() / 50, delivery)

    def spawn(self, receive: Callable[[Envelope], None]) -> _Mailbox:
        return _Mailbox(self, receive)

    # What the world sees

    def jitter(self) -> float:
        """Mostly a fraction of a second, and now and then many."""
        drawn = next(self._delays)
        return drawn / 256 if drawn < 240 else drawn - 200.0

    def later(self, seconds: float, action: Callable[[], None], *, outside: bool = False) -> None:
        """Only what happens `outside` the process survives a kill."""
        heapq.heappush(self._agenda, (self.time + seconds, next(self._order), outside, action))

    def take(self, kind: FaultKind) -> Fault | None:
        if not (armed := self.armed.get(kind)):
            return None
        fault = armed.pop()
        if not armed:
            del self.armed[kind]
        self.struck[kind] += 1
        self.notes.append((self.time, f"FAULT: {kind}"))
        return fault

    def strikes(self, kind: FaultKind) -> bool:
        return kind in self.armed and self.take(kind) is not None

    def step(self) -> bool:
        """Does the next thing, if there is one."""
        if not self._agenda:
            return False
        self.steps += 1
        while self._coming and self._coming[0].step <= self.steps:
            fault = self._coming.popleft()
            self.armed.setdefault(fault.kind, []).append(fault)
        self.time, _, _, action = heapq.heappop(self._agenda)
        action()
        return True

    def wipe(self) -> None:
        self._agenda = sorted(entry for entry in self._agenda if entry[2])
        self.turns.clear()
        self._fuse = None

    def _carry(self, frame: bytes) -> None:
        self.deliver(frame)
        while self.turns:
            receive, envelope = self.turns.popleft()
            if self.armed or self._doomed_turns:
                self._light_fuse(envelope)
            receive(envelope)
            unburnt, self._fuse = self._fuse, None
            if unburnt and isinstance(unburnt[1], Killed):
                raise unburnt[1]

    def _light_fuse(self, envelope: Envelope) -> None:
        if fault := self.take("kill"):
            self._fuse = fault.which % 5, Killed()
        elif fault := self.take("actor_crash"):
            self._fuse = fault.which % 3, Crash(f"in {envelope.to.name}")
        elif fault := self.take("crash_loop"):
            self._doomed, self._doomed_turns = (envelope.account, envelope.to), 2 + fault.which % 4
        if self._doomed_turns and self._doomed == (envelope.account, envelope.to):
            self._doomed_turns -= 1
            self._fuse = self._fuse or (0, Crash(f"again in {envelope.to.name}"))
