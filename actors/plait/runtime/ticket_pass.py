"""One pass over a ticket. The system and the simulator both run this, and differ only in who performs the effects."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from plait.core.tickets import effects as fx
from plait.core.tickets.task import Rounds, short_id
from plait.runtime.ports import Log
from plait_protocol.events import Event


def record(log: Log, ticket: str, events: Sequence[Event], now: float) -> list[Event]:
    stamped = [replace(event, at=now, conversation_id=short_id(ticket)) for event in events]
    return log.append(stamped) if events else []


def take_pass(
    ticket: Rounds,
    log: Log,
    perform: Callable[[fx.Effect], fx.Result],
    now: Callable[[], float],
    is_stopping: Callable[[], bool],
) -> None:
    """Returns once the ticket has nothing more to do."""
    while not is_stopping() and (step := ticket.next_step()) != []:
        events = step if isinstance(step, list) else ticket.heard(step, perform(step))
        for event in record(log, ticket.id, events, now()):
            ticket.apply(event)
