"""Removes what plans no longer need. Unmerged work and snapshots are removed only with `force`."""

import secrets
import shutil
from pathlib import Path

from plait.adapters import snapshots
from plait.adapters.git.branches import Branches
from plait.adapters.git.repository import Repository
from plait.adapters.project import Project
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.read_only import make_writable
from plait.core.addresses import CHECK, PLANNER, REPLANNER, Address
from plait.core.plan.branches import SubtaskBranches
from plait.runtime import streams
from plait.runtime.journal import Journal
from plait.runtime.plan_lock import PlanLock
from plait.system.record_store import RecordStore
from plait_protocol.branch import PlanBranch
from plait_protocol.records import Report

_OWN_REFS = ("refs/plait/", "refs/heads/plan/", "refs/heads/subtask/")
_HOLDERS_WITHOUT_WORK = (CHECK.kind, PLANNER.kind, REPLANNER.kind)


def tidy(project: Project, journal: Journal, plan_id: str) -> None:
    """Once a plan is done, removes its merged subtasks' branches, and releases worktrees that a kill left leased."""
    if project.repository is None or (ending := journal.ending(plan_id)) is None:
        return
    pool = WorktreePool(project.repository, project.state)
    if ending.status == "done":
        Branches(project.repository, plan_id).remove(ending.redundant, pins=False)  # a later drop needs the pins
        for lease in pool.leases():
            if lease.plan_id == plan_id and Address.parse(lease.holder).kind != "subtask":
                pool.release(lease)
    pool.trim()


def clean(project: Project, store: RecordStore, force: bool) -> str:
    state, lines, kept = project.state, list[str](), list[str]()
    if store.exists and project.repository:
        summary, kept = _clean_repository(project.repository, project.prepare_state(), store, force)
        lines.append(summary)
    running = {lock.stem for lock in state.glob("owners/*.json") if PlanLock(state, lock.stem).owner()}
    if (cache := state / "cache").exists() and running:
        kept.append("the package caches, since a plan is running")
    elif cache.exists():
        _remove(cache, state)
        lines.append("Removed the package caches.")
    for snapshot in sorted((state / snapshots.FOLDER).glob("*")):
        if force and snapshot.name not in running:
            _remove(snapshot, state)
            lines.append(f"Removed the snapshot of plan {snapshot.name}.")
        else:
            kept.append(f"the snapshot of plan {snapshot.name}: {snapshot}")
    if kept:
        lines += ["Kept, as in use or unmerged (--force removes what is not in use):", *(f"  {item}" for item in kept)]
    return "\n".join(lines) or "There is nothing to clean."


def _remove(folder: Path, state: Path) -> None:
    """Deletes a folder without following links. It is renamed first, so that a new plan sees all of it or none."""
    (trash := state / "trash" / secrets.token_hex(8)).mkdir(parents=True)
    folder.rename(trash / folder.name)
    make_writable(trash)
    shutil.rmtree(trash, ignore_errors=True)


def _clean_repository(repository: Repository, state: Path, store: RecordStore, force: bool) -> tuple[str, list[str]]:
    """Removes worktrees and branches. Returns a sentence about what was removed, and a line for each that was kept."""
    pool, known = WorktreePool(repository, state), set(store.plan_ids())
    leases = pool.leases()
    owners = {ref.split("/")[2 if ref.startswith("refs/plait/") else 3] for ref in repository.refs(*_OWN_REFS)}
    removed: list[str] = []
    kept: list[str] = []
    for plan_id in sorted(owners & known | {lease.plan_id for lease in leases}):
        if not (lock := PlanLock(state, plan_id)).acquire():
            kept.append(f"plan {plan_id}, which is running")
            continue
        try:
            report = store.fold(plan_id).report if plan_id in known else None
            done = report is not None and report.plan.status == "done"
            for lease, worktree in leases.items():
                if lease.plan_id == plan_id and (force or Address.parse(lease.holder).kind in _HOLDERS_WITHOUT_WORK):
                    pool.release(lease)
                elif lease.plan_id == plan_id:
                    kept.append(f"the worktree of {lease.holder} in plan {plan_id}: {worktree.path}")
            if report:
                branches = Branches(repository, plan_id)
                found = branches.all()
                removable = found if force else _removable(repository, store, report, found) if done else {}
                is_over = done and (branches.name in removable or branches.name not in found)
                gone = branches.remove(removable, pins=force or (is_over and not report.shortfall))
                removed += gone
                kept += [f"the branch {name}" for name in found if name not in gone]
        finally:
            lock.release()
    return f"Removed {pool.trim(keep=0)} idle worktrees and {len(removed)} branches.", kept


def _removable(repository: Repository, store: RecordStore, report: Report, found: dict[str, str]) -> dict[str, str]:
    """The branches of a done plan whose work is also in the checkout or on the plan branch."""
    plan = report.plan
    store.read_applied(plan)
    applied = plan.applied is not None
    removable = {}
    if applied or any(repository.is_ancestor(plan.commit or "", home) for home in (plan.branch or "", "HEAD")):
        events = store.journal.read(streams.of_plan(plan.id))
        removable = SubtaskBranches(events).redundant(PlanBranch(plan.base, events))
    tip = found.get(plan.branch or "")
    if tip and (applied or (tip == plan.base and repository.is_ancestor(tip, "HEAD"))):
        removable[plan.branch or ""] = tip
    return removable
