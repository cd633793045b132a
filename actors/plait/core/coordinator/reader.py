"""An agent of the Coordinator's own. It reads one commit's files in a worktree, and changes nothing."""

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.loop import Agent
from plait.core.messages import Done, Input
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.values import Role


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
