"""Locks that let one package manager at a time work in a folder, across tasks and processes."""

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import filelock

_POLL_SECONDS = 0.05


@asynccontextmanager
async def lock_folders(folders: Iterable[str], locks: Path) -> AsyncIterator[None]:
    """Waits for the lock of each of `folders`, and holds them all for the length of the block."""
    with ExitStack() as held:
        # Everyone locks in the same order, so no two can wait for each other.
        for folder in sorted({os.path.realpath(folder) for folder in folders}):
            locks.mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
            lock = filelock.FileLock(locks / f"{name}.lock", thread_local=False)
            await _acquire(lock)
            held.callback(lock.release)
        yield


async def _acquire(lock: filelock.BaseFileLock) -> None:
    # A blocking wait would need a thread, and could not be cancelled.
    while True:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            await asyncio.sleep(_POLL_SECONDS)
        else:
            return
