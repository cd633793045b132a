"""Replaces the checkout's files by renames alone, so no file is ever half written, and an undo needs no disk space."""

import hashlib
import os
import stat
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from plait.adapters.git.repository import Change


class FileSwap(NamedTuple):
    root: Path
    scratch: Path  # on the same file system

    @property
    def staging(self) -> Path:
        """Where git writes the new files. A file that is still here has not been put in place."""
        return self.scratch / "new"

    def obstacle(self, changes: Sequence[Change], ignore_case: bool) -> str | None:
        """The path of a user's file, even an ignored one, that stands where a new file or its folder must go."""
        key = str.casefold if ignore_case else str
        leaving = {key(change.path) for change in changes if change.had_file}
        for path in (change.path for change in changes if change.has_file):
            found = [str(folder) for folder in _folders(path) if _is_file(self.root / folder)]
            for blocker in found or self._files_at(path):
                if key(blocker) not in leaving:
                    return blocker
        return None

    def swap(self, changes: Sequence[Change]) -> None:
        for change in changes:
            if change.had_file and _is_file(self.root / change.path):
                (self.root / change.path).rename(self._backup(change))
        for change in changes:
            if change.old and not change.new:
                self._prune(change.path)
        for change in changes:
            if change.has_file and _is_file(self.staging / change.path):
                _move(self.staging / change.path, self.root / change.path)
            elif change.new and (self.staging / change.path).is_dir():  # a submodule
                (self.root / change.path).mkdir(parents=True, exist_ok=True)

    def undo(self, changes: Sequence[Change], written: Collection[tuple[str, str]]) -> list[str]:
        """Reverses `swap`, however far it got. Returns the paths that are left alone since the user has edited them.

        `written` has each new file's path and fingerprint.
        """
        new_paths = {path for path, _ in written}
        for change in changes:
            file, staged = self.root / change.path, self.staging / change.path
            if not _is_file(staged) and (change.path, fingerprint(file)) in written:
                file.rename(staged)
            if change.new and not change.old:
                self._prune(change.path)
        edited = []
        for change in changes:
            file, backup = self.root / change.path, self._backup(change)
            if change.path in new_paths and not _is_file(self.staging / change.path):
                if fingerprint(file) != fingerprint(backup):
                    edited.append(change.path)
            elif _is_file(backup):
                if self._files_at(change.path) or any(_is_file(self.root / up) for up in _folders(change.path)):
                    edited.append(change.path)
                else:
                    _move(backup, file)
        return edited

    def _backup(self, change: Change) -> Path:
        return self.scratch / hashlib.sha256(os.fsencode(change.path)).hexdigest()

    def _files_at(self, path: str) -> list[str]:
        if _is_file(self.root / path):
            return [path]
        inside = (Path(top, name) for top, folders, files in os.walk(self.root / path) for name in folders + files)
        return [str(file.relative_to(self.root)) for file in inside if _is_file(file)]

    def _prune(self, path: str) -> None:
        """Removes the folders that are now empty, but not the one that the user's shell is in."""
        for folder in (PurePosixPath(path), *_folders(path)):
            with suppress(OSError):
                if not (self.root / folder).samefile("."):
                    (self.root / folder).rmdir()


def fingerprint(file: Path) -> str:
    """A hash that differs whenever git would see a change in the file. Empty if there is no file."""
    if not _is_file(file):
        return ""
    if file.is_symlink():
        return f"link {hashlib.sha256(os.fsencode(file.readlink())).hexdigest()}"
    with file.open("rb") as content:
        return f"{file.stat().st_mode & stat.S_IXUSR} {hashlib.file_digest(content, 'sha256').hexdigest()}"


def _is_file(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _folders(path: str) -> Sequence[PurePosixPath]:
    return PurePosixPath(path).parents[:-1]


def _move(source: Path, target: Path) -> None:
    for folder, _, _ in os.walk(target, topdown=False):  # empty folders may stand in its place
        Path(folder).rmdir()
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
