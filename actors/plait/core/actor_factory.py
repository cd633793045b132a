"""Which core each actor has."""

from collections.abc import Callable
from typing import Protocol

from plait.core.addresses import Address
from plait.core.coordinator.core import Coordinator
from plait.core.effects import Effect
from plait.core.merger.core import Merger
from plait.core.messages import Input
from plait.core.plan_context import PlanContext
from plait.core.reviewer.core import Reviewer
from plait.core.subtask.core import Subtask
from plait_protocol.events import Event


class Core(Protocol):
    """An actor's rules. It reads no clock, disk, network or random source."""

    @property
    def finished(self) -> bool:
        """Whether the actor may be dropped until its next message."""

    def decide(self, message: Input, now: float) -> list[Event]:
        """The events that follow from a message. A command that must be refused raises `PlaitError`."""

    def apply(self, event: Event) -> None:
        """Folds a stored event."""

    def owed(self) -> list[Effect]:
        """The effects outstanding. One that is in flight must stay equal, or it is cancelled."""


_CORES: dict[str, Callable[[Address, PlanContext], Core]] = {
    "coordinator": Coordinator,
    "subtask": Subtask,
    "merger": Merger,
    "reviewer": Reviewer,
}


def create_core(address: Address, context: PlanContext) -> Core:
    return _CORES[address.kind](address, context)
