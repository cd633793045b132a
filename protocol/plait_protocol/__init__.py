"""What Plait stores and says, and a client for its sockets.

The names below are public, and so are the types in `commands`, `events`, `records`, `settings` and `values`. The other
modules are internal. Each name is imported on first use, so that nobody loads ZeroMQ who needs no socket.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait_protocol.client import Client
    from plait_protocol.connection import Connection, Key
    from plait_protocol.errors import Blocked, PlaitError, UsageError
    from plait_protocol.feed import Feed
    from plait_protocol.fold import Records

__all__ = ["Blocked", "Client", "Connection", "Feed", "Key", "PlaitError", "Records", "UsageError"]

_HOMES = {
    "Blocked": "errors",
    "Client": "client",
    "Connection": "connection",
    "Feed": "feed",
    "Key": "connection",
    "PlaitError": "errors",
    "Records": "fold",
    "UsageError": "errors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'plait_protocol' has no attribute {name!r}")
    return getattr(import_module(f"plait_protocol.{_HOMES[name]}"), name)
