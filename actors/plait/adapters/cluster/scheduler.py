"""Wraps Dask's client for one scheduler: lists the workers, reserves a thread on one, and calls that worker."""

import asyncio
import logging
import operator
import pkgutil
import secrets
import sys
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import suppress
from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from plait.adapters.cluster.address import require_safe
from plait.adapters.cluster.version import version
from plait.adapters.host_loop import on_loop
from plait.adapters.sandbox.policy import Sandbox
from plait.core.text import one_line
from plait_protocol.errors import PlaitError, UsageError

if TYPE_CHECKING:  # Dask is an extra, and slow to import
    from distributed import Client, Future

T = TypeVar("T")

_WORKER_MODULE = "plait.adapters.cluster.worker"
_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # as long as Dask gives a silent connection
_FRESH_SECONDS = 0.5
_MAX_CONNECTIONS = 1 << 16  # each running command holds one, and a full pool would hold back its cancellation


class Unreachable(PlaitError):
    """The scheduler does not answer, or a worker does not answer through it."""


class Worker(NamedTuple):
    address: str
    name: str
    threads: int
    takes_tasks: bool  # Dask pauses a worker that is short of memory, and retires a spare one


class Description(NamedTuple):
    """What a worker says of itself."""

    version: str
    problem: str = ""
    sandbox_problem: str = ""

    def refusal(self, sandbox: Sandbox | None) -> str:
        if self.version != version():
            has = f"Plait {self.version}" if self.version else "no Plait"
            return f"It has {has}, and this machine has Plait {version()}. Install the same one there."
        if sandbox and self.sandbox_problem:
            return f"It cannot confine commands, as this machine does: {self.sandbox_problem}"
        return self.problem


class Reservation:
    """A Dask task that holds a thread of a worker until it is released. `placed` gives that worker's address."""

    def __init__(self, allowed: Collection[str] | None, open_ones: dict[str, "Reservation"]) -> None:
        self.key, self.allowed, self._open_ones = f"plait-{secrets.token_hex(16)}", allowed, open_ones
        self.placed: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.task: Future[None] | None = None
        open_ones[self.key] = self

    @property
    def has_failed(self) -> bool:
        return self.task is not None and self.task.status == "error"

    @property
    def is_void(self) -> bool:
        return self.task is None or self.task.status in ("error", "cancelled")

    def release(self) -> None:
        self._open_ones.pop(self.key, None)
        if task := self.task:
            self.task = None
            task.release()  # type: ignore[no-untyped-call]


