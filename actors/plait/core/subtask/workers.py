"""The two workers that can do a subtask's work, an agent and a shell command, in the Subtask's worktree."""

from typing import Protocol

from plait.core import cluster
from plait.core import effects as fx
from plait.core.agent.failures import INTERRUPTED
from plait.core.agent.loop import Agent, report
from plait.core.messages import Done, Input, Started, Tick
from plait.core.permissions.approvals import Approvals
from plait.core.plan_context import PlanContext
from plait.core.subtask.attempt import Attempt
from plait.core.subtask.briefing import opening
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Approve, Deny
from plait_protocol.values import Abort, SubtaskSpec, ToolSpec

ESTIMATED_TURNS = 8
TURNS_TO_FIX = 2  # one to edit, and one to answer
CARRY_ON = "The plan was stopped and is now resumed. Your edits so far are in place. Go on."


class Worker(Protocol):
    """Does an attempt's work, and ends it with `AgentFinished`. A worker keeps no state outside `AgentState`."""

    @property
    def can_go_on(self) -> bool:
        """Whether the worker, once it has answered, could still act on feedback."""

    def guidance(self) -> list[e.Event]:
        """Tells the worker what the user has said next, if it can hear that now and act on it."""

    def decide(self, attempt: Attempt, message: Input, now: float) -> list[e.Event]: ...

    def owed(self, attempt: Attempt) -> list[fx.Effect]:
        """The worker's effects, and its request to the BudgetPool."""

    def stop(self, reason: Reason, detail: str = "") -> list[e.Event]:
        """Ends the work now."""


def create_worker(spec: SubtaskSpec, agent: Agent, approvals: Approvals, context: PlanContext) -> Worker:
    return CommandWorker(agent, context) if spec.run else AgentWorker(agent, approvals, context)


class AgentWorker:
    """Plait's own loop on a model, or an outside agent."""

    def __init__(self, agent: Agent, approvals: Approvals, context: PlanContext) -> None:
        self._agent, self._approvals, self._context = agent, approvals, context

    @property
    def can_go_on(self) -> bool:
        state, settings = self._agent.state, self._context.settings
        return state.round + TURNS_TO_FIX <= settings.max_rounds and state.busy < settings.max_time

    def guidance(self) -> list[e.Event]:
        """An agent that has answered keeps that answer, unless it has the rounds to give another."""
        state = self._agent.state
        if (text := state.next_guidance) is None or not (state.answer is None or self.can_go_on):
            return []
        return [e.AgentTold(f"A word from the user: {text}", "user", **self._agent.ids)]

    def decide(self, attempt: Attempt, message: Input, now: float) -> list[e.Event]:
        agent, state = self._agent, self._agent.state
        if not isinstance(message, Tick):
            return agent.decide(message, now)
        if not (attempt.is_briefed or (attempt.continues and state.started)):
            return [opening(self._context, attempt, state.guidance_heard, agent.ids)]
        if not (attempt.is_briefed or state.pending):
            return [e.AgentTold(attempt.assigned.sent_back or CARRY_ON, **agent.ids)]
        if told := self.guidance():
            return told
        if self._approvals.pending:
            return self._await_approval(self._approvals.pending)
        return agent.decide(message, now) or self._authorise(attempt)

    def owed(self, attempt: Attempt) -> list[fx.Effect]:
        agent, state = self._agent, self._agent.state
        if state.budget.call:
            return agent.owed()
        if self._approvals.pending or agent.questions.pending:
            return state.budget.request()
        estimate = agent.turn.estimate(max(ESTIMATED_TURNS - state.round, 1))
        return [*agent.budget_request(slot=True, estimate=estimate), *agent.owed()]

    def stop(self, reason: Reason, detail: str = "") -> list[e.Event]:
        finished = e.AgentFinished(detail, reason, **self._agent.ids)
        if cancelled := self._approvals.cancel():  # the call stays due, so a resume asks about it again
            return [*cancelled, *self._agent.turn.interrupted(), finished]
        return self._agent.stop(reason, detail) or [finished]

    def _await_approval(self, pending: e.AiApprovalRequired) -> list[e.Event]:
        verdict = self._approvals.rule(self._spec(pending.tool), pending.arguments).verdict
        if verdict != "ask":  # a resume brought --yes, --unattended or a new rule
            return self._approvals.resolve((Approve if verdict == "allow" else Deny)(pending.approval_id))
        suspension = self._agent.state.budget.suspension
        return [] if suspension and suspension.why == "approval" else [e.AgentSuspended("approval", **self._agent.ids)]

    def _authorise(self, attempt: Attempt) -> list[e.Event]:
        """Runs, refuses or asks about a call that the agent's loop does not decide."""
        agent, approvals, budget = self._agent, self._approvals, self._agent.state.budget
        if not (request := agent.request):
            return []
        call, arguments = request
        ruling = approvals.rule(self._spec(call.name), arguments)
        if ruling.verdict != "ask" and agent.state.in_turn and not budget.has_slot:
            return []  # either answer lets an outside agent go on
        if ruling.verdict == "ask" and budget.call:
            return []  # an agent that waits for a person holds no permit, so its model call ends first
        if ruling.verdict == "deny":
            return agent.denied(call, ruling)
        if ruling.verdict == "ask":
            return [approvals.ask(attempt.assigned.number, call.name, arguments, ruling, agent.state.worktree or "")]
        allowed = ruling.risk, ruling.allowed_by
        return [e.AiToolCallStarted(call.id, call.name, arguments, *allowed, **agent.ids)] if budget.has_slot else []

    def _spec(self, tool: str) -> ToolSpec:
        """The tool's spec. An outside agent's tool that Plait does not know counts as a medium risk."""
        return self._agent.tools.get(tool) or ToolSpec(tool, "", "{}", "medium")


