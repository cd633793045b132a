"""Writes a worktree's files as a git tree, regardless of what an agent has staged or committed."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePath

from plait.adapters.detect import without_build_output
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Change, Entry, parse_changes, set_entries
from plait.adapters.worktrees import submodules
from plait.adapters.worktrees.setup_output import SetupOutput


def tree_of_files(git: Git, start: str, setup_output: SetupOutput, private_index: Path) -> str:
    """The worktree was filled with `start`. `private_index` is the one that confined commands had, if any did."""
    _stage_tracked(git)
    set_entries(git, dict(_unstagings(git, start, setup_output)), len(start))
    forced = [name for name in _added_by_force(git, private_index) if not setup_output.covers(git.folder, name)]
    git.update_index(_new_files(git, start, setup_output) + forced, "--add", "--replace", "--stdin")
    return git.line("write-tree")


def tree_with_files(git: Git, start: str, setup_output: SetupOutput, paths: Sequence[str]) -> str:
    """Like `tree_of_files` when only `paths` were written. It visits no other file, but those that `setup` changed."""
    if paths:
        listed = git.literal.fields("ls-files", "-z", "--", *paths)
        tracked = [name for name in listed if not setup_output.covers(git.folder, name)]
        new = _new_files(git.literal, start, setup_output, paths)
        git.update_index(tracked + new, "--add", "--replace", "--stdin")
        if setup_output.modified:
            set_entries(git, dict(_unstagings(git, start, setup_output)), len(start))
    return git.line("write-tree")


def staged_since(git: Git, tree: str) -> Iterator[Change]:
    return parse_changes(git.fields("diff-index", "--cached", "-z", "--ignore-submodules=none", tree))


def are_own_names(root: Path, paths: Iterable[str]) -> bool:
    """Whether each path is the name that git would list for a file: through no link, and in the disk's own case."""

    @cache
    def entries(folder: str) -> dict[str, os.DirEntry[str]]:
        with os.scandir(folder) as found:
            return {entry.name: entry for entry in found}

    def is_file(path: str) -> bool:
        *folders, last = PurePath(path).parts or ("",)
        place = str(root)
        for name in folders:
            if not ((entry := entries(place).get(name)) and entry.is_dir(follow_symlinks=False)):
                return False
            place = entry.path
        return (entry := entries(place).get(last)) is not None and entry.is_file(follow_symlinks=False)

    # Git may normalize a name that is not ASCII.
    return all(path.isascii() and is_file(path) for path in paths)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _stage_tracked(git: Git) -> None:
    """`git add --update` would run `git status` in each nested repository, under a config that an agent wrote."""
    fields = git.fields("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
    changes = dict(zip(fields[1::2], fields[::2], strict=True))
    git.update_index((name for name, status in changes.items() if status == "D"), "--force-remove", "--stdin")
    edited = (name for name, status in changes.items() if status != "D")
    git.update_index(edited, "--add", "--remove", "--replace", "--stdin")


def _unstagings(git: Git, start: str, setup_output: SetupOutput) -> Iterable[tuple[str, Entry | None]]:
    """Index entries that unstage the output of `setup`, and nested repositories that are not declared submodules."""
    edited_too = setup_output.edited_too(git)
    for path, old, new in staged_since(git, setup_output.before or start):
        if path in edited_too or setup_output.covers(git.folder, path):
            yield path, edited_too.get(path) or old
        elif new and new.is_submodule and not (old and old.is_submodule) and path not in submodules.declared(git):
            yield path, None


def _new_files(git: Git, start: str, setup_output: SetupOutput, paths: Sequence[str] = ()) -> list[str]:
    """The untracked files that are work. A nested repository loses its `.git`, or git would store a dead pointer."""

    def is_tracked(folder: str) -> bool:
        return bool(git.literal.line("ls-tree", start, "--", folder))

    while True:
        others = git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *paths)
        new = [name for name in others if not setup_output.covers(git.folder, name)]
        new = without_build_output(git.folder, new, is_tracked)
        if not (repositories := [name for name in new if name.endswith("/")]):
            return new
        for name in repositories:
            remove(git.folder / name / ".git")


def _added_by_force(git: Git, index: Path) -> list[str]:
    if not index.is_file():
        return []
    listing = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    names = (git.with_env(GIT_INDEX_FILE=str(index)).maybe(*listing) or "").split("\0")
    return [name for name in names if (git.folder / name).is_file()]
