"""The ReAct loop: ask the model, run its tool calls in order, and end when it replies with no call.

An agent must survive a kill at any point, so the loop is no `while` statement. On each `Tick`, `decide` looks at
`AgentState` and takes the one step that is due: start the next pending call, tell the agent something, or finish. A
model call or a tool call is stored as started before `owed` lists its effect. A restart therefore knows what was in
flight, and closes it: a file tool runs again, and a shell command is reported to the agent as interrupted. Every tool
call must get exactly one result before the next model call, because providers refuse any other history.

The loop runs file tools by itself. The actor that owns the agent decides every other call: see `Agent.request`. An
outside agent can take the model's place, behind `Turn`. It runs its own tools, and may ask for permission.
"""

from typing import Any, Protocol

import msgspec

from plait.core import cluster, mcp_names
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.agent import outside_calls, tools
from plait.core.agent.failures import (
    AFTER_DENIAL,
    BACKGROUND_LOST,
    CIRCLING,
    INTERRUPTED,
    JOBS_LEFT,
    TOO_LONG,
    UNUSABLE,
    no_price,
)
from plait.core.agent.model_turn import ModelTurn
from plait.core.agent.prompt_turn import PromptTurn
from plait.core.agent.questions import Questions
from plait.core.agent.state import AgentIds, AgentState, as_call
from plait.core.messages import Done, Granted, Input, Limited, OverBudget, ProviderLimit, Reservation, Started, Tick
from plait.core.permissions.ruling import Ruling
from plait.core.plan_context import PlanContext
from plait.core.text import clip, one_line, sections
from plait_protocol import events as e
from plait_protocol.codes import FindingKind, Reason
from plait_protocol.values import Abort, Finding, Guides, Limit, Risk, Role, ToolCall, ToolSpec

MAX_UNUSABLE = 3  # useless replies of one kind since the last good reply, before the agent fails
BACKGROUND_WAIT = 3.0  # seconds, for a background command's first output
MAX_SHOWN = 24_000  # characters of the files that an agent is shown at its start
FILES_SHOWN = "Here is what read_file gives for some files now, so you need not read them again."
MAX_JOBS = 10  # how many of an outside agent's leftover jobs a message names

_FILE_TOOLS = frozenset((*tools.READING, *tools.EDITING))
_REPEATABLE_EDITS = frozenset(tools.EDITING).difference(tools.NOT_REPEATABLE)


class Turn(Protocol):
    """How an agent gets its next reply: from a model, or from an outside agent."""

    @property
    def reservation(self) -> Reservation | None:
        """What the next turn needs of the budget, if one is due."""

    @property
    def backoff(self) -> str:
        """The endpoint that has told this agent to wait, if every other caller of that endpoint must wait too."""

    @property
    def unpriced(self) -> str:
        """The model or outside agent that max-cost needs a price for, before the agent can go on."""

    def estimate(self, turns: int) -> int:
        """About how many tokens `turns` more turns will take."""

    def prepare(self) -> list[e.Event]:
        """Makes room in the context for the next turn, if that needs no model call."""

    def settle(self) -> list[e.Event]:
        """Charges what is still to be charged for the last turn."""

    def granted(self, output: int) -> list[e.Event]:
        """Starts the turn, if one is due."""

    def owed(self) -> list[fx.Effect]: ...

    def heard(self, result: fx.Result, now: float) -> list[e.Event]:
        """The events that follow from the result of one of the effects in `owed`."""

    def interrupted(self) -> list[e.Event]:
        """Closes the turn, if one is open."""


