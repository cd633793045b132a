"""Lets a project's checks run side by side or alone, across processes, and tells each whether another ran beside it.

Every running check holds `running`, shared or exclusively. To take `running`, it must hold `gate`. So a check that
waits to run alone keeps new checks out, and cannot starve. The kernel drops both locks when their process dies.
"""

import asyncio
import fcntl
import itertools
import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

_POLL_SECONDS = 0.02
_TOKEN_BYTES = 16


@asynccontextmanager
async def check_lock(folder: Path, *, alone: bool) -> AsyncIterator[Callable[[], bool]]:
    """Gives a function that says whether any other check has run beside this one so far."""
    folder.mkdir(exist_ok=True)
    (folder / "gate").touch()
    with (folder / "gate").open("r+b", buffering=0) as gate, (folder / "running").open("ab") as running:
        await _wait_for(gate, fcntl.LOCK_EX)
        joined_others = not alone and not _try(running, fcntl.LOCK_EX)
        await _wait_for(running, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        gate.write(token := os.urandom(_TOKEN_BYTES))  # the next check to start overwrites it
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield lambda: joined_others or os.pread(gate.fileno(), _TOKEN_BYTES, 0) != token


@contextmanager
def check_slot(folder: Path) -> Iterator[int]:
    """The lowest number that no other running check of the project has."""
    for number in itertools.count():
        with (folder / f"slot-{number}").open("ab") as file:
            if _try(file, fcntl.LOCK_EX):
                yield number
                return


async def _wait_for(file: IO[bytes], mode: int) -> None:
    # A blocking wait would need a thread, and could not be cancelled.
    while not _try(file, mode):
        await asyncio.sleep(_POLL_SECONDS)


def _try(file: IO[bytes], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
