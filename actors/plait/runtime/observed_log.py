"""Wraps a log so that an observer gets the events that are appended, and need not read them back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plait.runtime.ports import Log
from plait_protocol.events import Event


@dataclass(frozen=True)
class ObservedLog:
    """`observe` is called in the log's order, before `append` returns. Other writers wait until it is done."""

    log: Log
    observe: Callable[[list[Event]], None]

    def append(self, events: Sequence[Event], then: Callable[[list[Event]], None] | None = None) -> list[Event]:
        def stored(numbered: list[Event]) -> None:
            self.observe(numbered)
            if then:
                then(numbered)

        return self.log.append(events, stored)

    def read(self, stream: str, after: int = 0) -> list[Event]:
        return self.log.read(stream, after)
