"""One plan from its request to its summary."""

from plait.core import effects as fx
from plait.core.addresses import COORDINATOR, PLANNER, POOL, SUMMARY, Address
from plait.core.agent.loop import Agent
from plait.core.coordinator import schedule
from plait.core.coordinator.planning import Planning
from plait.core.coordinator.subtasks import SubtaskState, SubtaskTable
from plait.core.coordinator.summary import Summary
from plait.core.coordinator.waits import Waits
from plait.core.messages import ActorCommand, Input, OpenAccount, OverBudget, Reopen, Send, SetBudget, Stop, Tick
from plait.core.plan.branches import SubtaskBranches
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny, Tell
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.values import PlanStatus, Wait


class Coordinator:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.context = context
        self.planning = Planning(context)
        self.summariser = Agent(SUMMARY, "summary", context)
        self.waits = Waits(context.epoch, context.settings.budget)
        self.subtasks, self.branches = SubtaskTable(context.base), SubtaskBranches()
        self.summary = Summary(context, self.subtasks)
        self.created: e.AiPlanCreated | None = None
        self.status: PlanStatus = "planning"
        self.last_live_status: PlanStatus = "planning"
        self.paused: tuple[Wait, ...] = ()
        self.last_decision = self.paused_after = 0
        self.consent: str | None = None  # the status of the approval to work in the project folder
        self.consents_asked = 0
        self.conflicts: dict[str, e.ConflictItem] = {}  # the open ones
        self.completions = 0
        self.completed: e.AiCompleted | None = None
        self._forget_the_ending()

    def _forget_the_ending(self) -> None:
        self.stopping: e.PlanStopping | None = None
        self.merge_reported = False
        self.check_requested = False
        self.verdict: e.MergerFinished | None = None
        self.merge_failure: e.MergeFailed | None = None
        self.summary_begun = False

    @property
    def finished(self) -> bool:
        return self.completed is not None

    def apply(self, event: e.Event) -> None:
        self.waits.apply(event)
        self.subtasks.apply(event, self.stopping)
        self.branches.apply(event)
        self.summary.apply(event)
        if type(event) in e.DECISIONS:
            self.last_decision = event.seq
        match event:
            case e.AgentEvent(agent="planner") | e.PlanRejected():
                self.planning.apply(event)
            case e.AgentEvent(agent="summary"):
                self.summariser.apply(event)
                self.summary_begun = True
            case e.AiApprovalRequired(agent="coordinator"):
                self.consent, self.consents_asked = "pending", self.consents_asked + 1
            case e.AiApprovalResolved(agent="coordinator"):
                self.consent = "approved" if event.status == "approved" else None
            case e.AiPlanCreated():
                self.created = event
            case e.PlanStatusChanged(status):
                self.status = status
            case e.AiPlanPaused(waiting_for, seen):
                self.paused, self.paused_after = waiting_for, seen
            case e.AiPlanResumed():
                self.paused = ()
            case e.AiConflictDetected(id):
                self.conflicts[id] = e.ConflictItem(id, event.file_path, event.subtask_a, event.subtask_b)
            case e.AiConflictResolved(id):
                del self.conflicts[id]
            case e.AiMergeCompleted():
                self.merge_reported = True
            case e.CheckRequested():
                self.check_requested = True
            case e.MergeFailed():
                self.merge_failure = event
            case e.MergerFinished():
                self.verdict = event
            case e.PlanStopping():
                self.stopping = event
            case e.AiCompleted(status):
                self.last_live_status, self.status, self.completed, self.paused = self.status, status, event, ()
                self.completions += 1
            case e.PlanReopened(status, crashed):
                self.status, self.completed = status, None
                if not crashed:
                    self._forget_the_ending()

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Tick() if not self.completed:
                return self._wind_down(self.stopping) if self.stopping else self._advance(now) or self._pause()
            case _ if isinstance(message, ActorCommand):
                return self._handle(message)
            case _ if self.completed:
                return []
            case OverBudget(self.summariser.address, self.summariser.state.budget.version):
                return self.summariser.stop("budget")  # a summary is not worth a pause
        return (self.summariser if self.summary_begun else self.planning).decide(message, now)

    def owed(self) -> list[fx.Effect]:
        if self.completed:
            return []
        context, settings, waits = self.context, self.context.settings, self.waits
        terms = context.conversation_id, waits.budget, settings.limits, context.charged, settings.max_cost
        effects = [Send(POOL, OpenAccount(waits.budget_version, *terms)), *self.planning.owed()]
        if self.summary_begun:
            effects += [*self.summariser.budget_request(), *self.summariser.owed()]
        return effects

    # The plan's course

    def _advance(self, now: float) -> list[e.Event]:
        context, subtasks = self.context, self.subtasks
        if failure := self.merge_failure:
            return [e.PlanStopping(failure.reason, failure.detail)]
        if context.obstacle and self.consent != "approved":
            return self._ask_to_work_in_place()
        if self.created is None:
            return self.planning.advance(now)
        if self.status == "planning":
            onwards = e.AiCompleted("done") if context.dry_run else e.PlanStatusChanged("executing")
            return [onwards] if self.planning.released else []
        if events := schedule.statuses(subtasks, stopping=False):
            return events
        if events := schedule.merges(subtasks, context) + schedule.starts(subtasks, context, self.waits):
            return events
        return self._conclude(self.created, now) if all(subtask.ended for subtask in subtasks) else []

    def _conclude(self, created: e.AiPlanCreated, now: float) -> list[e.Event]:
        done = [subtask for subtask in self.subtasks if subtask.status == "done"]
        if not done:
            return [e.PlanStopping("all_subtasks_failed")]
        if self.status == "executing":
            return [e.PlanStatusChanged("merging")]
        if not self.merge_reported:
            settled = all(subtask.landed is not None or subtask.held for subtask in done)
            return [e.AiMergeCompleted(self.summary.reports(), tuple(self.conflicts.values()))] if settled else []
        if not self.check_requested:
            return [e.CheckRequested()] if all(subtask.landed is not None for subtask in done) else []
        if self.verdict is None:
            return []
        if self.verdict.reason:
            return self._complete(self.verdict, e.PlanStopping(self.verdict.reason, self.verdict.detail))
        if created.source == "planner" and not self.summary_begun:
            return [self.summary.opening(self.verdict)]
        if self.summariser.state.at_work:
            return self.summariser.decide(Tick(), now)
        return self._complete(self.verdict, None)

    def _wind_down(self, stopping: e.PlanStopping) -> list[e.Event]:
        reason, subtasks = stopping.reason, self.subtasks
        events = self.planning.agent.stop(reason) + self.summariser.stop(reason) + self._end_pause()
        if self.consent == "pending":
            events.append(e.AiApprovalResolved(self._consent_id, "cancelled", agent=COORDINATOR.name))
        events += schedule.statuses(subtasks, stopping=True)
        if events := events or [event for subtask in subtasks for event in schedule.stop(subtask, reason)]:
            return events
        joined = self.planning.released and all(subtask.ended for subtask in subtasks)
        return self._complete(self.verdict, stopping) if self.verdict and joined else []

    def _complete(self, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> list[e.Event]:
        told = self.summariser.state.outcome
        story = told.answer.strip() if told and self.summary_begun and not told.reason else ""
        text = self.summary.compose(story, verdict, ending)
        message = e.MessageAdded(f"{self.context.plan_id}-summary{self.completions + 1}", "assistant", text)
        if ending:
            return [message, e.AiCompleted("error", ending.reason, ending.detail, text)]
        # A retry of what failed may rebuild the plan branch from the other subtasks' commits.
        redundant = {} if any(subtask.reason for subtask in self.subtasks) else self.branches.redundant
        return [message, e.AiCompleted("done", summary=text, redundant=redundant)]

    def _ask_to_work_in_place(self) -> list[e.Event]:
        if self.consent is None:
            why = f"{self.context.obstacle} Subtasks would edit the project folder itself, one by one."
            id, where = f"{self.context.plan_id}-a0.{self.consents_asked + 1}", "the project folder"
            return [e.AiApprovalRequired(id, "work_in_place", {}, "high", why, where, agent=COORDINATOR.name)]
        return self._handle(Approve(self._consent_id)) if self.context.settings.yes else []

    @property
    def _consent_id(self) -> str:
        return f"{self.context.plan_id}-a0.{self.consents_asked}"

    # Pauses

    def _pause(self) -> list[e.Event]:
        waiting_for = self._stalled_on()
        if self.paused:
            return self._end_pause() if waiting_for != self.paused or self.last_decision > self.paused_after else []
        return [e.AiPlanPaused(waiting_for, self.last_decision)] if waiting_for else []

    def _end_pause(self) -> list[e.Event]:
        return [e.AiPlanResumed(self.paused)] if self.paused else []

    def _stalled_on(self) -> tuple[Wait, ...]:
        """What the plan waits for, or nothing if any part of it can still move."""
        if self.consent == "pending":
            return ("approval",)
        if self.created is None:
            parts = [self.waits.of_agent(PLANNER)]
        else:
            active = [subtask for subtask in self.subtasks if subtask.active]
            parts = [None if s.stopping else self.waits.of_agent(Address.subtask(s.spec.id)) for s in active]
            unlanded = any(subtask.merge_requested and subtask.landed is None for subtask in self.subtasks)
            if unlanded or (self.check_requested and not self.verdict):
                parts += self.waits.of_merger() or [None]
        return tuple(sorted({part for part in parts if part})) if all(parts) else ()

    # Commands

    def _handle(self, command: ActorCommand) -> list[e.Event]:
        match command:
            case Reopen():
                return self._reopen(command)
            case Tell(id, text):
                if self._subtask(id).status == "done" or not self._subtask(id).spec.needs_model:
                    raise PlaitError(f"Subtask {id} is done or has no agent, so nobody would hear it.")
                return [e.SubtaskTold(text, subtask_id=id)]
            case _ if self.completed:
                raise PlaitError(f"Plan {self.context.plan_id} has already ended ({self.status}).")
            case SetBudget(budget):
                return [e.BudgetChanged(budget)]
            case Cancel(subtask_id=str(id)):
                if self._subtask(id).ended:
                    raise PlaitError(f"Subtask {id} has already ended.")
                return schedule.stop(self._subtask(id), "cancelled")
            case Cancel() | Stop() if self.stopping:
                return []
            case Cancel():
                return [e.PlanStopping("cancelled")]
            case Stop(reason):
                return [e.PlanStopping(reason)]
            case Approve(self._consent_id) if self.consent == "pending":
                return [e.AiApprovalResolved(self._consent_id, "approved", agent=COORDINATOR.name)]
            case Deny(self._consent_id) if self.consent == "pending":
                denied = e.AiApprovalResolved(self._consent_id, "denied", agent=COORDINATOR.name)
                return [denied, e.PlanStopping("no_worktree", self.context.obstacle)]
        raise PlaitError("That approval is no longer pending, so nothing was run.")

    def _reopen(self, reopen: Reopen) -> list[e.Event]:
        completed, revived = self.completed, schedule.revive(self.subtasks, reopen.retry)
        if completed is None:
            return self._carry_on(self.status, revived, reopen.recheck)
        if completed.reason == "crashed":
            status = self.last_live_status
            return [e.PlanReopened(status, crashed=True), *self._carry_on(status, revived, reopen.recheck)]
        if not revived and (completed.status == "done" or completed.reason == "all_subtasks_failed"):
            return []
        if self.created is None:
            return [e.PlanReopened("planning"), *self.planning.carry_on()]
        return [e.PlanReopened("executing"), *revived]

    def _carry_on(self, status: PlanStatus, revived: list[e.Event], recheck: bool) -> list[e.Event]:
        """A plan that was interrupted goes on where it was, unless new work or a new check takes it back a step."""
        if self.stopping:
            return []  # the stop must reach its end first
        if status == "merging" and (revived or (recheck and self.verdict)):
            return [*self._end_pause(), *self.summariser.stop("cancelled"), e.PlanReopened("executing"), *revived]
        return [*self._end_pause(), *revived]

    def _subtask(self, id: str) -> SubtaskState:
        if id not in self.subtasks.by_id:
            known = ", ".join(self.subtasks.by_id) or "none yet"
            raise UsageError(f"Plan {self.context.plan_id} has no subtask {id!r}. Its subtasks: {known}.")
        return self.subtasks.by_id[id]
