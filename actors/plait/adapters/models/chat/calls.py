"""Sorts streamed fragments into tool calls, trusting neither their indexes nor their ids."""

from typing import Any

from plait.adapters.models import lenient_json
from plait.adapters.models.chat.extras import Extras
from plait.adapters.models.lenient_json import field
from plait.core.text import valid_unicode
from plait_protocol.values import ToolCall

_STANDARD = frozenset({"index", "id", "type", "function"})


class _PartialCall:
    def __init__(self, follows: "_PartialCall | None") -> None:
        self.follows = follows  # the call that had this index before
        self.id = ""
        self.name = ""
        self.arguments: list[str] = []
        self.extras = Extras(_STANDARD)

    @property
    def is_whole(self) -> bool:
        ends_well = "".join(self.arguments[-2:]).rstrip().endswith("}")
        return ends_well and lenient_json.as_object("".join(self.arguments)) is not None

    @property
    def is_empty(self) -> bool:
        """Whether this call is empty, or is only a closing fragment that repeated the last call's name."""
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
        self._calls: list[_PartialCall] = []
        self._by_index: dict[int | None, _PartialCall] = {}

    def add(self, fragment: dict[str, Any]) -> None:
        index = fragment["index"] if isinstance(fragment.get("index"), int) else None
        id, name = str(fragment.get("id") or ""), str(field(fragment, "function", "name") or "")
        call = self._by_index.get(index)
        if call is None or call.is_ended_by(id, name):
            call = _PartialCall(follows=call)
            self._calls.append(call)
        self._by_index[index] = self._by_index[None] = call
        call.id = call.id or id
        if name != call.name:
            call.name += name
        if (arguments := field(fragment, "function", "arguments")) not in (None, ""):
            call.arguments.append(lenient_json.as_text(arguments))
        call.extras.add(fragment)

    def assembled(self) -> tuple[ToolCall, ...]:
        return tuple(
            ToolCall(
                valid_unicode(call.id),
                valid_unicode(call.name),
                valid_unicode("".join(call.arguments)),
                call.extras.as_json(),
            )
            for call in self._calls
            if not call.is_empty
        )
