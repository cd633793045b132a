"""What Dask calls on a worker.

Dask runs a task again when it loses that task's worker, so no task runs a command. A task only holds one of the
worker's threads, for as long as home wants it. Home then calls `handle` on that very worker, which Dask never repeats.
"""

import asyncio
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import dask.config
from dask.utils import parse_bytes
from distributed import Worker, get_worker, secede
from distributed.core import Status

from plait.adapters.blocking import run_to_completion
from plait.adapters.cluster import messages as m
from plait.adapters.cluster.cache import Cache
from plait.adapters.cluster.session import Machine, Session
from plait.adapters.cluster.version import version
from plait.adapters.git.repository import Repository
from plait.adapters.project import default_home
from plait.adapters.sandbox import backends
from plait.core import effects as fx
from plait.core.text import valid_unicode
from plait_protocol.errors import PlaitError
from plait_protocol.settings import Settings

_WATCH_SECONDS = 0.1
_SHUTDOWN_SECONDS = 0.5  # a machine that shuts down may end a command just before it tells the worker
_SHUTDOWN_CODES = (128 + signal.SIGHUP, 128 + signal.SIGINT, 128 + signal.SIGKILL, 128 + signal.SIGTERM)
_TRIM_PAUSE = 50  # times as long as the last trim took, since that visits every file
_DEFAULT_CACHE = "20GB"


async def describe() -> dict[str, str]:
    """Home calls this before it knows the worker's version, so the function's name and keys must never change."""

    def facts() -> dict[str, str]:
        problem = ""
        try:
            Repository(Path("/"), Path("/")).require_recent_git()
            _cache_limit()
        except PlaitError as error:
            problem = str(error)
        return {"version": version(), "problem": problem, "sandbox_problem": backends.chosen(Settings()).problem()}

    return await asyncio.to_thread(facts)


def hold(key: str, topic: str) -> None:
    """The Dask task. It tells home which worker it is on. When home releases the task, its processes are ended.

    If home dies, the scheduler releases the task. A session's first task lasts as long as the session, but gives its
    thread back after the first command.
    """
    worker, reservation = get_worker(), _Reservation()
    loop = worker.loop.asyncio_loop  # type: ignore[attr-defined]

    def is_wanted() -> bool:
        task = worker.state.tasks.get(key)
        return not _is_closing(worker) and task is not None and task.state in ("executing", "long-running")

    asyncio.run_coroutine_threadsafe(_reserve(worker, key, reservation), loop).result()
    try:
        worker.log_event(topic, (key, worker.address))
        while is_wanted() and not reservation.is_used.wait(_WATCH_SECONDS):
            continue
        if reservation.keeps_session:
            secede()  # type: ignore[no-untyped-call]
            while is_wanted():
                time.sleep(_WATCH_SECONDS)
    finally:
        asyncio.run_coroutine_threadsafe(_sessions(worker).end(key), loop).result()


async def handle(payload: bytes, dask_worker: Worker) -> bytes:
    return m.encode(await _sessions(dask_worker).handle(m.decode_envelope(payload)))


@dataclass
class _Reservation:
    is_used: threading.Event = field(default_factory=threading.Event)
    keeps_session: bool = False
    session: Session | None = None  # the session that began under this reservation
    working: set["asyncio.Task[m.Reply]"] = field(default_factory=set)
    ending: "asyncio.Task[None] | None" = None


