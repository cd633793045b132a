"""What an outside agent says that it spends. Agents say it in several ways, and some in more than one."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from plait.core.effects import UsageSeen
from plait_protocol.values import Usage

_MOST = 10**12
_ROUNDING = 1e-9  # dollars, by which a sum of differences may exceed the total
_NONE = Usage()
_Count = Annotated[int, msgspec.Meta(ge=0, le=_MOST)] | None


class _Reported(msgspec.Struct, rename="camel"):
    total_tokens: _Count = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    thought_tokens: _Count = None
    cached_read_tokens: _Count = None
    cached_write_tokens: _Count = None


class UsageMeter:
    """For one process. Of the ways in which a turn was counted, the largest count is charged, once."""

    def __init__(self, tokens: Usage = _NONE, cost: float = 0.0, *, thinking_apart: bool = False) -> None:
        """These are what a loaded session has been charged. Its running totals may go on from them, or from zero."""
        self._session, self._cost = tokens, cost  # as it last gave its running totals
        self._gave_tokens = self._gave_cost = False
        self._context, self._thinking_apart = 0, thinking_apart
        self.begin_turn()

    def begin_turn(self) -> None:
        self._before, self._calls, self._charged = self._session, Usage(), Usage()
        self._contexts, self._expects_call = 0, True

    def expect_call(self) -> None:
        """A tool has been used, so its result will go to the model."""
        self._expects_call = True

    def of_context(self, used: int) -> list[UsageSeen]:
        """Each model call sends at least the context of the one before. A turn that is cut off has no other count."""
        before, self._context = self._context, used if 0 <= used <= _MOST else 0
        if used == before or not self._expects_call:
            return []
        self._contexts, self._expects_call = self._contexts + min(before, self._context), False
        return self._charge(Usage(self._contexts))

    def of_call(self, reported: Any) -> list[UsageSeen]:
        self._calls += self._usage(reported)
        return self._charge(self._calls)

    def of_turn(self, reported: Any) -> list[UsageSeen]:
        return self._charge(self._usage(reported))

    def of_session(self, reported: Any) -> list[UsageSeen]:
        if not (tokens := self._usage(reported)).total:
            return []
        if not self._gave_tokens and tokens.total < self._session.total:
            self._session = self._before = Usage()
        self._session, self._gave_tokens = max(self._session, tokens, key=lambda usage: usage.total), True
        return self._charge(_minus(self._session, self._before))

    def cost_of_session(self, dollars: float) -> list[UsageSeen]:
        if not self._gave_cost and 0 < dollars < self._cost - _ROUNDING:
            self._cost = 0.0
        if not self._cost < dollars < 10**9:
            return []
        more, self._cost, self._gave_cost = dollars - self._cost, dollars, True
        return [UsageSeen(Usage(), more)]

    @property
    def unpriced(self) -> Usage:
        """What this turn has been charged, if the agent names no cost."""
        return _NONE if self._gave_cost else self._charged

    def _charge(self, turn: Usage) -> list[UsageSeen]:
        if turn.total <= self._charged.total:
            return []
        more = _minus(turn, self._charged)
        self._charged += more
        return [UsageSeen(more)]

    def _usage(self, reported: Any) -> Usage:
        """Some agents leave the cached tokens out of the input, but not out of the total."""
        with suppress(msgspec.ValidationError):
            counts = msgspec.convert(reported, _Reported)
            output, thought = counts.output_tokens or 0, counts.thought_tokens or 0
            output += thought if self._thinking_apart or thought > output else 0
            prompt = max((counts.total_tokens or 0) - output, counts.input_tokens or 0)
            return Usage(prompt, output, counts.cached_read_tokens or 0, counts.cached_write_tokens or 0)
        return Usage()


def _minus(larger: Usage, smaller: Usage) -> Usage:
    pairs = zip(msgspec.structs.astuple(larger), msgspec.structs.astuple(smaller), strict=True)
    return Usage(*(max(one - other, 0) for one, other in pairs))
