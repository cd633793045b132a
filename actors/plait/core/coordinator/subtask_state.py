"""One subtask as the Coordinator knows it: a phase, and its attempts.

Two actors write a subtask's events. The Subtask actor reports what an attempt did, and the Coordinator then decides
what that means for the subtask and says so in `AiSubTaskStatusChanged`. So an attempt can have its result while the
subtask's phase is still RUNNING. `schedule.statuses` closes that gap.

Finished work stands until other work replaces it. So when a done subtask runs again, `earlier` keeps the attempt that
it can fall back on. See `rework` for the rules.
"""

from dataclasses import dataclass, field
from typing import Literal

from plait.core.addresses import Address
from plait.core.plan import machines
from plait.core.plan.machines import Phase, Trigger
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Finding, SubtaskSpec, SubtaskStatus, WorkEvidence

_TRIGGERS: dict[type[e.Event], Trigger] = {
    e.SubtaskAssigned: "assign",
    e.AiSubFlowStarted: "start",
    e.MergeRequested: "queue",
    e.SubtaskHeld: "hold",
    e.CaseClosed: "release",
    e.WorkRestored: "restore",
}
_BY_REASON: dict[Reason | None, Trigger] = {
    Reason.DROPPED: "drop",
    Reason.REPLACED: "replace",
    Reason.DEPENDENCY_FAILED: "skip",
}
_BY_STATUS: dict[SubtaskStatus, Trigger] = {"pending": "restart", "running": "run", "done": "succeed", "error": "fail"}


@dataclass
class AttemptState:
    number: int  # from 1, among the subtask's attempts
    assigned: e.SubtaskAssigned
    stopped_by: Literal["user", "plan"] | None = None  # who told the attempt to stop
    result: e.AiSubFlowCompleted | e.AiSubFlowCancelled | None = None
    findings: dict[Finding, None] = field(default_factory=dict)  # those that no inspection would find again
    addition: "AttemptState | None" = None  # the attempt that its agent made after this work was sent back
    is_queued: bool = False  # for an addition: it has joined the merge queue since the work that it adds to did

    @property
    def address(self) -> Address:
        return Address.of(self.assigned)

    @property
    def evidence(self) -> WorkEvidence:
        return (isinstance(self.result, e.AiSubFlowCompleted) and self.result.evidence) or WorkEvidence()

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.result.reason

    @property
    def was_cut_short(self) -> bool:
        """Whether the attempt ended through no fault of its own, and so can go on."""
        reason = self.result and self.result.reason
        return isinstance(self.result, e.AiSubFlowCancelled) or bool(reason and reason.stops_the_plan)

    @property
    def answer(self) -> str:
        return self.result.output if isinstance(self.result, e.AiSubFlowCompleted) else ""

    @property
    def has_work(self) -> bool:
        """Whether the attempt has succeeded, and has changed something."""
        return self.result is not None and self.succeeded and self.result.commit != self.assigned.fork