class _Sessions:
    """An extension of one Dask worker. It is used on that worker's event loop alone."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.reservations: dict[str, _Reservation] = {}
        self._machine: Machine | None = None
        self._starting = threading.Lock()
        self._trim_due = asyncio.Event()
        self._trimming = asyncio.create_task(self._trim())

    async def handle(self, envelope: m.Envelope) -> m.Reply:
        request = envelope.request
        if isinstance(request, m.End):
            await self.end(envelope.session)
            return m.Ready()
        own, first = self.reservations.get(envelope.reservation), self.reservations.get(envelope.session)
        if own is None or first is None or own.ending or first.ending:
            return m.Gone()
        task = asyncio.create_task(self._answer(first, request, envelope.hosts))
        for reservation in (own, first):
            reservation.working.add(task)
            task.add_done_callback(reservation.working.discard)
        await asyncio.wait([task])
        if isinstance(request, m.Run):
            own.keeps_session |= own is first and request.keep
            own.is_used.set()
        return m.Gone() if task.cancelled() or _is_closing(self._worker) else task.result()

    async def end(self, key: str) -> None:
        if reservation := self.reservations.get(key):
            reservation.ending = reservation.ending or asyncio.create_task(self._end(key, reservation))
            await asyncio.shield(reservation.ending)

    async def close(self) -> None:
        """Dask calls this as the worker closes."""
        self._trimming.cancel()
        await asyncio.gather(self._trimming, *map(self.end, list(self.reservations)), return_exceptions=True)
        if self._machine:
            self._machine.cache.close()

    async def _answer(
        self, first: _Reservation, request: m.Offer | m.Upload | m.Prepare | m.Run, hosts: tuple[str, ...]
    ) -> m.Reply:
        try:
            if isinstance(request, m.Offer) and request.config:
                await run_to_completion(self._begin, first, request.config, len(request.wanted[0].trees[0]))
            reply = await first.session.handle(request, hosts) if first.session else m.Gone()
        except Exception as error:  # home must hear of the error, and Dask would log the request with its files
            if first.session:
                first.session.mark_damaged()
            detail = str(error) if isinstance(error, PlaitError | OSError) else repr(error)
            reply = m.WorkerFailed(valid_unicode(detail))
        if _may_be_from_shutdown(reply):
            await asyncio.sleep(_SHUTDOWN_SECONDS)
        return reply

    def _begin(self, first: _Reservation, config: m.SessionConfig, id_length: int) -> None:
        with self._starting:
            self._machine = self._machine or _machine(self._worker)
        first.session = Session(self._machine, config, id_length)
        first.session.begin()

    async def _end(self, key: str, reservation: _Reservation) -> None:
        for task in (working := list(reservation.working)):
            task.cancel()
        await asyncio.gather(*working, return_exceptions=True)
        try:
            if reservation.session:
                with suppress(PlaitError, OSError):  # the next session meets the same trouble, and reports it
                    await reservation.session.close()
                self._trim_due.set()
        finally:
            del self.reservations[key]

    async def _trim(self) -> None:
        while await self._trim_due.wait():
            self._trim_due.clear()
            assert self._machine
            with suppress(OSError):
                await asyncio.sleep(_TRIM_PAUSE * await run_to_completion(_cpu_time_of, self._machine.cache.trim))


async def _reserve(worker: Worker, key: str, reservation: _Reservation) -> None:
    _sessions(worker).reservations[key] = reservation


def _sessions(worker: Worker) -> _Sessions:
    if "plait" not in worker.extensions:
        worker.extensions["plait"] = _Sessions(worker)
    sessions: _Sessions = worker.extensions["plait"]
    return sessions


def _machine(worker: Worker) -> Machine:
    home = default_home()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    tls = worker.security.get_tls_config_for_role("worker")  # type: ignore[no-untyped-call]
    keys = tls["key"], tls["cert"]  # each is a path, or the text itself
    private = (*dask.config.paths, *(key for key in keys if key and "\n" not in key))
    inherited = os.environ.get("DASK_INTERNAL_INHERIT_CONFIG", "")  # all of Dask's settings, which a nanny passes on
    cache, locks = Cache(home / "workers", _cache_limit()), home / "workers" / f"checks-{socket.gethostname()}"
    return Machine(home, cache, locks, worker.state.nthreads, (inherited,), tuple(map(Path, private)))


def _cache_limit() -> int:
    size = os.environ.get("PLAIT_WORKER_CACHE") or _DEFAULT_CACHE
    try:
        return parse_bytes(size)
    except ValueError:
        raise PlaitError(f"Its PLAIT_WORKER_CACHE is {size!r}, and not a size such as {_DEFAULT_CACHE}.") from None


def _is_closing(worker: Worker) -> bool:
    return worker.status in (Status.closing, Status.closed, Status.failed)


def _may_be_from_shutdown(reply: m.Reply) -> bool:
    match reply:
        case m.Ran(fx.Exited(code, timed_out=timed_out)):
            return code in _SHUTDOWN_CODES and not timed_out
        case m.Ran(fx.Checked(passed)):
            return not passed
    return isinstance(reply, m.SetupFailure)


def _cpu_time_of(step: Callable[[], None]) -> float:
    started = time.thread_time()
    step()
    return time.thread_time() - started
