"""One subtask: get a slot and a worktree, have a worker do the work, and put whatever changed on its branch.

An attempt takes the same steps whichever worker does the work: get a slot, open the worktree, work until
`AgentFinished`, commit, verify, release the worktree, and report to the Coordinator. Only successful work is verified,
and verification may send the agent back to work. No field holds the current step: `owed` derives the step from what the
attempt has recorded, so a resume picks up at the same step.

The user's guidance sends the agent back to work too, at any step up to the last. If the agent has no round left, the
Coordinator sees that from the final event, and reports the guidance as lost.

Work must never be lost. An attempt that fails or is stopped is committed like any other, and the worktree is released
only after the commit. If the commit fails, the attempt ends and keeps its worktree.
"""

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent.loop import Agent
from plait.core.messages import Done, Granted, Input, Started, Tick
from plait.core.permissions import hosts
from plait.core.permissions.approvals import Approvals
from plait.core.permissions.host_requests import HostRequests
from plait.core.plan.commit_messages import subtask_message
from plait.core.plan_context import PlanContext
from plait.core.subtask.attempt import Attempt
from plait.core.subtask.edited_paths import edited_paths
from plait.core.subtask.new_tests import ran
from plait.core.subtask.verification import Feedback, Runs, Verification, VerificationResult
from plait.core.subtask.workers import create_worker
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Answer, Approve, Deny
from plait_protocol.values import Finding


