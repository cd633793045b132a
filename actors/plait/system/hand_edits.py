"""Puts what a person edited in a conflict's worktree on a branch, before that worktree is given up."""

from plait.adapters.git.branches import HEADS
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.worktree import Worktree
from plait.core import effects as fx
from plait_protocol.errors import PlaitError


def keep_edits(repository: Repository, keep: fx.KeepEdits, worktree: Worktree | None) -> fx.EditsKept | fx.Finished:
    """Commits any new edits to `keep.branch`.

    The result is read from that branch, so a repeat after a kill gives the same result even if the worktree is gone.
    """
    kept = repository.resolve(HEADS + keep.branch)
    tip = kept or keep.since
    for tree in (keep.taken and repository.tree(keep.taken), worktree and _files(worktree)):
        if tree and not _has_tree(repository, keep.since, tip, tree):
            tip = repository.commit(tree, [tip], "Edits by hand\n")
    if tip == keep.since:
        return fx.Finished()
    if tip != kept:
        repository.sync_objects([tip], keep.since)  # the user's own git may have written some
        repository.set_ref(HEADS + keep.branch, tip)
    edited = set(repository.changed_paths(keep.since, tip))
    return fx.EditsKept(bool(keep.resolution and edited.isdisjoint(repository.changed_paths(tip, keep.resolution))))


def _files(worktree: Worktree) -> str:
    try:
        return worktree.snapshot()
    except PlaitError as error:
        raise PlaitError(
            f"Your edits in {worktree.path} cannot be put on a branch, so they stay there: {error} "
            "Copy what you need, delete that folder, and try again."
        ) from error


def _has_tree(repository: Repository, since: str, tip: str, tree: str) -> bool:
    commits = repository.git.line("rev-list", tip, f"^{since}", "--").split()
    return tree in map(repository.tree, (since, *commits))
