"""Subscriptions to the journal, for code in this process.

A subscription is a cursor: the subscriber reads stored events from the journal at its own pace, so a slow subscriber
delays no writer and misses no event. Streamed text (`AiTextDelta`) is not stored. Each delta is queued with the seq of
the event that it follows, and is merged in at that place.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Self

from plait.runtime import streams
from plait.runtime.journal import Journal
from plait.runtime.logs import logger
from plait_protocol.events import AiTextDelta, Event

POLL_SECONDS = 0.05  # to notice other processes' commits; a commit in this process wakes subscribers at once
GRACE_SECONDS = 1.0
MAX_DELTAS = 10_000  # a stalled subscriber loses the oldest deltas beyond this many


class Subscription:
    """Yields the stored events after `after`, then the live ones. Close it when done.

    With a `plan_id`, iteration stops when that plan has ended.
    """

    def __init__(self, journal: Journal, plan_id: str | None, after: int, subscribers: "Subscribers") -> None:
        self._journal, self._plan_id, self._subscribers = journal, plan_id, subscribers
        self._stream = streams.of_plan(plan_id) if plan_id else None
        self._after, self._until = after, float("inf")
        self._page: deque[bytes] = deque()
        self._deltas: deque[tuple[int, AiTextDelta]] = deque(maxlen=MAX_DELTAS)
        self._notified, self._reading = threading.Event(), subscribers.lock
        self._wake: Callable[[], object] = self._notified.set
        self.closed = False
        with self._reading:
            subscribers.subscriptions.add(self)
        journal.watchers.add(self._notify)

    def get(self, timeout: float | None = None) -> Event | AiTextDelta | None:
        """The next event, or None if there is none in time or the subscription is closed."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not self.closed:
            self._notified.clear()
            if (event := self._take()) or (left := deadline - time.monotonic()) <= 0:
                return event
            self._notified.wait(min(left, POLL_SECONDS))
        return None

    def __iter__(self) -> Iterator[Event | AiTextDelta]:
        with self:
            while not self._plan_is_over() and (event := self.get()):
                yield event

    async def __aiter__(self) -> AsyncIterator[Event | AiTextDelta]:
        loop, notified = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # the host has closed its loop, which must not fail a commit
                loop.call_soon_threadsafe(notified.set)

        self._wake = wake
        with self:
            while not (self.closed or self._plan_is_over()):
                notified.clear()
                if event := self._take():
                    yield event
                    await asyncio.sleep(0)  # or a long replay would hold the loop
                else:
                    timer = loop.call_later(POLL_SECONDS, notified.set)
                    await notified.wait()
                    timer.cancel()

    def finish(self) -> None:
        """Closes the subscription once the events stored by now have been taken."""
        with self._reading:
            if not self.closed:
                self._until = self._journal.last_seq()
        self._notify()

    def close(self) -> None:
        with self._reading:
            self.closed = True
            self._subscribers.subscriptions.discard(self)
        self._journal.watchers.discard(self._notify)
        self._notify()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _notify(self) -> None:
        self._wake()

    def _take(self) -> Event | AiTextDelta | None:
        with self._reading:
            if self.closed:
                return None
            if not self._page:
                self._page.extend(self._journal.page(self._stream, self._after))
            stored = self._journal.decode(self._page[0]) if self._page else None
            if self._deltas and (stored is None or self._deltas[0][0] < stored.seq):
                return self._deltas.popleft()[1]
            if self._until < (stored.seq if stored else float("inf")):
                self.close()
                return None
            if stored:
                self._page.popleft()
                self._after = stored.seq
            return stored

    def _plan_is_over(self) -> bool:
        with self._reading:
            if self._stream is None or self._page or self.closed:
                return False
            return bool(self._journal.ending(self._plan_id or "")) and not self._journal.page(self._stream, self._after)


class Subscribers:
    """All subscriptions to one system. They read under one lock, so a delta has the same place in each of them."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.subscriptions: set[Subscription] = set()
        self._relays: dict[threading.Thread, Subscription] = {}

    def queue(self, delta: AiTextDelta, after: int) -> None:
        """Queues `delta` for its plan's subscribers, to follow the event `after`."""
        with self.lock:
            for subscription in self.subscriptions:
                if subscription._plan_id in (None, delta.plan_id):
                    subscription._deltas.append((after, delta))
                    subscription._notify()

    def relay(self, subscription: Subscription, listener: Callable[[Event | AiTextDelta], object]) -> None:
        """Calls `listener` with each event, on a thread of its own."""

        def pass_on() -> None:
            for event in subscription:
                try:
                    listener(event)
                except BaseException:  # not even sys.exit() in the host's code may end the stream
                    logger(event.conversation_id, event.plan_id, event.subtask_id).exception("listener failed")

        with self.lock:
            self._relays = {thread: source for thread, source in self._relays.items() if thread.is_alive()}
            thread = threading.Thread(target=pass_on, name="plait-listener", daemon=True)
            self._relays[thread] = subscription
            thread.start()

    def close(self) -> None:
        """Closes all subscriptions.

        Listeners get a grace period to receive the stored events, and another to return. A listener that is still stuck
        is left running.
        """
        for subscription in self._relays.values():
            subscription.finish()
        self._join_relays()
        for subscription in tuple(self.subscriptions):
            subscription.close()
        self._join_relays()

    def _join_relays(self) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in self._relays.keys() - {threading.current_thread()}:
            thread.join(max(0, deadline - time.monotonic()))
