"""JSON to and from servers that send broken Unicode, or fields of the wrong shape.

A server may split a surrogate pair between two chunks. msgspec refuses half a pair, so this uses the standard library.
"""

import json
from typing import Any

from msgspec import to_builtins

from plait.core.text import valid_unicode

Json = dict[str, Any]

_decode = json.JSONDecoder(parse_constant=lambda _: None).decode  # no server would take NaN back
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_builtins).encode  # TOML has dates


def decode(data: bytes | str) -> Any:
    """Raises ValueError if `data` is not JSON. A string may hold half a surrogate pair: see `valid_unicode`."""
    try:
        return _decode(data.decode(errors="replace") if isinstance(data, bytes) else data)
    except RecursionError as error:
        raise ValueError("JSON nested too deeply") from error


def encode(value: object) -> bytes:
    return valid_unicode(_encode(value)).encode()


def field(value: Any, *path: str) -> Any:
    """What nested objects hold at `path`, or None where they are shaped otherwise."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any, *path: str) -> str:
    found = field(value, *path)
    return found if isinstance(found, str) else ""


def count(value: Any, *path: str) -> int:
    found = field(value, *path)
    return int(found) if isinstance(found, int | float) and 0 < found < 2**53 else 0


def as_text(value: Any) -> str:
    """JSON text, from servers that send either the text or the value itself."""
    return value if isinstance(value, str) else encode(value).decode()


def as_object(text: str) -> Json | None:
    try:
        value = decode(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
