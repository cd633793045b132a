"""The home folder that a confined command gets in place of the user's: links to toolchains and caches, and settings."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from plait.adapters.sandbox.package_caches import make_folder

_OWN_MTIME = 1_000_000_000  # the modification time of Plait's own files, which tells them from a command's


def populate(home: Path, root: Path, links: Iterable[tuple[str, Path]], files: Mapping[str, str]) -> None:
    """Adds what `home` lacks, so the first link for a place decides. It writes only within `home` and `root`."""
    home.mkdir(parents=True, exist_ok=True)
    for place, target in links:
        if path := _free(home, root, place):
            with suppress(OSError):
                path.symlink_to(target)
    for place, content in files.items():
        if path := _free(home, root, place):
            with suppress(OSError), path.open("x", errors="surrogateescape") as file:
                file.write(content)
                os.fchmod(file.fileno(), 0o700 if content.startswith("#!") else 0o600)
            os.utime(path, (_OWN_MTIME, _OWN_MTIME), follow_symlinks=False)


def remove(home: Path, place: str) -> None:
    """Removes a file so that `populate` writes it again. Nothing is removed through a link."""
    if folder := make_folder(home, Path(place).parent):
        with suppress(OSError):
            (folder / Path(place).name).unlink()


def has_new_files(home: Path) -> bool:
    """Whether a command has written any file in `home`, apart from the caches."""
    files = (Path(folder, name).lstat() for folder, _, names in os.walk(home) for name in names)
    return any(stat.S_ISREG(file.st_mode) and file.st_mtime != _OWN_MTIME for file in files)


def _free(home: Path, root: Path, place: str) -> Path | None:
    path = home / place
    if os.path.lexists(path):
        return None
    return path if make_folder(home, path.parent) or make_folder(root, path.parent) else None
