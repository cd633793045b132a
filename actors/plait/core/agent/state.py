"""An agent's state: the fold of its events."""

from collections import Counter
from collections.abc import Iterable
from typing import TypedDict

import msgspec
from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.agent.budget import BudgetState
from plait.core.agent.failures import UNUSABLE, limit_wait
from plait.core.agent.history import History
from plait.core.agent.repeats import Repeats
from plait.core.agent.session import SessionState
from plait.core.agent.tools import READING
from plait.core.agent.window import CUT, DOUBTED, Window
from plait_protocol import events as e
from plait_protocol.values import Api, ChatMessage, Excerpt, Guides, ToolCall

GROWTH = 4  # the output limit is multiplied by this each time that a reply hits it


class AgentIds(TypedDict):
    """The fields that mark an event as one agent's."""

    agent: str
    subtask_id: str | None


class AgentState:
    def __init__(self, address: Address) -> None:
        self.budget = BudgetState(address)
        self.worktree: str | None = None
        self.fork: str | None = None  # the commit that the agent's work starts from
        self.attempt = 0  # the number of a subtask's attempt
        self.has_fallback = False  # if this attempt fails, `escalate-to` gets the subtask
        self.started: e.AgentStarted | None = None
        self.guidance: list[str] = []  # what the user has said, and the agent has not been told yet
        self.guidance_heard: list[str] = []  # the guidance that the agent was told, in any attempt
        self.files_due: tuple[str, ...] = ()  # to be shown before the first turn
        self.warnings: set[str] = set()  # the warnings that its model calls have given, so that none is repeated
        self._reset(History())

    def _reset(self, history: History) -> None:
        self.history, self.seen, self.repeats = history, Seen(), Repeats()
        self.window = Window()
        self.session = SessionState()  # of an outside agent
        self.outcome: e.AgentFinished | None = None
        self.round = 0
        self.in_round = False  # the round has begun, and has no reply yet
        self.busy = 0.0  # seconds in model calls, backoff and tools, which is what max-time counts
        self.answer: str | None = None
        self.pending: list[ToolCall] = []
        self.running: e.AiToolCallStarted | None = None
        self._timed = False  # the running call began in this incarnation, so its duration counts toward max-time
        self.call_ids: set[str] = set()
        self._has_failed_call = self._has_good_call = False
        self.written: dict[str, None] = {}  # the paths that the agent wrote with a file tool
        self.has_background = False  # the agent has left a command running
        self.background_lost = False  # those commands have been ended, and the agent has not been told yet
        self.measured_by: tuple[Api, str] | None = None  # the model that last counted the context's tokens
        self.output_limit = 0  # the raised output limit, once a reply has outgrown the usual one
        self.cut_at = 0  # the output limit that cut off the last try at the next reply
        self.truncated = False  # the last reply was cut off, and is kept so that its calls can be refused
        self.unusable: str | None = None  # why the last reply was no use
        self.overflowed = False
        self._forget_failures()

    def _forget_failures(self) -> None:
        self.failures: Counter[str] = Counter()  # by kind, since the last whole reply
        self.failing_since: float | None = None
        self.retry: e.ModelCallEnded | e.LimitWaitStarted | None = None  # what is being waited out
        self.limited_for = 0.0  # seconds of waiting for limits since the last reply, with all of the current wait

    @property
    def at_work(self) -> bool:
        return self.started is not None and self.outcome is None

    @property
    def in_turn(self) -> bool:
        return bool(self.budget.call or self.session.turn)

    @property
    def limit(self) -> e.LimitWaitStarted | None:
        return self.retry if isinstance(self.retry, e.LimitWaitStarted) else None

    @property
    def is_outside(self) -> bool:
        return bool(self.started and self.started.outside_agent)

    @property
    def every_call_failed(self) -> bool:
        """Whether the agent has called tools, and got only errors."""
        return self._has_failed_call and not self._has_good_call

    @property
    def next_guidance(self) -> str | None:
        """The user's next guidance, if the agent is between two rounds and so can be told."""
        return self.guidance[0] if self.guidance and not (self.pending or self.in_turn) else None

    def limit_met(self, provider: str, asked: float, detail: str, now: float, ids: AgentIds) -> e.LimitWaitStarted:
        """Starts a wait for a rate limit that `asked` for so many seconds. It never ends before the current wait."""
        until = max(now + limit_wait(asked, self.limited_for), self.limit.retry_at if self.limit else 0.0)
        return e.LimitWaitStarted(provider, until, detail, **ids)

    def apply(self, event: e.Event) -> None:
        call = self.budget.call
        self.budget.apply(event)
        if self.is_outside:
            self._outside_event(event)
        match event:
            case e.AiToolCallStarted() | e.AiToolCallCompleted() if self.session.turn:
                pass  # the outside agent's own call, which Plait does not run
            case e.AiToolCallStarted():
                self.running, self._timed = event, True
            case e.AgentSuspended("restart"):
                self.limited_for = self.limited_for if self.limit else 0.0
                self._timed, self.failing_since = False, None  # the gap before a restart is not the agent's time
                self.background_lost, self.history.tools_counted = self.has_background, False
                self.window.forget_context()
            case e.AiToolCallCompleted():
                self._tool_ended(event)
            case e.AiAgentRound(round):
                self.round, self.in_round = round, True
            case e.ModelCallEnded() if call and not self.is_outside:
                self._call_ended(call, event)
            case e.AgentStarted(system, task, shared_chars=(of_system, of_task)):
                self.started = event
                opening = ChatMessage("system", system, shared_chars=of_system)
                self._reset(History(opening, ChatMessage("user", task, shared_chars=of_task)))
                self.files_due = event.files
            case e.FilesShown(text, excerpts, guides):
                self.files_due = ()
                self.seen.record(excerpts, guides)
                if text:
                    self.history.add(ChatMessage("user", text))
            case e.AgentTold():
                self._told(event)
            case e.SubtaskTold(text):
                self.guidance.append(text)
            case e.LimitWaitStarted(_, until):
                self.limited_for += until - (self.limit.retry_at if self.limit else event.at)
                self.retry, self.failing_since = event, None
            case e.BackoffEnded():
                self.retry = None
            case e.ContextCompressed():
                self.history.compress(event)
                self.window.forget_context()
                self.overflowed, self.cut_at = False, 0
                self._forget_failures()
            case e.AgentFinished():
                self.outcome, self.unusable, self.background_lost = event, None, self.has_background
                self.repeats = Repeats()
                self._forget_failures()
            case e.SubtaskAssigned(fork=fork):
                self.fork, self.attempt, self.has_fallback = fork, event.attempt or 1, event.has_fallback
            case e.ReviewRequested(start=fork):
                self.fork = fork
            case e.WorktreeOpened(path):
                self.worktree = path
            case e.WorktreeReleased():
                self.worktree = None

    def _outside_event(self, event: e.Event) -> None:
        """Folds an outside agent's event. Its steps go into the history too, for a new session and the replanner."""
        self.busy += self.session.busy_until(event)
        match event:
            case e.ModelCallEnded(failure=None) | e.AiToolCallStarted() if not self.retry:
                self.limited_for = 0.0
            case e.AgentSpoke(text):
                self.history.add(ChatMessage("assistant", text))
            case e.AiToolCallCompleted(id, tool, result, error) if call := self.session.calls.get(id):
                self.history.add(ChatMessage("assistant", calls=(as_call(call),)))
                self.history.add(ChatMessage("tool", result, call_id=id, error=error))
                self._has_good_call = True  # an outside agent may not report every call, so errors prove nothing
                if tool == "patch_file" and not (error or call.arguments.get("outside")) and "path" in call.arguments:
                    self.written[call.arguments["path"]] = None
            case e.PromptTurnEnded(stop_reason, reply, failure):
                self.in_round = stop_reason == "interrupted"
                if reply:
                    self._replied(reply)
                elif failure:
                    self.failures[failure] += 1
                    self.unusable = failure
        self.session.apply(event)

    def _replied(self, reply: ChatMessage) -> None:
        self.history.add(reply)
        self.pending, self.answer = list(reply.calls), None if reply.calls else reply.content
        self.call_ids.update(call.id for call in reply.calls)
        self.in_round, self.cut_at = False, 0
        self._forget_failures()

    def _told(self, told: e.AgentTold) -> None:
        self.history.add(ChatMessage("user", told.text))
        self.answer, self.outcome, self.truncated, self.unusable = None, None, False, None
        if told.guide or told.source == "user":
            self.history.pinned.append(told.text)
        if told.guide:
            del self.seen.guides_due[told.guide]
        elif told.source == "user":
            self.guidance_heard.append(self.guidance.pop(0))
            self.repeats = Repeats()
        elif told.about == "background_lost":
            self.has_background = self.background_lost = False
        elif told.about == "repeats":
            self.repeats.warned()

    def _call_ended(self, call: e.ModelCallStarted, ended: e.ModelCallEnded) -> None:
        if ended.failure not in ("interrupted", "rate_limited"):
            self.busy += max(max(ended.at, ended.retry_at) - call.at, 0.0)
        self.warnings.update(ended.warnings)
        self.window = window = self.window.of(call.model)
        learned = window.learned
        if ended.failure == "renegotiated":
            window.forget_context()
        elif ended.measured:
            window.apply(ended, self.history.size)
            if ended.role != "compress" and ended.failure not in (DOUBTED, CUT):
                self._measure((call.api, call.model), ended.usage.prompt)
        if window.learned != learned:
            self.history.forget_measure()  # the window decides which tools are sent
        if reply := ended.reply:
            self.truncated = ended.failure == "truncated"
            cut_off = self.failures["output_limit"] + 1 if self.truncated else 0
            self._replied(reply if reply.api else replace(reply, api=call.api, model=call.model))
            self.failures["output_limit"] = cut_off
        elif ended.failure == "truncated":
            self.cut_at = call.max_output
            self.output_limit = self.output_limit if call.shrunk else GROWTH * call.max_output
        elif ended.failure in ("context_overflow", CUT):
            # If a cut prompt has shown the window to be smaller than was known, that alone makes the context shrink.
            self.overflowed = ended.failure != CUT or (learned is not None and (window.learned or 0) >= learned)
        elif ended.failure and ended.failure not in ("interrupted", DOUBTED):
            self.failures[ended.failure] += 1
            self.unusable = ended.failure if ended.failure in UNUSABLE else None
            self.failing_since = ended.at if self.failing_since is None else self.failing_since
            self.retry = ended if ended.retry_at else None

    def _measure(self, by: tuple[Api, str], prompt_tokens: int) -> None:
        if by != self.measured_by:
            self.measured_by = by
            self.history.forget_measure()
        self.history.measure(prompt_tokens)

    def _tool_ended(self, ended: e.AiToolCallCompleted) -> None:
        started, self.running = self.running, None
        if not self.pending:  # a `run` subtask's command, which no model asked for
            return
        if started and self._timed:
            self.busy += max(ended.at - started.at - ended.waited, 0.0)
        call = self.pending.pop(0)
        self.history.add(ChatMessage("tool", ended.result, call_id=call.id, images=ended.images, error=ended.error))
        self._has_failed_call |= ended.error
        self._has_good_call |= not ended.error
        self.repeats.record(call, ended, only_reads=call.name in READING)
        self.seen.record([ended.excerpt] if ended.excerpt else [], ended.guides)
        if started and started.tool in ("write_file", "patch_file") and not ended.error:
            self.written[started.arguments["path"]] = None
        self.has_background |= bool(ended.log)
        if not self.pending:
            self.truncated = False


