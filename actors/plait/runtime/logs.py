"""Plait's log. It goes to the standard library's `plait` logger, whose handlers are the host's business."""

import logging
from typing import Any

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


def verbose() -> bool:
    return _target.isEnabledFor(logging.DEBUG)