class Scheduler:
    """Dask's client runs on an event loop of its own. Call every method here on one other loop."""

    def __init__(self, address: str, client: "Client | None" = None, *, insecure: bool = False) -> None:
        """A host's own `client` is neither closed nor replaced, and its security is the host's choice."""
        self.address, self._client, self._is_hosts, self._insecure = address, client, client is not None, insecure
        self.descriptions: dict[str, Description] = {}  # by address
        self._topic, self._id = f"plait-{secrets.token_hex(8)}", ""
        self._reservations: dict[str, Reservation] = {}
        self._listing: asyncio.Task[dict[str, Worker]] | None = None
        self._listed_at = 0.0

    async def workers(self) -> dict[str, Worker]:
        """The workers by address. Connects first if needed. Callers at about the same time share one answer."""
        if not self._listing or (self._listing.done() and time.monotonic() - self._listed_at > _FRESH_SECONDS):
            self._listing = asyncio.create_task(self._list_workers())
            self._listing.add_done_callback(self._listed)
        return await asyncio.shield(self._listing)

    async def describe(self, address: str) -> Description:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                facts = await self._run_on(address, import_module(_WORKER_MODULE).describe)
                if isinstance(facts, Exception):  # the worker has no Plait, or one too old for clusters
                    number = await self._run_on(address, metadata.version, "plait")
                    facts = {"version": number if isinstance(number, str) else "", "problem": repr(facts)}
        except TimeoutError:
            raise Unreachable("It does not answer.") from None
        self.descriptions[address] = Description(*(facts.get(field, "") for field in Description._fields))
        return self.descriptions[address]

    async def reserve(self, allowed: Collection[str] | None) -> Reservation:
        """Has Dask find a free thread, on one of the `allowed` workers or on any."""
        reservation, loop = Reservation(allowed, self._reservations), asyncio.get_running_loop()
        key = reservation.key

        async def submit(client: Any) -> Any:
            from dask.task_spec import Task

            # By name, since a worker that cannot unpickle a task dies of it, and so that the scheduler needs no Plait.
            hold = Task(None, pkgutil.resolve_name, f"{_WORKER_MODULE}:hold")
            # Subscribe each time, since the scheduler forgets the subscription when the client reconnects.
            client.subscribe_topic(self._topic, lambda event: loop.call_soon_threadsafe(self._placed, *event[1]))
            return client.submit(operator.call, hold, key, self._topic, key=key, workers=allowed and sorted(allowed))

        try:
            reservation.task = await self._with_client(submit, _ANSWER_SECONDS)
        except BaseException:
            reservation.release()
            raise
        return reservation

    async def failure_of(self, reservation: Reservation) -> str:
        async def exception(client: Any) -> Any:
            return await task.exception()

        task: Any = reservation.task
        return one_line(repr(await self._with_client(exception, _ANSWER_SECONDS)), 300)

    async def call(self, address: str, payload: bytes) -> bytes:
        answer = await self._run_on(address, import_module(_WORKER_MODULE).handle, payload)
        if isinstance(answer, Exception):
            raise Unreachable(repr(answer))
        return bytes(answer)

    async def close(self) -> None:
        if self._listing:
            await asyncio.wait([self._listing])
        for reservation in list(self._reservations.values()):
            reservation.release()
        await self._disconnect()

    async def _list_workers(self) -> dict[str, Worker]:
        async def identity(client: Any) -> Any:
            return await client.scheduler.identity(n_workers=-1)

        if self._client is None:
            require_safe(self.address, insecure=self._insecure)
            self._client, self._id = await asyncio.to_thread(_connect, self.address), ""
        try:
            found = await self._with_client(identity, _ANSWER_SECONDS)
            if self._id not in ("", found["id"]) and not self._is_hosts:  # the client may not have noticed
                raise Unreachable(f"The scheduler at {self.address} has restarted.")
        except Unreachable:
            await self._disconnect()
            raise
        self._id = found["id"]
        self.descriptions = {
            address: known for address, known in self.descriptions.items() if address in found["workers"]
        }
        return {
            address: Worker(address, str(facts["name"]), facts["nthreads"], facts["status"] == "running")
            for address, facts in found["workers"].items()
        }

    def _listed(self, listing: asyncio.Task[dict[str, Worker]]) -> None:
        self._listed_at = time.monotonic()
        if not listing.cancelled():
            listing.exception()  # or asyncio logs the error, if every caller has been cancelled

    def _placed(self, key: str, address: str) -> None:
        if reservation := self._reservations.get(key):
            if reservation.placed.done():  # Dask has lost the worker, and started the task again on another
                reservation.release()
            else:
                reservation.placed.set_result(address)

    async def _run_on(self, address: str, function: Callable[..., object], *arguments: object) -> Any:
        """What the function returned or raised."""

        async def run(client: Any) -> Any:
            return (await client.run(function, *arguments, workers=[address], on_error="return"))[address]

        if isinstance(answer := await self._with_client(run, None), OSError):
            raise Unreachable(str(answer))
        return answer

    async def _with_client(self, work: Callable[[Any], Coroutine[Any, Any, T]], time_limit: float | None) -> T:
        client: Any = self._client
        if client is None or client.status != "running":
            raise Unreachable(f"The scheduler at {self.address} does not answer.")
        try:
            async with asyncio.timeout(time_limit):
                return await on_loop(client.loop.asyncio_loop, work(client))
        except Exception as error:  # Dask has no one class for the ways in which a connection ends
            raise Unreachable(f"The scheduler at {self.address} does not answer.") from error

    async def _disconnect(self) -> None:
        if (client := self._client) and not self._is_hosts:
            self._client = None
            for reservation in list(self._reservations.values()):
                reservation.release()
            with suppress(OSError):
                await asyncio.to_thread(client.close, _CONNECT_SECONDS)


def _connect(address: str) -> "Client":
    is_first_use = "distributed" not in sys.modules
    try:
        import_module(_WORKER_MODULE)
        from distributed import Client
    except ImportError as error:
        raise UsageError(f"A cluster needs Dask ({error}). Install it with: pip install 'plait[cluster]'") from None
    if is_first_use:  # Dask would print a traceback for each lost connection, which events report already
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    options: Any = {"timeout": _CONNECT_SECONDS, "set_as_default": False, "connection_limit": _MAX_CONNECTIONS}
    try:
        return Client(address, name="plait", **options)  # type: ignore[no-untyped-call]
    except (TypeError, RuntimeError, FileNotFoundError) as error:  # how Dask says that its TLS settings do not fit
        advice = "See `distributed.comm.tls` in Dask's settings."
        raise UsageError(f"Dask cannot connect to {address}: {one_line(str(error), 300)} {advice}") from error
    except OSError as error:
        cause = f" {one_line(str(error.__cause__ or error), 300)}" if address.startswith("tls:") else ""
        raise Unreachable(f"The scheduler at {address} does not answer.{cause}") from error
