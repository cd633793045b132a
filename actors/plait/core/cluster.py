"""The rules for commands that run on other machines: what a lost worker costs, and when the plan stops waiting."""

from msgspec.structs import replace

from plait.core.configuration import Configuration
from plait_protocol import events as e
from plait_protocol.settings import Settings

MAX_LOST_WORKERS = 4  # for one command, which may be what kills the workers
_MAX_CHECKS = 1000  # the largest `check-parallel`

INTERRUPTED_BY_LOSS = (
    "interrupted: the machine that ran this was lost. Your files are as they were before it, but whatever else it does "
    "may have been done. Ignored files and background commands are gone."
)
MOVED = "[This ran in a new worktree, so the ignored files and background commands of earlier commands were gone.]"
BRIEFING = (
    "Commands run on another machine, which has your files and no git history. Ignored files that they make, such as "
    "installed packages and build output, stay there: read those with a command, and not with the file tools."
)


def too_many_losses(lost: int) -> str:
    """Why a repeatable command is given up after `lost` workers, or "" if it may start again."""
    if lost < MAX_LOST_WORKERS:
        return ""
    return f"{lost} workers were lost while they ran one command. See their logs: it may be what ends them."


class Outage:
    """A period in which the cluster can run no command. All of a plan's commands share one wait."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._waiting: e.ClusterWaiting | None = None

    def observe(self, why: str, now: float) -> list[e.Event]:
        """`why` says why no command can run now, and is "" if one can. A new reason does not lengthen the wait."""
        earlier = self._waiting
        if why == (earlier.why if earlier else ""):
            return []
        self._waiting = e.ClusterWaiting(why, earlier.until if earlier else now + self._patience) if why else None
        return [self._waiting or e.ClusterReady()]

    def verdict(self, now: float) -> str:
        """Why the plan must stop, or "" until the wait is over."""
        if self._waiting is None or now < self._waiting.until:
            return ""
        return f"{self._waiting.why} Plait waited for cluster-timeout, {self._patience:g} seconds."


def with_capacity(settings: Settings, threads: int) -> Settings:
    """Unless the user says otherwise, as many trees are checked at once as the cluster has `threads`."""
    return replace(settings, check_parallel=settings.check_parallel or min(threads, _MAX_CHECKS) or None)


def on_resume(stored: Configuration, current: Configuration) -> Settings:
    """A cluster that was a flag stays with its plan. A cluster from a file or a variable is read again."""
    settings = stored.settings
    if settings.cluster and "check_parallel" not in stored.given:
        settings = replace(settings, check_parallel=None)
    if "cluster" in stored.flags and "cluster" not in current.flags:
        return settings
    return with_cluster_of(settings, current)


def with_cluster_of(stored: Settings, current: Configuration) -> Settings:
    """What the user allowed for one cluster does not pass to another."""
    now = current.settings
    same = stored.cluster == now.cluster
    return replace(
        stored,
        cluster=now.cluster,
        cluster_insecure=now.cluster_insecure or (same and stored.cluster_insecure),
        cluster_copy=now.cluster_copy or (same and stored.cluster_copy),
        cluster_timeout=(now if "cluster_timeout" in current.chosen else stored).cluster_timeout,
    )
