"""Turns a person's choice into what the Merger needs. For `manual`, that is a commit of the conflict's worktree."""

from plait.adapters.git.branches import Branches
from plait.adapters.git.lock_files import lock_command
from plait.adapters.git.merge_tree import moved_aside_from
from plait.adapters.git.program import readable
from plait.adapters.git.vetting import unfinished
from plait.adapters.project import Project
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.core.addresses import Address
from plait.core.messages import ResolveConflict
from plait_protocol.commands import Resolve
from plait_protocol.errors import PlaitError
from plait_protocol.records import ConflictRecord, Report


def resolution(project: Project, report: Report, resolve: Resolve) -> ResolveConflict:
    conflict = next((conflict for conflict in report.conflicts if conflict.id == resolve.conflict_id), None)
    if conflict is None:
        raise resolve.unknown()
    if resolve.resolution != "manual" or conflict.resolution != "pending":
        return ResolveConflict(conflict.id, resolve.resolution)
    return _edited(project, conflict)


def _edited(project: Project, conflict: ConflictRecord) -> ResolveConflict:
    repository, start = project.repository, conflict.start
    assert repository, "a conflict needs git"
    if not conflict.escalated:
        raise PlaitError(f"Conflict {conflict.id} has no worktree yet. It gets one when the Reviewer is done with it.")
    pool = WorktreePool(repository, project.state)
    lease = WorktreeLease(conflict.plan_id, Address.case(conflict.case).name)
    if (worktree := pool.held(lease)) is None or not worktree.filled:
        (worktree := pool.acquire(lease)).fill(start)
        return ResolveConflict(conflict.id, "manual", worktree=str(worktree.path))
    if lost := ", ".join(map(readable, worktree.lost_edits())):
        raise PlaitError(
            f"Your edits to {lost} cannot land, since `copy` or `setup` wrote what you edited. Keep a copy if you want "
            f"them. Then delete each such file in {worktree.path}, or restore it from git, and resolve again."
        )
    commit = start
    if (tree := worktree.snapshot()) != repository.tree(start):
        commit = repository.commit(tree, [start], "Resolved by hand\n")
        Branches(repository, conflict.plan_id).pin(commit)
    sides = repository.objects.read_commit(start).parents if conflict.conflict_type == "file" else (start,)
    left = unfinished(repository, sides, commit)
    if aside := next((path for path in left if moved_aside_from(path) == conflict.file_path), None):
        raise PlaitError(f"Git moved one side's file to {aside}. Rename or delete that, and resolve again.")
    edited = [readable(moved_aside_from(path) or path) for path in repository.changed_paths(start, commit)]
    if lock_command(conflict.file_path) and "delete" not in conflict.kind:
        edited.append(conflict.file_path)  # its package manager regenerates a lock file
    marked = tuple(path for path in left if not moved_aside_from(path))
    return ResolveConflict(conflict.id, "manual", commit, marked, tuple(edited))
