"""Describes a failure to the user, in one line that names the endpoint and the next step, and holds no secret."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.failures import suggested_api
from plait.core.effects import ModelFailed, ModelFailure
from plait.core.text import valid_unicode

_MAX_CAUSE_CHARS = 500
_SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|password|credential|sig", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"(bearer|basic) .+|(?=.*\d)\S{20,}", re.IGNORECASE)

_WAIT = "Wait, and try again"
_NEXT_STEPS: dict[ModelFailure, str] = {
    "overloaded": _WAIT,
    "unavailable": _WAIT,
    "unreachable": "Check that the server is running, and check {base_url}",
    "server_error": _WAIT,
    "cut": "Try again",
    "timeout": "Try again, or raise --timeout",
    "renegotiated": "The next try does without that",
    "malformed_call": "Try again, or give another --model",
    "context_overflow": "Shorten the prompt, or set --context-window to the model's own",
    "bad_key": "{key}",
    "no_credit": "Add credit, or raise the account's spending limit",
    "bad_model": "Check --model, and {base_url}, which usually ends in /v1",
    "wrong_api": "{api}, or check {base_url}",
    "refusal": "Reword the request, or give another --model",
    "refused": "Check --model and {settings}",
    "max_time": "Raise --max-time",
}


def explained(failed: ModelFailed, endpoint: Endpoint) -> ModelFailed:
    """`failed.detail` holds the cause so far."""
    if failed.failure == "rate_limited":  # Plait waits by itself, and its notice of the wait names the endpoint
        return replace(failed, detail=f"{cause(failed, endpoint)}.")
    detail = f"{endpoint.address}: {cause(failed, endpoint)}. {_next_step(failed, endpoint)}."
    return replace(failed, detail=valid_unicode(detail))


def cause(failed: ModelFailed, endpoint: Endpoint) -> str:
    return valid_unicode(" ".join(_redacted(failed.detail, endpoint).split())[:_MAX_CAUSE_CHARS].rstrip("."))


def _next_step(failed: ModelFailed, endpoint: Endpoint) -> str:
    api = suggested_api(failed.detail, endpoint.api) or "chat"
    if table := endpoint.provider and f"[providers.{endpoint.provider}]":
        names = {"base_url": f"base-url under {table}", "api": f'Set api = "{api}" under {table}', "settings": table}
        key = f"Name the key's variable as key-env under {table}"
    else:
        names = {"base_url": "--base-url", "api": f"Give --api {api}", "settings": "--api"}
        key = "Check the key of the client that Plait was given"
    key = f"Set {endpoint.key_env} to a valid key" if endpoint.key_env else key
    return _NEXT_STEPS[failed.failure].format(key=key, **names)


def _redacted(text: str, endpoint: Endpoint) -> str:
    url = urlsplit(endpoint.base_url)
    secrets = {endpoint.key, url.password or "", unquote(url.password or "")}
    for name, value in [*endpoint.headers.items(), *parse_qsl(url.query)]:
        if _SECRET_NAME.search(name) or _SECRET_VALUE.fullmatch(value):
            secrets |= {value, value.strip().rpartition(" ")[2]}  # also without its scheme, such as Bearer
    for secret in sorted(filter(None, map(str.strip, secrets)), key=len, reverse=True):
        # A local server's key is often a letter or two, which other words are free to contain.
        text = re.sub(re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)", "[key]", text)
    return text
