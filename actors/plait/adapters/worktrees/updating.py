"""Changing some files of a filled worktree, which leaves its ignored files and its setup as they are."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from plait.adapters.git.repository import Change, Entry, set_entries
from plait.adapters.worktrees.worktree import Worktree


def apply(worktree: Worktree, changes: Sequence[Change], *, stage_all: bool) -> None:
    """Writes `changes`, visiting only their paths. Stages what a snapshot could miss, such as an ignored file."""
    if not changes:
        return
    id_length = len(worktree.start)
    with worktree.locked_git() as git, tempfile.TemporaryDirectory(prefix="plait-") as scratch:
        for change in changes:
            if change.had_file and not change.has_file:
                _delete(worktree.path, change.path)
        if written := {change.path: change.new for change in changes if change.has_file}:
            # Git runs its filters, writes through no link, and refuses a path that would leave the worktree.
            only_these = git.with_env(GIT_INDEX_FILE=f"{scratch}/index").with_config("core.splitIndex=false")
            set_entries(only_these, written, id_length)
            only_these.run("checkout-index", "--all", "--force")
        set_entries(git, {c.path: c.new for c in changes if stage_all or not (c.had_file and c.has_file)}, id_length)


def set_staged(worktree: Worktree, entries: Mapping[str, Entry | None]) -> None:
    """Sets or removes entries in the index, and leaves the files."""
    with worktree.locked_git() as git:
        set_entries(git, entries, len(worktree.start))


def stage(worktree: Worktree, paths: Iterable[str]) -> str:
    """Stages `paths`, and returns the tree of the whole index."""
    with worktree.locked_git() as git:
        git.update_index(paths, "--add", "--remove", "--replace", "--stdin")
        return git.line("write-tree")


def staged_though_ignored(worktree: Worktree) -> set[str]:
    with worktree.locked_git() as git:
        return set(git.fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"))


def has_file(root: Path, name: str) -> bool:
    """Whether `name` is a file or a link, with no link on the way to it."""
    return (file := root / name).parent.resolve() == file.parent and (file.is_symlink() or file.is_file())


def ignored_files(worktree: Worktree) -> list[str]:
    with worktree.locked_git() as git:
        return git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard")


def _delete(root: Path, name: str) -> None:
    """Deletes a file and the folders that this leaves empty, but never through a link."""
    if has_file(root, name):
        (root / name).unlink()
        with suppress(OSError):
            for folder in Path(name).parents[:-1]:
                (root / folder).rmdir()
