"""Counts the tokens and dollars that an outside agent reports.

Agents report usage for each call, for each turn, as running totals for the session, or only as the size of the context.
Some do several of these, and any one of them may miss calls. So each way gives its own count of the turn, and the meter
charges the largest. Each method returns only the increase over what has been charged, so nothing counts twice.
"""

from contextlib import suppress
from typing import Annotated, Any

import msgspec

from plait.core.effects import UsageSeen
from plait_protocol.values import Usage

_MAX_TOKENS = 10**12
_ROUNDING = 1e-9  # dollars, by which a sum of differences may exceed the total
_NONE = Usage()
_Count = Annotated[int, msgspec.Meta(ge=0, le=_MAX_TOKENS)] | None


class _Reported(msgspec.Struct, rename="camel"):
    total_tokens: _Count = None
    input_tokens: _Count = None
    output_tokens: _Count = None
    thought_tokens: _Count = None
    cached_read_tokens: _Count = None
    cached_write_tokens: _Count = None


class UsageMeter:
    """Meters one process of an agent."""

    def __init__(self, tokens: Usage = _NONE, cost: float = 0.0, *, thinking_apart: bool = False) -> None:
        """`tokens` and `cost` are what a loaded session has already been charged.

        The agent's running totals may continue from these, or start again from zero.
        """
        self._session, self._cost = tokens, cost  # the agent's latest running totals
        self._gave_tokens = self._gave_cost = False
        self._context, self._thinking_apart = 0, thinking_apart
        self.begin_turn()

    def begin_turn(self) -> None:
        self._before, self._calls, self._charged = self._session, Usage(), Usage()
        self._contexts, self._expects_call = 0, True

    def expect_call(self) -> None:
        """Notes that a tool was used, so a model call will follow with its result."""
        self._expects_call = True

    def of_context(self, used: int) -> list[UsageSeen]:
        """Estimates usage from the context's size: each model call sends at least the context of the call before.

        This is the only count for a turn that is cut off.
        """
        before, self._context = self._context, used if 0 <= used <= _MAX_TOKENS else 0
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
        """The tokens charged in this turn, or none if the agent reports its own cost."""
        return _NONE if self._gave_cost else self._charged

    def _charge(self, turn: Usage) -> list[UsageSeen]:
        if turn.total <= self._charged.total:
            return []
        more = _minus(turn, self._charged)
        self._charged += more
        return [UsageSeen(more)]

    def _usage(self, reported: Any) -> Usage:
        """Converts an agent's token counts.

        Some agents leave cached tokens out of the input, but not out of the total.
        """
        with suppress(msgspec.ValidationError):
            counts = msgspec.convert(reported, _Reported)
            output, thought = counts.output_tokens or 0, counts.thought_tokens or 0
            if self._thinking_apart or thought > output:
                output += thought
            prompt = max((counts.total_tokens or 0) - output, counts.input_tokens or 0)
            return Usage(prompt, output, counts.cached_read_tokens or 0, counts.cached_write_tokens or 0)
        return Usage()


def _minus(larger: Usage, smaller: Usage) -> Usage:
    pairs = zip(msgspec.structs.astuple(larger), msgspec.structs.astuple(smaller), strict=True)
    return Usage(*(max(one - other, 0) for one, other in pairs))
