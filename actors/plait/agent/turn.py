"""One model call of an agent: the tokens that it wants, what is sent, and what it is charged."""

from typing import Any

from plait.agent import retry, tools
from plait.agent.context import Method, first_bound, weight
from plait.agent.state import AgentState, Signature
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.messages import Want
from plait_protocol.settings import Settings
from plait_protocol.values import ChatMessage, Role, ToolSpec, Usage

OUTPUT_FLOOR = 1024  # the budget shrinks the output limit no further
SUMMARY_TOKENS = 2048


class ModelTurn:
    def __init__(self, state: AgentState, role: Role, settings: Settings, sign: Signature) -> None:
        self.state, self.role, self.settings, self.sign = state, role, settings, sign
        self.tools: tuple[ToolSpec, ...] = ()
        self.max_output = max(min(settings.max_output, settings.context_window // 3), 1)
        self.room = (settings.context_window - self.max_output) * 9 // 10

    @property
    def want(self) -> Want | None:
        state = self.state
        if not state.at_work or state.pending or state.tab.call or state.retry_at:
            return None
        if upto := self._summarising():
            output = min(self.max_output, SUMMARY_TOKENS)
            return Want(first_bound(*state.context.to_summarise(upto, self.room)), output, output, state.tab.short_at)
        floor = min(self.max_output, max(OUTPUT_FLOOR, 2 * state.cut_at))
        return Want(state.context.bound(self.tools), self.max_output, floor, state.tab.short_at)

    def make_room(self) -> list[e.Event]:
        match self._compression():
            case ("pruned" | "clipped" as method, upto):
                return [e.ContextCompressed(method, upto, **self.sign)]
            case None if self.state.overflowed:
                return [self._finished("context_overflow", "Its task alone does not fit the model's context window.")]
        return []

    def granted(self, output: int) -> list[e.Event]:
        state = self.state
        events: list[e.Event] = [] if state.tab.seated else [e.AgentResumed(**self.sign)]
        if (want := self.want) is None or state.started is None:
            return events
        role: Role = "compress" if self._summarising() else self.role
        if role != "compress" and not state.in_round:
            events.append(e.AiAgentRound(state.round + 1, self.settings.max_rounds, **self.sign))
        model, shrunk = self.settings.model_of(state.started.persona), output < want.output
        return [*events, e.ModelCallStarted(role, model, want.prompt, output, shrunk, **self.sign)]

    def effect(self, call: e.ModelCallStarted) -> fx.CallModel:
        context, upto = self.state.context, self._summarising() if call.role == "compress" else 0
        return fx.CallModel(
            **self.sign,
            role=call.role,
            number=call.seq,
            model=call.model,
            messages=context.to_summarise(upto, self.room) if upto else tuple(context.messages),
            tools=() if upto else self.tools,
            max_output=call.max_output,
            idle_limit=self.settings.timeout,
            time_limit=self.settings.max_time - self.state.busy,
        )

    def ended(self, result: fx.Result, now: float) -> list[e.Event]:
        match self.state.tab.call, result:
            case e.ModelCallStarted() as call, fx.ModelReplied():
                return self._replied(call, result)
            case e.ModelCallStarted() as call, fx.ModelFailed():
                return self._failed(call, result, now)
            case e.ModelCallStarted() as call, fx.Failed(_, detail):
                return self._failed(call, fx.ModelFailed("cut", detail), now)
        return []

    def interrupted(self) -> list[e.Event]:
        call = self.state.tab.call
        return [self._ended(call, _in_full(call), failure="interrupted")] if call else []

    def _replied(self, call: e.ModelCallStarted, replied: fx.ModelReplied) -> list[e.Event]:
        received = call.max_output if replied.truncated else min(weight(replied.message), call.max_output)
        usage, measured = replied.usage or Usage(call.prompt_bound, received), replied.usage is not None
        failure = "truncated" if replied.truncated else None
        if call.role == "compress":
            return [self._ended(call, usage, measured=measured), self._compressed(replied.message.content)]
        if replied.truncated and call.shrunk:
            return [self._ended(call, usage, measured=measured, failure=failure)]
        message = replied.message if self.tools else ChatMessage("assistant", replied.message.content)
        reply = tools.normalised(message, self.state.round, self.state.call_ids)
        return [self._ended(call, usage, measured=measured, reply=reply, failure=failure)]

    def _failed(self, call: e.ModelCallStarted, failed: fx.ModelFailed, now: float) -> list[e.Event]:
        usage = Usage() if failed.failure in retry.FREE else _in_full(call)
        wait = retry.backoff(failed, self.state.failed_tries + 1)
        if wait and self.state.busy + wait >= self.settings.max_time:
            failed, wait = fx.ModelFailed("max_time", f"The next try would come after max-time. {failed.detail}"), None
        retry_at = now + wait if wait else 0.0
        ended = self._ended(call, usage, failure=failed.failure, detail=failed.detail, retry_at=retry_at)
        if wait is not None:
            return [ended]
        if call.role == "compress" and failed.failure not in retry.STOPS_THE_PLAN:
            return [ended, self._compressed("")]
        if failed.failure == "context_overflow":
            return [ended]
        return [ended, self._finished(retry.reason(failed.failure), failed.detail or failed.failure)]

    def _compression(self) -> tuple[Method, int] | None:
        context = self.state.context
        crowded = self.state.overflowed or context.estimate(self.tools) > self.room
        return context.compression(self.room) if crowded else None

    def _summarising(self) -> int:
        """The index up to which the next call must summarise the context, or 0."""
        compression = self._compression()
        return compression[1] if compression and compression[0] == "summarised" else 0

    def _compressed(self, summary: str) -> e.Event:
        upto, summary = self._summarising(), summary.strip()
        return e.ContextCompressed("summarised" if summary else "cut", upto, summary, **self.sign)

    def _ended(self, call: e.ModelCallStarted, usage: Usage, **fields: Any) -> e.Event:
        return e.ModelCallEnded(call.role, call.model, usage, **fields, **self.sign)

    def _finished(self, reason: str, detail: str) -> e.Event:
        return e.AgentFinished(detail, reason, **self.sign)


def _in_full(call: e.ModelCallStarted) -> Usage:
    return Usage(call.prompt_bound, call.max_output)
