"""`AsyncSystem`: a `System` for asyncio. Each call that can block runs on a thread."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from plait.runtime.subscriptions import Subscription
from plait.system.api import System
from plait.system.verbs import SteeringVerbs
from plait_protocol.errors import CLOSED, PlaitError
from plait_protocol.records import Report

P = ParamSpec("P")
T = TypeVar("T")

_MAX_CALLS = 4096  # each `wait` holds a thread; they are started only as needed


def _threaded(
    method: Callable[Concatenate[System, P], T],
) -> Callable[Concatenate["AsyncSystem", P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def call(self: "AsyncSystem", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(partial(method, self.sync, *args, **kwargs))

    return call


def _with_arguments_of(source: Callable[P, object]) -> Callable[[Any], Callable[Concatenate[Any, P], None]]:
    """Tells type checkers that a method takes the arguments of `source`."""
    return lambda method: method


class AsyncSystem(SteeringVerbs[Coroutine[Any, Any, None], Coroutine[Any, Any, list[str]]]):
    """Takes the arguments of `System`, and is made on your event loop. `sync` is the `System` beneath.

    Cancelling `wait` or `permit` leaves nothing behind. Any other call, once begun, is carried out all the same.
    """

    @_with_arguments_of(System)
    def __init__(self, *args: Any, **options: Any) -> None:
        options.setdefault("loop", asyncio.get_running_loop())
        self.sync = System(*args, **options)
        self._threads = ThreadPoolExecutor(_MAX_CALLS, thread_name_prefix="plait-call")
        self._closing: asyncio.Task[None] | None = None

    settings = _threaded(System.settings)
    submit = _threaded(System.submit)
    draft = _threaded(System.draft)
    merge = _threaded(System.merge)
    resume = _threaded(System.resume)
    resume_all = _threaded(System.resume_all)
    work = _threaded(System.work)
    tickets = _threaded(System.tickets)
    cost = _threaded(System.cost)
    status = _threaded(System.status)
    plans = _threaded(System.plans)
    show = _threaded(System.show)
    diff = _threaded(System.diff)
    replay = _threaded(System.replay)
    last_seq = _threaded(System.last_seq)
    apply = _threaded(System.apply)
    recover = _threaded(System.recover)
    pull_request = _threaded(System.pull_request)
    clean = _threaded(System.clean)
    conversations = _threaded(System.conversations)
    conversation = _threaded(System.conversation)
    create_conversation = _threaded(System.create_conversation)
    add_message = _threaded(System.add_message)
    delete_conversation = _threaded(System.delete_conversation)
    serve = _threaded(System.serve)
    send = _threaded(System.send)
    _steer = _threaded(System._steer)
    _amend = _threaded(System._amend)

    def events(self, plan_id: str | None = None, *, after: int = 0) -> Subscription:
        """One plan's events until it ends; with no plan, the whole project's. Use `async for`."""
        return self.sync.events(plan_id, after=after)

    async def wait(self, plan_id: str | None = None, *, timeout: float | None = None) -> Report:
        """The plan's report once it has ended, waits for a person, or has no owner. Or else raises `TimeoutError`."""
        abandoned = threading.Event()
        try:
            return await self._run(partial(self.sync.service.wait, plan_id, timeout, abandoned))
        finally:
            abandoned.set()

    @asynccontextmanager
    async def permit(self, conversation_id: str = "host") -> AsyncIterator[None]:
        """Waits for, and holds, the permit for one model call of the host's own."""
        # Preparing may start the engine, which is slow. Nothing is requested until `with`, which cannot be cancelled.
        with await self._run(partial(self.sync._prepare_permit, conversation_id)) as granted:
            await asyncio.wrap_future(granted)
            yield

    async def close(self) -> None:
        """Stops every plan where it is, to be resumed. Closing finishes even if this call is cancelled."""
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _close(self) -> None:
        try:
            await asyncio.wrap_future(self._threads.submit(self.sync.close))
        finally:
            self._threads.shutdown()

    async def _run(self, call: Callable[[], T]) -> T:
        if self._closing:
            raise PlaitError(CLOSED)
        return await asyncio.wrap_future(self._threads.submit(call))


# `SteeringVerbs` gives these their types. They must also be coroutine functions, so that their mocks can be awaited.
for _verb in (name for name in vars(SteeringVerbs) if not name.startswith("_")):
    setattr(AsyncSystem, _verb, _threaded(getattr(System, _verb)))
