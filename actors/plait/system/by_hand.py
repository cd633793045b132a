"""Taking what a person has made of a conflict's worktree."""

from plait.workspace.branches import Branches
from plait.workspace.clashes import moved_aside_from
from plait.workspace.pool import Claim, Pool
from plait.workspace.project import Project
from plait.workspace.vetting import unfinished
from plait_protocol.audience import CASE
from plait_protocol.errors import PlaitError
from plait_protocol.messages import Decide
from plait_protocol.records import ConflictRecord


def resolution_by_hand(project: Project, conflict: ConflictRecord) -> Decide:
    repository, start = project.repository, conflict.start
    assert repository, "a conflict needs git"
    if not conflict.escalated:
        raise PlaitError(f"Conflict {conflict.id} has no worktree yet. It gets one when the Reviewer is done with it.")
    pool, claim = Pool(repository, project.state), Claim(conflict.plan_id, f"{CASE}{conflict.case}")
    if (worktree := pool.held(claim)) is None or not worktree.filled:
        (worktree := pool.acquire(claim)).fill(start)
        raise PlaitError(
            f"The conflict's worktree was gone, and is made anew. Edit {worktree.path}, and resolve again."
        )
    commit = start
    if (tree := worktree.snapshot()) != repository.tree(start):
        commit = repository.commit(tree, [start], "Resolved by hand\n")
        Branches(repository, conflict.plan_id).pin(commit)
    sides = repository.objects.read_commit(start).parents if conflict.conflict_type == "file" else (start,)
    left = unfinished(repository, sides, commit)
    if aside := next((path for path in left if moved_aside_from(path) == conflict.file_path), None):
        raise PlaitError(f"Git moved one side's file to {aside}. Rename or delete that, and resolve again.")
    return Decide(conflict.id, "manual", commit, tuple(path for path in left if not moved_aside_from(path)))
