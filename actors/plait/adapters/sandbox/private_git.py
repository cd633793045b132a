"""A view of a repository in which a confined command can commit without touching the real one."""

import os
import shutil
from pathlib import Path

from plait.adapters.sandbox.mounts import Mount

# Where the real stores appear. git finds its objects there as an alternate, and git-lfs looks beside an alternate.
_REAL = Path("/run/plait/repository")
_STORES = ("objects", "lfs")

# These commits are thrown away, so they need neither the user's name nor a signing key, which is hidden.
_CONFIG = b"""
[user]
    name = Plait
    email = plait@localhost
[commit]
    gpgsign = false
[gc]
    auto = 0
[maintenance]
    auto = false
"""


def git_mounts(worktree: Path, scratch: Path, *, in_use: bool) -> list[Mount]:
    """Mounts that put private state, kept in `scratch`, in place of what git writes to from `worktree`.

    While that state is `in_use` by another command, it is left as it is.
    """
    marker = worktree / ".git"
    if not marker.exists():
        return []
    read_only_marker = Mount(marker, marker)
    if marker.is_dir():
        return [read_only_marker]
    own = _pointed_to(marker, prefix="gitdir: ")
    if not (own / "commondir").exists():  # a submodule's checkout
        return [read_only_marker, Mount(own, own)]
    common = _pointed_to(own / "commondir")

    if not in_use:
        _copy_git_dir(own, scratch)
        _create_stores(common, scratch)
        (scratch / "config").write_bytes((common / "config").read_bytes() + _CONFIG)
    shared = [entry for entry in common.iterdir() if entry.suffix != ".lock" and entry.name != "worktrees"]
    return [
        read_only_marker,
        # The folder itself is a throwaway, since git takes `packed-refs.lock` even to drop a worktree's own refs.
        Mount(common, writable=True),
        *(Mount(entry, entry) for entry in shared),
        *(Mount(store, store) for store in _alternates(common)),
        *(Mount(_REAL / name, common / name) for name in _STORES),
        *(Mount(common / name, scratch / name, writable=True) for name in _STORES),
        Mount(common / "config", scratch / "config"),
        Mount(own, scratch / "git", writable=True),
        Mount(own / "modules", own / "modules"),
    ]


def _pointed_to(file: Path, prefix: str = "") -> Path:
    return (file.parent / os.fsdecode(file.read_bytes()).rstrip("\r\n").removeprefix(prefix)).resolve()


def _copy_git_dir(own: Path, scratch: Path) -> None:
    """Copy the worktree's HEAD and index once, and anew if the real HEAD has moved since."""
    head, copied_at = (own / "HEAD").read_bytes(), scratch / "copied-at"
    if copied_at.exists() and copied_at.read_bytes() == head:
        # A command that was killed may have left its lock.
        (scratch / "git" / "index.lock").unlink(missing_ok=True)
        return
    shutil.rmtree(scratch / "git", ignore_errors=True)
    shutil.copytree(own, scratch / "git", symlinks=True, ignore=shutil.ignore_patterns("*.lock", "modules"))
    copied_at.write_bytes(head)


def _create_stores(common: Path, scratch: Path) -> None:
    # Once a command has had them, they may hold links to anywhere, so they are never written to again from outside.
    if not (scratch / "objects").exists():
        (scratch / "lfs").mkdir(exist_ok=True)
        (scratch / "objects" / "info").mkdir(parents=True)
        stores = [_REAL / "objects", *_alternates(common)]
        (scratch / "objects" / "info" / "alternates").write_bytes(b"".join(bytes(store) + b"\n" for store in stores))


def _alternates(common: Path) -> list[Path]:
    """The object stores that the repository itself borrows from."""
    listing = common / "objects" / "info" / "alternates"
    lines = os.fsdecode(listing.read_bytes()).splitlines() if listing.exists() else []
    return [(common / "objects" / line).resolve() for line in lines if line and not line.startswith("#")]
