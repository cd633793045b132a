"""Gives each plan one live owner: a file lock that dies with its process, and a file with the owner's endpoint."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout

from plait.adapters.atomic_write import write_atomically


class Owner(NamedTuple):
    pid: int
    endpoint: str


class PlanLock:
    def __init__(self, state: Path, plan_id: str) -> None:
        folder = state / "owners"
        self._owner_file = folder / f"{plan_id}.json"
        self._lock = FileLock(folder / f"{plan_id}.lock", thread_local=False)
        self._announced = False

    def acquire(self, seconds: float = 0) -> bool:
        try:
            self._lock.acquire(timeout=seconds, poll_interval=0.01)
        except Timeout:
            return False
        if dead := self._recorded_owner():
            Path(dead.endpoint.removeprefix("ipc://")).unlink(missing_ok=True)
            self._owner_file.unlink()
        return True

    def announce(self, owner: Owner) -> None:
        write_atomically(self._owner_file, msgspec.json.encode(owner))
        self._announced = True

    @contextmanager
    def released_unless_running(self) -> Iterator[None]:
        """Releases the lock on exit, unless `announce` was called because the plan has begun to run."""
        try:
            yield
        finally:
            if not self._announced:
                self.release()

    def release(self) -> None:
        self._owner_file.unlink(missing_ok=True)
        self._lock.release()

    def owner(self) -> Owner | None:
        """The live process that runs the plan, if there is one. Call this only while not holding the lock."""
        if self._recorded_owner() and self.acquire():
            self.release()
        return self._recorded_owner()

    def _recorded_owner(self) -> Owner | None:
        try:
            return msgspec.json.decode(self._owner_file.read_bytes(), type=Owner)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
