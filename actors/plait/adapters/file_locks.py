"""Taking a `flock` without waiting, for locks that the filelock library cannot give: shared, or on a descriptor."""

import fcntl
from typing import IO, Any


def try_lock(file: IO[Any] | int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
