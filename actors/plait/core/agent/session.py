"""An outside agent's session and its open turn: the fold of their events.

The agent's process can die at any time, and Plait can speak to it only in a prompt. So whatever the agent must be told
waits in `unsent`, and is cleared only when the agent does something, which shows that the prompt arrived. The protocol
cannot give a reason with a denial, so the reasons wait in `denials` for the next prompt.

The session also measures the agent's working time, for max-time. `clock` moves with each event of the turn, and
`busy_until` counts the gap unless the agent was waiting for Plait or for a rate limit. The gap between a kill and a
resume must never count, so an interrupted turn or model call does not move the clock.
"""

from typing import Any

from plait.core.permissions.approvals import why_denied
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.values import Usage

_TURN_EVENTS = (
    *(e.AgentSessionOpened, e.AgentSpoke, e.PermissionRequested, e.AgentUsageReported),
    *(e.AiToolCallStarted, e.AiToolCallCompleted),
)
_GATEWAY_EVENTS = (e.AgentCallRequested, e.ModelCallStarted, e.ModelCallEnded, e.LimitWaitStarted, e.BackoffEnded)
_CLIENT_PATIENCE = 30.0  # seconds, after which an agent may have given up on a call that waits at the gateway


class SessionState:
    def __init__(self) -> None:
        self.id = ""
        self.has_worked = False  # the agent has done something, so a new session must be told its earlier steps
        self.unsent: list[str] = []  # the texts for the agent's next prompt
        self.denials: list[str] = []  # why calls were denied, which the agent is told after the turn
        self.has_users_reason = False  # the user gave a reason for one of `denials`
        self.was_interrupted = False
        self.reported, self.reported_cost = Usage(), 0.0
        self.uncosted = Usage()  # reported usage that has no cost yet
        self.background: tuple[str, ...] = ()  # the jobs that the last turn left running
        self.told_of_jobs = False
        self.waiting: e.AgentCallRequested | None = None  # the model call that waits at the gateway
        self.forwarded: e.AgentCallRequested | None = None  # the last call sent on, which may outlast the turn
        self._approval: e.AiApprovalRequired | None = None
        self._denied: list[tuple[str, dict[str, Any]]] = []  # denied calls, so that each is explained only once
        self._close_turn()

    def _close_turn(self) -> None:
        self.turn: e.PromptTurnStarted | None = None
        self.opened: e.AgentSessionOpened | None = None
        self.last: e.Event | None = None  # the agent's latest event in this turn
        self.calls: dict[str, e.AiToolCallStarted] = {}  # the running tool calls, by id
        self.asking: e.PermissionRequested | None = None
        self.granted = False  # the answer to the agent's latest request for permission
        self.clock = 0.0  # the time up to which the agent's work has been counted
        self.held_up = False  # Plait or a limit kept the agent waiting, and no model call has succeeded since
        self.slept = 0.0  # seconds of the agent's current silence that were spent waiting for a limit
        self._waits_for_limit = self._has_cost = False

    def busy_until(self, event: e.Event) -> float:
        """The seconds that the agent worked between `clock` and `event`. Waiting for Plait or a limit is not work."""
        works = self.last and not (self.asking or self.waiting or self._waits_for_limit)
        return max(event.at - self.clock, 0.0) if works and _moves_clock(event) else 0.0

    def apply(self, event: e.Event) -> None:
        if (self.opened and _is_from_agent(event)) or isinstance(event, e.AgentSessionOpened):
            self._agent_acted(event)
        if self.last and _moves_clock(event):
            self.clock = event.at
        self._gateway_event(event)
        match event:
            case e.PromptTurnStarted():
                self.turn = event
            case e.AgentSessionOpened(id, continued):
                self.id, self.opened = id, event
                if not continued:
                    self.reported, self.reported_cost = Usage(), 0.0
            case e.AgentUsageReported(usage=usage, cost=cost):
                self.reported, self.reported_cost = self.reported + usage, self.reported_cost + (cost or 0.0)
                self._has_cost |= cost is not None and bool(self.turn)
                self.uncosted = Usage() if self._has_cost or cost is not None else self.uncosted + usage
            case e.PermissionRequested():
                self.asking = event
            case e.AiApprovalRequired():
                self._approval = event if self.asking else None  # a call written in a reply gets a result instead
            case e.AiApprovalResolved(status="denied") if self._approval:
                # Note the denial now, since an agent that is restarted may never repeat its request.
                self._deny(self._approval, f"denied: {why_denied(event)}.")
                self.has_users_reason |= bool(event.reason)
            case e.AiToolCallStarted(id) if self.turn:
                self.calls[id], self.asking, self.granted = event, None, event.allowed_by is not None
            case e.AiToolCallCompleted(id) if self.turn:
                self._call_ended(self.calls.pop(id), event)
            case e.AiToolCallCompleted(tool=tool, result=result):
                self.unsent.append(f"The result of {tool}:\n{result}")
            case e.PromptTurnEnded(stop_reason):
                self.was_interrupted = stop_reason == "interrupted" and self.has_worked
                self.background, self.waiting = event.background, None
                self._close_turn()
            case e.AgentTold(text):
                self.unsent.append(text)
                self.told_of_jobs |= event.about == "jobs_left"
                if event.about == "denials":
                    self.denials, self.has_users_reason = [], False

    def _gateway_event(self, event: e.Event) -> None:
        match event:
            case e.AgentCallRequested():
                self.waiting, self.slept = event, 0.0
            case e.ModelCallStarted() if self.waiting:
                self.held_up |= event.at - self.waiting.at > _CLIENT_PATIENCE
                self.waiting, self.forwarded = None, self.waiting
            case e.ModelCallEnded(failure=None):
                self.held_up = False
            case e.LimitWaitStarted() if self.turn:
                self.held_up = self._waits_for_limit = True
            case e.BackoffEnded() if self.last:
                self._waits_for_limit, self.slept = False, event.at - self.last.at

    def _agent_acted(self, event: e.Event) -> None:
        self.last, self.slept = event, 0.0
        if not isinstance(event, e.AgentSessionOpened):
            self.has_worked, self.unsent = True, []

    def _call_ended(self, call: e.AiToolCallStarted, ended: e.AiToolCallCompleted) -> None:
        if call.allowed_by is None and (call.tool, call.arguments) not in self._denied:
            self._deny(call, ended.result)

    def _deny(self, call: e.AiToolCallStarted | e.AiApprovalRequired, result: str) -> None:
        self._denied.append((call.tool, call.arguments))
        subject = call.arguments.get("command") or call.arguments.get("path") or call.tool
        self.denials.append(f"Your call `{clip(str(subject), 300)}` was {result}")


def _moves_clock(event: e.Event) -> bool:
    """Whether the event moves `clock`. A model call that a kill cut off does not, since it ends only on the resume."""
    was_cut_off = isinstance(event, e.ModelCallEnded) and event.failure == "interrupted"
    return _is_from_agent(event) or (isinstance(event, _GATEWAY_EVENTS) and not was_cut_off)


def _is_from_agent(event: e.Event) -> bool:
    """Whether the event records something that the agent's process did, or Plait's answer to that."""
    return isinstance(event, _TURN_EVENTS) or (
        isinstance(event, e.PromptTurnEnded) and event.stop_reason != "interrupted"
    )
