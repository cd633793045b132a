"""Runs effects on an asyncio loop in its own thread, because only async calls can be cancelled at once."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from plait.core.addresses import Address
from plait.core.effects import Effect, Result

T = TypeVar("T")


class Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._workers = ThreadPoolExecutor(max_workers=64, thread_name_prefix="plait-step")
        self._loop.set_default_executor(self._workers)
        self._thread = threading.Thread(target=self._loop.run_forever, name="plait-effects", daemon=True)
        self._thread.start()

    def soon(self, callback: Callable[..., object], *args: Any) -> None:
        self._loop.call_soon_threadsafe(callback, *args)

    def run(self, coroutine: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def close(self) -> None:
        self.run(self._loop.shutdown_asyncgens()).result()
        self._workers.shutdown()
        self.soon(self._loop.stop)
        self._thread.join()
        self._loop.close()


class EffectRunner:
    """Runs one plan's effects. An actor's new effect waits until its cancelled ones have finished unwinding.

    Only the loop's thread touches `_tasks` and `_unwinding`, so they need no lock.
    """

    def __init__(self, loop: Loop, execute: Callable[[Effect], Awaitable[Result]]) -> None:
        self._loop, self._execute = loop, execute
        self._tasks: dict[object, asyncio.Task[None]] = {}
        self._unwinding: dict[asyncio.Task[None], Address] = {}

    def start(self, actor: Address, effect: Effect, done: Callable[[Result], None]) -> Callable[[], None]:
        """Starts `effect`, and returns a function that cancels it. `done` is called with the result."""
        handle = object()
        self._loop.soon(self._begin, handle, actor, effect, done)
        return lambda: self._loop.soon(self._cancel, handle, actor)

    async def settled(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    def _begin(self, handle: object, actor: Address, effect: Effect, done: Callable[[Result], None]) -> None:
        earlier = [task for task, owner in self._unwinding.items() if owner == actor]

        async def run_effect() -> None:
            if earlier:
                await asyncio.wait(earlier)
            done(await self._execute(effect))

        self._tasks[handle] = task = asyncio.create_task(run_effect())
        task.add_done_callback(lambda _: (self._tasks.pop(handle), self._unwinding.pop(task, None)))

    def _cancel(self, handle: object, actor: Address) -> None:
        if task := self._tasks.get(handle):
            self._unwinding[task] = actor
            task.cancel()
