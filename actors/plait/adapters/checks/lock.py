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
from typing import IO, NamedTuple

from plait.adapters.file_locks import try_lock

_POLL_SECONDS = 0.02
_TOKEN_BYTES = 16


class CheckSlot(NamedTuple):
    number: int  # the lowest that no other running check of the project has
    has_overlapped: Callable[[], bool]  # whether any other check has run beside this one so far

    @property
    def export(self) -> str:
        """The shell command that tells a check its number, from which it can pick a port or a database."""
        return f"export PLAIT_SLOT={self.number}"


@asynccontextmanager
async def check_lock(folder: Path, *, alone: bool) -> AsyncIterator[CheckSlot]:
    folder.mkdir(exist_ok=True)
    (folder / "gate").touch()
    with (folder / "gate").open("r+b", buffering=0) as gate, (folder / "running").open("ab") as running:
        await _wait_for(gate, fcntl.LOCK_EX)
        joined_others = not alone and not try_lock(running)
        await _wait_for(running, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        gate.write(token := os.urandom(_TOKEN_BYTES))  # the next check to start overwrites it
        fcntl.flock(gate, fcntl.LOCK_UN)
        with _free_number(folder) as number:
            yield CheckSlot(number, lambda: joined_others or os.pread(gate.fileno(), _TOKEN_BYTES, 0) != token)


@contextmanager
def _free_number(folder: Path) -> Iterator[int]:
    for number in itertools.count():
        with (folder / f"slot-{number}").open("ab") as file:
            if try_lock(file):
                yield number
                return


async def _wait_for(file: IO[bytes], mode: int) -> None:
    # A blocking wait would need a thread, and could not be cancelled.
    while not try_lock(file, mode):
        await asyncio.sleep(_POLL_SECONDS)
