"""One subtask: get a permit and a worktree, do the work, and put whatever changed on its branch."""

from plait.agent.commits import subtask_message
from plait.agent.loop import Agent, report
from plait.agent.notices import INTERRUPTED
from plait.subtask.attempt import Attempt
from plait.subtask.briefing import opening
from plait.subtask.trust import Trust
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.audience import SUBTASK
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError
from plait_protocol.messages import Charter, Done, Granted, Input, Started, Tick

ESTIMATED_TURNS = 8
CARRY_ON = "The plan was stopped and is now resumed. Your edits so far are in place. Go on."
_ANSWERS = (Approve, Deny)


class Subtask:
    def __init__(self, name: str, charter: Charter) -> None:
        self.id, self.charter = name.removeprefix(SUBTASK), charter
        self.agent = Agent(name, "subtask", charter, self.id)
        self.state, self.sign = self.agent.state, self.agent.sign
        self.attempt: Attempt | None = None
        self.trust = Trust(charter)
        self.guidance: list[str] = []
        self.approvals = 0
        self.asked: e.AiApprovalRequired | None = None  # about the next call
        self.answer: e.AiApprovalResolved | None = None

    @property
    def finished(self) -> bool:
        return self.attempt is None or self.attempt.over

    @property
    def unanswered(self) -> e.AiApprovalRequired | None:
        return None if self.answer else self.asked

    def apply(self, event: e.Event) -> None:
        self.agent.apply(event)
        attempt = self.attempt
        match event:
            case e.AiToolCallStarted():
                self.asked = self.answer = None
            case e.SubtaskAssigned():
                self.attempt = Attempt(event, attempt)
                self.state.worktree = None
            case e.SubtaskTold(text):
                self.guidance.append(text)
            case e.AgentTold(source="user"):
                self.guidance.pop(0)
            case e.AiApprovalRequired():
                self.asked, self.approvals = event, self.approvals + 1
            case e.AiApprovalResolved() if self.asked:
                self.answer = event
                if event.status == "approved":
                    self.trust.remember(self.asked, event.always)
            case _ if attempt:
                attempt.apply(event)

    def decide(self, message: Input, now: float) -> list[e.Event]:
        attempt = self.attempt
        if isinstance(message, _ANSWERS):
            return self._answered(message)
        if attempt is None or attempt.over:
            return []
        match message:
            case Tick() if attempt.sealed and attempt.sealed.error:  # work that is not committed keeps its worktree
                return [self._farewell(attempt, attempt.outcome or e.AgentFinished("", **self.sign))]
            case Tick():
                return [] if attempt.outcome or attempt.stranded else self._work(attempt, now)
            case Granted(_, self.state.tab.version) if not attempt.flowing:
                started = e.AiSubFlowStarted(attempt.assigned.spec.goal, subtask_id=self.id)
                return [started, *self.agent.decide(message, now)]
            case Done(fx.OpenWorktree(), fx.Opened(path)):
                return [e.WorktreeOpened(path, **self.sign)]
            case Done(fx.OpenWorktree(), fx.Failed(reason, detail)):
                return self._give_up(reason, detail)
            case Done(fx.Seal(), fx.Sealed(commit)):
                return [e.WorkSealed(commit, subtask_id=self.id)]
            case Done(fx.Seal(), fx.Failed(reason, detail)):
                return [e.WorkSealed(None, detail, reason == "worktree_lost", subtask_id=self.id)]
            case Done(fx.ReleaseWorktree()) if attempt.outcome:
                return [e.WorktreeReleased(**self.sign), self._farewell(attempt, attempt.outcome)]
            case Done(fx.RunCommand(by_user=True), result):
                return self._command_ended(result)
            case Started() if attempt.assigned.spec.run and attempt.flowing and not attempt.outcome:
                return self._command_restarted()
        return self.agent.decide(message, now)

    def owed(self) -> list[fx.Effect]:
        attempt, name = self.attempt, self.agent.name
        if attempt is None or attempt.over:
            return self.state.tab.claim()
        if attempt.stranded:
            return [*self.state.tab.claim(), self._seal(attempt.stranded)]
        assigned, effects = attempt.assigned, [*self._claim(attempt), *self.agent.owed()]
        if attempt.outcome is None:
            if attempt.flowing and not self.state.worktree:
                effects.append(fx.OpenWorktree(name, attempt.start, usable=True))
            elif assigned.spec.run and (running := self.state.running):
                limit = self.charter.settings.max_time
                effects.append(fx.RunCommand(name, running.call_id, assigned.spec.run, 30_000, limit, True, True))
        elif assigned.fork and self.state.worktree and not attempt.sealed:
            effects.append(self._seal(assigned, "" if attempt.outcome.reason else attempt.outcome.answer))
        else:
            effects.append(fx.ReleaseWorktree(name))
        return effects

    def _seal(self, assigned: e.SubtaskAssigned, answer: str = "") -> fx.Seal:
        message = subtask_message(self.charter.plan_id, assigned.spec, answer)
        return fx.Seal(self.agent.name, assigned.fork or "", message, assigned.branch)

    def _claim(self, attempt: Attempt) -> list[fx.Effect]:
        tab, turn = self.state.tab, self.agent.turn
        if attempt.outcome or tab.call:
            return tab.claim(seat=tab.seated)
        if attempt.assigned.spec.run:
            return tab.claim(seat=True)
        turns_left = max(ESTIMATED_TURNS - self.state.round, 1)
        estimate = turns_left * self.state.context.estimate(turn.tools) + turn.max_output
        return self.agent.claim(seat=not self.unanswered, estimate=estimate)

    # The work

    def _work(self, attempt: Attempt, now: float) -> list[e.Event]:
        state, spec = self.state, attempt.assigned.spec
        if attempt.stop_reason:
            return self._give_up(attempt.stop_reason)
        if spec.run:
            ready = state.worktree and state.tab.seated and not state.running
            call = f"run_{state.tab.version}", "run_command", {"command": spec.run}
            return [e.AiToolCallStarted(*call, "medium", "author", True, **self.sign)] if ready else []
        if not attempt.briefed:
            if attempt.continues and state.started:
                return [e.AgentTold(CARRY_ON, **self.sign)]
            return [opening(self.charter, attempt.assigned, self.sign)]
        if self.guidance and not (state.pending or state.tab.call):
            return [e.AgentTold(f"A word from the user: {self.guidance[0]}", "user", **self.sign)]
        return self.agent.decide(Tick(), now) or self._gate(attempt)

    def _gate(self, attempt: Attempt) -> list[e.Event]:
        """Runs, refuses or asks about a call that is no file tool's."""
        if not (request := self.agent.request):
            return []
        call, arguments = request
        ruling = self.trust.rule(self.agent.tools[call.name], arguments)
        if self.unanswered:
            if ruling.verdict != "ask":  # a resume brought --yes, or a new rule
                approval_id = self.unanswered.approval_id
                return self._answered(Approve(approval_id) if ruling.verdict == "allow" else Deny(approval_id))
            waits = self.state.tab.suspension and self.state.tab.suspension.why == "approval"
            return [] if waits else [e.AgentSuspended("approval", **self.sign)]
        if ruling.verdict == "deny" or (self.answer and self.answer.status != "approved"):
            why = ruling.why if ruling.verdict == "deny" else "the user does not allow this call"
            return self.agent.answered(call, f"denied: {why}. Find another way.", error=True, risk=ruling.risk)
        if ruling.verdict == "ask" and not self.answer:
            approval_id = f"{self.charter.plan_id}-a{attempt.assigned.number}.{self.approvals + 1}"
            asked = call.name, arguments, ruling.risk, ruling.why, self.state.worktree or "", ruling.kinds
            return [e.AiApprovalRequired(approval_id, *asked, **self.sign)]
        if not self.state.tab.seated:
            return []
        allowed_by = "user" if self.answer and ruling.allowed_by in (None, "trust") else ruling.allowed_by
        return [
            e.AiToolCallStarted(call.id, call.name, arguments, ruling.risk, allowed_by, ruling.network, **self.sign)
        ]

    def _answered(self, order: Approve | Deny) -> list[e.Event]:
        if not self.unanswered or self.unanswered.approval_id != order.approval_id:
            raise PlaitError(f"Approval {order.approval_id} is no longer pending, so nothing was run.")
        if isinstance(order, Approve):
            return [e.AiApprovalResolved(order.approval_id, "approved", order.always, **self.sign)]
        return [e.AiApprovalResolved(order.approval_id, "denied", **self.sign)]

    def _command_ended(self, result: fx.Result) -> list[e.Event]:
        match result:
            case fx.Exited(code, output, timed_out):
                reason = "timeout" if timed_out else "command_failed" if code else None
                finished = e.AgentFinished(report(result) if reason else output.strip(), reason, **self.sign)
                return [*self._command_result(report(result)), finished]
            case fx.Failed(reason, detail):
                return self._give_up(reason, detail)
        return []

    def _command_restarted(self) -> list[e.Event]:
        """An interrupted command has left its worktree in an unknown state, so it starts again from the fork."""
        again = [*self._command_result(INTERRUPTED), e.WorktreeReleased(**self.sign)] if self.state.running else []
        return [e.AgentSuspended("restart", **self.sign), *again]

    def _command_result(self, text: str) -> list[e.Event]:
        running = self.state.running
        return [e.AiToolCallCompleted(running.call_id, running.tool, text, **self.sign)] if running else []

    # The end

    def _give_up(self, reason: str, detail: str = "") -> list[e.Event]:
        asked = self.unanswered
        events: list[e.Event] = [e.AiApprovalResolved(asked.approval_id, "cancelled", **self.sign)] if asked else []
        if self.state.at_work:
            return events + self.agent.stop(reason, detail)
        return [*self._command_result(INTERRUPTED), e.AgentFinished(detail, reason, **self.sign)]

    def _farewell(self, attempt: Attempt, outcome: e.AgentFinished) -> e.Event:
        sealed, results = attempt.sealed, self.state.results
        commit = attempt.commit
        output, reason = outcome.answer, outcome.reason
        if sealed and sealed.error:
            output, reason = f"Its work could not be committed: {sealed.error}", reason or "commit_failed"
        elif attempt.stop_reason and reason == attempt.stop_reason:
            return e.AiSubFlowCancelled(attempt.stop_reason, commit, subtask_id=self.id)
        elif not reason and results["error"] and not results["ok"]:
            output, reason = f"Every tool call failed. It answered: {output}", "tool_errors"
        elif not reason:
            commit = commit or attempt.start  # it answered before its worktree was ready, and so changed nothing
        return e.AiSubFlowCompleted(output, self.state.tab.spent.tokens, commit, reason, subtask_id=self.id)
