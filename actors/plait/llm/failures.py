"""Says what a server's error means for the caller. Servers agree on little, so their wording counts too."""

import math
import re
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from plait.llm import lenient_json
from plait.llm.lenient_json import field
from plait_protocol.effects import ModelFailed, ModelFailure

_MAX_ERROR_CHARS = 8000
_MAX_DETAIL_CHARS = 600

# Not "exceeded your quota", which is also how Gemini words its limit per minute.
_NO_CREDIT = re.compile(r"insufficient[_ ](quota|balance|credits)|credit balance|billing_hard_limit|arrearage")
_BAD_KEY = re.compile(r"(invalid|incorrect|valid)[_ ](x-)?api[_ -]key|api[_ ]key[_ ](not valid|invalid|expired)")
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|maximum (model|prompt) length|reduce the length|range of input length"
    r"|(prompt|input) (is )?too (long|large)|input token count.{0,40} exceeds|exceeded model token limit"
)
_BAD_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|unsupported|no such|not a valid)[_ ]model|no endpoints found for"
    r"|\bmodels?\b.{0,120}(not found|not exist|decommissioned)|deploymentnotfound"
)
_UNSUPPORTED = re.compile(
    r"unsupported|not supported|not support\b|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)"
    r"|extra[_ ](forbidden|inputs|fields)|additional propert"
)
_STATUS_OF_KIND = {"rate_limit": 429, "authentication": 401, "invalid_request": 400}


def from_response(
    status: int, body: bytes, headers: Mapping[str, str], now: float, negotiable: frozenset[str]
) -> tuple[ModelFailed, frozenset[str]]:
    """The failure, and those of the `negotiable` parameters that the server refused."""
    try:
        error = lenient_json.decode(body)
    except ValueError:
        error = body.decode(errors="replace")
    message, words = _read(error)
    failure = _classify(status, words)
    refused: frozenset[str] = frozenset()
    if failure == "refused" and status in (400, 422):
        refused = frozenset(name for name in negotiable if _is_refused(name, words))
    elif failure == "refused" and (status < 400 or status in (404, 405)):
        failure = "bad_model"  # there is none at that address, and every other call would fail alike
        message += " (check base-url; it usually ends in /v1)"
    detail = f"HTTP {status}: {message}"
    return ModelFailed("renegotiated" if refused else failure, detail, _retry_after(headers, now)), refused


def from_stream(error: Any) -> ModelFailed:
    """For an error object that came after the status line had said that all was well."""
    message, words = _read(error)
    status = field(error, "code")
    if not (isinstance(status, int) and 400 <= status < 600):
        status = next((status for kind, status in _STATUS_OF_KIND.items() if kind in words), 500)
    return ModelFailed(_classify(status, words), message)


def redacted(failed: ModelFailed, key: str) -> ModelFailed:
    """The failure with a detail that is fit to store: one short line, without the key."""
    detail = failed.detail
    if key := key.strip():
        # A local server's key is often a letter or two, which other words are free to contain.
        detail = re.sub(re.escape(key) if len(key) >= 8 else rf"(?<!\w){re.escape(key)}(?!\w)", "[key]", detail)
    line = lenient_json.mended(" ".join(detail.split())[:_MAX_DETAIL_CHARS])
    return ModelFailed(failed.failure, line, failed.retry_after)


def _read(error: Any) -> tuple[str, str]:
    """The error's message for people, and all its words in lower case, codes included."""
    if isinstance(error, list) and error:
        error = error[0]
    error = field(error, "error") or error
    whole = error if isinstance(error, str) else lenient_json.encode(error).decode()
    message = field(error, "message") or field(error, "detail")
    return message if isinstance(message, str) else whole, whole[:_MAX_ERROR_CHARS].lower()


def _classify(status: int, words: str) -> ModelFailure:
    if status in (401, 402, 403) or _NO_CREDIT.search(words) or _BAD_KEY.search(words):
        return "bad_key"
    if status == 429:
        return "rate_limited"
    if status == 413 or _OVERFLOW.search(words):
        return "context_overflow"
    if status <= 500 and _BAD_MODEL.search(words):
        return "bad_model"
    return "server_error" if status in (408, 409) or status >= 500 else "refused"


def _is_refused(parameter: str, words: str) -> bool:
    if parameter == "max_tokens":  # a complaint about its value is not cured by its other name
        return parameter in words and bool(_UNSUPPORTED.search(words) or "use 'max_completion_tokens'" in words)
    return parameter in words or "include_usage" in words


def _retry_after(headers: Mapping[str, str], now: float) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            seconds = _seconds_until(value, now)
        if math.isfinite(seconds) and seconds > 0:
            return seconds
    return 0.0


def _seconds_until(date: str, now: float) -> float:
    try:
        return mktime_tz(parsed) - now if (parsed := parsedate_tz(date)) else 0.0
    except (ValueError, OverflowError):
        return 0.0
