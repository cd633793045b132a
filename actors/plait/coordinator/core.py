"""One plan from its request to its summary."""

from plait.agent.loop import Agent
from plait.coordinator import schedule, summary
from plait.coordinator.board import Board, Node
from plait.coordinator.planning import Planning
from plait.coordinator.waits import Waits
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.audience import PLANNER, SUBTASK, SUMMARY
from plait_protocol.commands import Approve, Cancel, Deny, Tell
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.messages import (
    COORDINATOR,
    POOL,
    Charter,
    Input,
    OpenAccount,
    Order,
    Reopen,
    Send,
    SetBudget,
    Short,
    Stop,
    Tick,
)
from plait_protocol.values import PlanStatus, Wait


class Coordinator:
    def __init__(self, name: str, charter: Charter) -> None:
        self.charter = charter
        self.planning = Planning(charter)
        self.summariser = Agent(SUMMARY, "summary", charter)
        self.waits = Waits(charter.epoch, charter.settings.budget)
        self.board: Board | None = None
        self.status: PlanStatus = "planning"
        self.last_live_status: PlanStatus = "planning"
        self.paused: tuple[Wait, ...] = ()
        self.last_decision = self.paused_after = 0
        self.consent: str | None = None  # the status of the approval to work in the project folder
        self.consents_asked = 0
        self.conflicts: dict[str, e.ConflictItem] = {}
        self.overruled: set[str | None] = set()  # a resolution may have left out some of their lines
        self.completions = 0
        self.completed: e.AiCompleted | None = None
        self._reopen()

    def _reopen(self) -> None:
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
        if type(event) in e.DECISIONS:
            self.last_decision = event.seq
        if self.board:
            self.board.apply(event, self.stopping)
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
                self.board = Board(event, self.charter.base)
            case e.PlanStatusChanged(status):
                self.status = status
            case e.AiPlanPaused(waiting_for, seen):
                self.paused, self.paused_after = waiting_for, seen
            case e.AiPlanResumed():
                self.paused = ()
            case e.AiConflictDetected(id):
                self.conflicts[id] = e.ConflictItem(id, event.file_path, event.subtask_a, event.subtask_b)
            case e.AiConflictResolved(id):
                conflict = self.conflicts.pop(id)
                if event.resolved_by != "merger":
                    self.overruled |= {conflict.subtask_a, conflict.subtask_b}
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
                    self._reopen()

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Tick() if not self.completed:
                return self._wind_down(self.stopping) if self.stopping else self._advance(now) or self._pause()
            case _ if isinstance(message, Order):
                return self._obey(message)
            case _ if self.completed:
                return []
            case Short("summary", self.summariser.state.tab.version):
                return self.summariser.stop("budget")  # a summary is not worth a pause
        return (self.summariser if self.summary_begun else self.planning).decide(message, now)

    def owed(self) -> list[fx.Effect]:
        if self.completed:
            return []
        charter, waits, summariser = self.charter, self.waits, self.summariser
        settings = charter.settings
        terms = charter.conversation_id, waits.budget, settings.limits, charter.charged, settings.max_cost
        effects = [Send(POOL, OpenAccount(waits.budget_version, *terms)), *self.planning.owed()]
        if self.summary_begun:
            effects += [*summariser.claim(), *summariser.owed()]
        return effects

    # The plan's course

    def _advance(self, now: float) -> list[e.Event]:
        board = self.board
        if failure := self.merge_failure:
            return [e.PlanStopping(failure.reason, failure.detail)]
        if self.charter.obstacle and self.consent != "approved":
            return self._ask_to_work_in_place()
        if board is None:
            return self.planning.advance(now)
        if self.status == "planning":
            onwards = e.AiCompleted("done") if self.charter.dry_run else e.PlanStatusChanged("executing")
            return [onwards] if self.planning.released else []
        if events := schedule.statuses(board, stopping=False):
            return events
        if events := schedule.merges(board, self.charter) + schedule.starts(board, self.charter, self.waits):
            return events
        return self._conclude(board, now) if all(node.ended for node in board) else []

    def _conclude(self, board: Board, now: float) -> list[e.Event]:
        done = [node for node in board if node.status == "done"]
        if not done:
            return [e.PlanStopping("all_subtasks_failed")]
        if self.status == "executing":
            return [e.PlanStatusChanged("merging")]
        if not self.merge_reported:
            settled = all(node.landed is not None or node.held for node in done)
            return [e.AiMergeCompleted(summary.joined(board), tuple(self.conflicts.values()))] if settled else []
        if not self.check_requested:
            return [e.CheckRequested()] if all(node.landed is not None for node in done) else []
        if self.verdict is None:
            return []
        if self.verdict.reason:
            return self._complete(self.verdict, e.PlanStopping(self.verdict.reason, self.verdict.detail))
        if board.created.source == "planner" and not self.summary_begun:
            return [summary.opening(self.charter, board)]
        if self.summariser.state.at_work:
            return self.summariser.decide(Tick(), now)
        return self._complete(self.verdict, None)

    def _wind_down(self, stopping: e.PlanStopping) -> list[e.Event]:
        reason, nodes = stopping.reason, list(self.board or ())
        events = self.planning.agent.stop(reason) + self.summariser.stop(reason)
        if self.paused:
            events.append(e.AiPlanResumed(self.paused))
        if self.consent == "pending":
            events.append(e.AiApprovalResolved(self._consent_id, "cancelled", agent=COORDINATOR))
        if self.board:
            events += schedule.statuses(self.board, stopping=True)
        if events := events or [event for node in nodes for event in schedule.stop(node, reason)]:
            return events
        joined = self.planning.released and all(node.ended for node in nodes)
        return self._complete(self.verdict, stopping) if self.verdict and joined else []

    def _complete(self, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> list[e.Event]:
        told = self.summariser.state.outcome
        story = told.answer.strip() if told and self.summary_begun and not told.reason else ""
        text = summary.compose(story, self.board, verdict, ending)
        message = e.MessageAdded(f"{self.charter.plan_id}-summary{self.completions + 1}", "assistant", text)
        if ending:
            return [message, e.AiCompleted("error", ending.reason, ending.detail, text)]
        return [message, e.AiCompleted("done", summary=text, redundant=self._redundant_branches())]

    def _redundant_branches(self) -> dict[str, str]:
        """None while anything has failed, since a retry may rebuild the plan branch from them."""
        nodes = [node for node in self.board or () if node.spec.id not in self.overruled]
        if any(node.reason for node in self.board or ()):
            return {}
        return {n.assigned.branch: n.commit for n in nodes if n.assigned and n.assigned.branch and n.commit}

    def _ask_to_work_in_place(self) -> list[e.Event]:
        if self.consent is None:
            why = f"{self.charter.obstacle} Subtasks would edit the project folder itself, one by one."
            id = f"{self.charter.plan_id}-a0.{self.consents_asked + 1}"
            return [e.AiApprovalRequired(id, "work_in_place", {}, "high", why, "the project folder", agent=COORDINATOR)]
        return self._obey(Approve(self._consent_id)) if self.charter.settings.yes else []

    @property
    def _consent_id(self) -> str:
        return f"{self.charter.plan_id}-a0.{self.consents_asked}"

    # Pauses

    def _pause(self) -> list[e.Event]:
        waiting_for = self._stalled_on()
        if self.paused:
            over = waiting_for != self.paused or self.last_decision > self.paused_after
            return [e.AiPlanResumed(self.paused)] if over else []
        return [e.AiPlanPaused(waiting_for, self.last_decision)] if waiting_for else []

    def _stalled_on(self) -> tuple[Wait, ...]:
        """What the plan waits for, or nothing if any part of it can still move."""
        if self.consent == "pending":
            return ("approval",)
        if self.board is None:
            parts = [self.waits.of_agent(PLANNER)]
        else:
            parts = [
                self.waits.of_agent(SUBTASK + n.spec.id) if not n.stopping else None for n in self.board if n.active
            ]
            unlanded = any(node.requested and node.landed is None for node in self.board)
            if unlanded or (self.check_requested and not self.verdict):
                parts += self.waits.of_merger() or [None]
        return tuple(sorted({part for part in parts if part})) if all(parts) else ()

    # Orders

    def _obey(self, order: Order) -> list[e.Event]:
        match order:
            case Reopen(retry):
                return self._resume(retry)
            case Tell(id, text):
                if self._node(id).status == "done" or not self._node(id).spec.needs_model:
                    raise PlaitError(f"Subtask {id} is done or has no agent, so nobody would hear it.")
                return [e.SubtaskTold(text, subtask_id=id)]
            case _ if self.completed:
                raise PlaitError(f"Plan {self.charter.plan_id} has already ended ({self.status}).")
            case SetBudget(budget):
                return [e.BudgetChanged(budget)]
            case Cancel(subtask_id=str(id)):
                if self._node(id).ended:
                    raise PlaitError(f"Subtask {id} has already ended.")
                return schedule.stop(self._node(id), "cancelled")
            case Cancel() | Stop():
                return (
                    [] if self.stopping else [e.PlanStopping(order.reason if isinstance(order, Stop) else "cancelled")]
                )
            case Approve(self._consent_id) if self.consent == "pending":
                return [e.AiApprovalResolved(self._consent_id, "approved", agent=COORDINATOR)]
            case Deny(self._consent_id) if self.consent == "pending":
                denied = e.AiApprovalResolved(self._consent_id, "denied", agent=COORDINATOR)
                return [denied, e.PlanStopping("no_worktree", self.charter.obstacle)]
        raise PlaitError("That approval is no longer pending, so nothing was run.")

    def _resume(self, retry: bool) -> list[e.Event]:
        completed, board = self.completed, self.board
        if self.stopping and not completed:
            return []  # the stop that a kill interrupted comes first
        if completed and completed.reason == "crashed":
            return [e.PlanReopened(self.last_live_status, crashed=True)]
        revived = schedule.revive(board, retry) if board else []
        if completed is None:
            if revived and self.verdict:
                raise PlaitError("The plan was just ending. Let `plait resume` finish it, and then retry.")
            reopened = [e.PlanReopened("executing")] if revived and self.status == "merging" else []
            return [*([e.AiPlanResumed(self.paused)] if self.paused else []), *reopened, *revived]
        if not revived and (completed.status == "done" or completed.reason == "all_subtasks_failed"):
            return []
        if board is None:
            return [e.PlanReopened("planning"), *self.planning.carry_on()]
        return [e.PlanReopened("executing"), *revived]

    def _node(self, id: str) -> Node:
        if self.board is None or id not in self.board.nodes:
            known = ", ".join(self.board.nodes) if self.board else "none yet"
            raise UsageError(f"Plan {self.charter.plan_id} has no subtask {id!r}. Its subtasks: {known}.")
        return self.board.nodes[id]
