"""Which sandbox the settings choose."""

import sys

from plait.adapters.sandbox.bubblewrap import Bubblewrap
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.sandbox.srt import Srt
from plait_protocol.errors import UsageError
from plait_protocol.settings import Settings

_BACKENDS: dict[str, Sandbox] = {"bubblewrap": Bubblewrap(), "srt": Srt()}
_BACKENDS["auto"] = _BACKENDS["srt" if sys.platform == "darwin" else "bubblewrap"]


def chosen(settings: Settings) -> Sandbox:
    return _BACKENDS[settings.sandbox_backend]


def working(settings: Settings) -> Sandbox | None:
    """None where commands run unconfined."""
    return None if settings.sandbox == "off" or chosen(settings).problem() else chosen(settings)


def required(settings: Settings) -> Sandbox | None:
    """Like `working`, but raises if the settings require a sandbox and none works."""
    if settings.sandbox == "require" and (why := why_unconfined(settings)):
        raise UsageError(f"sandbox is `require`, but {why}")
    return working(settings)


def why_unconfined(settings: Settings) -> str:
    sandbox = chosen(settings)
    problem = sandbox.problem()
    return f"{sandbox.name} does not work here. {problem}" if problem else ""
