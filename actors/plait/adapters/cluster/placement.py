"""Finds a worker's thread for each of one plan's commands.

Dask chooses the worker, among those that `Placement` allows. A worker is examined when it is first chosen, and one that
is unfit is refused for the rest of the plan. The list of workers is polled during every wait, since Dask does not
report a frozen machine. While no worker is usable, `core.cluster.Outage` decides how long the plan waits.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import NamedTuple

import msgspec

from plait.adapters.cluster import messages as m
from plait.adapters.cluster.scheduler import Reservation, Scheduler, Unreachable, Worker
from plait.adapters.sandbox.policy import Sandbox
from plait.core import cluster
from plait_protocol import events as e
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import refusal

Record = Callable[[e.Event], Awaitable[None]]

_POLL_SECONDS = 1.0
_MAX_FIRST_TRANSFERS = 4  # each holds a pack of the whole project in memory


class WorkerLost(PlaitError):
    """A worker cannot finish a request."""


class ClusterLost(PlaitError):
    """No command can run until the user acts."""


class Slot(NamedTuple):
    worker: Worker
    reservation: Reservation


class Placement:
    def __init__(self, scheduler: Scheduler, patience: float, sandbox: Sandbox | None, record: Record) -> None:
        self._scheduler, self._sandbox, self.record = scheduler, sandbox, record
        self._refusals: dict[str, str] = {}  # by address
        self._outage = cluster.Outage(patience)
        self.transfers: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # so that nothing is sent twice
        self.first_transfers = asyncio.Semaphore(_MAX_FIRST_TRANSFERS)

    async def reserve(self, on: Worker | None = None, avoid: Collection[str] = ()) -> Slot:
        """Waits for a free thread on the worker `on`, or else on any worker, preferring those not in `avoid`."""
        reservation, failures = None, 0
        try:
            while True:
                try:
                    workers = await self._scheduler.workers()
                    allowed = await self._allowed(workers, on, avoid)
                    if reservation is None or reservation.is_void or reservation.allowed != allowed:
                        if reservation:
                            reservation.release()
                        reservation = await self._scheduler.reserve(allowed)
                    await asyncio.wait([reservation.placed], timeout=_POLL_SECONDS)
                    if reservation.placed.done():
                        if worker := await self._accepted(reservation.placed.result()):
                            return Slot(worker, reservation)
                        reservation.release()
                    elif reservation.has_failed and not await self._finds_new_refusal(workers):
                        failures += 1
                        if cluster.too_many_losses(failures):
                            why = await self._scheduler.failure_of(reservation)
                            raise ClusterLost(f"Dask cannot start Plait's task: {why}")
                except Unreachable as error:
                    await self._wait(str(error))
                    await asyncio.sleep(_POLL_SECONDS)
                except UsageError as error:  # no wait would fix it
                    raise ClusterLost(str(error)) from error
        except BaseException:
            if reservation:
                reservation.release()
            raise

    async def call(self, worker: Worker, envelope: m.Envelope) -> m.Reply:
        """A connection may stay open to a machine that has frozen, so the scheduler's list is watched too."""
        answer = asyncio.create_task(self._scheduler.call(worker.address, m.encode(envelope)))
        try:
            while not (await asyncio.wait([answer], timeout=_POLL_SECONDS))[0]:
                if worker.address not in await self._scheduler.workers():
                    raise WorkerLost(worker.name)
            reply: m.Reply = m.decode_reply(answer.result())
        except Unreachable as error:
            raise WorkerLost(worker.name) from error
        except msgspec.DecodeError as error:
            reply = m.WorkerFailed(f"Its answer cannot be read: {error}")
        finally:
            answer.cancel()
            await asyncio.gather(answer, return_exceptions=True)
        if isinstance(reply, m.WorkerFailed):
            await self.refuse(worker, reply.detail)
        if isinstance(reply, m.Gone | m.WorkerFailed):
            raise WorkerLost(worker.name)
        return reply

    async def refuse(self, worker: Worker, why: str) -> None:
        if worker.address not in self._refusals:
            self._refusals[worker.address] = refusal(worker.name, why)
            await self.record(e.WorkerRefused(worker.name, why))

    def has_refused(self, worker: Worker) -> bool:
        return worker.address in self._refusals

    async def has_other_than(self, worker: Worker) -> bool:
        with suppress(Unreachable):
            return bool(self._usable(await self._scheduler.workers()) - {worker.address})
        return False

    def _usable(self, workers: dict[str, Worker]) -> set[str]:
        return {address for address, worker in workers.items() if worker.takes_tasks} - self._refusals.keys()

    async def _allowed(self, workers: dict[str, Worker], on: Worker | None, avoid: Collection[str]) -> set[str] | None:
        """The addresses that a task may go to. None allows workers that join later, and lets a cluster scale up."""
        for address, description in list(self._scheduler.descriptions.items()):
            if address in workers and (why := description.refusal(self._sandbox)):
                await self.refuse(workers[address], why)
        usable = self._usable(workers)
        if on and on.address not in usable:
            raise WorkerLost(on.name)
        if workers and workers.keys() <= self._refusals.keys():
            raise ClusterLost("\n".join(self._refusals[address] for address in workers))
        await self._wait("" if usable else f"The scheduler at {self._scheduler.address} has no worker.")
        if on:
            return {on.address}
        preferred = usable.difference(avoid) or usable
        return preferred if preferred and preferred != workers.keys() else None

    async def _accepted(self, address: str) -> Worker | None:
        if not (worker := (await self._scheduler.workers()).get(address)):
            await asyncio.sleep(_POLL_SECONDS)  # the worker has only just joined, or has gone
            worker = (await self._scheduler.workers()).get(address)
        return worker if worker and await self._is_fit(worker) else None

    async def _is_fit(self, worker: Worker) -> bool:
        known = self._scheduler.descriptions.get(worker.address)
        try:
            description = known or await self._scheduler.describe(worker.address)
        except Unreachable:
            return False
        if why := description.refusal(self._sandbox):
            await self.refuse(worker, why)
        return not self.has_refused(worker)

    async def _finds_new_refusal(self, workers: dict[str, Worker]) -> bool:
        """A worker without this Plait cannot even start the task."""
        before = len(self._refusals)
        await asyncio.gather(*map(self._is_fit, workers.values()))
        return len(self._refusals) > before

    async def _wait(self, why: str) -> None:
        """Records an outage, and raises once it has lasted too long. `why` is empty if a command can run now."""
        for event in self._outage.observe(why, now := time.time()):
            await self.record(event)
        if verdict := self._outage.verdict(now):
            raise ClusterLost(verdict)
