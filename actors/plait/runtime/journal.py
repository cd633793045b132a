"""A project's one log, in LMDB. Any number of threads and processes append to it, and each event gets the next seq.

LMDB allows one write transaction at a time, across processes. A writer reads the last seq and stores its events and
their index entries in that one transaction. So the log has one order and no gaps, and an `append` is stored whole or
not at all. Each commit waits for the disk, so the threads that queue up meanwhile share the next commit.

Events are never changed or deleted, so one that cannot be decoded would make its plan unreadable for good. `_put`
therefore decodes each event before storing it. `then` is called under the writer lock, so a process's callbacks run in
the log's order, and a callback must not append.
"""

import hashlib
import resource
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import lmdb
import msgspec

from plait.runtime.logs import log_events
from plait.runtime.streams import of_plan, streams
from plait_protocol.errors import PlaitError
from plait_protocol.events import (
    EVENT_TYPES,
    AiCompleted,
    AiConflictResolved,
    Event,
    PlanApplied,
    PlanPushed,
    SubtaskTold,
    decode_event,
)

FORMAT = 3  # an older journal is read as it is, and takes this format with the first event that is added
MAP_SIZE = 1 << 38  # the file is sparse, and growing the map would break other processes' readers
PAGE_BYTES = 1 << 20

_KNOWN_TYPES = frozenset(kind.__name__ for kind in EVENT_TYPES)
_MAY_FOLLOW_THE_END = (PlanApplied, PlanPushed, SubtaskTold, AiConflictResolved)

_READ_EVERY_PAGE = """
import lmdb, os, resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
env = lmdb.open(sys.argv[1], readonly=True, max_dbs=3, lib_version=0)
env.copyfd(os.open(os.devnull, os.O_WRONLY), compact=True)
with env.begin() as txn:
    sum(len(value) for _, value in txn.cursor(env.open_db(b"events", txn=txn, create=False)))
"""


class JournalError(PlaitError):
    """The journal cannot be read or written."""


class _Tag(msgspec.Struct):
    type: str


@dataclass
class _Append:
    events: Sequence[Event]
    then: Callable[[list[Event]], None] | None
    outcome: list[Event] | Exception | None = None


