"""What a worktree's confined commands have left outside its files, for the next one to see."""

import os
from pathlib import Path

from plait.adapters.sandbox.private_home import has_new_files


def has_leftovers(scratch: Path) -> bool:
    """Whether commands have left anything in the private /tmp, home or git."""
    has_objects, in_tmp = any(scratch.glob("git/objects/??")), scratch.glob("tmp/*")
    return has_objects or not all(map(_is_mount_point, in_tmp)) or has_new_files(scratch / "home")


def has_stash(scratch: Path) -> bool:
    return os.path.lexists(scratch / "git/logs/refs/stash")


def _is_mount_point(path: Path) -> bool:
    real = Path("/tmp", path.name)
    if path.is_symlink() or not os.path.lexists(real) or not os.access(path, os.R_OK):
        return False
    return not any(path.iterdir()) if path.is_dir() else real.is_file() and not path.stat().st_size
