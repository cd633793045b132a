"""What each part of a running plan is doing at this moment, which the records alone do not say."""

from plait.cli import describe
from plait.core.addresses import REPLANNER, Address
from plait.core.wording import states
from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.values import SubtaskSpec


class Progress:
    def __init__(self, opened: e.PlanOpened) -> None:
        self.fold = PlanFold(opened)
        self.report = self.fold.report
        self.activity: dict[str, str] = {}  # what each agent is doing, by the agent's name
        self.merger = ""  # what the Merger is doing
        self.opening: set[str | None] = set()  # the subtasks whose worktrees are not ready yet
        self.replanning: tuple[str, ...] = ()  # the failed subtasks that the planner is looking at
        self.searching = False  # the Merger is searching for what broke the check
        self.earlier_specs: dict[str, SubtaskSpec] = {}  # the specs before the last amendment
        self.draft_seq = 0  # the last event that proposed or changed the plan

    @property
    def setup(self) -> str:
        """The command that prepares each worktree on this machine. Empty on a cluster, whose workers run it."""
        plan = self.report.plan
        return (self.fold.settings.setup or "") if plan.branch and not plan.cluster else ""

    def apply(self, event: e.Event) -> None:
        if isinstance(event, e.PlanAmended):
            self.earlier_specs = {subtask.id: subtask.spec for subtask in self.report.subtasks}
        if event.seq > self.report.seq:
            self.fold.apply(event)
        if isinstance(event, e.AgentEvent) and (activity := _agent_activity(event)) is not None:
            self.activity[event.agent] = activity
        self._note(event)
        if (merger := self._merger_activity(event)) is not None:
            self.merger = merger

    def _note(self, event: e.Event) -> None:
        match event:
            case e.AiSubFlowStarted():
                self.opening.add(event.subtask_id)
            case e.WorktreeOpened() | e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.opening.discard(event.subtask_id)
            case e.WorkInspected():
                self.activity[Address.of(event).name] = "verifying"
            case e.WorkReturned():
                self.activity[Address.of(event).name] = "fixing its work"
            case e.PlanProposed() | e.PlanAmended():
                self.draft_seq = event.seq
            case e.ReplanStarted(failed):
                self.replanning = failed
            case e.AgentFinished(agent=REPLANNER.name):
                self.replanning = ()
            case e.BlameTrialStarted():
                self.searching = True
            case e.CaseOpened() | e.MergerFinished() | e.WorkLanded() | e.PlanReopened():
                self.searching = False

    def _merger_activity(self, event: e.Event) -> str | None:
        match event:
            case e.MergeRequested():
                return f"merging {event.subtask_id}"
            case e.AiConflictDetected(conflict_type="file"):
                return f"trying to settle {event.file_path}"
            case e.ReviewRequested() | e.ReviewRejected():
                return "the Reviewer works on a conflict"
            case e.ReviewProposed():
                return "vetting the Reviewer's proposal"
            case e.CaseEscalated():
                return "a conflict waits for you"
            case e.CheckFinished(passed=False, is_verify=False) if self.is_final(event.commit) and not self.searching:
                return "the check failed; running it again, in case it is flaky"
            case e.BlameTrialStarted():
                return f"looking for what broke the check: {states.trial(event)}"
            case e.WorkLanded() | e.CaseClosed() | e.CheckRequested():
                return self._after_a_merge()
            case e.MergerFinished():
                return ""
        return None

    def is_final(self, commit: str | None) -> bool:
        return self.report.plan.status == "merging" and commit == self.report.plan.commit

    def _after_a_merge(self) -> str:
        plan = self.report.plan
        if conflicts := states.open_conflicts(self.report):
            return "a conflict waits for you" if conflicts[0].escalated else "the Reviewer works on a conflict"
        return f"running the check: {plan.check_command}" if plan.status == "merging" and plan.check_command else ""


def _agent_activity(event: e.AgentEvent) -> str | None:
    match event:
        case e.AiToolCallStarted():
            return describe.call(event.tool, event.arguments)
        case e.ModelCallEnded() if event.retry_at:
            return f"{describe.retrying(event)}: {event.detail}"
        case e.LimitWaitStarted():
            return describe.limited(event)
        case e.PromptTurnStarted():
            return "starting its agent"
        case e.AgentSuspended("budget"):
            return "waiting for budget"
        case e.AgentSessionOpened() | e.AgentResumed() | e.AgentFinished() | e.BackoffEnded():
            return ""
    return None