class Journal:
    """One project's log. Get it from `open`, since LMDB allows a process to open a folder only once."""

    _opened: ClassVar[dict[Path, "Journal"]] = {}
    _registry_lock: ClassVar = threading.Lock()

    @classmethod
    def open(cls, folder: Path) -> "Journal":
        with cls._registry_lock:
            folder = folder.resolve()
            if folder not in cls._opened:
                cls._opened[folder] = cls(folder)
            cls._opened[folder]._users += 1
            return cls._opened[folder]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.watchers: set[Callable[[], None]] = set()  # called after each commit of this process
        self._users = 0
        self._waiting: list[_Append] = []
        self._queue_lock, self._writer_lock = threading.Lock(), threading.Lock()
        with self._translating_errors():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._env = lmdb.open(
                str(folder), map_size=_map_size(folder), max_dbs=3, max_readers=1024, mode=0o600, lib_version=0
            )
            try:
                self._prepare()
            except BaseException:
                self._env.close()
                raise

    def _prepare(self) -> None:
        env = self._env
        if self._is_truncated():
            raise lmdb.CorruptedError("data.mdb is cut short")
        env.reader_check()  # a killed reader would make the file grow for ever
        with env.begin() as txn:
            found = txn.get(b"format")
        if found is not None and int(found) > FORMAT:
            raise JournalError(
                f"The journal in {self.folder} has format {int(found)}, and this Plait reads up to format {FORMAT}. "
                "Upgrade Plait."
            )
        with env.begin(write=True) as txn:
            if found is None:
                txn.put(b"format", b"%d" % FORMAT)
            self._events, self._index = env.open_db(b"events", txn=txn), env.open_db(b"index", txn=txn)

    def _is_truncated(self) -> bool:
        """Whether the data file has lost pages that are in use.

        A short file may lack only free pages. Reading past its end is a SIGBUS, so a child process tries reading them
        all.
        """
        needed = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
        if (self.folder / "data.mdb").stat().st_size >= needed:
            return False
        reading = subprocess.run([sys.executable, "-P", "-c", _READ_EVERY_PAGE, self.folder], capture_output=True)
        return reading.returncode < 0

    def close(self) -> None:
        with self._registry_lock:
            self._users -= 1
            if not self._users:
                del self._opened[self.folder]
                self._env.close()

    # Writing

    def append(self, events: Sequence[Event], then: Callable[[list[Event]], None] | None = None) -> list[Event]:
        """Stores the events, and returns them with their seqs. `then` gets them first, maybe on another thread."""
        mine = _Append(events, then)
        with self._queue_lock:
            self._waiting.append(mine)
        with self._writer_lock:
            if mine.outcome is None:
                with self._queue_lock:
                    group, self._waiting = self._waiting, []
                for each in group:  # if this thread raises on the way, no other writer may take that for success
                    each.outcome = RuntimeError("The thread that wrote these events was interrupted.")
                self._commit(group)
        if isinstance(mine.outcome, Exception):
            raise mine.outcome
        log_events(mine.outcome or ())
        return mine.outcome or []

    def _commit(self, group: list[_Append]) -> None:
        try:
            with self._translating_errors(), self._env.begin(write=True) as txn:
                if int(txn.get(b"format") or 0) < FORMAT:
                    txn.put(b"format", b"%d" % FORMAT)
                last, outcomes = self._last(txn), list[list[Event] | Exception]()
                for append in group:
                    stored = self._put(txn, append.events, last + 1)
                    outcomes.append(stored)
                    if isinstance(stored, list):
                        last += len(stored)
        except JournalError as error:
            outcomes = [error] * len(group)
        for append, outcome in zip(group, outcomes, strict=True):
            append.outcome = outcome
            if append.then and isinstance(outcome, list):
                append.then(outcome)
        for watcher in tuple(self.watchers):
            watcher()

    def _put(self, txn: Any, events: Sequence[Event], first: int) -> list[Event] | Exception:
        numbered = [msgspec.structs.replace(event, seq=n) for n, event in enumerate(events, first)]
        try:
            encoded = [msgspec.json.encode(event) for event in numbered]
            for value in encoded:
                decode_event(value)  # encoding checks no type, and one unreadable event would make its plan unreadable
        except (ValueError, TypeError, RecursionError) as error:  # one writer's bad event must not fail the others
            return error
        for event, value in zip(numbered, encoded, strict=True):
            txn.put(_key(event.seq), value, db=self._events, append=True)
            for stream in streams(event):
                txn.put(_prefix(stream) + _key(event.seq), b"", db=self._index)
        return numbered

    # Reading

    def decode(self, stored: bytes) -> Event:
        try:
            return decode_event(stored)
        except msgspec.DecodeError as error:
            with self._translating_errors():
                if (kind := msgspec.json.decode(stored, type=_Tag).type) in _KNOWN_TYPES:
                    raise
            raise JournalError(
                f"The journal in {self.folder} was written by a newer Plait: it has an event of the type "
                f"{kind[:80]!r}. Upgrade Plait."
            ) from error

    def last_seq(self) -> int:
        with self._translating_errors(), self._env.begin() as txn:
            return self._last(txn)

    def read(self, stream: str, after: int = 0) -> list[Event]:
        with self._translating_errors(), self._env.begin() as txn:
            return [self.decode(value) for value in self._values(txn, stream, after)]

    def page(self, stream: str | None, after: int) -> list[bytes]:
        """The next events as they are stored, up to a size that suits one frame. No stream means the whole log."""
        page, size = [], 0
        with self._translating_errors(), self._env.begin() as txn:
            for value in islice(self._values(txn, stream, after), 1000):
                page.append(value)
                if (size := size + len(value)) > PAGE_BYTES:
                    break
        return page

    def newest(self, stream: str) -> Iterator[Event]:
        """A stream's events, newest first. No transaction stays open between two events."""
        prefix, before = _prefix(stream), b"\xff" * 8
        while True:
            with self._translating_errors(), self._env.begin() as txn:
                cursor = txn.cursor(self._index)
                found = cursor.prev() if cursor.set_range(prefix + before) else cursor.last()
                if not (found and cursor.key().startswith(prefix)):
                    return
                before = cursor.key()[-8:]
                event = self.decode(txn.get(before, db=self._events) or b"")
            yield event

    def ending(self, plan_id: str) -> AiCompleted | None:
        """The plan's `AiCompleted`, or None if the plan has not ended or has been reopened since."""
        events = (event for event in self.newest(of_plan(plan_id)) if not isinstance(event, _MAY_FOLLOW_THE_END))
        last = next(events, None)
        return last if isinstance(last, AiCompleted) else None

    def _values(self, txn: Any, stream: str | None, after: int) -> Iterator[bytes]:
        prefix = _prefix(stream) if stream else b""
        cursor = txn.cursor(self._index if stream else self._events)
        if cursor.set_range(prefix + _key(after + 1)):
            for key in cursor.iternext(values=False):
                if not key.startswith(prefix):
                    return
                yield txn.get(key[-8:], db=self._events) if stream else cursor.value()

    def _last(self, txn: Any) -> int:
        cursor = txn.cursor(self._events)
        return int.from_bytes(cursor.key()) if cursor.last() else 0

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (lmdb.InvalidError, lmdb.CorruptedError, lmdb.PageNotFoundError, msgspec.DecodeError) as error:
            raise JournalError(
                f"The journal in {self.folder} is damaged ({error}). Restore it, or move that folder aside to start a "
                "new one. Your branches and worktrees are untouched."
            ) from error
        except (lmdb.MemoryError, lmdb.MapFullError, lmdb.MapResizedError) as error:
            raise JournalError(
                f"The journal in {self.folder} does not fit in this process's address space ({error}). "
                "Raise the limit that `ulimit -v` shows; then run `plait resume`."
            ) from error
        except (lmdb.Error, OSError) as error:
            raise JournalError(
                f"The journal in {self.folder} cannot be used ({error}). If the disk is full, free some space; "
                "then run `plait resume`."
            ) from error


def _map_size(folder: Path) -> int:
    """The size of LMDB's map. The map counts against `ulimit -v`, so under a limit it is only a share of that."""
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) == resource.RLIM_INFINITY:
        return MAP_SIZE
    used = file.stat().st_size if (file := folder / "data.mdb").exists() else 0
    return min(MAP_SIZE, (used + limit // 16) >> 20 << 20)


def _key(seq: int) -> bytes:
    return seq.to_bytes(8)


@lru_cache(maxsize=1024)
def _prefix(stream: str) -> bytes:
    """The start of a stream's index keys. It is a digest, since ids may be longer than an LMDB key."""
    return hashlib.blake2b(stream.encode(errors="replace"), digest_size=12).digest()
