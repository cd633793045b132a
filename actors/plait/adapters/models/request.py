"""An HTTP request to a model, and the steps of building one that the APIs share."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.lenient_json import Json
from plait.core.effects import CallModel
from plait_protocol.values import ChatMessage, Image

# The budget rests on what is sent and on how much may come back, so `extra-body` cannot set these.
RESERVED_FIELDS = frozenset(
    {"model", "tools", "stream", "n", "max_tokens", "max_completion_tokens", "max_output_tokens"}
    | {"messages", "system", "input", "instructions", "previous_response_id", "conversation"}
)
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MAX_BREAKPOINTS = 3  # a request may have four, and one follows the end of the conversation


@dataclass(frozen=True)
class Request:
    body: Json
    headers: Mapping[str, str] = field(default_factory=dict)


def addressed(request: Request, effect: CallModel, endpoint: Endpoint) -> Request:
    """The request with the endpoint's own fields and headers, and the headers that say who asks."""
    extra = {name: value for name, value in endpoint.extra_body.items() if name not in RESERVED_FIELDS}
    headers = {name.lower(): value for name, value in endpoint.headers.items()}
    for name, value in request.headers.items():  # lists, such as Anthropic's of beta features
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    headers["X-Plait-Role"] = effect.role
    if effect.subtask_id:
        headers["X-Plait-Subtask"] = quote(effect.subtask_id, safe="", errors="replace")
    if effect.attempt:
        headers["X-Plait-Attempt"] = str(effect.attempt)
    return Request(_merged(request.body, extra), headers)


def with_breakpoints(messages: Sequence[ChatMessage], wanted: bool) -> list[tuple[ChatMessage, int]]:
    """Each message, and where in its text a cache entry should end: 0 for nowhere."""
    left, result = _MAX_BREAKPOINTS if wanted else 0, []
    for message in messages:
        is_shared = message.role in ("system", "user") and message.content[: message.shared_chars].strip()
        if is_shared and left:
            result.append((message, message.shared_chars))
            left -= 1
        else:
            result.append((message, 0))
    return result


def text_parts(text: str, breakpoint: int, kind: str, mark: Json) -> list[Json]:
    """The text as content parts, with `mark` on the one that ends at the breakpoint. Servers refuse a blank part."""
    shared, own = text[:breakpoint], text[breakpoint:]
    parts = [{"type": kind, "text": shared, **mark}, {"type": kind, "text": own}]
    return [part for part in parts if part["text"].strip()]


def legal_id(id: str) -> str:
    """A history that another API wrote may have any call ids."""
    return id if _LEGAL_ID.fullmatch(id) else f"call_{digest(id)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def _merged(base: Any, extra: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(extra, dict)):
        return extra
    return base | {name: _merged(base.get(name), value) for name, value in extra.items()}
