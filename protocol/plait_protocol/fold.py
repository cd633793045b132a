"""Folds events into records, one event at a time. Plait and its subscribers use the same fold."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from msgspec import convert
from msgspec.structs import asdict, replace

from plait_protocol import events as e
from plait_protocol.attempts import fold_attempts
from plait_protocol.branch import PlanBranch, withdrawn_by
from plait_protocol.codes import Reason
from plait_protocol.conflicts import ConflictFold
from plait_protocol.findings import Findings
from plait_protocol.graph import PlanGraph
from plait_protocol.records import (
    ApprovalRecord,
    Conversation,
    LimitWait,
    MessageRecord,
    PlanRecord,
    QuestionRecord,
    Report,
    SubtaskRecord,
    Tokens,
    ToolExecution,
    Trace,
)
from plait_protocol.settings import Settings
from plait_protocol.spending import Spending
from plait_protocol.values import SubtaskSpec

R = TypeVar("R")

_AS_PLANNED = ("deps", "files", "run", "tools", "verify", "agent", "best_of")


def plan_branch(plan_id: str) -> str:
    return f"plan/{plan_id}"


def refusal(machine: str, why: str) -> str:
    return f"The worker {machine} is refused: {why}"


def _record(kind: type[R], event: e.Event, **others: Any) -> R:
    """A new record, created at the event's time. It takes each field that the event has under the same name."""
    return convert(asdict(event) | {"created_at": event.at} | others, kind)


