"""Chooses where a plan's shell commands and checks run: on this machine, or on a cluster."""

from typing import NamedTuple

from plait.adapters.checks.runner import CheckRunner
from plait.adapters.cluster.placement import Record
from plait.adapters.project import Project
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.system.clusters import Clusters
from plait.system.models import Models
from plait.system.record_store import new_id
from plait_protocol.records import PlanRecord
from plait_protocol.settings import Settings


class Runners(NamedTuple):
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


def runners_of(workspace: Workspace, clusters: Clusters, record: Record) -> Runners:
    w = workspace
    terms = w._plan_id, w.trusted, w.settings, w.sandbox, w._secrets, w._start_folder, w.trusted
    return Runners(clusters.runners(w._project, *terms, record=record)[1])
