"""What an outside agent says that it spends. Agents say it in several ways, and some in more than one."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from plait.core.effects import UsageSeen
from plait_protocol.values import Usage

_Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)] | None


class _Reported(msgspec.Struct, rename="camel"):
    total_tokens: _Count = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    cached_read_tokens: _Count = None
    cached_write_tokens: _Count = None


class UsageMeter:
    """For one process. Of the ways in which a turn was counted, the largest count is charged, once."""

    def __init__(self) -> None:
        self._session, self._cost = Usage(), 0.0  # as it last gave its running totals
        self.begin_turn()

    def begin_turn(self) -> None:
        self._before, self._calls, self._charged = self._session, Usage(), Usage()

    def of_call(self, reported: Any) -> list[UsageSeen]:
        self._calls += _usage(reported)
        return self._charge(self._calls)

    def of_turn(self, reported: Any) -> list[UsageSeen]:
        return self._charge(_usage(reported))

    def of_session(self, reported: Any) -> list[UsageSeen]:
        self._session = max(self._session, _usage(reported), key=lambda usage: usage.total)
        return self._charge(_minus(self._session, self._before))

    def cost_of_session(self, dollars: float) -> list[UsageSeen]:
        if not self._cost < dollars < 10**9:
            return []
        more, self._cost = dollars - self._cost, dollars
        return [UsageSeen(Usage(), more)]

    def _charge(self, turn: Usage) -> list[UsageSeen]:
        if turn.total <= self._charged.total:
            return []
        more = _minus(turn, self._charged)
        self._charged += more
        return [UsageSeen(more)]


def _usage(reported: Any) -> Usage:
    """Some agents leave the cached tokens out of the input, but not out of the total."""
    with suppress(msgspec.ValidationError):
        counts = msgspec.convert(reported, _Reported)
        output = counts.output_tokens or 0
        prompt = max((counts.total_tokens or 0) - output, counts.input_tokens or 0)
        return Usage(prompt, output, counts.cached_read_tokens or 0, counts.cached_write_tokens or 0)
    return Usage()


def _minus(larger: Usage, smaller: Usage) -> Usage:
    pairs = zip(msgspec.structs.astuple(larger), msgspec.structs.astuple(smaller), strict=True)
    return Usage(*(max(one - other, 0) for one, other in pairs))
