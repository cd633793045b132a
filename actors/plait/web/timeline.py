"""Folds a plan's events into its timeline: what each agent and the Merger did, or waited for, at each moment.

Each has a *lane* of spans that never overlap, so beginning a span ends the one before. Events mark only some of the
changes, and the rest is inferred: an agent that is between steps is taken to be waiting for a permit, and such a wait
is dropped if it proves very short. The Merger's events mark only the ends of its steps, so its spans are added
afterwards.
"""

from typing import Literal

from msgspec import Struct

from plait.core.addresses import MERGER, PLANNER, REPLANNER, Address
from plait.core.wording import states
from plait.core.wording.reasons import spaced
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Plan

WorkKind = Literal["setup", "model", "tool", "verify", "choice", "merge", "check"]
WaitKind = Literal[
    "dependency", "permit", "retry", "limit", "hosts", "approval", "question", "plan", "budget", "landing", "conflict"
]

SHORTEST_WAIT = 0.05  # seconds; a shorter wait for a permit or a dependency is not shown
WAITS_FOR_A_PERSON = ("approval", "question", "plan", "budget", "conflict")

_WORDS = {
    "setup": "Preparing worktree",
    "model": "Calling the model",
    "tool": "Using a tool",
    "verify": "Verifying",
    "choice": "Choosing among its attempts",
    "merge": "Merging",
    "check": "Checking",
    "dependency": "Waiting to start",
    "permit": "Waiting for a permit",
    "retry": "Waiting to retry",
    "limit": "Waiting for a limit",
    "hosts": "Waiting to reach",
    "landing": "Waiting to merge",
    "approval": "Needs approval",
    "question": "Needs an answer",
    "plan": "Waiting to be accepted",
    "budget": "Needs budget",
    "conflict": "Held by a conflict",
}


class Span(Struct):
    kind: WorkKind | WaitKind
    label: str
    start: float
    end: float | None = None
    text: str = ""

    def __post_init__(self) -> None:
        if self.label and self.kind in ("dependency", "tool"):
            self.text = f"Waiting for {self.label}" if self.kind == "dependency" else self.label
        else:
            self.text = _WORDS[self.kind] + (self.label and f": {self.label}")


class Lane(Struct):
    """One agent's spans, which never overlap. `seq` is that of the last event that concerned the lane."""

    id: str
    seq: int = 0
    spans: list[Span] = []

    @property
    def current(self) -> WorkKind | WaitKind | None:
        return self.spans[-1].kind if self.spans and self.spans[-1].end is None else None

    def end_span(self, at: float) -> None:
        is_brief = self.current in ("permit", "dependency") and at - self.spans[-1].start < SHORTEST_WAIT
        if is_brief or (self.current == "verify" and not self.spans[-1].label):  # with no label, nothing ran
            self.spans.pop()
        elif self.current:
            self.spans[-1].end = max(at, self.spans[-1].start)

    def begin_span(self, kind: WorkKind | WaitKind, at: float, label: str = "") -> None:
        self.end_span(at)
        self.spans.append(Span(kind, label, at))


