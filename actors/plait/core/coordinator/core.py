"""The Coordinator takes one plan from its request to its summary.

The Coordinator calls no other actor. It stores an event, such as `SubtaskAssigned` or `MergeRequested`, and later folds
the events that the Subtask or the Merger stores in reply. On each `Tick`, `_advance` tries the rules in a fixed order
and returns the events of the first that has any: approvals, planning, statuses, replanning, merges and starts, and then
the ending. The shell ticks again after each commit, so every rule sees a state that the earlier rules have settled.
When no rule has anything to do, `_stalled_on` says whether the plan is paused.

A cancel or a fatal failure stores `PlanStopping`, after which `_wind_down` replaces `_advance`. Either way, the
Coordinator completes a plan that has run subtasks only when all of them have ended and the Merger has finished. So no
actor is still working after that `AiCompleted`, and a resume or an amendment can safely reopen the plan. The same
holds after the Merger's verdict, which is when the summariser may reopen the plan to send work back.
"""

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import PLANNER, POOL, REPLANNER, Address
from plait.core.coordinator import amendments, consent, rework, schedule
from plait.core.coordinator.approvals import PlanApprovals
from plait.core.coordinator.choosing import Choosing
from plait.core.coordinator.hosts import HostDecisions
from plait.core.coordinator.planner import Planner
from plait.core.coordinator.planning import Planning
from plait.core.coordinator.reader import Reader
from plait.core.coordinator.replanning import Replanning
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.coordinator.summariser import Summariser
from plait.core.coordinator.summary import Summary, quoted
from plait.core.coordinator.waits import Pause, Waits
from plait.core.messages import (
    ActorCommand,
    Amend,
    Done,
    Input,
    OpenAccount,
    Reopen,
    Send,
    SetBudget,
    Started,
    Tick,
)
from plait.core.plan import machines
from plait.core.plan.branches import SubtaskBranches
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Accept, Answer, Approve, Cancel, Deny, Drop, Edit, Pick, Redo, Revise, Tell
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.values import PlanStatus, Wait


