"""Gathers the fields that a provider adds to a message or a call, and wants back as they were."""

from typing import Any

from plait.adapters.models import lenient_json

# Text that streams in pieces, where two equal pieces are two pieces. Any other value may be repeated in every chunk.
_PROSE = frozenset({"reasoning_content", "reasoning", "reasoning_text", "thinking", "text", "summary"})


class Extras:
    def __init__(self, standard: frozenset[str]) -> None:
        self._standard = standard
        self._fields: dict[str, Any] = {}

    def add(self, delta: dict[str, Any]) -> bool:
        """Says whether the delta held more of the model's own output."""
        extra = {key: value for key, value in delta.items() if key not in self._standard}
        _merge(self._fields, extra)
        return any(extra.values())

    def as_json(self) -> str:
        return lenient_json.encode(self._fields).decode() if self._fields else ""


def _merge(fields: dict[str, Any], more: dict[str, Any]) -> None:
    for key, new in more.items():
        match fields.get(key), new:
            case _, None:
                pass
            case str(old), str():
                fields[key] = old + new if key in _PROSE or old != new else old
            case dict() as old, dict():
                _merge(old, new)
            case None | list() as old, list():
                fields[key] = _extended(old or [], new)
            case _:
                fields[key] = new


def _extended(blocks: list[Any], more: list[Any]) -> list[Any]:
    for block in more:
        if blocks and _continues(blocks[-1], block):
            _merge(blocks[-1], block)
        else:
            blocks.append(block)
    return blocks


def _continues(last: Any, block: Any) -> bool:
    """A block of reasoning streams as pieces with one type and index. Its signature closes it."""
    if not (isinstance(last, dict) and isinstance(block, dict)) or last.get("signature"):
        return False
    return not _PROSE.isdisjoint(last) and all(last.get(key) == block.get(key) for key in ("type", "index"))
