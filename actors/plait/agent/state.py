"""An agent's state: the fold of its events."""

from collections import deque
from typing import TypedDict

from plait.agent.context import Context
from plait.agent.tab import Tab
from plait_protocol import events as e
from plait_protocol.values import ChatMessage, ToolCall

REPEATS = 3  # the same call with the same result this often, among the latest few, is a circle


class Signature(TypedDict):
    """The fields that mark an event as one agent's."""

    agent: str
    subtask_id: str | None


class AgentState:
    def __init__(self, name: str) -> None:
        self.tab = Tab(name)
        self.worktree: str | None = None
        self.started: e.AgentStarted | None = None
        self._reset(Context("", ""))

    def _reset(self, context: Context) -> None:
        self.context = context
        self.outcome: e.AgentFinished | None = None
        self.round = 0
        self.in_round = False  # the round has begun, and has no reply yet
        self.busy = 0.0  # seconds in model calls, backoff and tools, which is what max-time counts
        self.answer: str | None = None
        self.pending: list[ToolCall] = []
        self.running: e.AiToolCallStarted | None = None
        self._timed = False
        self.call_ids: set[str] = set()
        self.truncated = False
        self.results = {"ok": 0, "error": 0}
        self.recent: deque[tuple[str, str, str]] = deque(maxlen=2 * REPEATS)
        self.failed_tries = 0
        self.retry_at = 0.0
        self.cut_at = 0  # the shrunk output limit that the next reply has outgrown
        self.overflowed = False

    @property
    def at_work(self) -> bool:
        return self.started is not None and self.outcome is None

    @property
    def circling(self) -> bool:
        return bool(self.recent) and self.recent.count(self.recent[-1]) >= REPEATS

    def apply(self, event: e.Event) -> None:
        call = self.tab.call
        self.tab.apply(event)
        match event:
            case e.AiToolCallStarted():
                self.running, self._timed = event, True
            case e.AgentSuspended():
                self._timed = False  # the gap before a restart is not the agent's time
            case e.AiToolCallCompleted():
                self._tool_ended(event)
            case e.AiAgentRound(round):
                self.round, self.in_round = round, True
            case e.ModelCallEnded() if call:
                self._call_ended(call, event)
            case e.AgentStarted():
                self.started = event
                self._reset(Context(event.system, event.task))
            case e.AgentTold():
                self.context.add(ChatMessage("user", event.text))
                self.answer, self.outcome, self.truncated = None, None, False
                self.recent.clear()
                if event.source == "user":
                    self.context.guidance.append(event.text)
            case e.BackoffEnded():
                self.retry_at = 0.0
            case e.ContextCompressed():
                self.context.compress(event)
                self.overflowed, self.failed_tries = False, 0
            case e.AgentFinished():
                self.outcome, self.failed_tries, self.retry_at = event, 0, 0.0
            case e.WorktreeOpened(path):
                self.worktree = path
            case e.WorktreeReleased():
                self.worktree = None

    def _call_ended(self, call: e.ModelCallStarted, ended: e.ModelCallEnded) -> None:
        self.retry_at = ended.retry_at
        if ended.failure != "interrupted":
            self.busy += max(max(ended.at, ended.retry_at) - call.at, 0.0)
        if ended.measured and ended.role != "compress":
            self.context.measure(ended.usage.prompt)
        if reply := ended.reply:
            self.context.add(reply)
            self.pending, self.truncated = list(reply.calls), ended.failure == "truncated"
            self.call_ids.update(tool_call.id for tool_call in reply.calls)
            self.answer = None if reply.calls else reply.content
            self.in_round, self.failed_tries, self.cut_at = False, 0, 0
        elif ended.failure == "truncated":
            self.cut_at = call.max_output
        elif ended.failure == "context_overflow":
            self.overflowed = True
        elif ended.failure not in (None, "interrupted"):
            self.failed_tries += 1

    def _tool_ended(self, ended: e.AiToolCallCompleted) -> None:
        started, self.running = self.running, None
        if not self.pending:  # a `run` subtask's command, which no model asked for
            return
        if started and self._timed:
            self.busy += max(ended.at - started.at, 0.0)
        call = self.pending.pop(0)
        self.context.add(ChatMessage("tool", ended.result, call_id=call.id))
        self.results["error" if ended.error else "ok"] += 1
        self.recent.append((call.name, call.arguments, ended.result))
        if not self.pending:
            self.truncated = False