class PlanFold:
    """Keeps one plan's report up to date."""

    def __init__(self, opened: e.PlanOpened) -> None:
        plan_id = opened.plan_id or ""
        branch = plan_branch(plan_id) if opened.base else None
        beneath, settled = (work.base, work.settled) if (work := opened.earlier_work) else (None, ())
        plan = _record(PlanRecord, opened, id=plan_id, earlier_base=beneath, branch=branch, commit=opened.base)
        self.opened = opened
        self.report = Report(plan=plan, settled_earlier=settled, tokens=Tokens(), seq=opened.seq)
        self.graph, self.branch, self._findings = PlanGraph(), PlanBranch(opened.base), Findings()
        self.taken_up = e.PlanTakenUp(Settings())  # the latest
        self.settings = Settings()  # with the budget as it now is
        self.conditions_since = 0  # the seq of the latest resume that changed what a check may see or reach
        self.stopping = False  # a stop has begun, and has not reached its end
        self.spending = Spending(self.report.tokens)
        self._last_decision = 0
        self._unaccepted = False  # the latest proposal is not accepted, though a plan that has ended may not show it
        self._subtasks: dict[str | None, SubtaskRecord] = {}
        self._conflicts = ConflictFold(self.report.conflicts)
        self._approvals: dict[str, ApprovalRecord] = {}

    def apply(self, event: e.Event) -> None:
        self.report.seq = event.seq
        if type(event) in e.DECISIONS:
            self._last_decision, self.report.paused = event.seq, False
        self.spending.apply(event)
        self._limit_event(event)
        self._conflicts.apply(event)
        if isinstance(event, e.AgentEvent):
            self._agent_event(event)
        else:
            self._other_event(event)
        if subtask := self._subtasks.get(event.subtask_id):
            fold_attempts(subtask, event)

    def _other_event(self, event: e.Event) -> None:
        if (graph := self.graph.after(event)) is not self.graph:
            self.graph = graph
            self._list_subtasks(event.at)
        if event.subtask_id in self._subtasks:
            self._subtask_event(self._subtasks[event.subtask_id], event)
        self._branch_event(event)
        self._plan_event(event)
        self._proposal_event(event)
        self._cluster_event(event)
        if self._findings.apply(event):
            self.report.findings = list(self._findings)

    def _branch_event(self, event: e.Event) -> None:
        self.branch.apply(event)
        if isinstance(event, e.AiCompleted) and event.reason != Reason.CRASHED:  # displaced work has not landed again
            for each in self.report.subtasks:
                each.merged = self.branch.landing(each.id) is not None
        for id in (event.subtask_id,) if isinstance(event, e.WorkLanded) else withdrawn_by(event):
            if subtask := self._subtasks.get(id):
                subtask.merged = self.branch.is_merged(subtask.id)

    def _plan_event(self, event: e.Event) -> None:
        plan = self.report.plan
        match event:
            case e.PlanTakenUp(settings=settings):
                if self.taken_up.seq and settings.check_conditions != self.settings.check_conditions:
                    self.conditions_since = event.seq
                self.taken_up, self.settings, plan.check_command = event, settings, settings.check or ""
                plan.strict = settings.strict
            case e.BudgetChanged(budget):
                self.settings = replace(self.settings, budget=budget, max_cost=self.report.tokens.max_cost)
            case e.AiPlanCreated(why=why) if why:
                plan.warnings += (why,)
            case e.PlanStopping():
                self.stopping = True
            case e.PlanStatusChanged(status):
                plan.status = status
            case e.AiPlanPaused(waiting_for, seen):
                plan.waiting_for, self.report.paused = waiting_for, seen >= self._last_decision
            case e.AiPlanResumed():
                plan.waiting_for, self.report.paused = (), False
            case e.PlanReopened(status, crashed):
                plan.status, plan.reason, plan.detail, plan.summary = status, None, "", ""
                plan.applied, plan.completed_at = None, None
                if not crashed:  # after a crash the Merger's verdict stands, and no check runs again
                    plan.check = "not_run"
            case e.MergerFinished():
                plan.commit, plan.check = event.commit, event.check
                if plan.commit == plan.base:  # everything was dropped, and an empty result is not inspected
                    plan.changed_files = ()
            case e.AiCompleted():
                plan.status, plan.reason, plan.detail = event.status, event.reason, event.detail
                plan.summary, plan.waiting_for, plan.completed_at = event.summary, (), event.at
                self.report.paused, self.stopping = False, self.stopping and event.reason == Reason.CRASHED
            case e.CaseOpened(step=None):
                plan.check = "failed"
            case e.ResultInspected(since=None):
                plan.changed_files = event.changed_files
            case e.PlanApplied(commit, unchecked):
                plan.applied, plan.applied_unchecked = commit, unchecked
            case e.PlanPushed(url=url):
                plan.pull_request = url
            case e.WorkLanded():
                plan.commit, plan.check = event.commit, "not_run"
            case e.BranchMoved(commit):  # after a drop, the branch may move backwards
                plan.commit = commit

    def _proposal_event(self, event: e.Event) -> None:
        plan = self.report.plan
        match event:
            case e.PlanProposed(note):
                plan.proposed, plan.answer, self._unaccepted = True, note, True
            case e.AiCompleted() if any(subtask.started_at for subtask in self.report.subtasks):
                plan.proposed = False  # of a plan that has ended, it would say that nothing has run
            case e.PlanReopened():
                plan.proposed = self._unaccepted
            case e.PlanAccepted() | e.RevisionRequested():
                plan.proposed, plan.answer, self._unaccepted = False, "", False
                plan.waiting_for = tuple(wait for wait in plan.waiting_for if wait != "plan")
            case e.PlanAmended():
                plan.answer = ""  # the planner's note was about the plan before the amendment
            case e.RequestAnswered(text):
                plan.answer, plan.branch = text, None

    def _cluster_event(self, event: e.Event) -> None:
        plan = self.report.plan
        match event:
            case e.PlanTakenUp(settings):
                plan.cluster, plan.cluster_wait = settings.cluster, ""
                for subtask in self.report.subtasks:
                    subtask.machine = "" if subtask.status == "running" else subtask.machine
            case e.CommandPlaced(machine, "check"):
                plan.check_machine = machine
            case e.WorkerRefused(machine, why) if (warning := refusal(machine, why)) not in plan.warnings:
                plan.warnings += (warning,)
            case e.ClusterWaiting(why):
                plan.cluster_wait = why
            case e.ClusterReady() | e.AiCompleted():
                plan.cluster_wait = ""

    def _list_subtasks(self, at: float) -> None:
        self._subtasks = {spec.id: self._subtask_record(spec, at) for spec in self.graph}
        self.report.subtasks = list(self._subtasks.values())
        self.report.plan.subtask_count, self.report.plan.notes = len(self._subtasks), self.graph.notes

    def _subtask_record(self, spec: SubtaskSpec, at: float) -> SubtaskRecord:
        """The subtask's existing record, updated to match `spec`, or else a new record."""
        planned: dict[str, Any] = {name: getattr(spec, name) for name in _AS_PLANNED}
        planned |= {"persona_id": spec.persona, "intent": spec.goal, "layer": self.graph.layers[spec.id]}
        if known := self._subtasks.get(spec.id):
            return replace(known, **planned)
        branch, commit = (spec.id, spec.commit) if spec.commit else (None, None)
        return SubtaskRecord(
            id=spec.id, plan_id=self.report.plan.id, branch=branch, commit=commit, created_at=at, **planned
        )

    def _subtask_event(self, subtask: SubtaskRecord, event: e.Event) -> None:
        match event:
            case e.SubtaskAssigned():
                subtask.branch, subtask.fork, subtask.machine = event.branch, event.fork, ""
            case e.SubtaskStopping():
                subtask.stopping = True
            case e.CommandPlaced(machine):
                subtask.machine = machine
            case e.HostsRefused(hosts):
                subtask.awaited_hosts = hosts
            case e.HostsDecided():
                subtask.awaited_hosts = ()
            case e.AiSubTaskStatusChanged(reason=Reason.DROPPED):
                subtask.reason, subtask.detail = event.reason, event.detail
            case e.AiSubTaskStatusChanged(status):
                subtask.status, subtask.reason, subtask.detail = status, event.reason, event.detail
                subtask.completed_at = event.at if status in ("done", "error") else None
                subtask.stopping &= status == "running"
                subtask.awaited_hosts = ()
                if status == "running":
                    subtask.started_at = event.at
            case e.AiSubFlowCompleted():
                subtask.output, subtask.commit = event.output, event.commit
            case e.WorkRestored(_, branch, fork, commit, output):
                subtask.branch, subtask.fork, subtask.commit, subtask.output = branch, fork, commit, output
            case e.WorkReturned(verify_failed):
                subtask.verify_rounds += verify_failed
            case e.AiSubFlowCancelled():
                subtask.commit = event.commit

    def _agent_event(self, event: e.Event) -> None:
        if isinstance(event, e.ModelCallEnded) and event.warnings:
            self.report.plan.warnings = tuple(dict.fromkeys((*self.report.plan.warnings, *event.warnings)))
        match event:
            case e.ModelCallEnded() if subtask := self._subtasks.get(event.subtask_id):
                subtask.tokens += event.usage.total
                subtask.retrying = event.detail if event.retry_at else ""
            case e.AgentUsageReported() if subtask := self._subtasks.get(event.subtask_id):
                subtask.tokens += event.usage.total
            case e.AgentStarted() if subtask := self._subtasks.get(event.subtask_id):
                subtask.outside_agent = event.outside_agent
            case e.AgentFinished() if subtask := self._subtasks.get(event.subtask_id):
                subtask.retrying = ""
            case e.AiAgentRound() if subtask := self._subtasks.get(event.subtask_id):
                subtask.round, subtask.max_rounds = event.round, event.max_rounds
            case e.AiApprovalRequired():
                approval = _record(ApprovalRecord, event, id=event.approval_id, plan_id=self.report.plan.id)
                self._approvals[approval.id] = approval
                self.report.approvals.append(approval)
            case e.AiApprovalResolved():
                self._approvals[event.approval_id].status = event.status
            case e.QuestionAsked(id):
                self.report.questions.append(_record(QuestionRecord, event, id=id))
            case e.QuestionAnswered(id, answer):
                question = next(question for question in self.report.questions if question.id == id)
                question.status, question.answer = "cancelled" if answer is None else "answered", answer or ""

    def _limit_event(self, event: e.Event) -> None:
        report = self.report
        if isinstance(event, e.LimitWaitStarted | e.BackoffEnded | e.AgentFinished):
            report.limit_waits = [wait for wait in report.limit_waits if wait.agent != event.agent]
        if isinstance(event, e.LimitWaitStarted):
            report.limit_waits.append(_record(LimitWait, event, until=event.retry_at))


