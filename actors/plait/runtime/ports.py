"""All that the runtime needs of the world. The real system and the simulator differ only in these."""

from collections.abc import Callable, Sequence
from typing import Protocol

from plait.core.addresses import Address
from plait.core.effects import Effect, Result
from plait.core.messages import Envelope
from plait_protocol.events import Event


class Log(Protocol):
    def append(self, events: Sequence[Event], then: Callable[[list[Event]], None] | None = None) -> list[Event]:
        """Numbers and stores the events, and calls `then` with them. Those calls come in the log's order."""

    def read(self, stream: str, after: int = 0) -> list[Event]:
        """The events of one stream, as `runtime/streams.py` names them."""


class EffectExecutor(Protocol):
    def start(self, actor: Address, effect: Effect, done: Callable[[Result], None]) -> Callable[[], None]:
        """Starts an effect, after the actor's cancelled ones have unwound. Returns a function that cancels it."""


class Mailbox(Protocol):
    def put(self, envelope: Envelope) -> None: ...

    def close(self) -> None:
        """Ends the mailbox, once it has handed over what it holds."""


class ActorRuntime(Protocol):
    """Time, transport and threads."""

    def now(self) -> float: ...

    def send(self, frame: bytes) -> None:
        """Carries an encoded envelope to `Dispatcher.deliver`."""

    def hand_over(self, frame: bytes) -> None:
        """Like `send`, for an effect's outcome. An outcome stays within one actor, so it can skip the bus."""

    def spawn(self, receive: Callable[[Envelope], None]) -> Mailbox: ...
