"""Removes what plans no longer need. Unmerged work and snapshots go only with `force`. The user's own edits stay."""

import secrets
from pathlib import Path

from plait.adapters import snapshots
from plait.adapters.git.branches import Branches
from plait.adapters.git.repository import Repository
from plait.adapters.project import Project
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.read_only import delete
from plait.core.addresses import CHECK, JUDGE, PLANNER, REPLANNER, Address
from plait.core.effects import KeepEdits
from plait.core.plan.branches import SubtaskBranches, edits_branch
from plait.core.wording.reasons import counted
from plait.runtime import streams
from plait.runtime.journal import Journal
from plait.runtime.plan_lock import PlanLock
from plait.system.hand_edits import keep_edits
from plait.system.record_store import RecordStore
from plait_protocol.branch import PlanBranch
from plait_protocol.records import Report

_OWN_REFS = ("refs/plait/", "refs/heads/plan/", "refs/heads/subtask/")
_HOLDERS_WITHOUT_WORK = (CHECK.kind, PLANNER.kind, REPLANNER.kind, JUDGE.kind)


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
        kept.append("the caches of packages and of `setup`, since a plan is running")
    elif cache.exists():
        _remove(cache, state)
        lines.append("Removed the caches of packages and of `setup`.")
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
    trash = state / "trash" / secrets.token_hex(8)
    trash.mkdir(parents=True)
    folder.rename(trash / folder.name)
    delete(trash)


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
            edits = _edits_by_holder(report) if report else {}
            for lease, worktree in leases.items():
                if lease.plan_id != plan_id:
                    continue
                if force or Address.parse(lease.holder).kind in _HOLDERS_WITHOUT_WORK:
                    if (keep := edits.get(lease.holder)) and (held := pool.held(lease)) and held.filled:
                        keep_edits(repository, keep, held)
                    pool.release(lease)
                else:
                    kept.append(f"the worktree of {lease.holder} in plan {plan_id}: {worktree.path}")
            if report:
                by_hand = {keep.branch for keep in edits.values()}
                gone, left = _clean_branches(repository, store, report, by_hand, force)
                removed += gone
                kept += left
        finally:
            lock.release()
    return (
        f"Removed {counted(pool.trim(keep=0), 'idle worktree')} and {counted(len(removed), 'branch', 'branches')}.",
        kept,
    )


def _clean_branches(
    repository: Repository, store: RecordStore, report: Report, by_hand: set[str], force: bool
) -> tuple[list[str], list[str]]:
    """Returns the plan's branches that it removed, and a line for each one kept. `force` spares those of `by_hand`."""
    branches, done = Branches(repository, report.plan.id), report.plan.status == "done"
    found = branches.all()
    removable = _removable(repository, store, report, found) if done else {}
    if force:
        removable |= {name: tip for name, tip in found.items() if name not in by_hand}
    is_over = done and (branches.name in removable or branches.name not in found)
    gone = branches.remove(removable, pins=force or (is_over and not report.shortfall))
    yours = ", which has your edits of a conflict, and goes only by `git branch -D`"
    return gone, [f"the branch {name}{yours if name in by_hand else ''}" for name in found if name not in gone]


def _edits_by_holder(report: Report) -> dict[str, KeepEdits]:
    """Where the edits in each case's worktree are kept."""
    firsts = {Address.case(conflict.case).name: conflict for conflict in reversed(report.conflicts)}
    return {holder: KeepEdits(first.start, edits_branch(report.plan.id, first.id)) for holder, first in firsts.items()}


def _removable(repository: Repository, store: RecordStore, report: Report, found: dict[str, str]) -> dict[str, str]:
    """The branches of a done plan whose work is also in the checkout or on the plan branch."""
    plan = report.plan
    store.read_applied(plan)
    applied = plan.applied is not None
    removable = {}
    if applied or any(repository.is_ancestor(plan.commit or "", home) for home in (plan.branch or "", "HEAD")):
        events = store.journal.read(streams.of_plan(plan.id))
        removable = SubtaskBranches(events).redundant(PlanBranch(plan.base, events))
    if applied:
        used = (each.edits_branch for each in report.conflicts if each.edits_used and each.in_result)
        removable |= {name: found[name] for name in used if name in found}
        chosen = (subtask for subtask in report.subtasks if subtask.why_chosen and subtask.merged)
        attempts = (each for subtask in chosen for each in subtask.attempts)
        removable |= {each.branch: each.commit for each in attempts if each.branch and each.commit}
    tip = found.get(plan.branch or "")
    if tip and (applied or (tip == plan.base and repository.is_ancestor(tip, "HEAD"))):
        removable[plan.branch or ""] = tip
    return removable
