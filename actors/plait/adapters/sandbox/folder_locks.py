"""Locks that let one package manager at a time work in a folder, across tasks and processes."""

import hashlib
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from filelock import AsyncFileLock


@asynccontextmanager
async def lock_folders(folders: Iterable[str], locks: Path) -> AsyncIterator[None]:
    """Waits for the lock of each of `folders`, and holds them all for the length of the block."""
    async with AsyncExitStack() as held:
        # Everyone locks in the same order, so no two can wait for each other.
        for folder in sorted({os.path.realpath(folder) for folder in folders}):
            locks.mkdir(parents=True, exist_ok=True)
            name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]
            await held.enter_async_context(AsyncFileLock(locks / f"{name}.lock", run_in_executor=False))
        yield
