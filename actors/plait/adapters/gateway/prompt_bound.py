"""An upper bound on the tokens in a request's prompt, found with no tokenizer.

A token is at least one byte. That bound alone would reserve four times too much, but an agent sends nearly the same
prompt in each call. So a prompt is at most the tokens billed for an earlier prompt, plus the bytes of the new parts.
"""

import re
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from plait.adapters.models import lenient_json
from plait.adapters.models.lenient_json import Json

_MARGIN = 1000  # tokens, for what a provider adds, such as its instructions about tools
_IMAGE = 50_000  # tokens, which no provider's largest image exceeds
_REMEMBERED = 8  # calls: an agent's side calls come between those of its main loop
_IMAGE_DATA = re.compile(rb"(?:iVBORw0KGgo|/9j/|R0lGOD|UklGR)[A-Za-z0-9+/]*")  # PNG, JPEG, GIF and WebP in base64
_STORED_CONTEXT = ("previous_response_id", "conversation", "cachedContent")

Parts = Counter[tuple[int, int]]  # each part of a prompt, as its hash and its bound in tokens


class PromptBounds:
    """Bounds the prompts that one agent sends to one model."""

    def __init__(self) -> None:
        self._billed: deque[tuple[Parts, int]] = deque(maxlen=_REMEMBERED)
        self._largest = 0

    def bound(self, body: Json) -> int:
        parts = _parts(body)
        bounds = (tokens + _size(parts - earlier) for earlier, tokens in [(Parts(), 0), *self._billed])
        stored = self._largest if any(map(body.get, _STORED_CONTEXT)) else 0
        return min(bounds) + stored + _MARGIN

    def note(self, body: Json, prompt: int, completion: int) -> None:
        self._largest = max(self._largest, prompt + completion)
        if prompt:
            self._billed.append((_parts(body), prompt))


def _parts(body: Json) -> Parts:
    parts = Parts()
    for encoded in map(lenient_json.encode, _items(body)):
        text, images = _IMAGE_DATA.subn(b"", encoded)
        parts[hash(encoded), len(text) + _IMAGE * images] += 1
    return parts


def _items(body: Json) -> Iterator[Any]:
    for name, value in body.items():
        if name == "request" and isinstance(value, dict):
            yield from _items(value)
        else:
            yield from value if isinstance(value, list) else [value]


def _size(parts: Parts) -> int:
    return sum(size * times for (_, size), times in parts.items())
