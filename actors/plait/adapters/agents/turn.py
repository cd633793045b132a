"""Turns the updates of an outside agent's prompt turn into a queue of results, which the core reads one by one.

Agents report a tool call in pieces, and not in a fixed order: a call may be announced as running before its permission
request, and a request may arrive before the call's arguments. The core needs a `CallBegan` with the whole arguments
before the `CallEnded`. So a call is reported when the agent asks permission, when the call ends, or after
`SETTLE_SECONDS` with no update.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress

from acp import schema

from plait.adapters.agents.calls import Call, CallContext, Update
from plait.core import effects as fx
from plait.core.text import clip

SETTLE_SECONDS = 1.0  # an agent may announce a call as running just before it asks whether it may run
MAX_TEXT = 200_000  # characters of one message

Answer = asyncio.Future[bool | None]  # None if the turn is cancelled


class OpenTurn:
    def __init__(self, number: int, context: CallContext, on_text: Callable[[str], None]) -> None:
        self.number, self._context, self._on_text = number, context, on_text
        self.results: deque[tuple[fx.Result, Answer | None]] = deque()
        self.changed = asyncio.Event()
        self.heard_at = time.time()
        self.is_over = self.is_cancelled = False
        self._commands: list[str] = []
        self._text: list[str] = []
        self._before_thinking = ""  # the agent's last text, if only `think` calls have followed
        # open calls that the agent has spoken after, so it is not waiting for them
        self._left_running: set[str] = set()
        self._calls: dict[str, Call] = {}  # the calls that have not ended
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._has_input: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._begun: set[str] = set()  # the calls that the core knows of
        self._closed: set[str] = set()

    @property
    def runs_a_call(self) -> bool:
        return bool(self._calls)

    @property
    def awaits_a_call(self) -> bool:
        return bool(self._calls.keys() - self._left_running)

    def commands(self) -> list[str]:
        """The shell commands that the agent ran in this turn. Call it at the end, since it reports every open call."""
        self._begin_all()
        return self._commands

    def heard(self) -> None:
        self.heard_at = time.time()
        self.changed.set()

    def add(self, *results: fx.Result, answer: Answer | None = None) -> None:
        self.results.extend((result, answer) for result in results)
        began = (result for result in results if isinstance(result, fx.CallBegan) and result.tool == "run_command")
        self._commands += [call.arguments["command"] for call in began]
        self.heard()

    def said(self, text: str) -> None:
        self._text.append(text)
        if text.strip():
            self._left_running = set(self._calls)
        self._on_text(text)

    def call_changed(self, update: Update) -> None:
        if (id := update.tool_call_id) in self._closed and not isinstance(update, schema.ToolCallStart):
            return
        call = self._updated(update)
        if call.has_ended:
            self._begin(id)
            self.add(fx.CallEnded(id, call.output, call.status == "failed"))
            self._close(id)
        elif call.input or call.status == "in_progress":
            self._timers[id] = asyncio.get_running_loop().call_later(SETTLE_SECONDS, self._begin, id)

    async def permits(self, update: Update) -> bool | None:
        """Queues a permission request, and waits for the core's answer. None if the turn is cancelled or over."""
        if not (update.raw_input or update.locations or update.kind == "execute"):
            await self._input_known(update.tool_call_id)
        if self.is_cancelled or self.is_over:
            return None
        id, answer = update.tool_call_id, asyncio.get_running_loop().create_future()
        call = self._updated(update)
        self._begun.add(id)
        self.add(fx.CallBegan(id, *call.as_tool(self._context), asks=True), answer=answer)
        granted: bool | None = await answer
        return granted

    def answer(self, granted: bool) -> None:
        """Drops the first result, which the core has stored. If it was a permission request, `granted` answers it."""
        result, answer = self.results.popleft()
        if answer and not answer.done():
            answer.set_result(granted)
        if isinstance(result, fx.CallBegan) and result.asks and not granted:
            self._close(result.call_id)
        self.heard()

    def cancel(self) -> None:
        self.is_cancelled = True
        for _, answer in self.results:
            if answer and not answer.done():
                answer.set_result(None)

    def end(self, result: fx.Result) -> None:
        for timer in self._timers.values():
            timer.cancel()
        self._begin_all()
        self.is_over = True
        self.add(result)

    def take_text(self) -> str:
        text, self._text = clip("".join(self._text), MAX_TEXT), []
        return text

    async def _input_known(self, id: str) -> None:
        """Waits briefly for the call's arguments, which the user must see. They may arrive after the request."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                await self._has_input[id].wait()

    def take_answer(self) -> str:
        return self.take_text().strip() or self._before_thinking

    def _updated(self, update: Update) -> Call:
        if (id := update.tool_call_id) not in self._calls:
            self._closed.discard(id)
            if (text := self.take_text()).strip():
                self.add(fx.Spoke(text))
            self._before_thinking = (text.strip() or self._before_thinking) if update.kind == "think" else ""
        if timer := self._timers.pop(id, None):
            timer.cancel()
        call = self._calls.setdefault(id, Call())
        call.update(update)
        if call.input:
            self._has_input[id].set()
        return call

    def _begin_all(self) -> None:
        for id in self._calls:
            self._begin(id)

    def _begin(self, id: str) -> None:
        if id in self._calls and id not in self._begun:
            self._begun.add(id)
            self.add(fx.CallBegan(id, *self._calls[id].as_tool(self._context)))

    def _close(self, id: str) -> None:
        self._calls.pop(id, None)
        self._has_input.pop(id, None)
        self._begun.discard(id)
        self._closed.add(id)
