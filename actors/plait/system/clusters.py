"""A system's connections to clusters, and the checks that come before a plan may use one."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from plait.adapters.cluster.placement import ClusterLost
from plait.adapters.cluster.scheduler import Scheduler, Unreachable, Worker
from plait.adapters.cluster.source import Source
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait_protocol.errors import UsageError
from plait_protocol.settings import Settings

if TYPE_CHECKING:
    import distributed

NEEDS_WORKTREES = 'A cluster needs a git repository in which worktrees can be made. Work without one: --cluster "".'


class Survey(NamedTuple):
    """A cluster's workers as they are now."""

    accepted: tuple[Worker, ...] = ()
    refused: tuple[tuple[Worker, str], ...] = ()

    @property
    def threads(self) -> int:
        return sum(worker.threads for worker in self.accepted)


class Clusters:
    """One connection for each scheduler. `client` is the host's own, if it gave one. Use it on one event loop."""

    def __init__(self, client: "distributed.Client | None" = None) -> None:
        self._given = Scheduler(address_of(client), client) if client else None
        self._own: dict[tuple[str, bool], Scheduler] = {}

    async def survey(self, settings: Settings) -> Survey:
        scheduler, accepted, refused = self.scheduler(settings), [], []
        sandbox = await asyncio.to_thread(backends.working, settings)

        async def ask(worker: Worker) -> None:
            with suppress(Unreachable):  # the worker is asked again before it gets a command
                if why := (await scheduler.describe(worker.address)).refusal(sandbox):
                    refused.append((worker, why))
                else:
                    accepted.append(worker)

        await asyncio.gather(*map(ask, (await scheduler.workers()).values()))
        return Survey(tuple(sorted(accepted)), tuple(sorted(refused)))

    async def close(self) -> None:
        await asyncio.gather(*(scheduler.close() for scheduler in (self._given, *self._own.values()) if scheduler))

    def scheduler(self, settings: Settings) -> Scheduler:
        address, insecure = settings.cluster, settings.cluster_insecure
        if self._given and self._given.address == address:
            return self._given
        return self._own.setdefault((address, insecure), Scheduler(address, insecure=insecure))


def address_of(client: "distributed.Client") -> str:
    if not isinstance(address := getattr(getattr(client, "scheduler", None), "address", None), str):
        raise UsageError("cluster takes a distributed.Client that is connected. An address goes in the settings.")
    return address


def require_sendable(project: Project, base: str | None, settings: Settings, secrets: Collection[str]) -> None:
    """Refuses a project that no worker could work on, and `copy` files that must not leave."""
    if project.repository is None or base is None:
        raise UsageError(NEEDS_WORKTREES)
    try:
        Source(project, settings, secrets).terms(base)
    except ClusterLost as error:
        raise UsageError(str(error)) from None


def copy_warning(settings: Settings) -> str:
    if settings.cluster and settings.copy and not settings.cluster_copy:
        return f"The cluster's workers do not get {', '.join(settings.copy)}, unless you give --cluster-copy."
    return ""
