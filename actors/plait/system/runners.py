"""Chooses where a plan's shell commands and checks run: on this machine, or on a cluster."""

from collections.abc import Iterable
from typing import NamedTuple

from plait.adapters.checks.base_results import RecallingCheckRunner
from plait.adapters.checks.narrowing import NarrowingCheckRunner
from plait.adapters.checks.runner import CheckRunner, LocalCheckRunner
from plait.adapters.cluster.checks import ClusterCheckRunner
from plait.adapters.cluster.placement import Placement, Record
from plait.adapters.cluster.runner import ClusterCommandRunner
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.commands.port import CommandRunner
from plait.adapters.project import Project
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.system.clusters import Clusters
from plait.system.models import Models
from plait.system.record_store import new_id
from plait_protocol.events import Event
from plait_protocol.records import PlanRecord
from plait_protocol.settings import Settings


class Runners(NamedTuple):
    local: LocalCommandRunner  # for what always runs on this machine, such as outside agents
    commands: CommandRunner
    checks: CheckRunner


def workspace_of(
    project: Project,
    models: Models,
    settings: Settings,
    sandbox: Sandbox | None,
    trusted: str | None,
    plan: PlanRecord | None = None,
) -> Workspace:
    """With no `plan`, the workspace is that of a new plan on `trusted`, for `plait doctor` to try things in."""
    plan_id, base, folder = (plan.id, plan.base, plan.folder) if plan else (new_id(), trusted, project.folder)
    pool = WorktreePool(project.repository, project.state) if project.repository and base else None
    return Workspace(project, pool, plan_id, settings, sandbox, models.secrets(settings), folder, trusted)


async def _unrecorded(event: Event) -> None:
    pass


def runners_of(
    workspace: Workspace, clusters: Clusters, record: Record = _unrecorded, history: Iterable[Event] = ()
) -> Runners:
    """Nothing connects until there is something to run.

    `record` stores the cluster's events. `history` is the plan's stored events, whose passed checks still count.
    """
    local, settings = LocalCommandRunner(workspace), workspace.settings
    if not (settings.cluster and workspace.pool):
        return Runners(local, local, _saving_runs(LocalCheckRunner(local, history), workspace))
    placement = Placement(clusters.scheduler(settings), settings.cluster_timeout, workspace.sandbox, record)
    remote = ClusterCommandRunner(local, placement)
    return Runners(local, remote, _saving_runs(ClusterCheckRunner(remote, history), workspace))


def _saving_runs(checks: CheckRunner, workspace: Workspace) -> CheckRunner:
    return RecallingCheckRunner(NarrowingCheckRunner(checks, workspace), workspace)
