"""Folders that a command has left read-only, as Go's and Bazel's caches are. Git can change nothing in them."""

import os
import shutil
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from plait.adapters.git.program import GitError


def make_writable(root: Path) -> bool:
    """Makes `root` and each folder below it writable, following no link. Returns whether any was read-only."""
    was_needed = make_folder_writable(root)
    for parent, names, _ in os.walk(root):
        for name in names:
            was_needed |= make_folder_writable(Path(parent, name))
    return was_needed


def make_folder_writable(folder: Path) -> bool:
    """Returns whether `folder` was a read-only folder."""
    with suppress(OSError):  # it has just been deleted, or belongs to someone else
        if stat.S_ISDIR(mode := folder.lstat().st_mode) and ~mode & stat.S_IRWXU:
            folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
            return True
    return False


def delete(folder: Path) -> None:
    """Deletes a folder, if it is there, with the read-only folders in it."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.is_symlink() and make_writable(folder):
        shutil.rmtree(folder, ignore_errors=True)


def despite_read_only(root: Path, step: Callable[[], None]) -> None:
    """Runs a step that is safe to repeat. If the step fails, makes the folders writable and runs it again."""
    try:
        step()
    except (GitError, PermissionError):
        if not make_writable(root):
            raise
        step()
