"""The gateway of metered outside agents: the model calls that wait there, and how an agent reacts to each answer."""

import itertools
from collections import defaultdict
from collections.abc import Callable

from plait.core import effects as fx
from plait.simulation.scenario import MODEL, FaultKind
from plait.simulation.violation import require
from plait_protocol.codes import Reason

GAVE_UP = "It gave up at its provider's limit."
PROMPT_BOUND, MAX_OUTPUT = 2400, 3000


class FakeGateway:
    """An agent is blocked until its main call is answered. A side call does not block the agent."""

    def __init__(self, injects: Callable[[FaultKind], bool]) -> None:
        self._injects, self._ids = injects, itertools.count(1)
        self._waiting: defaultdict[str, list[fx.AgentCallWaiting]] = defaultdict(list)
        self._awaited: dict[str, int] = {}  # by agent, the id of the main call that blocks it
        self._forwarded: dict[str, int] = {}
        self.endings: dict[str, fx.Result] = {}  # by agent, how its turn ends once it has given up

    def call(self, agent: str, *, side: bool = False) -> None:
        model = "a model with no price" if self._injects("unpriced_model") else MODEL
        call = fx.AgentCallWaiting(next(self._ids), "chat", MODEL, model, PROMPT_BOUND, MAX_OUTPUT, None)
        self._waiting[agent].append(call)
        if not side:
            self._awaited[agent] = call.call_id

    def reset(self, agent: str) -> None:
        """Forgets the agent's calls, because a new turn begins."""
        for table in (self._waiting, self._awaited, self.endings):
            table.pop(agent, None)

    def blocks(self, effect: fx.Effect) -> bool:
        """Whether the effect must wait: for an agent to make a call, or for an agent's main call to be answered."""
        if isinstance(effect, fx.AwaitAgentCall):
            return not self._waiting[effect.holder.name]
        return isinstance(effect, fx.FollowTurn) and effect.holder.name in self._awaited

    def oldest(self, agent: str) -> fx.AgentCallWaiting:
        return self._waiting[agent][0]

    def forward(self, effect: fx.ForwardAgentCall) -> fx.AgentCallWaiting:
        waiting = self._waiting[effect.holder.name]
        require(waiting and waiting[0].call_id == effect.call_id, "only a call that waits is forwarded, and only once")
        require(effect.max_output <= waiting[0].max_output, "the gateway never raises an agent's output limit")
        self._forwarded[effect.holder.name] = effect.call_id
        return waiting.pop(0)

    def answered(self, agent: str, failure: str | None) -> None:
        """An agent tries a failed call again. At a rate limit, it may give up instead, in one of three ways."""
        if (call_id := self._forwarded.pop(agent, 0)) != self._awaited.get(agent):
            return
        del self._awaited[agent]
        if failure is None:
            return
        ways = (
            None,
            fx.LimitReached(GAVE_UP),
            fx.Failed(Reason.AGENT_FAILED, GAVE_UP),
            fx.TurnEnded("end_turn", GAVE_UP),
        )
        if failure == "rate_limited" and (ending := ways[call_id % len(ways)]):
            self.endings[agent] = ending
        else:
            self.call(agent)