class CommandWorker:
    """The user's own shell command. It is recorded as one tool call, and its output is its answer."""

    can_go_on = False

    def __init__(self, agent: Agent, context: PlanContext) -> None:
        self._agent, self._state, self._ids, self._context = agent, agent.state, agent.ids, context

    def guidance(self) -> list[e.Event]:
        return []

    def decide(self, attempt: Attempt, message: Input, now: float) -> list[e.Event]:
        state = self._state
        match message:
            case Tick() if state.worktree and state.budget.has_slot and not state.running:
                call = f"run_{state.budget.version}", "run_command", {"command": attempt.assigned.spec.run}
                return [e.AiToolCallStarted(*call, "medium", "author", True, **self._ids)]
            case Done(fx.RunCommand(), fx.Exited(code, output, timed_out) as exited):
                ended = self._agent.command_ended(exited)
                if not (code or timed_out):
                    return [*ended, e.AgentFinished(output.strip(), **self._ids)]
                reason = Reason.TIMEOUT if timed_out else Reason.COMMAND_FAILED
                return [*ended, e.AgentFinished(report(exited), reason, **self._ids)]
            case Done(fx.RunCommand(), fx.Failed(Reason.WORKER_LOST)):
                if why := cluster.too_many_losses(attempt.lost_workers + 1):
                    return self.stop(Reason.CLUSTER_LOST, why)
                return self._start_again(cluster.INTERRUPTED_BY_LOSS, "worker_lost")
            case Done(fx.RunCommand(), fx.Failed(reason, detail)):
                return self.stop(reason, detail)
            case Started() if attempt.has_started and not attempt.outcome:
                return self._start_again(INTERRUPTED, "interrupted")
        return self._agent.decide(message, now)

    def owed(self, attempt: Attempt) -> list[fx.Effect]:
        effects = self._state.budget.request(slot=True)
        if running := self._state.running:
            command = self._agent.address, running.call_id, attempt.assigned.spec.run
            effects.append(fx.RunCommand(*command, 30_000, self._context.settings.max_time, by_user=True))
        return effects

    def stop(self, reason: Reason, detail: str = "") -> list[e.Event]:
        interrupted = self._agent.call_ended(INTERRUPTED, aborted="interrupted")
        return [*interrupted, e.AgentFinished(detail, reason, **self._ids)]

    def _start_again(self, result: str, aborted: Abort) -> list[e.Event]:
        """Has an interrupted command start again from the fork, since it left its worktree in an unknown state."""
        ended = self._agent.call_ended(result, aborted=aborted)
        again = [*ended, e.WorktreeReleased(**self._ids)] if ended else []
        return [e.AgentSuspended("restart", **self._ids), *again]
