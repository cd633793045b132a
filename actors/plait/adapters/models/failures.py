"""Says what a server's error means for the caller. Servers agree on little, so their wording counts too."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from plait.adapters.models import lenient_json, resets
from plait.adapters.models.lenient_json import field
from plait.core.effects import ModelFailed, ModelFailure
from plait_protocol.values import Api

_MAX_ERROR_CHARS = 8000
_MAX_ERROR_DEPTH = 8

# Not "exceeded your quota", which is also how Gemini words its limit per minute.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits|funds)|credit balance|billing_(hard_limit|error|not_active)|arrearage"
    r"|spend(ing)?[_ ](limit|cap)|api usage limits?|used all available credits|budget[_ ](has been )?exceeded"
    r"|key limit exceeded"
)
# OpenRouter holds credit back for each call in flight. Anthropic names the day on which a usage limit ends.
_ENDS_BY_ITSELF = re.compile(r"in[_-]flight[_ ](requests|budget)|regain access on|usage[_ ]limit.{0,200}\bresets?")
_BAD_KEY = re.compile(r"(invalid|incorrect|valid)[_ ](x-)?api[_ -]key|api[_ ]key[_ ](not valid|invalid|expired)")
_MODERATION = re.compile(
    r"moderation|flagged|content[_ ](filter|policy|management policy)|(usage|bio)[_ ]polic|policy_violation"
    r"|data_inspection_failed|content exists risk"
)
_MALFORMED_CALL = re.compile(r"tool_use_failed|malformed_function_call|(error parsing|failed to parse) tool call")
_OVERFLOW = re.compile(
    r"context[_ ](length|window|size|limit)|maximum (model|prompt) length|reduce the length|range of input length"
    r"|(prompt|input) (is )?too (long|large)|input token count.{0,40} exceeds|exceeded model token limit"
    r"|too many (input )?tokens|request_too_large|tokens? exceeds? the (configured )?limit|max_new_tokens. must be"
    r"|is too long and exceeds|prompt exceeds max"
)
_BAD_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|unsupported|no such|not a valid)[_ ]model|no endpoints found"
    r"|\bmodels?\b.{0,120}(not found|not exist|decommissioned)|deploymentnotfound|message: model: "
)
_API_NAMES: dict[Api, re.Pattern[str]] = {
    "responses": re.compile(r"/responses\b|responses (api|endpoint)"),
    "messages": re.compile(r"v1/messages\b|messages (api|endpoint)"),
    "chat": re.compile(r"chat[/ ]?completion"),
}
_ADVISES = re.compile(r"\b(use|only|try|instead)\b")
_NOT_SERVED = re.compile(r"not a chat model|operation does not work|not (supported|available) (in|on|with|via) the")
_STATUS_OF_KIND = {
    "overloaded": 529,
    "rate_limit": 429,
    "authentication": 401,
    "permission_error": 403,
    "invalid_": 400,
    "not_found_error": 404,
}


@dataclass(frozen=True)
class ServerError:
    status: int  # for an error within a stream, the HTTP status that it implies, or else 0
    message: str  # for people
    words: str  # the whole error in lower case, codes included
    retry_after: float = 0.0


def read_response(status: int, body: bytes, headers: Mapping[str, str], now: float) -> ServerError:
    try:
        error = lenient_json.decode(body)
    except ValueError:
        error = body.decode(errors="replace")
    message, words = _read(error)
    described = f"HTTP {status}: {message}" if message else f"HTTP {status}"
    return ServerError(status, described, words, resets.seconds_to_wait(headers, words, now))


def read_event(error: Any) -> ServerError:
    """Reads an error that came inside a stream, after a status of 200."""
    message, words = _read(error)
    status = field(error, "code") or field(error, "status_code")
    if not (isinstance(status, int) and 400 <= status < 600):
        status = next((status for kind, status in _STATUS_OF_KIND.items() if kind in words), 0)
    return ServerError(status, message, words, resets.seconds_to_wait({}, words, time.time()))


def from_response(error: ServerError, api: Api) -> ModelFailed:
    failure = _classify(error.status, error.words)
    if failure in ("refused", "bad_model") and suggested_api(error.message, api):
        failure = "wrong_api"
    elif failure == "refused" and error.status in (404, 405, 501) and api != "chat":
        failure = "wrong_api"  # most servers have only chat completions
    elif failure == "refused" and (error.status < 400 or error.status in (404, 405)):
        failure = "bad_model"  # there is no model at that address, and every other call would fail alike
    return ModelFailed(failure, error.message, error.retry_after)


def from_stream(error: ServerError, after_output: bool) -> ModelFailed:
    failure = _classify(error.status, error.words)
    # The server had accepted the call, so it may bill it.
    if failure == "unavailable" or (after_output and failure not in ("refusal", "malformed_call", "context_overflow")):
        failure = "server_error"
    return ModelFailed(failure, error.message, error.retry_after)


def suggested_api(message: str, current: Api) -> Api | None:
    """The API that an error's message sends the caller to."""
    message = message.lower()
    named = [api for api, name in _API_NAMES.items() if name.search(message)]
    if (others := [api for api in named if api != current]) and _ADVISES.search(message):
        return others[0]
    if current in named and "model" in message and _NOT_SERVED.search(message):
        return "responses" if current == "chat" else "chat"
    return None


def is_too_long(words: str) -> bool:
    return bool(_OVERFLOW.search(words))


def _classify(status: int, words: str) -> ModelFailure:
    if _MALFORMED_CALL.search(words):  # first, because the error quotes whatever the model wrote
        return "malformed_call"
    if _ENDS_BY_ITSELF.search(words):
        return "rate_limited"
    if status == 402 or _NO_CREDIT.search(words):
        return "no_credit"
    if status in (0, 400, 403, 422, 451) and _MODERATION.search(words):
        return "refusal"
    if status in (401, 403) or _BAD_KEY.search(words):
        return "bad_key"
    if status == 429 and "must be reduced" not in words:  # one request above the limit for a minute never fits
        return "overloaded" if "overloaded" in words else "rate_limited"
    if status in (413, 429) or is_too_long(words):
        return "context_overflow"
    if status <= 500 and _BAD_MODEL.search(words):
        return "bad_model"
    if status in (503, 529):
        return "overloaded"
    if status in (500, 502, 521, 522, 523):  # the last three are Cloudflare's, for a server that it cannot reach
        return "unavailable"
    return "server_error" if status in (0, 408, 409) or status > 501 else "refused"


def _read(error: Any) -> tuple[str, str]:
    if isinstance(error, list) and error:
        error = error[0]
    inner = field(error, "error") or error
    message = field(inner, "message") or field(inner, "detail") or inner
    # OpenRouter's own message says only that the provider failed.
    parts = [lenient_json.as_text(part) for part in (message, field(inner, "metadata", "raw")) if part]
    return ": ".join(parts), " ".join(" ".join(_words(error, 0))[:_MAX_ERROR_CHARS].lower().split())


def _words(value: Any, depth: int) -> Iterator[str]:
    if depth > _MAX_ERROR_DEPTH:
        return
    if isinstance(value, dict):
        for name, inner in value.items():
            if inner is not None and name not in ("input", "failed_generation"):  # these quote the conversation
                yield f"{name}:"
                yield from _words(inner, depth + 1)
    elif isinstance(value, list):
        for inner in value:
            yield from _words(inner, depth + 1)
    else:
        yield str(value)
