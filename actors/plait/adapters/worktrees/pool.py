"""The project's worktrees, shared by all its plans and processes. A lease is a file, so it outlives a killed owner."""

from collections.abc import Collection
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock

from plait.adapters.atomic_write import write_atomically
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.read_only import delete
from plait.adapters.worktrees.worktree import Worktree

MAX_IDLE = 16


class WorktreeLease(NamedTuple):
    plan_id: str
    holder: str


class WorktreePool:
    def __init__(self, repository: Repository, state: Path) -> None:
        self._repository, self._state = repository, state
        self._leases = state / "claims"
        self._leases.mkdir(exist_ok=True)
        self._known: dict[WorktreeLease, Worktree] = {}

    def leases(self) -> dict[WorktreeLease, Worktree]:
        found = {}
        for file in self._leases.glob("*.json"):
            try:
                found[msgspec.json.decode(file.read_bytes(), type=WorktreeLease)] = self._worktree(file.stem)
            except FileNotFoundError:  # released just now
                continue
            except msgspec.DecodeError:  # a damaged lease may still guard somebody's work
                found[WorktreeLease("unknown", file.stem)] = self._worktree(file.stem)
        return found

    def held(self, lease: WorktreeLease) -> Worktree | None:
        if lease not in self._known and (worktree := self.leases().get(lease)):
            with self._lock():
                worktree.reconnect()
            self._known[lease] = worktree
        return self._known.get(lease)

    def acquire(self, lease: WorktreeLease) -> Worktree:
        """The lease's worktree, or an idle one, or a new one. It is registered with git, but not yet filled."""
        with self._lock():
            if (worktree := self.leases().get(lease)) is None:
                worktree = self._first_free()
                write_atomically(self._leases / f"{worktree.name}.json", msgspec.json.encode(lease), synced=True)
            worktree.register()
        self._known[lease] = worktree
        return worktree

    def release(self, lease: WorktreeLease) -> None:
        if worktree := self.leases().get(lease):
            worktree.detach()
            (self._leases / f"{worktree.name}.json").unlink(missing_ok=True)
        self._known.pop(lease, None)

    def probe(self) -> None:
        """Raises if git cannot make a worktree for this project."""
        with self._lock():
            if not any(self._worktree(name).registered for name in self._names()):
                self._first_free().register()

    def trim(self, keep: int = MAX_IDLE) -> int:
        """Removes the idle worktrees beyond `keep`. Each is only renamed under the lock, since deleting is slow."""
        trash = self._state / "trash"
        with self._lock():
            surplus = [name for name in self._names() if not self._is_leased(name)][keep:]
            for name in surplus:
                self._worktree(name).discard(trash)
        delete(trash)
        return len(surplus)

    def _is_leased(self, name: str) -> bool:
        return (self._leases / f"{name}.json").exists()

    def _first_free(self) -> Worktree:
        return self._worktree(next(f"w{n}" for n in count(1) if not self._is_leased(f"w{n}")))

    def _names(self) -> Collection[str]:
        folder = self._state / "slots"
        return sorted((metadata.name for metadata in folder.glob("w*")), key=lambda name: (len(name), name))

    def _worktree(self, name: str) -> Worktree:
        return Worktree(self._repository, self._state / "worktrees" / name, self._state / "slots" / name)

    def _lock(self) -> FileLock:
        """Concurrent `git worktree add`s trip over each other."""
        return FileLock(self._state / "pool.lock", poll_interval=0.002)
