"""Plait's log. It goes to the standard library's `plait` logger, and the host decides on the handlers."""

import logging
from collections.abc import Sequence
from typing import Any

from plait.core.addresses import Address
from plait.core.plan_context import PlanContext
from plait_protocol.events import Event

_target = logging.getLogger("plait")
_target.addHandler(logging.NullHandler())


def logger(conversation: str | None = None, plan: str | None = None, subtask: str | None = None) -> Any:
    import structlog  # slow to import, and most runs log nothing

    processors: list[Any] = [
        structlog.stdlib.filter_by_level,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer(),
    ]
    bound = structlog.wrap_logger(_target, processors, structlog.stdlib.BoundLogger, dict)
    return bound.bind(conversation=conversation, plan=plan, subtask=subtask)


def log_events(events: Sequence[Event]) -> None:
    """Logs the type and seq of each stored event. The event's text stays in the journal only."""
    if _target.isEnabledFor(logging.DEBUG):
        for event in events:
            logger(event.conversation_id, event.plan_id, event.subtask_id).debug(event.type, seq=event.seq)


def log_crash(actor: Address, context: PlanContext | None, error: BaseException) -> None:
    subtask = actor.id if actor.kind == "subtask" else None
    bound = logger(context.conversation_id, context.plan_id, subtask) if context else logger()
    bound.error("actor crashed", actor=actor.name, exc_info=error)
