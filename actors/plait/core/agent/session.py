"""An outside agent's session and its open turn: the fold of their events."""

from typing import Any

from plait.core.permissions.approvals import why_denied
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.values import Usage

_OF_A_TURN = (
    *(e.AgentSessionOpened, e.AgentSpoke, e.PermissionRequested, e.AgentUsageReported),
    *(e.AiToolCallStarted, e.AiToolCallCompleted),
)
_OF_THE_GATEWAY = (e.AgentCallRequested, e.ModelCallStarted, e.ModelCallEnded, e.LimitWaitStarted, e.BackoffEnded)
_CLIENT_PATIENCE = 30.0  # seconds, after which an agent may have given up on a call that waits at the gateway


class SessionState:
    def __init__(self) -> None:
        self.id = ""
        self.has_worked = False  # it has been heard from, so a new session needs to be told of that
        self.unsent: list[str] = []  # what it is yet to be told
        self.denials: list[str] = []  # the protocol cannot say why, so that is told after the turn
        self.has_users_reason = False  # for one of them
        self.was_interrupted = False
        self.reported, self.reported_cost = Usage(), 0.0
        self.uncosted = Usage()  # what it has reported, and no cost covers yet
        self.background: tuple[str, ...] = ()  # the jobs that its last turn left running
        self.told_of_jobs = False
        self.waiting: e.AgentCallRequested | None = None  # its model call that waits at the gateway
        self.forwarded: e.AgentCallRequested | None = None  # its latest that was sent on, which may outlast the turn
        self._asked: e.AiApprovalRequired | None = None
        self._denied: list[tuple[str, dict[str, Any]]] = []  # the calls that it is told of no more
        self._close_turn()

    def _close_turn(self) -> None:
        self.turn: e.PromptTurnStarted | None = None
        self.opened: e.AgentSessionOpened | None = None
        self.last: e.Event | None = None  # of this turn's events
        self.calls: dict[str, e.AiToolCallStarted] = {}  # those that run, by id
        self.asking: e.PermissionRequested | None = None
        self.granted = False  # the answer to its latest request
        self.clock = 0.0  # the time up to which its work has been counted
        self.held_up = False  # Plait or a limit has kept it waiting, and no call has been answered since
        self.slept = 0.0  # seconds of its present silence that were a wait for a limit
        self._waits_for_limit = self._has_cost = False

    def busy_until(self, event: e.Event) -> float:
        """The seconds that it has worked since the event before. A wait for Plait or a limit is not its time."""
        works = self.last and not (self.asking or self.waiting or self._waits_for_limit)
        return max(event.at - self.clock, 0.0) if works and _moves_its_clock(event) else 0.0

    def apply(self, event: e.Event) -> None:
        if (self.opened and _is_its_own(event)) or isinstance(event, e.AgentSessionOpened):
            self._heard(event)
        if self.last and _moves_its_clock(event):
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
                self._asked = event if self.asking else None  # a call in its reply gets its own result
            case e.AiApprovalResolved(status="denied") if self._asked:
                # At once, since an agent that is started again may never repeat its request.
                self._deny(self._asked, f"denied: {why_denied(event)}.")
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

    def _heard(self, event: e.Event) -> None:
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


def _moves_its_clock(event: e.Event) -> bool:
    """A call that a kill cut off ends only on the resume, and that gap is not the agent's time."""
    was_cut_off = isinstance(event, e.ModelCallEnded) and event.failure == "interrupted"
    return _is_its_own(event) or (isinstance(event, _OF_THE_GATEWAY) and not was_cut_off)


def _is_its_own(event: e.Event) -> bool:
    """Whether the agent's process caused the event, or Plait's answer to it."""
    return isinstance(event, _OF_A_TURN) or (
        isinstance(event, e.PromptTurnEnded) and event.stop_reason != "interrupted"
    )
