"""The Coordinator's own agents. Each reads one commit's files in a worktree, and changes nothing."""

from typing import Any

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.failures import no_price
from plait.core.agent.loop import Agent
from plait.core.messages import Done, Input, Limited, OverBudget, Tick
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Role, ToolCall


class Reader:
    def __init__(self, address: Address, role: Role, context: PlanContext) -> None:
        self.context, self.agent = context, Agent(address, role, context)
        self.state, self.ids = self.agent.state, self.agent.ids
        self.commit = context.base  # the commit whose files the agent sees
        self.released = True  # the agent holds no worktree

    def apply(self, event: e.Event) -> None:
        if isinstance(event, e.AgentEvent) and event.agent == self.agent.address.name:
            self.agent.apply(event)
            if isinstance(event, e.AgentStarted | e.AgentTold | e.WorktreeReleased):
                has_tools = bool(self.state.started and self.state.started.tools)
                self.released = isinstance(event, e.WorktreeReleased) or not has_tools

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Done(fx.OpenWorktree(), fx.Opened(path)):
                return [e.WorktreeOpened(path, **self.ids)]
            case Done(fx.OpenWorktree(), fx.Failed(reason, detail)):
                return self.agent.stop(reason, detail)
            case Done(fx.ReleaseWorktree(), result):
                return self.agent.released(result)
        return self.agent.decide(message, now)

    def owed(self) -> list[fx.Effect]:
        if not self.state.started:
            return []
        effects = [*self.agent.budget_request(), *self.agent.owed()]
        if not self.released and self.state.outcome:
            effects.append(fx.ReleaseWorktree(self.agent.address))
        elif not (self.released or self.state.worktree):
            effects.append(fx.OpenWorktree(self.agent.address, self.commit, usable=False))
        return effects


class OptionalReader(Reader):
    """A reader that the plan can do without. It gives up where others would wait for budget, a price or a limit.

    It reports what it finds by calling one `tool`, and reads for at most `max_rounds`.
    """

    tool: str
    max_rounds: int

    @property
    def is_free(self) -> bool:
        return self.released and not self.state.at_work

    def advance(self, now: float) -> list[e.Event]:
        if self.state.round >= self.max_rounds and self.state.pending:
            return self.agent.stop(Reason.MAX_ROUNDS)
        match self.agent.next_call():
            case (ToolCall(name=self.tool) as call, dict(arguments)):
                return self._reported(call, arguments)
        return self.decide(Tick(), now)

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case OverBudget(self.agent.address, self.state.budget.version):
                return self.agent.stop(Reason.BUDGET)
            case Limited(self.agent.address, self.state.budget.version):
                return self.agent.stop(Reason.MODEL_ERROR)
        if self.state.at_work and not self.state.budget.call:
            if self.state.limit:
                return self.agent.stop(Reason.MODEL_ERROR)
            if unpriced := self.agent.turn.unpriced:
                return self.agent.stop(Reason.BUDGET, no_price(unpriced))
        return super().decide(message, now)

    def _reported(self, call: ToolCall, arguments: dict[str, Any]) -> list[e.Event]:
        """Answers a well-formed call of `tool`."""
        raise NotImplementedError

    def _accepted(self, call: ToolCall, arguments: dict[str, Any]) -> list[e.Event]:
        """Only an accepted call has `allowed_by`, which is how the folds tell it from a refused one."""
        return [
            e.AiToolCallStarted(call.id, call.name, arguments, allowed_by="read_only", **self.ids),
            e.AiToolCallCompleted(call.id, call.name, "Noted.", **self.ids),
        ]
