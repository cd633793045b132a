"""Keeps a result small enough for a model's context, with a way to read the rest."""

from typing import Any

import msgspec

from plait.core.text import clip
from plait_protocol.errors import UsageError

Json = dict[str, Any]

MAX_CHARACTERS = 30_000
# The most characters in a text and items in a list. Each pair is tried in turn, until the record fits.
_STEPS = ((8000, 1000), (2000, 200), (500, 50), (200, 20), (200, 5), (200, 1))
_MAX_FIELDS = 50  # more than any record has, so that only a table by subtask loses keys


def page(name: str, text: str, offset: int) -> Json:
    """The page of `text` that starts at `offset`, under `name`. It ends with a whole line where it can."""
    if offset > len(text):
        raise UsageError(f"The offset {offset} is past the end: there are {len(text)} characters.")
    end = offset + MAX_CHARACTERS
    if end < len(text):
        end = text.rfind("\n", offset + MAX_CHARACTERS // 2, end) + 1 or end
    return {name: text[offset:end], "total_characters": len(text), "next_offset": end if end < len(text) else None}


def shortened(record: Json) -> Json:
    """`record`, cut as little as makes it fit. `cut` has the path of each value that lost something."""
    result: Json = record | {"cut": []}
    for characters, items in _STEPS:
        if len(encoded(result)) <= MAX_CHARACTERS:
            break
        cut: list[str] = []
        # `next` has the commands for the user, so it keeps its room.
        result = {
            key: _shortened(value, key, _STEPS[0][0] if key == "next" else characters, items, cut)
            for key, value in record.items()
        } | {"cut": cut}
    return result


def part(record: Json, path: str) -> str:
    """The value at a path such as `subtasks/0/output`: a text as it is, and anything else as JSON."""
    value: Any = record
    try:
        for key in path.strip("/").split("/"):
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"The status record has no part {path!r}. Give a path such as subtasks/0/output.") from None
    return value if isinstance(value, str) else encoded(value)


def encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _shortened(value: Any, path: str, characters: int, items: int, cut: list[str]) -> Any:
    def inner(key: object, each: Any) -> Any:
        return _shortened(each, f"{path}/{key}", characters, items, cut)

    if isinstance(value, str) and len(value) > characters:
        cut.append(path)
        return clip(value, characters)
    if isinstance(value, list):
        if len(value) > items:
            cut.append(path)
        return [inner(index, each) for index, each in enumerate(value[:items])]
    if isinstance(value, dict):
        fields = max(items, _MAX_FIELDS)
        if len(value) > fields:
            cut.append(path)
        return {key: inner(key, each) for key, each in list(value.items())[:fields]}
    return value
