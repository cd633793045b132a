"""Sorts streamed fragments into tool calls, trusting neither their indexes nor their ids."""

from typing import Any

from plait.llm import lenient_json
from plait.llm.extras import Extras
from plait.llm.lenient_json import field, mended
from plait_protocol.values import ToolCall

_STANDARD = frozenset({"index", "id", "type", "function"})


class _Draft:
    def __init__(self, follows: "_Draft | None") -> None:
        self.follows = follows  # the call that had this index before
        self.id = ""
        self.name = ""
        self.arguments: list[str] = []
        self.extras = Extras(_STANDARD)

    @property
    def is_whole(self) -> bool:
        if not (self.arguments and "".join(self.arguments[-2:]).rstrip().endswith("}")):
            return False
        try:
            lenient_json.decode("".join(self.arguments))
        except ValueError:
            return False
        return True

    @property
    def is_void(self) -> bool:
        """It holds nothing, or is only a closing fragment that named the last call once more."""
        last = self.follows
        is_echo = last is not None and self.name == last.name and self.id in ("", last.id)
        return not self.arguments and (is_echo or not self.name)

    def is_ended_by(self, id: str, name: str) -> bool:
        """Whether a fragment at this call's index belongs to the next call."""
        if not self.name:
            return False
        has_new_id = bool(id and self.id and id != self.id)
        if not name:
            return has_new_id and self.is_whole
        if name != self.name:
            return bool(id or self.arguments)  # or else the name itself comes in pieces
        return has_new_id or self.is_whole


class Calls:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}

    def add(self, fragment: dict[str, Any]) -> None:
        index = fragment["index"] if isinstance(fragment.get("index"), int) else None
        id, name = str(fragment.get("id") or ""), str(field(fragment, "function", "name") or "")
        draft = self._by_index.get(index)
        if draft is None or draft.is_ended_by(id, name):
            draft = _Draft(follows=draft)
            self._drafts.append(draft)
        self._by_index[index] = self._by_index[None] = draft
        draft.id = draft.id or id
        if name != draft.name:
            draft.name += name
        if (arguments := field(fragment, "function", "arguments")) not in (None, ""):
            draft.arguments.append(arguments if isinstance(arguments, str) else lenient_json.encode(arguments).decode())
        draft.extras.add(fragment)

    @property
    def stop_short(self) -> bool:
        return any(not (draft.is_void or draft.is_whole) for draft in self._drafts[-1:])

    def assembled(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(mended(draft.id), mended(draft.name), mended("".join(draft.arguments)), draft.extras.as_json())
            for draft in self._drafts
            if not draft.is_void
        )
