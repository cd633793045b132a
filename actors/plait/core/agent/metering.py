"""The model calls that an outside agent makes through the gateway: each is reserved, forwarded and charged in turn.

The agent gets every answer, even an error, and decides for itself what to retry. Plait delays the agent's next call
only for the budget, or for a rate limit.
"""

from plait.core import effects as fx
from plait.core.agent import charges, failures
from plait.core.agent.state import AgentIds, AgentState
from plait.core.messages import Reservation
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.values import Role

IDLE_LIMIT = 600.0  # seconds, unless `timeout` is set. The model may think first, or not stream at all.


class Metering:
    def __init__(self, state: AgentState, role: Role, context: PlanContext, ids: AgentIds) -> None:
        self._state, self._role, self._settings, self._ids = state, role, context.settings, ids
        self._idle_limit = context.settings.timeout if "timeout" in context.chosen else IDLE_LIMIT

    @property
    def reservation(self) -> Reservation | None:
        if (call := self._state.session.waiting) is None:
            return None
        floor, price = min(call.max_output, charges.OUTPUT_FLOOR), call.price and call.price.ceiling(call.prompt_bound)
        return Reservation(call.prompt_bound, call.max_output, floor, self._state.budget.short_at, price, call.provider)

    @property
    def unpriced(self) -> str:
        call = self._state.session.waiting
        return (call.model or "a model with no name") if call and call.price is None else ""

    def listening(self) -> list[fx.Effect]:
        state, session = self._state, self._state.session
        if not (session.opened and session.opened.metered) or state.budget.call:
            return []
        return [fx.AwaitAgentCall(state.budget.holder, session.forwarded.seq if session.forwarded else 0)]

    def forwarding(self) -> list[fx.Effect]:
        budget, asked = self._state.budget, self._state.session.forwarded
        if not (budget.call and asked):
            return []
        return [fx.ForwardAgentCall(budget.holder, asked.call_id, budget.call.max_output, self._idle_limit)]

    def requested(self, call: fx.AgentCallWaiting) -> e.Event:
        price = self._settings.prices.get(call.model, call.price)
        bounds = call.prompt_bound, call.max_output
        return e.AgentCallRequested(call.call_id, call.api, call.address, call.model, *bounds, price, **self._ids)

    def granted(self, output: int) -> list[e.Event]:
        call, wanted = self._state.session.waiting, self.reservation
        return [charges.started(self._role, call.api, call.model, wanted, output, self._ids)] if call and wanted else []

    def ended(self, result: fx.ModelReplied | fx.ModelFailed, now: float) -> list[e.Event]:
        call, asked = self._state.budget.call, self._state.session.forwarded
        if not (call and asked):
            return []
        if isinstance(result, fx.ModelReplied):
            is_whole = result.usage and result.usage.prompt  # if so, zero output tokens is the provider's real count
            return [charges.ended(call, result.usage, 0 if is_whole else call.max_output, asked.price)]
        bound = call.max_output if result.failure in failures.CHARGED_IN_FULL else None
        ended = charges.ended(call, result.usage, bound, asked.price, failure=result.failure, detail=result.detail)
        if result.failure != "rate_limited":
            return [ended]
        return [ended, self._state.limit_met(asked.provider, result.retry_after, result.detail, now, self._ids)]

    def interrupted(self) -> list[e.Event]:
        call = self._state.budget.call
        return [charges.ended(call, None, call.max_output, None, failure="interrupted")] if call else []