def as_call(made: e.PermissionRequested | e.AiToolCallStarted) -> ToolCall:
    """An outside agent's call, as a model would have made it."""
    return ToolCall(made.call_id, made.tool, msgspec.json.encode(made.arguments).decode())


class Seen:
    """What an agent has been shown of the project's files, and of its folders' instructions."""

    def __init__(self) -> None:
        self.files: frozenset[str] = frozenset()  # the digests of the files that the agent has seen whole
        self.guides: set[str] = set()  # the paths of the guides that its tool calls have come across
        self.guides_due: dict[str, str] = {}  # by path, the text of each guide that the agent is yet to be told
        self._ranges: dict[str, list[tuple[int, int]]] = {}

    def record(self, excerpts: Iterable[Excerpt], guides: Guides) -> None:
        self.files |= {excerpt.digest for excerpt in excerpts if self._completes_its_file(excerpt)}
        self.guides.update(path for path, _ in guides)
        self.guides_due.update(guides)

    def _completes_its_file(self, excerpt: Excerpt) -> bool:
        ranges = self._ranges[excerpt.digest] = sorted([*self._ranges.get(excerpt.digest, ()), *excerpt.ranges])
        reached = 0
        for first, last in ranges:
            if first <= reached + 1:
                reached = max(reached, last)
        return reached >= excerpt.lines
