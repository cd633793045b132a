"""The runtime's ports on one thread: a virtual clock, a network that delays and repeats, and a log in memory."""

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
    """An injected bug in an actor."""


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
    def __init__(self, runtime: "FakeRuntime", receive: Callable[[Envelope], None]) -> None:
        self._runtime, self._receive = runtime, receive

    def put(self, envelope: Envelope) -> None:
        self._runtime.turns.append((self._receive, envelope))

    def close(self) -> None:
        pass


class FakeRuntime:
    def __init__(self, scenario: Scenario) -> None:
        self.time, self.steps = 0.0, 0
        self.deliver: Callable[[bytes], None] = lambda frame: None
        self.turns: deque[tuple[Callable[[Envelope], None], Envelope]] = deque()
        self.injected: Counter[str] = Counter()
        self.notes: list[tuple[float, str]] = []
        self._queue: list[tuple[float, int, bool, Callable[[], None]]] = []
        self._tiebreak = itertools.count()
        self._delays = itertools.cycle(scenario.delays or b"\0")
        self._future_faults = deque(sorted(scenario.faults, key=lambda fault: fault.step))
        self.due_faults: dict[FaultKind, list[Fault]] = {}
        self._awaiting_event: dict[str, list[Fault]] = {}
        self._interruption: tuple[int, BaseException] | None = None  # clock reads to go, and what to raise then
        self._looping_actor: tuple[str, Address] | None = None  # an actor that crashes on every turn
        self._looping_turns = 0

    # What the runtime sees

    def now(self) -> float:
        """Each step of a turn reads the clock, so a kill or a crash is injected here, between two steps."""
        if self._interruption:
            steps, error = self._interruption
            self._interruption = (steps - 1, error) if steps else None
            if not steps:
                raise error
        return self.time

    def send(self, frame: bytes) -> None:
        delivery = partial(self._deliver_and_run, frame)
        if self.due_faults and self.injects("double_message"):
            self.later(self.jitter() * 20, delivery)
        self.later(30 if self.due_faults and self.injects("late_message") else self.jitter() / 50, delivery)

    hand_over = send

    def spawn(self, receive: Callable[[Envelope], None]) -> _Mailbox:
        return _Mailbox(self, receive)

    # What the world sees

    def jitter(self) -> float:
        """Mostly a fraction of a second, and now and then many."""
        drawn = next(self._delays)
        return drawn / 256 if drawn < 240 else drawn - 200.0

    def later(self, seconds: float, action: Callable[[], None], *, outside: bool = False) -> None:
        """Only what happens `outside` the process survives a kill."""
        heapq.heappush(self._queue, (self.time + seconds, next(self._tiebreak), outside, action))

    def take(self, kind: FaultKind) -> Fault | None:
        """Removes a due fault of this kind, for the caller to inject."""
        if not (due := self.due_faults.get(kind)):
            return None
        fault = due.pop()
        if not due:
            del self.due_faults[kind]
        self.injected[kind] += 1
        self.notes.append((self.time, f"FAULT: {kind}"))
        return fault

    def injects(self, kind: FaultKind) -> bool:
        return kind in self.due_faults and self.take(kind) is not None

    def observe(self, event: Event) -> None:
        for fault in self._awaiting_event.pop(event.type, ()):
            self.make_due(fault)

    def make_due(self, fault: Fault) -> None:
        self.due_faults.setdefault(fault.kind, []).append(fault)

    def step(self) -> bool:
        """Runs the next scheduled action, and says whether there was one."""
        if not self._queue:
            return False
        self.steps += 1
        while self._future_faults and self._future_faults[0].step <= self.steps:
            fault = self._future_faults.popleft()
            if fault.after:
                self._awaiting_event.setdefault(fault.after, []).append(fault)
            else:
                self.make_due(fault)
        self.time, _, _, action = heapq.heappop(self._queue)
        action()
        return True

    def kill_process(self) -> None:
        self._queue = sorted(entry for entry in self._queue if entry[2])
        self.turns.clear()
        self._interruption = None

    def _deliver_and_run(self, frame: bytes) -> None:
        self.deliver(frame)
        while self.turns:
            receive, envelope = self.turns.popleft()
            if self.due_faults or self._looping_turns:
                self._plan_interruption(envelope)
            receive(envelope)
            unraised, self._interruption = self._interruption, None
            if unraised and isinstance(unraised[1], Killed):
                raise unraised[1]

    def _plan_interruption(self, envelope: Envelope) -> None:
        if fault := self.take("kill"):
            self._interruption = fault.which % 5, Killed()
        elif fault := self.take("actor_crash"):
            self._interruption = fault.which % 3, Crash(f"in {envelope.to.name}")
        elif fault := self.take("crash_loop"):
            self._looping_actor, self._looping_turns = (envelope.account, envelope.to), 2 + fault.which % 4
        if self._looping_turns and self._looping_actor == (envelope.account, envelope.to):
            self._looping_turns -= 1
            self._interruption = self._interruption or (0, Crash(f"again in {envelope.to.name}"))
