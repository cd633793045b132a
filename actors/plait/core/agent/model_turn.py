"""One model call of an agent: the tokens that it reserves, what is sent, and what is charged."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.agent import charges, failures, tools
from plait.core.agent.failures import UNUSABLE
from plait.core.agent.history import Method, first_bound, tools_weight, weight
from plait.core.agent.state import AgentIds, AgentState
from plait.core.agent.window import CUT, PADDING_BYTES, Size, padding
from plait.core.messages import Reservation
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Role, ToolSpec, Usage

OUTPUT_CEILING = 128_000  # the output limit grows no further


class ModelTurn:
    unpriced = ""  # a plan with max-cost does not start without its models' prices

    def __init__(
        self, state: AgentState, role: Role, context: PlanContext, ids: AgentIds, offered: tuple[ToolSpec, ...]
    ) -> None:
        self.state, self.role, self.settings, self.ids, self._offered = state, role, context.settings, ids, offered
        self.model = context.model(state.started.persona if state.started else "")

    @property
    def window(self) -> int:
        return self.state.window.size(self.model)

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return _fitting(self._offered, self.window)

    def estimate(self, turns: int) -> int:
        return turns * self.state.history.estimate(self.tools) + self.max_output

    @property
    def max_output(self) -> int:
        """The output limit, until a reply outgrows it."""
        least = 16 if self.model.api == "responses" else 1  # the Responses API refuses a limit below 16
        return max(min(self.settings.max_output, self.window // 3), least)

    @property
    def room(self) -> int:
        """The size in tokens above which the context is compressed."""
        return (self.window - self.max_output) * 9 // 10

    @property
    def reservation(self) -> Reservation | None:
        state, price = self.state, self.model.price
        if not state.at_work or state.pending or state.budget.call or state.retry or state.files_due:
            return None
        if upto := self._summarising():
            prompt = first_bound(*state.history.to_summarise(upto, self.room))
        else:
            prompt = state.history.bound(self.tools, trust_count=state.measured_by == self._identity)
        prompt += PADDING_BYTES if state.window.doubted else 0
        output = max(self.max_output, min(state.output_limit, self._output_ceiling()))
        floor = min(output, max(charges.OUTPUT_FLOOR, 2 * state.cut_at))
        return Reservation(
            prompt, output, floor, state.budget.short_at, price and price.ceiling(prompt), self._endpoint
        )

    @property
    def backoff(self) -> str:
        retry = self.state.retry
        return self._endpoint if isinstance(retry, e.ModelCallEnded) and retry.failure in failures.SHARED else ""

    def prepare(self) -> list[e.Event]:
        """Prunes or clips a context that is too large, or fails the agent if nothing is left to compress."""
        match self._compression():
            case ("pruned" | "clipped" as method, upto):
                return [e.ContextCompressed(method, upto, **self.ids)]
            case None if self.state.overflowed:
                detail = (
                    f"Its task alone does not fit the context window of {self.model.name}. "
                    "Shorten the request, or choose a model with a larger window."
                )
                return [self._finished(Reason.CONTEXT_OVERFLOW, detail)]
        return []

    def settle(self) -> list[e.Event]:
        return []

    def granted(self, output: int) -> list[e.Event]:
        state = self.state
        if (reservation := self.reservation) is None:
            return []
        events: list[e.Event] = []
        role: Role = "compress" if self._summarising() else self.role
        if role != "compress" and not state.in_round:
            events.append(e.AiAgentRound(state.round + 1, self.settings.max_rounds, **self.ids))
        return [*events, charges.started(role, self.model.api, self.model.name, reservation, output, self.ids)]

    def owed(self) -> list[fx.Effect]:
        return [self._effect(call)] if (call := self.state.budget.call) else []

    def _effect(self, call: e.ModelCallStarted) -> fx.CallModel:
        history, upto = self.state.history, self._summarising() if call.role == "compress" else 0
        first, *rest = history.to_summarise(upto, self.room) if upto else history.for_model(call.api, call.model)
        if self.state.window.doubted:
            first = replace(first, content=padding(call.seq) + first.content, shared_chars=0)
        return fx.CallModel(
            **self.ids,
            role=call.role,
            number=call.seq,
            attempt=self.state.attempt,
            model=call.model,
            messages=(first, *rest),
            tools=() if upto else self.tools,
            max_output=call.max_output,
            idle_limit=self.model.timeout,
            time_limit=self.settings.max_time - self.state.busy,
            provider=self.model.provider,
            effort=self.model.effort,
        )

    def heard(self, result: fx.Result, now: float) -> list[e.Event]:
        match self.state.budget.call, result:
            case e.ModelCallStarted() as call, fx.ModelReplied():
                return self._replied(call, result)
            case e.ModelCallStarted() as call, fx.ModelFailed():
                return self._failed(call, result, now)
            case e.ModelCallStarted() as call, fx.Failed(_, detail):
                return self._failed(call, fx.ModelFailed("cut", detail), now)
        return []

    def interrupted(self) -> list[e.Event]:
        call = self.state.budget.call
        return [self._ended(call, None, call.max_output, failure="interrupted")] if call else []

    def _replied(self, call: e.ModelCallStarted, replied: fx.ModelReplied) -> list[e.Event]:
        message = replied.message if self.tools else replace(replied.message, calls=())
        is_empty = not (message.calls or message.content.strip())
        if is_empty and replied.usage and not replied.truncated:
            received = 0  # an empty reply may really have no output tokens
        elif replied.truncated or message.blocks:
            received = call.max_output
        else:
            received = min(weight(replied.message), call.max_output)
        ended = self._ended(call, replied.usage, received, warnings=self._tool_warnings(replied))
        if verdict := self._window_verdict(call, replied):
            return self._reply_dropped(replace(ended, failure=verdict))
        if replied.truncated and self._may_grow(call, ended.usage) and (call.role != "compress" or is_empty):
            return [replace(ended, failure="truncated")]
        if call.role == "compress":
            return [ended, self._compressed(message.content)]
        if is_empty:
            return [replace(ended, failure="output_limit" if replied.truncated else "empty")]
        hidden = ended.usage.completion if message.blocks else 0
        reply = tools.normalised(message, self.state.round, self.state.call_ids)
        reply = replace(reply, api=call.api, model=call.model, hidden_tokens=hidden)
        return [replace(ended, reply=reply, failure="truncated" if replied.truncated else None)]

    def _window_verdict(self, call: e.ModelCallStarted, replied: fx.ModelReplied) -> str | None:
        """Whether the server may have cut the prompt, going by its count of the prompt's tokens. See `window`."""
        history, refused = self.state.history, dict(replied.refused_tools)
        window, count = self.state.window.of(call.model), replied.usage.prompt if replied.usage else 0
        if call.role == "compress":
            return window.verdict(
                count, Size().plus(*history.to_summarise(self._summarising(), self.room)), 0, alone=True
            )
        return window.verdict(count, history.size, tools_weight(tuple(t for t in self.tools if t.name not in refused)))

    def _reply_dropped(self, ended: e.ModelCallEnded) -> list[e.Event]:
        if ended.failure != CUT:
            return [ended]
        warning = (
            f"The server of {self.model.name} cuts long prompts, so agents keep within what it counted, and remember "
            "less. Give it a larger window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set context-window to that."
        )
        if warning not in self.state.warnings:
            ended = replace(ended, warnings=(*ended.warnings, warning))
        if ended.role == "compress" and self.state.window.learned:  # it was cut although the window was known
            return [ended, self._compressed("")]
        return [ended]

    def _tool_warnings(self, replied: fx.ModelReplied) -> tuple[str, ...]:
        sent = set(self.tools)
        too_large = ((tool.name, "its window has no room") for tool in self._offered if tool not in sent)
        by_cause: defaultdict[str, list[str]] = defaultdict(list)
        for name, why in (*replied.refused_tools, *too_large):
            by_cause[why].append(name)
        found = (f"{self.model.name} goes without {', '.join(names)}: {why}." for why, names in by_cause.items())
        return tuple(warning for warning in found if warning not in self.state.warnings)

    def _may_grow(self, call: e.ModelCallStarted, usage: Usage) -> bool:
        """Whether a larger output limit could help. A reply cut well short of its limit has hit the model's own."""
        return call.shrunk or call.max_output * 0.9 <= min(usage.completion, self._output_ceiling() * 0.8)

    def _output_ceiling(self) -> int:
        prompt = self.room // 3 if self._summarising() else self.state.history.estimate(self.tools)
        return min(OUTPUT_CEILING, self.window * 19 // 20 - prompt)

    def _failed(self, call: e.ModelCallStarted, failed: fx.ModelFailed, now: float) -> list[e.Event]:
        state, kind = self.state, failed.failure
        if kind == "rate_limited" and call.role != "summary":  # the summary is not worth a long wait
            limit = state.limit_met(self._endpoint, failed.retry_after, failed.detail, now, self.ids)
            return [
                self._ended(call, failed.usage, None, failure=kind, detail=failed.detail, retry_at=limit.retry_at),
                limit,
            ]
        seconds = 0.0 if state.failing_since is None else now - state.failing_since
        patient = call.role not in ("compress", "summary")
        wait = failures.backoff(failed, state.failures[kind] + 1, seconds, patient=patient)
        may_hand_over = patient and state.has_fallback and kind in failures.OUTAGES
        if wait and may_hand_over and seconds + wait > self.settings.max_wait:
            failed, wait = replace(failed, detail=f"Its provider's outage lasts past max-wait. {failed.detail}"), None
        if wait and state.busy + wait >= self.settings.max_time:
            failed, wait = fx.ModelFailed("max_time", f"The next try would come after max-time. {failed.detail}"), None
        about = {"failure": failed.failure, "detail": failed.detail, "retry_at": now + wait if wait else 0.0}
        ended = self._ended(call, failed.usage, call.max_output if kind in failures.CHARGED_IN_FULL else None, **about)
        if wait is not None:
            return [ended]
        reason = failures.reason(failed.failure)
        if call.role == "compress" and not reason.stops_the_plan:
            return [ended, self._compressed("")]
        if kind == "context_overflow" or kind in UNUSABLE:
            return [ended]
        detail = (failed.detail or failed.failure) + (self._persona_advice() if reason.stops_the_plan else "")
        return [ended, self._finished(reason, detail)]

    def _persona_advice(self) -> str:
        persona = self.state.started.persona if self.state.started else ""
        own = self.settings.personas.get(persona)
        if own and (own.model or own.provider):
            return f" No flag changes the model or provider of [personas.{persona}]: edit that, then resume."
        return ""

    def _ended(
        self, call: e.ModelCallStarted, reported: Usage | None, output_bound: int | None, **fields: Any
    ) -> e.ModelCallEnded:
        price = self.model.price if call.model == self.model.name else None
        return charges.ended(call, reported, output_bound, price, **fields)

    def _compression(self) -> tuple[Method, int] | None:
        history = self.state.history
        crowded = self.state.overflowed or history.estimate(self.tools) > self.room
        return history.compression(self.room) if crowded else None

    def _summarising(self) -> int:
        """The index up to which the next call must summarise the context, or 0."""
        compression = self._compression()
        return compression[1] if compression and compression[0] == "summarised" else 0

    def _compressed(self, summary: str) -> e.Event:
        upto, summary = self._summarising(), summary.strip()
        return e.ContextCompressed("summarised" if summary else "cut", upto, summary, **self.ids)

    def _finished(self, reason: Reason, detail: str) -> e.Event:
        return e.AgentFinished(detail, reason, **self.ids)

    @property
    def _identity(self) -> tuple[str, str]:
        return self.model.api, self.model.name

    @property
    def _endpoint(self) -> str:
        return self.model.address or self.model.provider or self.model.name


@lru_cache(maxsize=64)
def _fitting(offered: tuple[ToolSpec, ...], window: int) -> tuple[ToolSpec, ...]:
    """Plait's own tools, and of the others those that fit in half of the window."""
    room, fitting = window // 2 * 3, []  # bytes
    for tool in offered:
        if (size := 0 if tool.name in tools.BUILT_IN else tools_weight((tool,))) <= room:
            room -= size
            fitting.append(tool)
    return tuple(fitting)
