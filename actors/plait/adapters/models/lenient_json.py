"""JSON to and from servers that send broken Unicode: fast where the text is sound, forgiving where it is not."""

import json
from typing import Any

import msgspec

from plait.core.text import valid_unicode as valid_unicode

Json = dict[str, Any]


def decode(data: bytes | str) -> Any:
    """Raises ValueError if `data` is no JSON. Strings may hold half a surrogate pair: see `valid_unicode`."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        try:
            return json.loads(data.decode(errors="replace") if isinstance(data, bytes) else data)
        except RecursionError as error:
            raise ValueError("JSON nested too deeply") from error


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return valid_unicode(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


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