class Timeline:
    def __init__(self) -> None:
        self.lanes: dict[str, Lane] = {}
        self._deps: dict[str | None, tuple[str, ...]] = {}
        self._is_draft = False  # a draft's subtasks do not wait for each other yet
        self._trial: e.BlameTrialStarted | None = None
        self._last_landed: str | None = None
        self._without_worktree: set[str] = set()
        self._attempt_lanes: dict[str | None, set[str]] = {}  # by subtask, those that are under way
        self._outside_agents: dict[str, str] = {}  # by lane
        # A step of the Merger began when the previous step ended, or when its work arrived if that was later.
        self._merger_free = self._work_arrived = 0.0
        self._last_at = 0.0

    @property
    def blame(self) -> str:
        """The progress of the search for what broke the check, or "" if there is no search."""
        return states.trial(self._trial) if self._trial else ""

    def spans_of(self, lane_id: str) -> list[Span]:
        return self.lanes[lane_id].spans if lane_id in self.lanes else []

    def current(self, lane_id: str) -> Span | None:
        return next((span for span in self.spans_of(lane_id)[-1:] if span.end is None), None)

    def apply(self, event: e.Event) -> None:
        if isinstance(event, e.AgentEvent):
            self._agent_event(self._lane(event.agent, event), event)
        elif event.subtask_id is not None:
            own = self._subtask_lane(event.subtask_id, event)
            lane = self._lane(event.agent, event) if isinstance(event, e.AttemptEvent) and event.agent else own
            self._subtask_event(own if isinstance(event, e.MergeRequested) else lane, event)
            self._verify_event(lane, event)
            if lane is not own:
                self._attempt_event(own, lane, event)
        self._merger_event(event)
        self._planning_event(event)
        self._plan_event(event)
        self._last_at = event.at

    def _lane(self, id: str, event: e.Event) -> Lane:
        lane = self.lanes.setdefault(id, Lane(id))
        lane.seq = event.seq
        return lane

    def _subtask_lane(self, id: str | None, event: e.Event) -> Lane:
        return self._lane(Address.subtask(id).name, event)

    def _planning_event(self, event: e.Event) -> None:
        match event:
            case e.AiPlanCreated(plan=plan) | e.PlanAmended(plan=Plan() as plan):
                self._set_plan(plan, event)
            case e.PlanProposed() if REPLANNER.name in self.lanes:  # the subtasks that are under way go on
                self._lane(REPLANNER.name, event).begin_span("plan", event.at)
            case e.PlanAccepted() | e.RevisionRequested() if REPLANNER.name in self.lanes:
                self._lane(REPLANNER.name, event).end_span(event.at)
            case e.PlanProposed():
                self._is_draft = True
                self._lane(PLANNER.name, event).begin_span("plan", event.at)
                for id in self._deps:
                    self._subtask_lane(id, event).end_span(event.at)
            case e.RevisionRequested():
                self._lane(PLANNER.name, event).begin_span("permit", event.at)
            case e.PlanAccepted():
                self._is_draft = False
                self._lane(PLANNER.name, event).end_span(event.at)
                for id in self._deps:
                    self._wait_for_deps(id, event)
            case e.ReplanStarted():
                self._lane(REPLANNER.name, event).begin_span("permit", event.at)

    def _set_plan(self, plan: Plan, event: e.Event) -> None:
        known, self._deps = self._deps, {spec.id: spec.deps for spec in plan.subtasks}
        for id in known.keys() - self._deps.keys():
            self._subtask_lane(id, event).spans.clear()  # keep the lane, so that the page learns it is empty
        for id, deps in self._deps.items():
            if id not in known or (deps != known[id] and self._subtask_lane(id, event).current == "dependency"):
                self._wait_for_deps(id, event)

    def _wait_for_deps(self, id: str | None, event: e.Event) -> None:
        lane = self._subtask_lane(id, event)
        if not self._is_draft:
            lane.begin_span("dependency", event.at, ", ".join(self._deps[id]))

    def _plan_event(self, event: e.Event) -> None:
        match event:
            case e.PlanTakenUp():  # work that is still open died with the last owner
                for lane in self.lanes.values():
                    if (kind := lane.current) in ("setup", "model", "tool", "check", "verify", "choice"):
                        self._lane(lane.id, event).end_span(self._last_at)
                        if kind in ("verify", "choice"):  # no event marks that it starts again
                            lane.begin_span(kind, event.at)
                self._merger_free = event.at
            case e.AiCompleted():
                for lane in self.lanes.values():
                    if lane.current:
                        self._lane(lane.id, event).end_span(event.at)

    def _subtask_event(self, lane: Lane, event: e.Event) -> None:
        match event:
            case e.AiSubTaskStatusChanged("pending"):
                self._wait_for_deps(event.subtask_id, event)
            case e.SubtaskAssigned():
                last, deps = self._last_landed, self._deps[event.subtask_id]
                if lane.current == "dependency" and deps and last and last not in deps:  # it waited for its whole layer
                    lane.spans[-1] = Span("dependency", f"{lane.spans[-1].label}, then {last}", lane.spans[-1].start)
                lane.begin_span("permit", event.at)
            case e.AiSubFlowStarted():
                self._without_worktree.add(lane.id)
                lane.begin_span("setup", event.at)
            case e.MergeRequested() | e.CaseClosed():
                lane.begin_span("landing", event.at)
            case e.HostsRefused(hosts):
                lane.begin_span("hosts", event.at, ", ".join(hosts))
            case e.HostsDecided() if lane.current == "hosts" and len(lane.spans) > 1:  # back to what it was doing
                lane.begin_span(lane.spans[-2].kind, event.at, lane.spans[-2].label)
            case e.SubtaskHeld():
                lane.begin_span("conflict", event.at)
            case e.WorkLanded():
                self._last_landed = event.subtask_id
                lane.end_span(event.at)
            case e.AiSubTaskStatusChanged("error") | e.AiSubTaskStatusChanged(reason=Reason.DROPPED):
                lane.end_span(event.at)
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled() | e.AttemptChosen():
                lane.end_span(event.at)

    def _verify_event(self, lane: Lane, event: e.Event) -> None:
        """Events mark only the end of each run, so a span gets its label then."""

        def ran(label: str) -> None:
            if lane.current == "verify":
                lane.spans[-1] = Span("verify", label, lane.spans[-1].start)
            lane.begin_span("verify", event.at)

        match event:
            case e.WorkSealed():
                lane.begin_span("verify", event.at)
            case e.VerifyFinished(_, command, passed):
                ran(f"{command} ({'passed' if passed else 'failed'})")
            case e.NewTestsRan():
                ran("its new tests, where they should fail")
            case e.HooksFinished():
                ran("your commit hooks")
            case e.WorkReturned():
                lane.begin_span("permit", event.at)

    def _attempt_event(self, own: Lane, lane: Lane, event: e.Event) -> None:
        """While attempts run in lanes of their own, the subtask's `own` lane is empty."""
        under_way = self._attempt_lanes.setdefault(event.subtask_id, set())
        match event:
            case e.SubtaskAssigned():
                under_way.add(lane.id)
                own.end_span(event.at)
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                under_way.discard(lane.id)
                if not under_way:
                    own.begin_span("choice", event.at)

    def _agent_event(self, lane: Lane, event: e.AgentEvent) -> None:
        match event:
            case e.AgentStarted():
                self._outside_agents[lane.id] = event.outside_agent
            case e.PromptTurnStarted():
                lane.begin_span("setup", event.at, self._outside_agents[lane.id])
            case e.AgentSessionOpened() | e.AiToolCallCompleted() if name := self._outside_agents.get(lane.id):
                lane.begin_span("model", event.at, name)
            case e.PromptTurnEnded() | e.QuestionAnswered():
                lane.begin_span("permit", event.at)
            case e.ModelCallStarted():
                lane.begin_span("model", event.at, event.model)
            case e.ModelCallEnded() if name := self._outside_agents.get(lane.id):
                if lane.current == "model":  # otherwise the agent has already begun a tool call
                    lane.begin_span("model", event.at, name)
            case e.LimitWaitStarted():
                lane.begin_span("limit", event.at, event.provider)
            case e.ModelCallEnded() if event.retry_at:
                lane.begin_span("retry", event.at, spaced(event.failure or ""))
            case e.ModelCallEnded() if lane.id in self._without_worktree:
                lane.begin_span("setup", event.at)
            case e.WorktreeOpened():
                self._without_worktree.discard(lane.id)
                if lane.current == "setup" and not lane.spans[-1].label:
                    lane.begin_span("permit", event.at)
            case e.AiToolCallStarted():
                subject = event.arguments.get("command") or event.arguments.get("path") or ""
                lane.begin_span("tool", event.at, f"{event.tool} {subject}"[:120].strip())
            case e.AiApprovalRequired():
                lane.begin_span("approval", event.at)
            case e.QuestionAsked():
                lane.begin_span("question", event.at)
            case e.AgentSuspended("budget"):
                lane.begin_span("budget", event.at)
            case e.AiApprovalResolved() if event.subtask_id is None:
                lane.end_span(event.at)
            case e.ModelCallEnded() | e.AiToolCallCompleted() | e.AiApprovalResolved() | e.BackoffEnded():
                lane.begin_span("permit", event.at)
            case e.AgentFinished() | e.ReviewEnded():
                lane.end_span(event.at)

    def _merger_event(self, event: e.Event) -> None:
        if isinstance(event, e.CaseOpened | e.MergerFinished | e.PlanReopened):
            self._trial = None
        match event:
            case e.MergeRequested() | e.AiConflictResolved() | e.ReviewProposed():
                self._work_arrived = event.at
            case e.WorkLanded(step) | e.CaseOpened(step=str(step)):
                self._merger_did("merge", event.subtask_id or step, event)
            case e.TreeBuilt():
                self._merger_did("merge", "a trial", event)
            case e.CheckRequested():
                self._merger_free = event.at
                self._lane(MERGER.name, event).begin_span("check", event.at)
            case e.BlameTrialStarted():
                self._trial = event
                self._lane(MERGER.name, event).begin_span("check", event.at, self.blame)
            case e.CheckFinished():
                subject = self.blame if self._trial and self._trial.commit == event.commit else event.command
                self._merger_did("check", f"{subject} ({'passed' if event.passed else 'failed'})", event)
            case e.MergerFinished() | e.MergerWaiting() if MERGER.name in self.lanes:
                self._lane(MERGER.name, event).end_span(event.at)

    def _merger_did(self, kind: WorkKind, label: str, event: e.Event) -> None:
        lane = self._lane(MERGER.name, event)
        if lane.current:
            lane.spans.pop()  # replace the open span with the finished step
        start = self._merger_free if kind == "check" else max(self._merger_free, self._work_arrived)
        lane.spans.append(Span(kind, label, min(start, event.at), event.at))
        self._merger_free = event.at