class Subtask:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.address, self.id, self.context = address, address.id, context
        self.agent = Agent(address, "subtask", context)
        self.state, self.ids = self.agent.state, self.agent.ids
        self.approvals = Approvals(context, address)
        self.hosts = HostRequests(self.id)
        self.attempt: Attempt | None = None
        self.edited: tuple[str, ...] | None = None
        self._told_at = [0]  # at index n, the seq of the nth `SubtaskTold`

    @property
    def finished(self) -> bool:
        return self.attempt is None or self.attempt.over

    def apply(self, event: e.Event) -> None:
        self.agent.apply(event)
        self.approvals.apply(event)
        self.hosts.apply(event)
        self.edited = edited_paths(self.edited, event)
        if isinstance(event, e.SubtaskAssigned):
            self.attempt, self.hosts = Attempt(event, self.attempt), HostRequests(self.id)
            self.worker = create_worker(event.spec, self.agent, self.approvals, self.context)
            self.verification = Verification(event, self.address, self.context.settings)
            if not self.attempt.succeeded:
                self.state.worktree = None
            if self.attempt.continues and self.state.pending:
                self.state.outcome = None
        elif self.attempt:
            self.attempt.apply(event)
            self.verification.apply(event)
        if isinstance(event, e.SubtaskTold):
            self._told_at.append(event.seq)
            if self.attempt and self._is_releasing(self.attempt):
                self.attempt.told_while_releasing = True

    def decide(self, message: Input, now: float) -> list[e.Event]:
        events = self._decide(message, now)
        if not self.address.attempt:
            return events
        # One of several attempts puts its name on its events, since the subtask's id does not tell them apart.
        return [replace(each, agent=self.address.name) if isinstance(each, e.AttemptEvent) else each for each in events]

    def _decide(self, message: Input, now: float) -> list[e.Event]:
        attempt = self.attempt
        if isinstance(message, Approve | Deny):
            return self.approvals.resolve(message)
        if isinstance(message, Answer):
            return self.agent.questions.answer(message)
        if attempt is None or attempt.over:
            return []
        match message:
            case Tick() if attempt.committed and attempt.committed.error:  # uncommitted work keeps its worktree
                return self._final_events(attempt, attempt.outcome or e.AgentFinished("", **self.ids))
            case Tick() if self._waits_for_hosts(attempt):
                said = self.state.budget.suspension
                return [] if said and said.why == "hosts" else [e.AgentSuspended("hosts", **self.ids)]
            case Tick() if attempt.succeeded:
                return self._after_success(attempt)
            case Tick() if attempt.outcome or attempt.uncommitted:
                return []
            case Tick() if attempt.stop_reason:
                return self.worker.stop(attempt.stop_reason)
            case Tick() if self.hosts.untold and self._can_tell_of_hosts:
                return [e.AgentTold(self.hosts.untold, **self.ids)]
            case Started() if attempt.succeeded:
                return [e.AgentSuspended("restart", **self.ids)]
            case Granted(_, self.state.budget.version) if not attempt.has_started:
                return [self._started(attempt), *self.worker.decide(attempt, message, now)]
            case Done(fx.Check(parallel=True) as run, result) if new_tests := self.verification.new_tests:
                if isinstance(result, fx.Failed) and result.reason == Reason.CLUSTER_LOST:
                    return self.worker.stop(result.reason, result.detail)
                return [ran(new_tests, run, result, self.id)]
            case Done(fx.RunHooks(_, commit), result):
                results = result.results if isinstance(result, fx.HooksRan) else ()  # `apply` runs them again
                return [e.HooksFinished(commit, results, subtask_id=self.id)]
            case Done(fx.OpenWorktree() | fx.CommitWorktree() | fx.Inspect() | fx.Check() as effect, result):
                return self._ask_for_hosts(effect, result) or self._record(effect, result)
            case Done(fx.RunCommand() | fx.FollowTurn() as effect, result):
                return [*self.worker.decide(attempt, message, now), *self._ask_for_hosts(effect, result)]
            case Done(fx.ReleaseWorktree(), result) if attempt.outcome:
                ending = self._guidance(attempt) or self._final_events(attempt, attempt.outcome)
                return [*self.agent.released(result), *ending]
        return self.worker.decide(attempt, message, now)

    def owed(self) -> list[fx.Effect]:
        attempt, budget = self.attempt, self.state.budget
        if attempt is None or attempt.over or self._waits_for_hosts(attempt):
            return budget.request()
        if attempt.uncommitted:
            return [*budget.request(), self._commit(attempt.uncommitted)]
        if (outcome := attempt.outcome) is None:
            return [*self.worker.owed(attempt), *self._open_worktree(attempt)]
        effects = budget.request(slot=budget.has_slot)
        if attempt.succeeded and attempt.continues and (opening := self._open_worktree(attempt)):
            return [*effects, *opening]  # the agent answered at once, and its earlier work is yet to be verified
        if self._must_commit(attempt):
            return [*effects, self._commit(attempt.assigned, "" if outcome.reason else outcome.answer)]
        match self._verification_step(attempt):
            case list(runs):
                return [*effects, *runs] if budget.has_slot else budget.request(slot=True)
            case fx.Inspect() as inspect:
                return [*effects, inspect]
        return [*effects, fx.ReleaseWorktree(self.address)]

    def _record(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        match effect, result:
            case fx.OpenWorktree(), fx.Opened(path):
                return [e.WorktreeOpened(path, **self.ids)]
            case fx.OpenWorktree(), fx.Failed(reason, detail):
                return self.worker.stop(reason, detail)
            case fx.CommitWorktree(), fx.Committed(commit, tree):
                return [e.WorkSealed(commit, tree=tree, subtask_id=self.id)]
            case fx.CommitWorktree() | fx.Inspect(), fx.Failed(reason, detail):  # nothing lands uninspected
                return [e.WorkSealed(None, detail, reason == Reason.WORKTREE_LOST, subtask_id=self.id)]
            case fx.Inspect(_, commit), fx.Inspected(findings=findings, new_tests=new_tests, has_hooks=has_hooks):
                return [e.WorkInspected(commit, findings, new_tests, has_hooks, subtask_id=self.id)]
            case fx.Check(str(commit), command), fx.Checked(passed, output, tree=tree, changed=changed):
                verified = e.VerifyFinished(commit, command, passed, output, tree, changed=changed, subtask_id=self.id)
                return [replace(verified, partial=result.partial, only=effect.only, failed=result.failed)]
            case fx.Check(), fx.Failed(Reason.CLUSTER_LOST | Reason.SETUP_FAILED as reason, detail):
                return self.worker.stop(reason, detail)
            case fx.Check(str(commit), command, only=only), fx.Failed(_, detail):
                return [e.VerifyFinished(commit, command, False, detail, error=True, only=only, subtask_id=self.id)]
        return []

    def _started(self, attempt: Attempt) -> e.Event:
        return e.AiSubFlowStarted(attempt.assigned.spec.goal, subtask_id=self.id)

    def _open_worktree(self, attempt: Attempt) -> list[fx.Effect]:
        needed = attempt.has_started and not self.state.worktree and (attempt.stop_reason or not self.hosts.waiting)
        return [fx.OpenWorktree(self.address, attempt.start, True, self.state.is_outside)] if needed else []

    def _must_commit(self, attempt: Attempt) -> bool:
        return bool(attempt.assigned.fork and self.state.worktree and not attempt.committed)

    def _commit(self, assigned: e.SubtaskAssigned, answer: str = "") -> fx.CommitWorktree:
        message = subtask_message(self.context, assigned.spec, answer)
        only = self.edited if assigned.spec.needs_model and not self.state.is_outside else None
        return fx.CommitWorktree(self.address, assigned.fork or "", message, assigned.branch, only)

    # Hosts that a command was refused

    def _ask_for_hosts(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        """Asks for the hosts that a command was refused. After the answer, `setup` or a verify runs again.

        An agent's own command does not run again: the agent is told the answer.
        """
        match effect, result:
            case fx.OpenWorktree(), fx.Failed(refused=refused):
                return self.hosts.ask(refused, self.context.settings.setup or "")
            case fx.Check(_, command), fx.Checked(refused=refused):
                return self.hosts.ask(refused, command)
            case fx.RunCommand(_, call_id, command), fx.Exited(refused=refused):
                return self.hosts.ask(refused, command, call_id)
            case _, fx.CallEnded(call_id, output, refused=refused) if call := self.state.session.calls.get(call_id):
                command = str(call.arguments.get("command") or call.arguments.get("url") or call.tool)
                return self.hosts.ask(hosts.needed(refused, command, output), command, call_id)
        return []

    def _waits_for_hosts(self, attempt: Attempt) -> bool:
        """Whether the attempt is suspended until hosts are decided. An agent first finishes the calls that it began."""
        state, is_ending = self.state, attempt.stop_reason or (attempt.outcome and attempt.outcome.reason)
        is_busy = state.budget.call or (state.worktree and (state.pending or state.in_turn or state.running))
        return bool(self.hosts.waiting) and not (is_ending or is_busy)

    @property
    def _can_tell_of_hosts(self) -> bool:
        """Whether the agent can be told the decision on hosts now. If it has answered, it needs rounds left to act."""
        state = self.state
        return not (state.pending or state.in_turn) and (state.answer is None or self.worker.can_go_on)

    # After the worker has succeeded

    def _after_success(self, attempt: Attempt) -> list[e.Event]:
        if not attempt.has_started:
            return [self._started(attempt)]
        if self.state.every_call_failed and attempt.outcome:
            return self.worker.stop(
                Reason.TOOL_ERRORS, f"Every tool call failed. It answered: {attempt.outcome.answer}"
            )
        if self._awaits_commit(attempt):
            return []
        if passed := self.verification.own_pass():
            return passed
        match self._verification_step(attempt):
            case list() | Feedback() if attempt.stop_reason:
                return self.worker.stop(attempt.stop_reason)
            case Feedback(returned, text):
                return [returned, e.AgentTold(text, **self.ids)]
            case VerificationResult(fatal=Finding(kind, _, path, detail)):
                return self.worker.stop(Reason(kind), f"{path}: {detail}")
            case VerificationResult() if not attempt.told_while_releasing:
                return self._guidance(attempt)
        return []

    def _guidance(self, attempt: Attempt) -> list[e.Event]:
        """Sends an agent that has answered back to work, with what the user has said since.

        Call it only when nothing runs in the worktree: a `verify` that is cut short would still undo the agent's edits.
        """
        return self.worker.guidance() if attempt.succeeded and not attempt.stop_reason else []

    def _is_releasing(self, attempt: Attempt) -> bool:
        """Whether the work is committed and verified, so that only the release of its worktree is left."""
        if not attempt.succeeded or self._awaits_commit(attempt):
            return False
        return isinstance(self._verification_step(attempt), VerificationResult)

    def _awaits_commit(self, attempt: Attempt) -> bool:
        """Whether the work is yet to be committed. An attempt that continues may first have to open its worktree."""
        return self._must_commit(attempt) or bool(attempt.continues and self._open_worktree(attempt))

    def _verification_step(self, attempt: Attempt) -> fx.Inspect | Runs | Feedback | VerificationResult:
        if not attempt.succeeded:
            return VerificationResult()
        commit, written = attempt.commit or attempt.start, tuple(self.state.written)
        return self.verification.next_step(commit, written, can_tell=self.worker.can_go_on)

    def _final_events(self, attempt: Attempt, outcome: e.AgentFinished) -> list[e.Event]:
        committed, commit, output, reason = attempt.committed, attempt.commit, outcome.answer, outcome.reason
        findings: tuple[Finding, ...] = ()
        evidence = None
        if committed and committed.error:
            output = f"Its work could not be committed: {committed.error}"
            reason = reason or (Reason.WORKTREE_LOST if committed.lost else Reason.COMMIT_FAILED)
        elif attempt.stop_reason and reason == attempt.stop_reason:
            return [e.AiSubFlowCancelled(attempt.stop_reason, commit, attempt.assigned.attempt, subtask_id=self.id)]
        elif not reason and isinstance(verdict := self._verification_step(attempt), VerificationResult):
            commit, findings, evidence = commit or attempt.start, verdict.findings, verdict.evidence
            findings += (*attempt.denials.findings(self.context), *self.agent.jobs_left)
        tokens, last_steps = self.state.budget.spent.tokens, self.state.history.last_steps() if reason else ""
        number, heard = attempt.assigned.attempt, self._told_at[len(self.state.guidance_heard)]
        return [
            *(e.FindingReported.of(replace(found, subtask_id=self.id)) for found in findings),
            e.AiSubFlowCompleted(
                output, tokens, commit, reason, last_steps, number, heard, evidence, subtask_id=self.id
            ),
        ]
