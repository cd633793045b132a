"""Classifies an outside agent's errors: a missing login, a usage limit, or any other failure."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import acp

from plait.adapters.models.lenient_json import field, string
from plait.core import effects as fx
from plait.core.presets import Preset
from plait.core.text import clip
from plait_protocol.codes import Reason

_AUTH_REQUIRED = acp.RequestError.auth_required().code
_QUOTA_EXCEEDED = -32003
_OTHER = -32603
# Many agents pass on their provider's refusal with a generic error code, so the text is matched too.
_KEY_REFUSED = re.compile(r"(?i)(?<![\w:./-])401(?![\w./-])|unauthorized|(invalid|incorrect).api.key|api key not valid")
_LIMIT = re.compile(
    r"(?i)(?<![\w:./-])429(?![\w./-])|rate.?limit|usage limit|too many requests|resource_exhausted"
    r"|exhausted your (daily quota|capacity)|hit your (\w+ )?limit"
)


def said(error: acp.RequestError) -> str:
    return clip(f"{error} {error.data or ''}".strip(), 1000)


def is_logged_out(error: acp.RequestError) -> bool:
    return error.code in (_AUTH_REQUIRED, 401) or bool(_KEY_REFUSED.search(said(error)))


def not_logged_in(name: str, agent: Preset, evidence: str) -> fx.Failed:
    advice = f"Log in with `{agent.login}`" if agent.login else "Log in to it"
    return fx.Failed(Reason.NOT_LOGGED_IN, f"{name} is not logged in. {advice}, and try again. {evidence}")


def limit_in(error: acp.RequestError) -> fx.LimitReached | None:
    if error.code not in (_QUOTA_EXCEEDED, 429) and (is_logged_out(error) or not _LIMIT.search(said(error))):
        return None
    return fx.LimitReached(clip(str(error), 300), _timestamp(field(error.data, "resetsAt")))


def in_answer(answer: Any) -> acp.RequestError | None:
    """The failure that a prompt's answer reports, if any. Codex ends a failed turn normally, and says so in `_meta`."""
    failure = field(answer, "_meta", "jetbrains", "air", "sessionFailure")
    if not isinstance(failure, dict) or failure.get("severity", "error") != "error":
        return None
    category = string(failure, "category")
    is_full = "new_session" in str(failure.get("actions"))  # the context is full, and waiting will not help
    if category == "access":
        code = _AUTH_REQUIRED
    elif category == "limit" and not is_full:
        code = 429
    else:
        code = _OTHER
    return acp.RequestError(code, string(failure, "title") or "The turn failed.")


def _timestamp(value: Any) -> float:
    """Converts RFC 3339, or seconds or milliseconds since 1970, to a timestamp. 0 if `value` is none of these."""
    if isinstance(value, int | float) and 0 < value < 10**14:
        return value / 1000 if value > 10**11 else float(value)
    with suppress(TypeError, ValueError, OverflowError):
        moment = datetime.fromisoformat(value)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return 0.0