def fold_plan(events: Iterable[e.Event]) -> PlanFold:
    """Folds the events of one plan, from its `PlanOpened` on."""
    remaining = iter(events)
    fold = PlanFold(next(event for event in remaining if isinstance(event, e.PlanOpened)))
    for event in remaining:
        fold.apply(event)
    return fold


def fold_trace(events: Iterable[e.Event]) -> Trace:
    """The messages and tool executions among `events`."""
    trace = Trace()
    running: dict[tuple[str | None, str, str], ToolExecution] = {}
    for event in events:
        trace.messages += _messages(event)
        match event:
            case e.AiToolCallStarted():
                execution = _record(ToolExecution, event, id=f"t{event.seq}")
                running[event.plan_id, event.agent, event.call_id] = execution
                trace.tool_executions.append(execution)
            case e.AiToolCallCompleted():
                execution = running.pop((event.plan_id, event.agent, event.call_id))
                execution.result, execution.error, execution.completed_at = event.result, event.error, event.at
                execution.exit_code, execution.aborted = event.exit_code, event.aborted
    return trace


def _messages(event: e.Event) -> list[MessageRecord]:
    def message(id: str, role: Literal["system", "user", "assistant"], content: str) -> MessageRecord:
        return _record(MessageRecord, event, id=id, role=role, content=content)

    match event:
        case e.MessageAdded():
            return [message(event.message_id, event.role, event.content)]
        case e.AgentStarted():
            return [message(f"s{event.seq}", "system", event.system), message(f"m{event.seq}", "user", event.task)]
        case e.AgentTold() | e.FilesShown() if event.text:
            return [message(f"m{event.seq}", "user", event.text)]
        case e.AttemptChosen(attempt, _, why):
            return [message(f"m{event.seq}", "system", f"Attempt {attempt} is chosen. {why}")]
        case e.AgentSpoke(text):
            return [message(f"m{event.seq}", "assistant", text)]
        case e.ModelCallEnded(reply=reply) | e.PromptTurnEnded(reply=reply) if reply and reply.content:
            return [message(f"m{event.seq}", "assistant", reply.content)]
    return []


class Records:
    """The conversations and plans of a whole project."""

    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self.conversations: dict[str, Conversation] = {}
        self._plans: dict[str | None, PlanFold] = {}
        for event in events:
            self.apply(event)

    @property
    def reports(self) -> dict[str, Report]:
        return {fold.report.plan.id: fold.report for fold in self._plans.values()}

    def apply(self, event: e.Event) -> None:
        conversation = self.conversations.get(event.conversation_id)
        match event:
            case e.ConversationCreated(title, conversation_id=id):
                self.conversations[id] = Conversation(id=id, title=title, created_at=event.at)
            case e.ConversationDeleted():
                self.conversations.pop(event.conversation_id, None)
            case e.MessageAdded() if conversation:
                conversation.messages += _messages(event)
            case e.PlanOpened():
                self._plans[event.plan_id] = fold = PlanFold(event)
                if conversation:
                    conversation.plan_ids.append(fold.report.plan.id)
                return
        if event.plan_id in self._plans:
            self._plans[event.plan_id].apply(event)
