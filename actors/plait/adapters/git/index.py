"""Edits the checkout's index through a copy. Plait signs its `index.lock`, to tell a stale one from git's own."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from plait.adapters.atomic_write import sync
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Entry, set_entries
from plait_protocol.errors import PlaitError

_SIGNATURE = b"Held by `plait apply`. If that was killed, `plait status` cleans up.\n"


class Index:
    def __init__(self, git: Git, git_dir: Path, scratch: Path) -> None:
        self._file, self._lock, self._copy = git_dir / "index", git_dir / "index.lock", scratch / "index"
        self.copy_git = git.with_env(GIT_INDEX_FILE=str(self._copy)).with_config("core.splitIndex=false")

    def copy(self, entries: Mapping[str, Entry | None], id_length: int) -> None:
        """Makes a new copy, with these entries in place of the index's own."""
        for stale in (self._copy, self._copy.with_suffix(".lock")):
            stale.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self._file, self._copy)  # keeps the mtime, which git compares with each file's
        set_entries(self.copy_git, entries, id_length)
        self.refresh(self.copy_git)

    def refresh(self, copy_git: Git) -> None:
        copy_git.attempt("update-index", "-q", "--ignore-submodules", "--refresh")

    def set(self, entries: Mapping[str, Entry | None], id_length: int, sparse: Collection[str]) -> None:
        """Sets or removes entries in the copy. `sparse` are the paths that a sparse checkout has no file for."""
        set_entries(self.copy_git, entries, id_length)
        self.copy_git.update_index(sparse, "--skip-worktree", "--stdin")

    def install(self) -> None:
        sync(self._copy)  # git has not synced the copy if it had nothing to change there
        self._copy.replace(self._file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = self._lock.open("xb", buffering=0)
        except FileExistsError:
            raise PlaitError(f"Another git command holds {self._lock}. If none is running, remove that.") from None
        try:
            with lock:
                lock.write(_SIGNATURE)
            yield
        finally:
            self._lock.unlink(missing_ok=True)

    def remove_stale_lock(self) -> None:
        with suppress(FileNotFoundError):
            if self._lock.read_bytes() == _SIGNATURE:
                self._lock.unlink()
