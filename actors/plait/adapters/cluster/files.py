"""Files that travel outside git: those of `copy`, and the ignored ones that an agent writes."""

import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from plait.adapters.cluster.messages import File, Files
from plait.adapters.worktrees.staging import remove


def read(root: Path, paths: Iterable[Path], *, follow: bool) -> Files:
    """Folders are read whole. With `follow`, a link among `paths` is read as its target."""
    files: Files = {}
    for path in paths:
        name = bytes(path.relative_to(root))
        if path.is_symlink() and not follow:
            files[name] = File(stat.S_IFLNK, bytes(path.readlink()))
        elif path.is_dir():
            files |= read(root, path.iterdir(), follow=False)
        elif path.is_file():
            files[name] = File(path.stat().st_mode, path.read_bytes())
    return files


def holding(files: Files, secrets: Collection[str]) -> list[bytes]:
    """The paths of the files that hold one of `secrets`."""
    keys = [os.fsencode(secret) for secret in secrets]
    return [name for name, file in files.items() if file and any(key in file.content for key in keys)]


def write(root: Path, files: Files) -> None:
    """Nothing is written through a link, since a command may have left one that leads anywhere."""
    for name, file in files.items():
        path = root / os.fsdecode(name)
        if path.parent.resolve() != path.parent or any(parent.is_file() for parent in path.parents):
            continue
        remove(path)
        if file is None:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(file.mode):
            path.symlink_to(os.fsdecode(file.content))
        else:
            path.write_bytes(file.content)
            path.chmod(stat.S_IMODE(file.mode))