class Agent:
    def __init__(self, address: Address, role: Role, context: PlanContext) -> None:
        self.address, self.settings, self._context, self._role = address, context.settings, context, role
        self.ids = AgentIds(agent=address.name, subtask_id=address.subtask_id)
        self.state = AgentState(address)
        self.turn: Turn = ModelTurn(self.state, role, context, self.ids, ())
        self.questions = Questions(context, self.state, self.ids)
        self._known_tools = (*tools.BUILT_IN.values(), *context.host_tools)
        self.tools: dict[str, ToolSpec] = {}

    def apply(self, event: e.Event) -> None:
        self.state.apply(event)
        self.questions.apply(event)
        if isinstance(event, e.AgentStarted):
            self.tools = {t.name: t for name in event.tools for t in self._known_tools if mcp_names.names(name, t)}
            kind = PromptTurn if event.outside_agent else ModelTurn
            self.turn = kind(self.state, self._role, self._context, self.ids, tuple(self.tools.values()))

    def decide(self, message: Input, now: float) -> list[e.Event]:
        state = self.state
        match message:
            case Tick() if state.at_work and (charges := self.turn.settle()):
                return charges
            case Tick() if blocker := self._blocker:
                return self._suspend(blocker)
            case Tick() if state.at_work and state.pending and self._resumes_without_slot:
                return [e.AgentResumed(**self.ids)]
            case Tick() if state.at_work and state.session.asking:
                return self._answer_request(state.session.asking)
            case Tick() if state.at_work:
                return self._start_call() if state.pending else self._between_turns()
            case Granted(self.address, state.budget.version, output):
                resumed = [] if state.budget.has_slot else [e.AgentResumed(**self.ids)]
                return [*resumed, *self.turn.granted(output)]
            case OverBudget(self.address, state.budget.version, _, limit) if not self._waits_for_more(limit):
                return self.stop(Reason.BUDGET, f"It ran out of {limit}, and an unattended run does not wait for more.")
            case OverBudget(self.address, state.budget.version, budget, limit, version):
                return [e.AgentSuspended("budget", budget, limit, version, **self.ids)]
            case Limited(self.address, state.budget.version, ProviderLimit(provider, until, detail)):
                return [e.LimitWaitStarted(provider, until, detail, **self.ids)]
            case Done(fx.CallModel(agent), result) if agent == self.address.name:
                return self.turn.heard(result, now)
            case Done(fx.ForwardAgentCall(self.address), fx.Failed(_, detail)):
                return self.turn.heard(fx.ModelFailed("cut", detail), now)
            case Done(
                fx.OpenSession(self.address)
                | fx.FollowTurn(self.address)
                | fx.AwaitAgentCall(self.address)
                | fx.ForwardAgentCall(self.address),
                result,
            ):
                return self.turn.heard(result, now)
            case Done(fx.Sleep()) if state.retry:
                return [e.BackoffEnded(**self.ids)]
            case Done(fx.ReadFiles(self.address), result):
                return [self._files_shown(result if isinstance(result, fx.FilesRead) else fx.FilesRead())]
            case Done(fx.PredictEdit() | fx.UseTool() | fx.RunCommand(), result):
                return self._tool_result(result, now)
            case Started() if state.at_work:
                tries_again = [e.BackoffEnded(**self.ids)] if self._is_past_max_wait else []  # the user may have paid
                return [*tries_again, e.AgentSuspended("restart", **self.ids), *self._interrupt(keep_file_tool=True)]
        return []

    def owed(self) -> list[fx.Effect]:
        state = self.state
        if not state.at_work or self._blocker:
            return []
        if state.retry and not state.budget.call:
            return [fx.Sleep(state.retry.retry_at)]
        if state.files_due and state.worktree and state.started:
            room = min(MAX_SHOWN, self._context.model(state.started.persona).context_window // 4)
            return [fx.ReadFiles(self.address, state.files_due, room)]
        if state.in_turn:
            return self.turn.owed()
        if state.running:
            return [self._tool_effect(state.running)] if state.budget.has_slot else []
        match self.next_call():
            case (call, dict(arguments)) if call.name in tools.NOT_REPEATABLE:
                return [fx.PredictEdit(self.address, call.id, call.name, msgspec.json.encode(arguments).decode())]
        return []

    # For the actor that owns this agent

    def budget_request(self, *, slot: bool = False, estimate: int = 0) -> list[fx.Effect]:
        """What the BudgetPool must be told for the next call."""
        budget, wait = self.state.budget, self.state.limit
        limit = ProviderLimit(wait.provider, wait.retry_at, wait.detail) if wait else None
        if self._blocker:
            return budget.request(limit=limit)
        backoff = limit.endpoint if limit else self.turn.backoff
        return budget.request(self.turn.reservation, slot=slot, estimate=estimate, backoff=backoff, limit=limit)

    @property
    def jobs_left(self) -> list[Finding]:
        """A finding that names the jobs which an outside agent still had running when it answered, if any."""
        jobs = ", ".join(f"`{job}`" for job in self._jobs)
        detail = f"Its agent answered while these still ran, and they were ended unfinished: {jobs}."
        return [Finding(FindingKind.JOB_LEFT_RUNNING, None, None, detail)] if jobs else []

    @property
    def request(self) -> tuple[ToolCall, dict[str, Any]] | None:
        """The next call and its arguments, if it is well formed and waits for the owning actor's decision."""
        pending = self.state.pending
        if asking := self.state.session.asking:
            return None if self._blocker else (as_call(asking), asking.arguments)
        if pending and pending[0].name not in (*_FILE_TOOLS, tools.ASK_USER):
            match self.next_call():
                case (call, dict(arguments)):
                    return call, arguments
        return None

    def answered(
        self, call: ToolCall, result: str, *, error: bool, aborted: Abort | None = None, risk: Risk = "low"
    ) -> list[e.Event]:
        """The events that give a call its result at once, without running anything."""
        arguments = msgspec.json.decode(call.arguments, type=dict[str, Any])
        return [
            e.AiToolCallStarted(call.id, call.name, arguments, risk, **self.ids),
            e.AiToolCallCompleted(call.id, call.name, result, error, aborted=aborted, **self.ids),
        ]

    def denied(self, call: ToolCall, ruling: Ruling) -> list[e.Event]:
        return self.answered(call, ruling.denial, error=True, aborted="denied", risk=ruling.risk)

    def call_ended(self, result: str, **fields: Any) -> list[e.Event]:
        """Completes the call that is running, if there is one."""
        running = self.state.running
        return [e.AiToolCallCompleted(running.call_id, running.tool, result, **fields, **self.ids)] if running else []

    def command_ended(self, exited: fx.Exited, **fields: Any) -> list[e.Event]:
        code, aborted = None if exited.log else exited.code, "timed_out" if exited.timed_out else None
        return self.call_ended(report(exited), exit_code=code, log=exited.log, aborted=aborted, **fields)

    def finish(self, answer: str, reason: Reason | None = None) -> list[e.Event]:
        """Ends the agent at its current tool call. The later calls of the same reply are answered as not run."""
        unrun = (
            self.answered(call, "Your work had ended, so this was not run.", error=True)
            for call in self.state.pending[1:]
        )
        return [*(event for pair in unrun for event in pair), e.AgentFinished(answer, reason, **self.ids)]

    def released(self, result: fx.Result) -> list[e.Event]:
        """Records that the worktree is released. That ends an outside agent's process, which may report last usage."""
        last_report = self.turn.heard(result, 0) if isinstance(result, fx.UsageSeen) else []
        return [*last_report, e.WorktreeReleased(**self.ids)]

    def stop(self, reason: Reason, detail: str = "", *, waited: float = 0.0) -> list[e.Event]:
        """Ends the agent now, and gives each pending call a result, so that the agent could go on later.

        `waited` is the seconds that the running call spent waiting for a Dask worker.
        """
        if not self.state.at_work:
            return []
        events = self.questions.cancel() + self._interrupt(keep_file_tool=False, waited=waited)
        for call in self.state.pending[1 if self.state.running else 0 :]:
            events += self.answered(call, "interrupted: this call was not run.", error=True, aborted="interrupted")
        return [*events, e.AgentFinished(detail, reason, **self.ids)]

    # The loop

    def _waits_for_more(self, limit: Limit) -> bool:
        """Whether the agent waits for more budget, and does not fail.

        An unattended plan waits only under `plait work`, whose next run starts with a new `max-cost`.
        """
        return not self.settings.unattended or (limit == "max-cost" and self._context.work_run is not None)

    @property
    def _is_past_max_wait(self) -> bool:
        return bool(self.state.limit) and self.state.limited_for > self.settings.max_wait

    @property
    def _blocker(self) -> e.AgentSuspended | None:
        """The suspension that only a resume can end: a limit that lasts past max-wait, or a missing price."""
        if not self.state.at_work or self.state.budget.call:
            return None
        if self._is_past_max_wait:
            return e.AgentSuspended("limit", **self.ids)
        unpriced = self.turn.unpriced
        return e.AgentSuspended("budget", limit="prices", unpriced=unpriced, **self.ids) if unpriced else None

    def _suspend(self, blocker: e.AgentSuspended) -> list[e.Event]:
        if blocker.unpriced and self.settings.unattended:
            return self.stop(Reason.BUDGET, no_price(blocker.unpriced))
        if blocker.why == "limit" and self.state.has_fallback and (limit := self.state.limit):
            return self.stop(Reason.MODEL_ERROR, f"Its provider's limit lasts past max-wait. {limit.detail}")
        said = self.state.budget.suspension
        return [] if said and (said.why, said.limit) == (blocker.why, blocker.limit) else [blocker]

    @property
    def _jobs(self) -> list[str]:
        return [one_line(job, 200) for job in self.state.session.background[:MAX_JOBS]]

    @property
    def _resumes_without_slot(self) -> bool:
        """Whether a suspended agent can go on without the pool. Only a subtask's tools need a slot."""
        return self._role != "subtask" and not (self.state.budget.has_slot or self.questions.pending)

    def _between_turns(self) -> list[e.Event]:
        state = self.state
        if state.in_turn or state.retry or state.files_due:
            return []
        if denials := state.session.denials:  # the agent may have stopped at the denial, so its reply is no answer
            return [e.AgentTold("\n".join([*denials, AFTER_DENIAL]), about="denials", **self.ids)]
        if state.answer is not None and not (state.truncated and self.tools):
            can_go_on = state.round < self.settings.max_rounds and state.busy < self.settings.max_time
            if self._jobs and can_go_on and not state.session.told_of_jobs:
                return [e.AgentTold("\n- ".join([JOBS_LEFT, *self._jobs]), about="jobs_left", **self.ids)]
            return [e.AgentFinished(state.answer, **self.ids)]
        for kind, (_, reason, detail) in UNUSABLE.items():
            if state.failures[kind] >= MAX_UNUSABLE:
                return self.stop(reason, detail)
        if call := state.repeats.stuck_on:
            return self.stop(
                Reason.STUCK, f"It kept making one call that fails, though warned: {clip(' '.join(call), 300)}"
            )
        if state.busy >= self.settings.max_time:
            return self.stop(Reason.TIMEOUT, f"It used up max-time, {self.settings.max_time:g} seconds.")
        if not state.in_round and state.round >= self.settings.max_rounds:
            return self.stop(Reason.MAX_ROUNDS, f"It had no answer after max-rounds, {state.round} turns.")
        return self._notice() or self.turn.prepare()

    def _files_shown(self, read: fx.FilesRead) -> e.Event:
        text = f"{FILES_SHOWN}\n\n{sections(*read.texts)}" if read.texts else ""
        return e.FilesShown(text, read.excerpts, self._new_guides(read.guides), **self.ids)

    def _notice(self) -> list[e.Event]:
        """What the agent must be told before its next turn."""
        state = self.state
        kind = "output_limit" if state.truncated else state.unusable
        if kind:
            return [e.AgentTold(UNUSABLE[kind].notice, **self.ids)]
        if state.background_lost:
            return [e.AgentTold(BACKGROUND_LOST, about="background_lost", **self.ids)]
        for path, text in state.seen.guides_due.items():
            heading = f"{path} has the project's instructions for that folder:"
            return [e.AgentTold(f"{heading}\n{clip(text, self.max_chars)}", guide=path, **self.ids)]
        return [e.AgentTold(CIRCLING, about="repeats", **self.ids)] if state.repeats.circling else []

    def next_call(self) -> tuple[ToolCall, dict[str, Any] | str] | None:
        """The tool call that can start now, with its arguments, or with a text that says why the call is invalid."""
        state = self.state
        if not (state.at_work and state.pending and state.worktree) or state.running or state.in_turn or self._blocker:
            return None
        call = state.pending[0]
        if state.truncated:
            return call, TOO_LONG
        if call.name in _FILE_TOOLS and not state.budget.has_slot:
            return None
        return call, tools.checked_arguments(call, self.tools)

    def _start_call(self, digest: str | None = None) -> list[e.Event]:
        """Starts or answers the next call. An edit that cannot be repeated waits until its `digest` is predicted."""
        match self.next_call():
            case (call, str(fault)):
                return self.answered(call, f"Error: {fault}", error=True)
            case (call, dict(arguments)) if call.name == tools.GIVE_UP:
                return self.answered(call, "Noted.", error=False) + self.finish(arguments["reason"], Reason.GAVE_UP)
            case (call, dict(arguments)) if call.name == tools.ASK_USER:
                asked = self.questions.ask(arguments["question"])
                return self.answered(call, asked, error=False) if isinstance(asked, str) else asked
            case (call, dict(arguments)) if call.name in tools.READING:
                return [e.AiToolCallStarted(call.id, call.name, arguments, allowed_by="read_only", **self.ids)]
            case (call, dict(arguments)) if call.name in _REPEATABLE_EDITS or digest is not None:
                made = call.id, call.name, arguments
                return [e.AiToolCallStarted(*made, allowed_by="worktree", digest=digest or "", **self.ids)]
        return []

    def _answer_request(self, asking: e.PermissionRequested) -> list[e.Event]:
        """Allows or denies an outside agent's call. A call that may need the user's approval is left to the Subtask."""
        ruling = outside_calls.rule(asking, self.tools, self._context, may_ask=self._role == "subtask")
        if ruling.verdict == "deny":
            return self.denied(as_call(asking), ruling)
        call = asking.call_id, asking.tool, asking.arguments, ruling.risk, ruling.allowed_by
        return [e.AiToolCallStarted(*call, **self.ids)] if ruling.verdict == "allow" else []

    @property
    def max_chars(self) -> int:
        """The most characters that one tool result may have."""
        started = self.state.started
        return min(30_000, self.state.window.size(self._context.model(started.persona if started else "")) // 2)

    def _tool_effect(self, call: e.AiToolCallStarted) -> fx.Effect:
        state, max_chars = self.state, self.max_chars
        time_limit = max(min(self.settings.command_timeout, self.settings.max_time - state.busy), 0.0)
        if call.tool == "run_command":
            command, background = call.arguments["command"], bool(call.arguments.get("background"))
            asked = max(call.arguments.get("timeout", 0), 0) or (BACKGROUND_WAIT if background else time_limit)
            time_limit = min(time_limit, asked)
            return fx.RunCommand(self.address, call.call_id, command, max_chars, time_limit, background=background)
        arguments = msgspec.json.encode(call.arguments).decode()
        seen = state.seen.files if state.started and state.started.must_read else None
        return fx.UseTool(self.address, call.call_id, call.tool, arguments, max_chars, time_limit, call.digest, seen)

    def _tool_result(self, result: fx.Result, now: float) -> list[e.Event]:
        running = self.state.running
        match result:
            case fx.Predicted(digest):
                return self._start_call(digest)
            case fx.ToolAnswered(text, error, images, excerpt, guides, overlaps):
                shown = {"images": images, "excerpt": excerpt, "guides": self._new_guides(guides), "overlaps": overlaps}
                return self.call_ended(text, error=error, **shown)
            case fx.Exited(guides=guides, waited=waited):
                return self.command_ended(result, guides=self._new_guides(guides), waited=waited)
            case fx.Failed(Reason.WORKER_LOST) if running:  # never rerun: it may have acted outside the worktree
                return self.call_ended(cluster.INTERRUPTED_BY_LOSS, aborted="worker_lost", waited=now - running.at)
            case fx.Failed(Reason.CLUSTER_LOST as reason, detail) if running:
                return self.stop(reason, detail, waited=now - running.at)
            case fx.Failed(reason, detail):
                return self.stop(reason, detail)
        return []

    def _new_guides(self, guides: Guides) -> Guides:
        """The guides that the agent has not seen yet, in a message or in its system prompt."""
        told, in_prompt = self.state.seen.guides, self._context.guide
        return tuple((path, text) for path, text in guides if path not in told and text not in in_prompt)

    def _interrupt(self, *, keep_file_tool: bool, waited: float = 0.0) -> list[e.Event]:
        """Closes the tool call or turn in flight. With `keep_file_tool`, a call that is safe to repeat stays open."""
        running = self.state.running
        if running and not (keep_file_tool and running.tool in (*_FILE_TOOLS, "run_check")):
            return self.call_ended(INTERRUPTED, aborted="interrupted", waited=waited)
        return self.turn.interrupted()


def report(exited: fx.Exited) -> str:
    if exited.log:
        ending = f"[It is still running in the background. Its output goes to {exited.log}]"
    else:
        ending = "[The command ran out of time, and was ended.]" if exited.timed_out else f"[exit status {exited.code}]"
    return f"{exited.output.rstrip()}\n{ending}".lstrip("\n")
