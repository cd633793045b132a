"""All that the runtime needs of the world. The real system and the simulator differ only in these."""

from collections.abc import Callable, Sequence
from typing import Protocol

from plait_protocol.effects import Effect, Result
from plait_protocol.events import Event
from plait_protocol.messages import Input, Letter


class Core(Protocol):
    """An actor's rules. It reads no clock, disk, network or random source."""

    @property
    def finished(self) -> bool:
        """Whether the actor may be dropped until its next message."""

    def decide(self, message: Input, now: float) -> list[Event]:
        """The events that follow from a message. An order that cannot be obeyed raises `PlaitError`."""

    def apply(self, event: Event) -> None:
        """Folds a stored event."""

    def owed(self) -> list[Effect]:
        """The effects outstanding. One that is in flight must stay equal, or it is cancelled."""


class Log(Protocol):
    def append(self, events: Sequence[Event], then: Callable[[list[Event]], None] | None = None) -> list[Event]:
        """Numbers and stores the events, and calls `then` with them. Those calls come in the log's order."""

    def read(self, stream: str, after: int = 0) -> list[Event]:
        """The events of one of `streams`."""


class Performer(Protocol):
    def start(self, actor: str, effect: Effect, done: Callable[[Result], None]) -> Callable[[], None]:
        """Starts an effect, after the actor's cancelled ones have unwound. Returns what cancels it."""


class Mailbox(Protocol):
    def put(self, letter: Letter) -> None: ...

    def close(self) -> None:
        """Ends the mailbox, once it has handed over what it holds."""


class Host(Protocol):
    """Time, transport and threads."""

    def now(self) -> float: ...

    def send(self, frame: bytes) -> None:
        """Carries an encoded letter to `Dispatch.deliver`."""

    def spawn(self, receive: Callable[[Letter], None]) -> Mailbox: ...
