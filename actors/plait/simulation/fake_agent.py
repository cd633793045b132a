"""Fake outside agents, which follow the fake model's script.

An agent's next step depends only on its steps in the log. Like the real adapter, `follow` repeats its last answer until
the core has recorded that answer. So a kill loses no step, and a resumed agent takes the same steps as an unbroken one.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import msgspec

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.tools import ALL
from plait.simulation.fake_gateway import FakeGateway
from plait.simulation.fake_model import FakeModel
from plait.simulation.scenario import LIMITS, FaultKind
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import ChatMessage, Usage

TURN_USAGE = fx.UsageSeen(Usage(1500, 500), 0.004)
_DETOUR = "detour"  # the id of an extra call, which does not advance the script
_FAULTS: dict[FaultKind, fx.Result] = {
    "agent_crash": fx.Failed(Reason.AGENT_FAILED, "It ended with exit status 1."),
    "stalled_call": fx.Failed(Reason.TIMEOUT, "It was silent."),
    "bad_key": fx.Failed(Reason.NOT_LOGGED_IN, "Log in."),
    "refusal": fx.TurnEnded("refusal", "No."),
    "empty_reply": fx.TurnEnded("end_turn", ""),
    "cut_stream": fx.TurnEnded("max_tokens", "I was about to"),
    "rate_limit": fx.LimitReached("It does not say until when."),
}

RunTool = Callable[[Address, str, dict[str, Any]], str]


class FakeAgents:
    def __init__(
        self, model: FakeModel, run_tool: RunTool, injects: Callable[[FaultKind], bool], metered: bool
    ) -> None:
        self._model, self._run_tool, self._injects = model, run_tool, injects
        self._metered, self.gateway = metered, FakeGateway(injects)
        self.running: dict[Address, int] = {}  # the turn that each process was last opened for
        self._last: dict[str, e.Event] = {}  # by agent, the last event of its open turn
        self._given: dict[Address, tuple[int, fx.Result]] = {}  # the last answer, and the seq that it follows
        self._unreported: set[str] = set()  # the agents that have worked since they last said what they spent
        self._calls_due: dict[str, int] = {}  # by agent, how many calls its present reply has
        self._calls_made: Counter[str] = Counter()  # and how many of those it has made, one after another
        self._sessions = 0

    def observe(self, event: e.Event) -> None:
        match event:
            case e.AgentStarted():
                self._calls_made[event.agent] = 0
            case e.AgentSessionOpened() | e.AgentSpoke():
                self._last[event.agent] = event
                if not self._metered:
                    self._unreported.add(event.agent)
            case e.AgentUsageReported():
                self._unreported.discard(event.agent)
                if event.agent in self._last:
                    self._last[event.agent] = event
            case e.AiToolCallStarted() | e.AiToolCallCompleted() if event.agent in self._last:
                self._last[event.agent] = event
                if isinstance(event, e.AiToolCallCompleted) and event.call_id != _DETOUR and not _was_cut(event):
                    self._calls_made[event.agent] += 1
                    if self._calls_made[event.agent] >= self._calls_due[event.agent]:
                        self._advance(event.agent)
            case e.ModelCallEnded(failure=failure):
                self.gateway.answered(event.agent, failure)
            case e.PromptTurnEnded(reply=reply):
                self._last.pop(event.agent, None)
                if reply:
                    self._advance(event.agent)
        if (
            self._metered
            and isinstance(event, e.AgentSessionOpened | e.AiToolCallCompleted)
            and event.agent in self._last
        ):
            self.gateway.call(event.agent, side=event.seq % 3 == 0)

    def open(self, effect: fx.OpenSession, changed: tuple[str, ...]) -> fx.Result:
        is_running = effect.holder in self.running
        self.running[effect.holder] = effect.turn
        self.gateway.reset(effect.holder.name)
        if effect.session_id and (is_running or not self._injects("lost_session")):
            return fx.SessionOpened(effect.session_id, continued=True, metered=self._metered)
        self._sessions += 1
        return fx.SessionOpened(f"session{self._sessions}", False, changed if effect.session_id else (), self._metered)

    def end(self, holder: Address) -> fx.Result:
        """An agent that is ended during a turn reports that turn's usage."""
        was_running = self.running.pop(holder, None) is not None
        return TURN_USAGE if was_running and holder.name in self._unreported else fx.Finished()

    def follow(self, effect: fx.FollowTurn) -> fx.Result:
        if effect.holder.name not in self._last:  # the effect was cancelled with its turn
            return fx.Finished()
        require(self.running.get(effect.holder) == effect.turn, "only an agent that runs is followed")
        if self._given.get(effect.holder, (None,))[0] != effect.after:
            self._given[effect.holder] = effect.after, self._next(effect)
        return self._given[effect.holder][1]

    def _advance(self, agent: str) -> None:
        self._calls_made[agent] = 0
        self._model.advance(agent)

    def _next(self, effect: fx.FollowTurn) -> fx.Result:
        holder, last = effect.holder, self._last[effect.holder.name]
        if fault := next((result for kind, result in _FAULTS.items() if self._injects(kind)), None):
            return fault
        if seconds := next((seconds for kind, seconds in LIMITS.items() if self._injects(kind)), 0):
            return fx.LimitReached("Its subscription is used up.", last.at + seconds)
        if ending := self.gateway.endings.get(holder.name):
            return ending
        match last:
            case e.AiToolCallStarted(id, tool, arguments):
                require(effect.granted, "an outside agent hears that its call is allowed")
                return fx.CallEnded(id, self._run_tool(holder, tool, arguments))
            case e.AiToolCallCompleted(aborted="denied"):
                require(not effect.granted, "an outside agent hears that its call is denied")
            case e.AgentSessionOpened() if effect.turn % 3 == 0:
                # After a restart, this call comes between the user's decision and the request that it answers.
                # A planner tries to write, which Plait must refuse.
                is_planner = holder.kind in ("planner", "replanner")
                return fx.CallBegan(_DETOUR, "write_file" if is_planner else "read_file", {"path": "a"}, asks=True)
        if effect.interrupt:
            return fx.TurnEnded("cancelled", "")
        if (replied := self._model.reply(holder)) is None:
            return _FAULTS["agent_crash"]
        return self._step(holder.name, replied[0], last)

    def _step(self, agent: str, reply: ChatMessage, last: e.Event) -> fx.Result:
        self._calls_due[agent] = len(reply.calls)
        call = reply.calls[self._calls_made[agent] % len(reply.calls)] if reply.calls else None
        if call is None or call.name not in ALL:
            text = f"```{call.name}\n{call.arguments}\n```" if call else reply.content
            if self._metered or isinstance(last, e.AgentUsageReported):
                return fx.TurnEnded("end_turn", text, background=("npm test",) * self._injects("job_left_running"))
            return fx.UsageSeen(TURN_USAGE.usage) if self._injects("uncosted_report") else TURN_USAGE
        if isinstance(last, e.AgentSessionOpened):
            return fx.Spoke("I will begin.")
        try:
            arguments = msgspec.json.decode(call.arguments)
        except msgspec.DecodeError:
            return fx.CallBegan(f"call{last.seq}", "read_file", {"path": "read"})
        return fx.CallBegan(
            f"call{last.seq}", call.name, arguments, asks=call.name == "run_command" or last.seq % 2 == 0
        )


def _was_cut(ended: e.AiToolCallCompleted) -> bool:
    return ended.aborted == "interrupted" or ended.result.startswith("The agent reported no result")
