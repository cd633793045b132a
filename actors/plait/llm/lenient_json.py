"""JSON to and from servers that send broken Unicode: fast where the text is sound, forgiving where it is not."""

import json
from typing import Any

import msgspec


def decode(data: bytes | str) -> Any:
    """Raises ValueError if `data` is no JSON. Strings may hold half a surrogate pair, which `mended` deals with."""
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
        return mended(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def mended(text: str) -> str:
    """Joins surrogate pairs that arrived in halves, and replaces the halves left over."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def field(value: Any, *path: str) -> Any:
    """What nested objects hold at `path`, or None where they are shaped otherwise."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
