"""Taking a filled worktree from one tree to another, which leaves its ignored files and its setup as they are."""

import os
from collections.abc import Iterable

from plait.adapters.git.repository import index_info
from plait.adapters.worktrees.worktree import Worktree


def move(worktree: Worktree, old: str, new: str) -> None:
    """`old` is its latest snapshot. Git writes through no link, and refuses a path that would leave the worktree."""
    if old != new:
        with worktree.locked_git() as git:
            git.run("read-tree", "--reset", "-u", old, new)


def unstage(worktree: Worktree, start: str, tree: str) -> None:
    """Has `git diff` show the changes from the tree `start` to `tree`, until the next snapshot stages them again."""
    if changes := worktree.repository.changes(start, tree) if start != tree else []:
        with worktree.locked_git() as git:
            adds = any(change.old is None for change in changes)
            forced = set(git.fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard") if adds else ())
            entries = {change.path: change.old for change in changes if change.old or change.path not in forced}
            git.run("update-index", "-z", "--index-info", input=index_info(entries, len(tree)))


def stage(worktree: Worktree, paths: Iterable[str]) -> None:
    with worktree.locked_git() as git:
        git.run("update-index", "-z", "--remove", "--stdin", input=os.fsencode("".join(f"{path}\0" for path in paths)))


def ignored_files(worktree: Worktree) -> list[str]:
    with worktree.locked_git() as git:
        return git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
