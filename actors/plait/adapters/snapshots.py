"""Copies of the project folder, taken before a plan edits it in place.

A snapshot is a plain folder, so that `cp` can restore it. A file that has not changed is a hard link to the one in the
last snapshot, and never to the project's own, which an agent may overwrite.
"""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from plait.adapters.atomic_write import sync
from plait.adapters.git.program import readable
from plait.adapters.project import Project
from plait_protocol.errors import PlaitError, UsageError

MAX_FILES, MAX_BYTES = 50_000, 2 << 30
FOLDER = "snapshots"  # in the project's state
_MADE_BY_TOOLS = ("node_modules", "__pycache__")
_MARKS_OF_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")


class Snapshot:
    def __init__(self, project: Project, plan_id: str) -> None:
        self._project, self.path = project, project.state.resolve() / FOLDER / plan_id

    @property
    def advice(self) -> str:
        command = shlex.join(["cp", "-an", f"{self.path}/.", str(self._project.root)])
        return readable(
            f"A snapshot was taken first. This brings back deleted files, and overwrites none: `{command}`. "
            "To undo an edit, copy that file from the same place."
        )

    def take(self) -> None:
        """Adds only the files that the snapshot lacks, so that a resume keeps the first version of each."""
        entries, is_new = self.entries(), not self.path.exists()
        earlier = [each for each in self.path.parent.glob("*") if each != self.path]
        last = max(earlier, key=lambda each: each.stat().st_ctime_ns, default=None)
        try:
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            copied = [self.path / name for name, status in entries if self._add(name, status, last)]
            sync(*copied, self.path.parent)
        except BaseException as error:
            if is_new:
                shutil.rmtree(self.path, ignore_errors=True)
            if isinstance(error, OSError):
                raise PlaitError(
                    f"No snapshot of the project can be taken: {error}. Fix that, and try again."
                ) from error
            raise

    def _add(self, name: Path, status: os.stat_result, last: Path | None) -> bool:
        """Copies or links one entry, and returns whether the entry must be synced."""
        source, target = self._project.root / name, self.path / name
        # Since the snapshot was begun, an agent may have put a folder in the place of a link or a file.
        if os.path.lexists(target) or not target.parent.is_dir() or target.parent.resolve() != target.parent:
            return False
        if stat.S_ISDIR(status.st_mode):
            target.mkdir()
            target.chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)  # `cp -a` gives it to the project's folder
            return True
        with suppress(OSError):
            if last and stat.S_ISREG(status.st_mode) and _version((last / name).lstat()) == _version(status):
                target.hardlink_to(last / name)
                return False
        with suppress(FileNotFoundError):  # some program has just deleted it
            shutil.copy2(source, target, follow_symlinks=False)
            return stat.S_ISREG(status.st_mode)
        return False

    def entries(self) -> list[tuple[Path, os.stat_result]]:
        """What a snapshot would hold. Raises UsageError if that is too much."""
        found, size, root = [], 0, self._project.root
        for path, status in self._walk(root):
            found.append((path.relative_to(root), status))
            size += status.st_size if stat.S_ISREG(status.st_mode) else 0
            if len(found) > MAX_FILES or size > MAX_BYTES:
                if self._project.repository:
                    way = "See `plait doctor` for why no worktree can be made"
                else:
                    way = "Run `git init` and commit"
                raise UsageError(
                    f"Agents would edit {readable(str(root))} in place, and it is too large for a snapshot: the limit "
                    f"is {MAX_FILES:,} files and {MAX_BYTES >> 30} GiB. {way}, or start in a smaller folder."
                )
        return found

    def _walk(self, path: Path) -> Iterator[tuple[Path, os.stat_result]]:
        """Each folder before what is in it. What the user cannot read, and sockets and the like, are left out."""
        with suppress(FileNotFoundError, PermissionError):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode) and (path == self._project.root or not self._can_be_made_again(path)):
                yield path, status
                for inner in path.iterdir():
                    yield from self._walk(inner)
            elif stat.S_ISLNK(status.st_mode) or (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)):
                yield path, status

    def _can_be_made_again(self, folder: Path) -> bool:
        """Whether to leave a folder out: a tool makes it again, or it is git's or Plait's, which the sandbox guards."""
        repository = self._project.repository
        return (
            folder.name in _MADE_BY_TOOLS
            or folder in (self._project.home, repository and repository.git_dir)
            or any((folder / mark).exists() for mark in _MARKS_OF_TOOLS)
        )


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mode, status.st_size, status.st_mtime_ns
