"""A system's connections to clusters, and the choice of where a plan's commands run."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from plait.adapters.checks.runner import CheckRunner, LocalCheckRunner
from plait.adapters.cluster.checks import ClusterCheckRunner
from plait.adapters.cluster.placement import ClusterLost, Placement, Record
from plait.adapters.cluster.scheduler import Scheduler, Unreachable, Worker
from plait.adapters.cluster.source import Source
from plait.adapters.cluster.workspace import ClusterWorkspace
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait_protocol.errors import UsageError
from plait_protocol.events import Event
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


async def _unrecorded(event: Event) -> None:
    pass


class Clusters:
    """It is used on one event loop."""

    def __init__(self, client: "distributed.Client | None" = None) -> None:
        self._hosts = Scheduler(address_of(client), client) if client else None
        self._own: dict[tuple[str, bool], Scheduler] = {}

    async def survey(self, settings: Settings) -> Survey:
        scheduler, accepted, refused = self._scheduler(settings), [], []
        sandbox = await asyncio.to_thread(backends.working, settings)

        async def judge(worker: Worker) -> None:
            with suppress(Unreachable):  # it is asked again if it is ever given a command
                if why := (await scheduler.describe(worker.address)).refusal(sandbox):
                    refused.append((worker, why))
                else:
                    accepted.append(worker)

        await asyncio.gather(*map(judge, (await scheduler.workers()).values()))
        return Survey(tuple(sorted(accepted)), tuple(sorted(refused)))

    def runners(
        self,
        project: Project,
        plan_id: str,
        base: str | None,
        settings: Settings,
        sandbox: Sandbox | None,
        secrets: Collection[str],
        folder: str,
        trusted: str | None,
        history: Iterable[Event] = (),
        record: Record = _unrecorded,
    ) -> tuple[Workspace, CheckRunner]:
        """What runs a plan's commands, and its checks. Nothing connects until one of them has something to run."""
        pool = WorktreePool(project.repository, project.state) if project.repository and base else None
        if pool is None or not settings.cluster:
            workspace = Workspace(project, pool, plan_id, settings, sandbox, secrets, folder, trusted)
            return workspace, LocalCheckRunner(workspace, history)
        placement = Placement(self._scheduler(settings), settings.cluster_timeout, sandbox, record)
        remote = ClusterWorkspace(project, pool, plan_id, settings, sandbox, secrets, folder, trusted, placement)
        return remote, ClusterCheckRunner(remote, history)

    async def close(self) -> None:
        await asyncio.gather(*(scheduler.close() for scheduler in (self._hosts, *self._own.values()) if scheduler))

    def _scheduler(self, settings: Settings) -> Scheduler:
        address, insecure = settings.cluster, settings.cluster_insecure
        if self._hosts and self._hosts.address == address:
            return self._hosts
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
