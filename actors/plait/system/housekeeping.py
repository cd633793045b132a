"""Freeing what plans no longer need. Unmerged work goes only when a person insists."""

from plait.runtime.journal import Journal
from plait.runtime.ownership import Deed
from plait.system.archive import Archive
from plait.workspace.branches import Branches
from plait.workspace.pool import Pool
from plait.workspace.project import Project
from plait.workspace.repository import Repository
from plait_protocol.audience import SUBTASK
from plait_protocol.records import Report

_OWN_REFS = ("refs/plait/", "refs/heads/plan/", "refs/heads/subtask/")


def tidy(project: Project, journal: Journal, plan_id: str) -> None:
    """After a plan is done: its redundant branches, and the worktrees that a kill left claimed for nothing."""
    if project.repository is None or (ending := journal.ending(plan_id)) is None:
        return
    pool = Pool(project.repository, project.state)
    if ending.status == "done":
        Branches(project.repository, plan_id).remove(ending.redundant, pins=bool(ending.redundant))
        for claim in pool.claims():
            if claim.plan_id == plan_id and not claim.holder.startswith(SUBTASK):
                pool.release(claim)
    pool.trim()


def clean(project: Project, archive: Archive, force: bool) -> str:
    if not archive.exists or (repository := project.repository) is None:
        return "There is nothing to clean."
    state = project.settle()
    pool, known = Pool(repository, state), set(archive.plan_ids())
    claims = pool.claims()
    owners = {ref.split("/")[2 if ref.startswith("refs/plait/") else 3] for ref in repository.refs(*_OWN_REFS)}
    removed: list[str] = []
    kept: list[str] = []
    for plan_id in sorted(owners & known | {claim.plan_id for claim in claims}):
        if not (deed := Deed(state, plan_id)).acquire():
            kept.append(f"plan {plan_id}, which is running")
            continue
        try:
            report = archive.fold(plan_id).report if plan_id in known else None
            done = report is not None and report.plan.status == "done"
            for claim, worktree in claims.items():
                if claim.plan_id == plan_id and (force or claim.holder in ("check", "planner")):
                    pool.release(claim)
                elif claim.plan_id == plan_id:
                    kept.append(f"the worktree of {claim.holder} in plan {plan_id}: {worktree.path}")
            if report:
                branches = Branches(repository, plan_id)
                found = branches.all()
                spare = {
                    name: at for name, at in found.items() if force or (done and _is_held(repository, report, name, at))
                }
                gone = branches.remove(spare, pins=force or (done and not report.shortfall))
                removed += gone
                kept += [f"the branch {name}" for name in found if name not in gone]
        finally:
            deed.release()
    lines = [f"Removed {pool.trim(keep=0)} idle worktrees and {len(removed)} branches."]
    if kept:
        lines += ["Kept, as in use or unmerged (--force removes what is not in use):", *(f"  {item}" for item in kept)]
    return "\n".join(lines)


def _is_held(repository: Repository, report: Report, branch: str, commit: str) -> bool:
    """Whether the checkout, or for a subtask the plan branch, has this branch's work."""
    plan = report.plan
    applied = plan.applied is not None and repository.is_ancestor(plan.applied, "HEAD")
    if branch == plan.branch:
        return repository.is_ancestor(commit, "HEAD") or (applied and commit == plan.commit)
    overruled = {id for c in report.conflicts if c.resolved_by != "merger" for id in (c.subtask_a, c.subtask_b)}
    landed = any(
        s.merged and s.id not in overruled and (s.branch, s.commit) == (branch, commit) for s in report.subtasks
    )
    homes = (plan.branch or "", "HEAD")
    return landed and (applied or any(repository.is_ancestor(plan.commit or "", home) for home in homes))
