"""One live owner for each plan: a file lock, which dies with its process, and a note of where the owner listens."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
from filelock import FileLock, Timeout


class Owner(NamedTuple):
    pid: int
    endpoint: str


class Deed:
    def __init__(self, state: Path, plan_id: str) -> None:
        folder = state / "owners"
        self._note = folder / f"{plan_id}.json"
        self._lock = FileLock(folder / f"{plan_id}.lock", thread_local=False)
        self._announced = False

    def acquire(self, seconds: float = 0) -> bool:
        try:
            self._lock.acquire(timeout=seconds, poll_interval=0.01)
        except Timeout:
            return False
        if dead := self._noted():
            Path(dead.endpoint.removeprefix("ipc://")).unlink(missing_ok=True)
            self._note.unlink()
        return True

    def announce(self, owner: Owner) -> None:
        draft = self._note.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(owner))
        draft.replace(self._note)
        self._announced = True

    @contextmanager
    def unless_announced(self) -> Iterator[None]:
        """Releases the deed afterwards, unless its plan has begun to run."""
        try:
            yield
        finally:
            if not self._announced:
                self.release()

    def release(self) -> None:
        self._note.unlink(missing_ok=True)
        self._lock.release()

    def owner(self) -> Owner | None:
        """The live owner, if it is running the plan. Call it only while this deed is not held."""
        if self._noted() and self.acquire():
            self.release()
        return self._noted()

    def _noted(self) -> Owner | None:
        try:
            return msgspec.json.decode(self._note.read_bytes(), type=Owner)
        except (FileNotFoundError, msgspec.DecodeError):
            return None