@dataclass
class SubtaskState:
    spec: SubtaskSpec
    number: int  # from 1, in the order in which the subtasks joined the plan
    layer: int = 0
    height: int = 1  # the length of the longest chain that starts here
    history: list[Phase] = field(default_factory=lambda: [Phase.WAITING])
    attempts: list[AttemptState] = field(default_factory=list)  # every attempt so far, by number
    current: list[AttemptState] = field(default_factory=list)  # the attempts since the last restart
    resumable: list[AttemptState] = field(default_factory=list)  # `current`, if it was halted or lacks its commit
    picked_at: int = 0  # the seq at which the user last took another attempt
    earlier: AttemptState | None = None  # the attempt whose finished work nothing has replaced yet
    only_follows: bool = False  # it was restarted only because a dependency was
    since: int = 0  # the seq at which it was added, changed or restarted. Its fork has all that had landed by then.
    reason: Reason | None = None  # as last announced
    guidance: list[e.SubtaskTold] = field(default_factory=list)

    @property
    def phase(self) -> Phase:
        return self.history[-1]

    @property
    def status(self) -> SubtaskStatus:
        return machines.STATUS[self.phase]

    @property
    def ended(self) -> bool:
        return self.status in ("done", "error")

    @property
    def active(self) -> list[AttemptState]:
        """The attempts that are assigned and have no result yet."""
        return [attempt for attempt in self.current if attempt.result is None]

    @property
    def under_way(self) -> bool:
        """Whether the subtask has an attempt whose end the Coordinator has not announced."""
        return bool(self.current) and not self.ended

    @property
    def stopping(self) -> bool:
        return any(attempt.stopped_by for attempt in self.current)

    @property
    def stopped_by_user(self) -> bool:
        """Whether the user stopped just this subtask. It may still be committing its work."""
        if self.status == "error":
            return self.phase is Phase.STOPPED
        return any(attempt.stopped_by == "user" for attempt in self.current)

    @property
    def was_started(self) -> bool:
        return bool(self.attempts or self.spec.commit)

    @property
    def is_between_attempts(self) -> bool:
        """Whether the subtask is waiting, or ended in an error and was not replaced. If so, it can be edited."""
        return self.phase is Phase.WAITING or (self.status == "error" and self.phase is not Phase.REPLACED)

    @property
    def outcome(self) -> AttemptState | None:
        """The attempt whose result is the subtask's result, or None while attempts run or await the choice.

        Several attempts get no choice if one was stopped, or if one was cut short and none has succeeded.
        """
        if not self.current or self.active:
            return None
        if len(self.current) == 1 or self.current[-1].assigned.sent_back:
            return self.current[-1]
        if stopped := [each for each in self.current if isinstance(each.result, e.AiSubFlowCancelled)]:
            return stopped[0]
        if any(each.succeeded for each in self.current):
            return None
        return next((each for each in self.current if each.was_cut_short), None)

    @property
    def awaits_choice(self) -> bool:
        return bool(self.current) and not (self.active or self.outcome)

    @property
    def result(self) -> e.AiSubFlowCompleted | e.AiSubFlowCancelled | None:
        return self.outcome.result if self.outcome else None

    @property
    def answer(self) -> str:
        return self.outcome.answer if self.outcome else ""

    @property
    def addition(self) -> AttemptState | None:
        """The attempt that adds to the subtask's present work, if that work was sent back."""
        return self.current[0].addition if self.current else None

    def attempt(self, number: int) -> AttemptState:
        return self.attempts[number - 1]

    def latest(self, agent: str) -> AttemptState | None:
        return next((each for each in reversed(self.attempts) if each.assigned.agent == agent), None)

    def trigger(self, event: e.Event, plan_stop: e.PlanStopping | None) -> Trigger | None:
        """What an event of this subtask means for its phase. `plan_stop` is set while the whole plan stops."""
        if not isinstance(event, e.AiSubTaskStatusChanged):
            return _TRIGGERS.get(type(event))
        is_plans_doing = (
            plan_stop and event.reason and (event.reason == plan_stop.reason or event.reason.stops_the_plan)
        )
        if event.reason == Reason.CANCELLED and (self.stopped_by_user or not is_plans_doing):
            return "stop"
        if is_plans_doing:
            return "halt"
        return _BY_REASON.get(event.reason) or _BY_STATUS[event.status]

    def apply(self, event: e.Event, plan_stop: e.PlanStopping | None) -> None:
        if trigger := self.trigger(event, plan_stop):
            self._keep_earlier(trigger)
            self.history.append(machines.subtask_after(self.spec.id, self.history, trigger))
        match event:
            case e.SubtaskAssigned(carry_on=True, sent_back="") if self.resumable:
                self._resume()
                self._begin(event.attempt or self.resumable[-1].number, event)
            case e.SubtaskAssigned():
                self._begin(len(self.attempts) + 1, event)
                self.resumable = []
                if event.sent_back:
                    self.current[0].addition = self.current[-1]
            case e.SubtaskTold(agent=""):
                self.guidance.append(event)
                self.only_follows = False
            case e.AttemptChosen(by="user"):
                self.picked_at = event.seq
            case e.WorkRestored(number):
                if self.phase is Phase.SENT_BACK or not self.current:
                    self.guidance = []  # it was meant for a later attempt
                self.current, self.resumable = [self.attempt(number)], []
                if self.earlier is self.current[0]:
                    self.earlier = None
            case e.MergeRequested(repair=repair) if self.addition:
                self.addition.is_queued = bool(repair)
            case e.FindingReported(commit=None) if self.current:
                own = (each for each in reversed(self.current) if each.assigned.agent == event.agent)
                next(own, self.current[-1]).findings[event.finding] = None
            case e.SubtaskStopping():
                for attempt in self.active:
                    attempt.stopped_by = "plan" if plan_stop else "user"
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.attempt(event.attempt or len(self.attempts)).result = event
            case e.AiSubTaskStatusChanged(reason=reason):
                self.reason = reason
                if trigger == "restart":
                    self.current, self.since = [], event.seq
                elif trigger == "run" and not self.current:
                    self._resume()
                elif self.current and reason and (reason.runs_again or (trigger == "halt" and self.spec.needs_model)):
                    self.resumable = [*self.current]
                elif self.current:
                    self.resumable = []

    def _keep_earlier(self, trigger: Trigger) -> None:
        if trigger == "drop" or (trigger == "succeed" and self.current and self.current[-1].has_work):
            self.earlier = None
        elif trigger in ("restart", "assign") and self.status == "done" and self.current and not self.reason:
            self.earlier = self.earlier or self.current[-1]

    def _resume(self) -> None:
        self.current = self.current or [*self.resumable]
        for attempt in self.current:  # one of them may have finished in spite of the stop
            attempt.stopped_by = None

    def _begin(self, number: int, assigned: e.SubtaskAssigned) -> None:
        """Adds an attempt, or replaces the one of that number if it is being carried on."""
        self.attempts[number - 1 : number] = [AttemptState(number, assigned)]
        self.current = [self.attempt(each) for each in sorted({number, *(one.number for one in self.current)})]
