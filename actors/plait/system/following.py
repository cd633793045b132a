"""Following the journal. A follower pulls at its own pace, so a slow one holds nothing up and misses nothing."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Self

from plait.runtime import streams
from plait.runtime.journal import Journal
from plait_protocol.events import AiCompleted, AiTextDelta, Event, PlanApplied, decode_event

POLL_SECONDS = 0.05  # for other processes' commits; this process's own are felt at once
MAX_DELTAS = 10_000  # live text that a stalled follower has not taken is dropped


class Subscription:
    """The stored events after `after`, then the live ones. One plan's end when it does. Close it when done."""

    def __init__(self, journal: Journal, plan_id: str | None, after: int, registry: set["Subscription"]) -> None:
        self._journal, self._plan_id, self._registry = journal, plan_id, registry
        self._stream = streams.of_plan(plan_id) if plan_id else None
        self._after = after
        self._page: deque[bytes] = deque()
        self._deltas: deque[tuple[int, AiTextDelta]] = deque(maxlen=MAX_DELTAS)
        self._stirred, self._reading = threading.Event(), threading.Lock()
        self._wake: Callable[[], object] = self._stirred.set
        self.closed = False
        registry.add(self)
        journal.watchers.add(self._stir)

    def get(self, timeout: float | None = None) -> Event | AiTextDelta | None:
        """The next event, or None if there is none in time or the subscription is closed."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.closed:
            self._stirred.clear()
            if (event := self._take()) or (left := deadline - time.monotonic()) <= 0:
                return event
            self._stirred.wait(min(left, POLL_SECONDS))
        return None

    def __iter__(self) -> Iterator[Event | AiTextDelta]:
        with self:
            while not self._plan_is_over() and (event := self.get()):
                yield event

    async def __aiter__(self) -> AsyncIterator[Event | AiTextDelta]:
        loop, stirred = asyncio.get_running_loop(), asyncio.Event()
        self._wake = lambda: loop.is_closed() or loop.call_soon_threadsafe(stirred.set)
        with self:
            while not (self.closed or self._plan_is_over()):
                stirred.clear()
                if event := self._take():
                    yield event
                else:
                    timer = loop.call_later(POLL_SECONDS, stirred.set)
                    await stirred.wait()
                    timer.cancel()

    def close(self) -> None:
        with self._reading:
            self.closed = True
        self._journal.watchers.discard(self._stir)
        self._registry.discard(self)
        self._stir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stir(self) -> None:
        self._wake()

    def _take(self) -> Event | AiTextDelta | None:
        with self._reading:
            if self.closed:
                return None
            if not self._page:
                self._page.extend(self._journal.page(self._stream, self._after))
            stored = decode_event(self._page[0]) if self._page else None
            if self._deltas and (stored is None or self._deltas[0][0] < stored.seq):
                return self._deltas.popleft()[1]
            if stored:
                self._page.popleft()
                self._after = stored.seq
            return stored

    def _plan_is_over(self) -> bool:
        with self._reading:
            if self._stream is None or self._page or self.closed:
                return False
            last = next(self._journal.newest(self._stream))
        return isinstance(last, AiCompleted | PlanApplied) and last.seq <= self._after


def offer(subscriptions: set[Subscription], delta: AiTextDelta, after: int) -> None:
    """Hands live text to those who follow its plan, to be given after the stored event `after`."""
    for subscription in tuple(subscriptions):
        if subscription._plan_id in (None, delta.plan_id):
            subscription._deltas.append((after, delta))
            subscription._stir()
