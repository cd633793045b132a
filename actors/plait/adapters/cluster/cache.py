"""A worker's copies of projects: their objects, and a pool of worktrees for each. The copies survive a restart."""

import itertools
import os
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from plait.adapters.atomic_write import write_atomically
from plait.adapters.cluster import objects
from plait.adapters.cluster.messages import Layout, Wanted
from plait.adapters.file_locks import try_lock
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.read_only import delete
from plait_protocol.errors import PlaitError

_MAX_OFFERED = 32  # trees that home is told this worker has
# The worker's own git settings must not change what a tree's files are.
_CONFIG = {"core.excludesFile": os.devnull, "core.attributesFile": os.devnull, "lfs.skipDownloadErrors": "true"}
_LFS_CONFIG = {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}


class Store:
    """One repository, with no history. It lists the commits and trees that it has in full."""

    def __init__(self, root: Path, id_length: int) -> None:
        self.repository, self._listing = Repository(root, root / ".git"), root / ".git" / "plait-known"
        if not self._listing.exists():
            root.mkdir(parents=True, exist_ok=True)
            object_format = "sha1" if id_length == 40 else "sha256"
            Git(root).run("init", "--quiet", "--template=", f"--object-format={object_format}")
            self._listing.touch()
        rows = (row.partition(" ") for row in self._listing.read_text().splitlines())
        self._kinds = {id: kind for id, _, kind in rows}  # the most recently used last
        self._lock = threading.Lock()

    @property
    def exists(self) -> bool:
        return self._listing.exists()

    def missing(self, wanted: Wanted) -> tuple[Wanted, tuple[str, ...]] | None:
        with self._lock:
            for id in (*wanted.commits, *wanted.trees):
                if kind := self._kinds.pop(id, ""):
                    self._kinds[id] = kind
            commits = tuple(id for id in wanted.commits if id not in self._kinds)
            trees = tuple(id for id in wanted.trees if id not in self._kinds)
            known = (id for id, kind in reversed(self._kinds.items()) if kind == "tree")
            offered = tuple(itertools.islice(known, _MAX_OFFERED))
        return (Wanted(wanted.module, commits, trees), offered) if commits or trees else None

    def add(self, wanted: Wanted, pack: bytes) -> None:
        objects.unpack(self.repository, pack)
        git_dir = self.repository.git_dir
        for commit in wanted.commits:
            with (git_dir / "shallow").open("a") as shallow:
                shallow.write(f"{commit}\n")
            if wanted.module:  # a worktree clones it, and a clone takes only what a branch has
                self.repository.set_ref(f"refs/heads/{commit}", commit)
            else:  # git makes a worktree only where there is a HEAD
                write_atomically(git_dir / "HEAD", f"{commit}\n".encode())
        self.record(wanted)

    def record(self, wanted: Wanted) -> None:
        kinds = dict.fromkeys(wanted.commits, "commit") | dict.fromkeys(wanted.trees, "tree")
        with self._lock, self._listing.open("a") as listing:
            listing.writelines(f"{id} {kind}\n" for id, kind in kinds.items() if id not in self._kinds)
            self._kinds |= kinds


class CachedProject:
    def __init__(self, folder: Path, id_length: int) -> None:
        self.folder, self._id_length = folder, id_length
        self._stores: dict[bytes, Store] = {}
        self._layout: Layout | None = None
        self._lock = threading.Lock()
        self.sessions = 0
        self.is_damaged = False
        for leftover in ("claims", "sessions"):  # of a worker that was killed
            delete(folder / leftover)
        self.repository = self.store(b"").repository
        self.pool = WorktreePool(self.repository, folder)

    def store(self, module: bytes) -> Store:
        """A submodule's store is at the submodule's path, since worktrees clone it from there."""
        with self._lock:
            if module not in self._stores:
                self._stores[module] = Store(self.folder / "repository" / os.fsdecode(module), self._id_length)
            return self._stores[module]

    def configure(self, layout: Layout) -> None:
        with self._lock:
            if layout == self._layout:
                return
            git, info = self.repository.git, self.repository.git_dir / "info"
            if layout.lfs and not git.maybe("lfs", "version"):
                raise PlaitError("The project uses Git LFS, and git-lfs is not installed there.")
            for name, value in (_CONFIG | (_LFS_CONFIG if layout.lfs else {}) | layout.config).items():
                git.run("config", name, value)
            info.mkdir(exist_ok=True)
            write_atomically(info / "exclude", layout.exclude)
            write_atomically(info / "attributes", layout.attributes + (b"" if layout.lfs else b"\n* -filter\n"))
            self._layout = layout


class Cache:
    """Each worker process on a machine locks a cache folder of its own. A restarted worker reuses a free folder."""

    def __init__(self, parent: Path, limit: int) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._projects: dict[Path, CachedProject] = {}
        for number in itertools.count(1):
            (folder := parent / str(number)).mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder, self._claim = folder, (folder / "lock").open("a")
            if try_lock(self._claim):
                break
            self._claim.close()

    def enter(self, key: str, id_length: int) -> CachedProject:
        """The project is safe from `trim` until the matching `leave`."""
        with self._lock:
            folder = self._folder / "projects" / key
            if folder not in self._projects or not self._projects[folder].store(b"").exists:
                self._projects[folder] = CachedProject(folder, id_length)
            self._projects[folder].sessions += 1
            folder.touch()
            return self._projects[folder]

    def leave(self, project: CachedProject) -> None:
        with self._lock:
            project.sessions -= 1
        if project.is_damaged:
            self._delete_unless_in_use(project.folder)

    def trim(self) -> None:
        """Deletes projects that are not in use, the least recently used first, until the rest fit the limit."""
        sizes = {folder: _size(folder) for folder in (self._folder / "projects").glob("*")}
        for folder in sorted(sizes, key=lambda folder: folder.stat().st_mtime):
            if sum(sizes.values()) > self._limit and self._delete_unless_in_use(folder):
                del sizes[folder]

    def close(self) -> None:
        self._claim.close()

    def _delete_unless_in_use(self, folder: Path) -> bool:
        trash = self._folder / "trash"
        with self._lock:
            if folder in self._projects and self._projects[folder].sessions:
                return False
            self._projects.pop(folder, None)
            with suppress(FileNotFoundError):
                trash.mkdir(exist_ok=True)
                folder.rename(trash / secrets.token_hex(8))
        delete(trash)
        return True


def _size(folder: Path | str) -> int:
    try:
        with os.scandir(folder) as entries:
            return sum(
                _size(entry.path) if entry.is_dir(follow_symlinks=False) else entry.stat(follow_symlinks=False).st_size
                for entry in entries
            )
    except OSError:  # a command has just deleted it
        return 0