class Coordinator:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.context = context
        self.planning = Planning(context)
        self.waits = Waits(context)
        self.subtasks, self.branches = SubtaskTable(context.base), SubtaskBranches()
        self.summary = Summary(self.subtasks, context.earlier_work)
        self.summariser = Summariser(context, self.subtasks, self.summary)
        self.choosing = Choosing(context, self.subtasks)
        self.replanning = Replanning(context, self.subtasks, self.planning)
        self.status: PlanStatus = "planning"
        self.last_live_status: PlanStatus = "planning"
        self.pause, self.approvals = Pause(), PlanApprovals(context)
        self.hosts = HostDecisions(context, self.approvals)
        self.conflicts: dict[str, e.ConflictItem] = {}  # the open ones
        self.completions = 0
        self.completed: e.AiCompleted | None = None
        self._reset_ending()

    def _reset_ending(self) -> None:
        self.stopping: e.PlanStopping | None = None
        self.merge_reported = False
        self.check_requested = False
        self.verdict: e.MergerFinished | None = None
        self.merge_failure: e.MergeFailed | None = None

    @property
    def finished(self) -> bool:
        return self.completed is not None

    @property
    def _planner(self) -> Planner:
        """The planner that can be working now: the first planner until it is released, and then the replanner."""
        return (self.replanning if self.planning.planner.released else self.planning).planner

    @property
    def _reader(self) -> Reader:
        """The agent that can be working now, apart from the judge."""
        return self.summariser if self._is_summary_due else self._planner

    def apply(self, event: e.Event) -> None:
        self.subtasks.apply(event, self.stopping)
        self.replanning.apply(event, self.stopping)
        for part in (self.waits, self.pause, self.approvals, self.hosts, self.branches, self.summary, self.planning):
            part.apply(event)
        self.summariser.apply(event)
        self.choosing.apply(event)
        match event:
            case e.PlanStatusChanged(status):
                self.status, self.merge_reported = machines.plan_after(self.status, status), False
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
                self.last_live_status, self.status = self.status, machines.plan_after(self.status, status)
                self.completed = event
                self.completions += 1
            case e.PlanReopened(status, crashed):
                self.status, self.completed = machines.plan_after(self.status, status), None
                if not crashed:
                    self._reset_ending()

    def decide(self, message: Input, now: float) -> list[e.Event]:
        events = self._decide(message, now)
        self.subtasks.require_legal(events, self.stopping)
        return events

    def _decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Tick() if self.stopping and not self.completed and self.planning.stage != "answered":
                return self._wind_down(self.stopping)
            case Tick() if not self.completed:
                return self._advance(now) or self.pause.update(self._stalled_on())
            case _ if isinstance(message, ActorCommand):
                return self._handle(message)
            case _ if self.completed:
                return []
            case Done(fx.TryHosts() | fx.OpenHost() as effect, result):
                return self.hosts.heard(effect, result)
            case Started():
                return [*self.choosing.decide(message, now), *self._reader.decide(message, now)]
            case _ if self.choosing.expects(message):
                return self.choosing.decide(message, now)
            case Done(fx.CrossCheck()):  # the choice no longer needs it
                return []
            case Done(fx.ReleaseWorktree(self.summariser.agent.address)):  # the plan may have been reopened meanwhile
                return self.summariser.decide(message, now)
        return self._reader.decide(message, now)

    def owed(self) -> list[fx.Effect]:
        if self.completed:
            return []
        context, terms = self.context, self.waits.terms
        limits = terms.budget, context.settings.limits, context.charged, terms.max_cost, terms.default_budget
        effects: list[fx.Effect] = [
            Send(POOL, OpenAccount(terms.seq, context.conversation_id, *limits, context.work_run))
        ]
        effects += [*self.planning.planner.owed(), *self.replanning.planner.owed(), *self.choosing.judge.owed()]
        if not self.stopping:
            effects += self.hosts.owed()
            if self._choice_can_go_on:
                effects += self.choosing.owed()
        if self._is_summary_due:
            effects += self.summariser.diff_to_read()
        return [*effects, *self.summariser.owed()]

    @property
    def _choice_can_go_on(self) -> bool:
        """Whether a choice among attempts is under way. It may run their code, so it waits for the user's consent."""
        return self.choosing.is_busy and not self._missing_consent()

    @property
    def _is_summary_due(self) -> bool:
        """Whether a checked result waits for the summariser. Only a plan that a model made has one."""
        is_checked = bool(self.verdict and not (self.verdict.reason or self.stopping))
        has_one = self.planning.source == "planner" and bool(self.context.model("").name)
        return is_checked and has_one and not self.summariser.is_done

    # The plan's course

    def _advance(self, now: float) -> list[e.Event]:
        context, subtasks = self.context, self.subtasks
        if failure := self.merge_failure:
            return [e.PlanStopping(failure.reason, failure.detail)]
        lacking = self._missing_consent()
        if events := self.approvals.cancel(*(each.subject for each in lacking), *self.hosts.subjects):
            return events
        if events := self.hosts.advance():
            return events
        if lacking and (events := self.approvals.ask(*lacking[0])):
            return events
        if self.status == "planning":
            return [] if lacking else self.planning.advance(now) or self._leave_planning()
        if events := self.choosing.advance(now):
            return events
        undecided = self.replanning.undecided
        statuses = rework.restorations(subtasks, stopping=False) or schedule.statuses(subtasks, False, undecided)
        if events := statuses or self.replanning.advance(now):
            return events
        if lacking:
            return []
        starts = [] if undecided or self.replanning.unaccepted else schedule.starts(subtasks, context, self._waits_of)
        if events := schedule.merges(subtasks, context) + starts:
            return events
        if self._is_summary_due:
            return self.summariser.advance(now)
        return self._conclude() if self._all_have_ended else []

    def _missing_consent(self) -> list[consent.Consent]:
        specs = () if self.status == "planning" or self.check_requested else (each.spec for each in self.subtasks)
        return [
            each for each in consent.needed(self.context, specs) if self.approvals.status(each.subject) != "approved"
        ]

    @property
    def _all_have_ended(self) -> bool:
        agents = self._planner, self.summariser, self.choosing.judge
        return all(each.released for each in agents) and all(subtask.ended for subtask in self.subtasks)

    def _leave_planning(self) -> list[e.Event]:
        planning = self.planning
        if not planning.planner.released or planning.stage not in ("accepted", "answered"):
            return []
        if planning.stage == "answered":
            return [self._message(planning.answer), e.AiCompleted("done", summary=quoted(planning.answer))]
        return [e.AiCompleted("done") if self.context.dry_run else e.PlanStatusChanged("executing")]

    def _conclude(self) -> list[e.Event]:
        if not (done := [subtask.spec.id for subtask in self.subtasks if subtask.status == "done"]):
            return [e.PlanStopping(Reason.ALL_SUBTASKS_FAILED)]
        if self.status == "executing":
            return [e.PlanStatusChanged("merging")]
        unsettled = (id for id in reversed(done) if not self.subtasks.is_settled(id))
        if not self.merge_reported:
            can_land = not self.subtasks.blocked().issuperset(unsettled)
            return [] if can_land else [e.AiMergeCompleted(self.summary.reports(), tuple(self.conflicts.values()))]
        if not self.check_requested:
            return [] if any(unsettled) else [*rework.repairs(self.subtasks, self.context), e.CheckRequested()]
        if self.verdict is None:
            return []
        if self.verdict.missed:
            return [e.PlanReopened("executing"), *rework.fix_missed_failure(self.subtasks, self.context, self.verdict)]
        if self.verdict.reason:
            return self._complete(self.verdict, e.PlanStopping(self.verdict.reason, self.verdict.detail))
        if sent_back := self.summariser.send_back():
            return [e.PlanReopened("executing"), *sent_back]
        gaps: list[e.Event] = [gap for gap in self.summariser.findings() if gap.finding not in self.summary.findings]
        return gaps or self._complete(self.verdict, None)

    def _wind_down(self, stopping: e.PlanStopping) -> list[e.Event]:
        reason, subtasks = stopping.reason, self.subtasks
        if events := self.choosing.stop(reason):
            return events
        events = self._planner.agent.stop(reason) + self.summariser.agent.stop(reason) + self.pause.end()
        events += self.approvals.cancel() + rework.restorations(subtasks, stopping=True)
        events += schedule.statuses(subtasks, stopping=True)
        if events := events or [event for subtask in subtasks for event in schedule.stop(subtask, reason)]:
            return events
        return self._complete(self.verdict, stopping) if self.verdict and self._all_have_ended else []

    def _complete(self, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> list[e.Event]:
        story, unread = ("", None) if ending else (self.summariser.story, self.summariser.failure)
        text = self.summary.compose(story, unread, verdict, ending)
        message = self._message(text)
        if ending:
            return [message, e.AiCompleted("error", ending.reason, ending.detail, text)]
        # If any subtask is missing from the result, keep every branch: the user may want to combine them by hand.
        is_whole = not any(subtask.reason for subtask in self.subtasks)
        redundant = self.branches.redundant(self.subtasks.branch) if is_whole else {}
        return [message, e.AiCompleted("done", summary=text, redundant=redundant)]

    def _message(self, text: str) -> e.Event:
        return e.MessageAdded(f"{self.context.plan_id}-summary{self.completions + 1}", "assistant", text)

    def _stalled_on(self) -> tuple[Wait, ...]:
        """What the plan waits for, or nothing if any part of it can still move."""
        if self.hosts.owed() or self._choice_can_go_on:
            return ()
        parts: list[Wait | None]  # what each part of the plan waits for, or None if it can move
        if self.status == "planning" and self.approvals.pending:
            parts = []
        elif self.status == "planning":
            parts = ["plan" if self.planning.waits_to_be_accepted else self.waits.of_agent(PLANNER)]
        else:
            active = [subtask for subtask in self.subtasks if subtask.active]
            parts = [None if subtask.stopping else wait for subtask in active for wait in self._waits_of(subtask)]
            if not self._planner.released:
                parts.append(self.waits.of_agent(REPLANNER))
            if self.replanning.proposed:
                parts.append("plan")
            unlanded = not all(map(self.subtasks.has_landed, self.subtasks.branch.work))
            if unlanded or self.waits.reviewers or (self.check_requested and not self.verdict):
                parts += self.waits.of_merger() or [None]
        if self.approvals.pending:
            parts.append("approval")
        return tuple(sorted({part for part in parts if part})) if all(parts) else ()

    def _waits_of(self, subtask: SubtaskState) -> list[Wait | None]:
        """What each of the subtask's active attempts waits for, or None if the attempt may be working."""
        agents = (each.address for each in subtask.active)
        return [self.waits.of_agent(agent, lacks_hosts=agent in self.hosts.waiting) for agent in agents]

    # Commands

    def _handle(self, command: ActorCommand) -> list[e.Event]:
        match command:
            case Reopen():
                return self._reopen(command)
            case Amend():
                return self._amend(command)
            case Answer():
                return self._planner.agent.questions.answer(command)
            case Tell(id, text):
                if not text.strip():
                    raise UsageError(f"The guidance is empty. Say what {id} should do.")
                if not self._subtask(id).spec.needs_model:
                    raise PlaitError(f"Subtask {id} has no agent, so nobody would hear it.")
                if self._subtask(id).status == "done":
                    redo = f"`plait redo --plan {self.context.plan_id} {id} TEXT`"
                    raise PlaitError(f"Subtask {id} is done. Once the plan has ended, have it done again with {redo}.")
                return schedule.tell(self._subtask(id), text)
            case _ if self.completed:
                way_on = " `plait resume` takes it up again." if self.status == "error" else ""
                raise PlaitError(f"Plan {self.context.plan_id} has already ended ({self.status}).{way_on}")
            case SetBudget():
                return [self.waits.changed_terms(command)]
            case Cancel(subtask_id=str(id)):
                if self._subtask(id).ended:
                    raise PlaitError(f"Subtask {id} has already ended.")
                self._refuse_if_unaccepted()
                return schedule.stop(self._subtask(id), Reason.CANCELLED)
            case Cancel() if self.stopping:
                return []
            case Cancel():
                return [e.PlanStopping(Reason.CANCELLED)]
            case Accept() | Revise():
                self._refuse_if_stopping()
                return (self.replanning if self.replanning.unaccepted else self.planning).handle(command)
            case Approve() | Deny():
                return self.approvals.resolve(command)
        raise AssertionError(f"{type(command).__name__} is not for the Coordinator")

    def _reopen(self, reopen: Reopen) -> list[e.Event]:
        for id in reopen.only or ():
            self._subtask(id)  # raises for an unknown id
        if self.planning.stage != "accepted":  # a draft is always reopened whole, to be accepted or edited
            reopen = replace(reopen, only=None)
        completed, revived = self.completed, schedule.revive(self.subtasks, reopen)
        if completed is None:
            return self._carry_on(self.status, revived, reopen.recheck)
        if completed.reason == Reason.CRASHED:
            status = self.last_live_status
            return [e.PlanReopened(status, crashed=True), *self._carry_on(status, revived, reopen.recheck)]
        if not revived and (completed.status == "done" or completed.reason == Reason.ALL_SUBTASKS_FAILED):
            return []
        return [*self._reopened(), *revived]

    def _reopened(self) -> list[e.Event]:
        """The events that take the plan back from its end, or from merging. None of its actors may be running."""
        if self.planning.stage != "accepted":
            return [e.PlanReopened("planning"), *self.planning.carry_on()]
        return [*self.pause.end(), *self.summariser.agent.stop(Reason.CANCELLED), e.PlanReopened("executing")]

    def _carry_on(self, status: PlanStatus, revived: list[e.Event], recheck: bool) -> list[e.Event]:
        """Resumes an interrupted plan where it was. New work or a changed check takes it back from merging."""
        if self.stopping:
            return []  # the stop must reach its end first
        if status == "merging" and (revived or (recheck and self.verdict)):
            return [*self._reopened(), *revived]
        return [*self.pause.end(), *revived]

    def _amend(self, amend: Amend) -> list[e.Event]:
        plan_id, subtasks, running = self.context.plan_id, self.subtasks, amend.running
        if self.completed and self.completed.reason == Reason.CRASHED:
            raise PlaitError(f"Plan {plan_id} has crashed. Carry on with `plait resume {plan_id}` first.")
        if not self.completed:
            self._refuse_if_stopping()
        if self.planning.stage == "answered":
            raise PlaitError(f"Plan {plan_id} was only a question, so it has no subtasks to change.")
        if self.planning.stage not in ("proposed", "accepted"):
            way_on = "Try again" if running else f"Carry on with `plait resume {plan_id}`, and try again"
            raise PlaitError(f"Plan {plan_id} is with its planner. {way_on} once its subtasks are shown.")
        if not isinstance(amend.change, Edit):
            self._refuse_if_unaccepted()
        if running and (self.completed or self.check_requested):  # a verdict on the old plan could still arrive
            raise PlaitError(f"Plan {plan_id} is checking its result. Let it end, or stop it with `plait cancel`.")
        match amend.change:
            case Edit(plan):
                events = amendments.edit(subtasks, plan, self.context, running=running)
            case Drop(id):
                events = amendments.drop(subtasks, self._subtask(id), running=running)
            case Redo(id, text):
                events = amendments.redo(subtasks, self._subtask(id), text.strip(), running=running)
            case Pick(id, attempt):
                events = amendments.pick(subtasks, self._subtask(id), attempt, running=running)
        if not events or not (self.completed or self.status == "merging"):
            return events
        return [e.PlanStatusChanged("executing"), *events] if running else [*self._reopened(), *events]

    def _refuse_if_stopping(self) -> None:
        if self.stopping or self.merge_failure:
            raise PlaitError(f"Plan {self.context.plan_id} is stopping. Try again once it has ended.")

    def _refuse_if_unaccepted(self) -> None:
        if self.planning.stage != "accepted":
            raise PlaitError(
                f"Plan {self.context.plan_id} is not accepted yet, so nothing of it has run. "
                "Change it with `plait revise` or `plait edit`."
            )

    def _subtask(self, id: str) -> SubtaskState:
        if id not in self.subtasks.by_id:
            known = ", ".join(self.subtasks.by_id) or "none yet"
            raise UsageError(f"Plan {self.context.plan_id} has no subtask {id!r}. Its subtasks: {known}.")
        return self.subtasks.by_id[id]
