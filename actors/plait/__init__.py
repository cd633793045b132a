"""Run coding agents in parallel, and get back one checked branch.

The names below are public, and so is `plait.simulation`'s `__all__`. Each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plait.adapters.tools.host import Tool
    from plait.runtime.subscriptions import Subscription
    from plait.system.api import System
    from plait.system.asynchronous import AsyncSystem
    from plait.system.documents import load_plan
    from plait.system.engine import Engine
    from plait_protocol.errors import Blocked, PlaitError, UsageError
    from plait_protocol.values import Plan, SubtaskSpec

__all__ = [
    "AsyncSystem",
    "Blocked",
    "Engine",
    "PlaitError",
    "Plan",
    "Subscription",
    "SubtaskSpec",
    "System",
    "Tool",
    "UsageError",
    "load_plan",
]

_HOMES = {
    "plait.system.documents": ("load_plan",),
    "plait.system.api": ("System",),
    "plait.system.asynchronous": ("AsyncSystem",),
    "plait.system.engine": ("Engine",),
    "plait.runtime.subscriptions": ("Subscription",),
    "plait.adapters.tools.host": ("Tool",),
    "plait_protocol.errors": ("Blocked", "PlaitError", "UsageError"),
    "plait_protocol.values": ("Plan", "SubtaskSpec"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'plait' has no attribute {name!r}")
