"""What `copy` and `setup` left in a worktree, which is no part of anyone's work."""

import hashlib
import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec

from plait.adapters.git.program import Git

MAX_FILES = 500  # a new folder with more files counts as output as a whole, even what is added later


class SetupOutput(msgspec.Struct, frozen=True):
    added: frozenset[bytes] = frozenset()  # files, and whole folders
    modified: dict[bytes, str] = {}  # tracked files, each with its digest after `setup`

    @classmethod
    def found_by(cls, git: Git) -> Self:
        """Ignored files count too, since a subtask may rewrite .gitignore or add them by force."""
        added = []
        for name in git.fields("ls-files", "-z", "--others", "--directory"):
            files = list(islice(_files(git.folder, Path(name)), MAX_FILES + 1))
            added += files if len(files) <= MAX_FILES else [Path(name)]
        modified = git.fields("ls-files", "-z", "--modified")
        return cls(frozenset(map(bytes, added)), {os.fsencode(name): _digest(git.folder / name) for name in modified})

    def is_all_in(self, git: Git, written_ns: int) -> bool:
        """Whether the worktree differs from its index by exactly this output, none of it written after `written_ns`."""
        root = git.folder
        others = git.fields("ls-files", "-z", "--others", "--directory")
        if (others or self.added or self.modified) and self.found_by(git) != self:
            return False
        if not all(any(_files(root, Path(name))) for name in others):
            return False  # an empty folder, which no commit can hold
        return not any(_written_after(bytes(root) + b"/" + name, written_ns) for name in self.added)

    def covers(self, folder: Path, name: str) -> bool:
        if (digest := self.modified.get(os.fsencode(name))) is not None:
            return digest == _digest(folder / name)
        return bool(self.added) and any(bytes(path) in self.added for path in (Path(name), *Path(name).parents))


def _files(root: Path, path: Path) -> Iterator[Path]:
    """A repository counts as one file."""
    full = root / path
    if full.is_symlink() or not full.is_dir() or (full / ".git").exists():
        yield path
    else:
        for entry in full.iterdir():
            yield from _files(root, path / entry.name)


def _written_after(path: bytes, time_ns: int) -> bool:
    status = os.lstat(path)
    if status.st_mtime_ns > time_ns:
        return True
    if not stat.S_ISDIR(status.st_mode):
        return False
    with os.scandir(path) as entries:
        return any(_written_after(entry.path, time_ns) for entry in entries)


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
