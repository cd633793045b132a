"""One subtask: get a slot and a worktree, have a worker do the work, and put whatever changed on its branch."""

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.loop import Agent
from plait.core.messages import Done, Granted, Input, Tick
from plait.core.permissions.approvals import Approvals
from plait.core.plan.commit_messages import subtask_message
from plait.core.plan.context import PlanContext
from plait.core.subtask.attempt import Attempt
from plait.core.subtask.workers import Worker, create_worker
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny


class Subtask:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.address, self.id, self.context = address, address.id, context
        self.agent = Agent(address, "subtask", context)
        self.state, self.ids = self.agent.state, self.agent.ids
        self.approvals = Approvals(context, address)
        self.attempt: Attempt | None = None
        self.worker: Worker | None = None

    @property
    def finished(self) -> bool:
        return self.attempt is None or self.attempt.over

    def apply(self, event: e.Event) -> None:
        self.agent.apply(event)
        self.approvals.apply(event)
        if isinstance(event, e.SubtaskAssigned):
            self.worker = create_worker(event.spec, self.agent, self.approvals, self.context)
            self.attempt, self.state.worktree = Attempt(event, self.attempt), None
        elif self.attempt:
            self.attempt.apply(event)

    def decide(self, message: Input, now: float) -> list[e.Event]:
        attempt, worker = self.attempt, self.worker
        if isinstance(message, Approve | Deny):
            return self.approvals.resolve(message)
        if attempt is None or worker is None or attempt.over:
            return []
        match message:
            case Tick() if attempt.committed and attempt.committed.error:  # uncommitted work keeps its worktree
                return [self._final_event(attempt, attempt.outcome or e.AgentFinished("", **self.ids))]
            case Tick() if attempt.outcome or attempt.uncommitted:
                return []
            case Tick() if attempt.stop_reason:
                return self.approvals.cancel() + worker.stop(attempt.stop_reason)
            case Granted(_, self.state.budget.version) if not attempt.has_started:
                started = e.AiSubFlowStarted(attempt.assigned.spec.goal, subtask_id=self.id)
                return [started, *worker.decide(attempt, message, now)]
            case Done(fx.OpenWorktree(), fx.Opened(path)):
                return [e.WorktreeOpened(path, **self.ids)]
            case Done(fx.OpenWorktree(), fx.Failed(reason, detail)):
                return self.approvals.cancel() + worker.stop(reason, detail)
            case Done(fx.CommitWorktree(), fx.Committed(commit)):
                return [e.WorkSealed(commit, subtask_id=self.id)]
            case Done(fx.CommitWorktree(), fx.Failed(reason, detail)):
                return [e.WorkSealed(None, detail, reason == "worktree_lost", subtask_id=self.id)]
            case Done(fx.ReleaseWorktree()) if attempt.outcome:
                return [e.WorktreeReleased(**self.ids), self._final_event(attempt, attempt.outcome)]
        return worker.decide(attempt, message, now)

    def owed(self) -> list[fx.Effect]:
        attempt, budget = self.attempt, self.state.budget
        if attempt is None or self.worker is None or attempt.over:
            return budget.request()
        if attempt.uncommitted:
            return [*budget.request(), self._commit(attempt.uncommitted)]
        if (outcome := attempt.outcome) is None:
            needs_worktree = attempt.has_started and not self.state.worktree
            opening = [fx.OpenWorktree(self.address, attempt.start, usable=True)] if needs_worktree else []
            return [*self.worker.owed(attempt), *opening]
        effects = budget.request(slot=budget.has_slot)
        if attempt.assigned.fork and self.state.worktree and not attempt.committed:
            return [*effects, self._commit(attempt.assigned, "" if outcome.reason else outcome.answer)]
        return [*effects, fx.ReleaseWorktree(self.address)]

    def _commit(self, assigned: e.SubtaskAssigned, answer: str = "") -> fx.CommitWorktree:
        message = subtask_message(self.context.plan_id, assigned.spec, answer)
        return fx.CommitWorktree(self.address, assigned.fork or "", message, assigned.branch)

    def _final_event(self, attempt: Attempt, outcome: e.AgentFinished) -> e.Event:
        committed, results = attempt.committed, self.state.results
        commit = attempt.commit
        output, reason = outcome.answer, outcome.reason
        if committed and committed.error:
            output, reason = f"Its work could not be committed: {committed.error}", reason or "commit_failed"
        elif attempt.stop_reason and reason == attempt.stop_reason:
            return e.AiSubFlowCancelled(attempt.stop_reason, commit, subtask_id=self.id)
        elif not reason and results["error"] and not results["ok"]:
            output, reason = f"Every tool call failed. It answered: {output}", "tool_errors"
        elif not reason:
            commit = commit or attempt.start  # it answered before its worktree was ready, and so changed nothing
        return e.AiSubFlowCompleted(output, self.state.budget.spent.tokens, commit, reason, subtask_id=self.id)
