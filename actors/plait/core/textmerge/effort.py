"""Bounds the work spent on one file. It counts steps, not seconds, so that a busy machine finds the same merges."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_steps_left: ContextVar[int] = ContextVar("steps_left")


class _Exhausted(Exception):
    pass


@contextmanager
def at_most(steps: int) -> Iterator[None]:
    """Leaves the block early once it has spent that many steps, each about a microsecond's work."""
    token = _steps_left.set(steps)
    try:
        with suppress(_Exhausted):
            yield
    finally:
        _steps_left.reset(token)


def spend(steps: int) -> None:
    left = _steps_left.get() - steps
    if left < 0:
        raise _Exhausted
    _steps_left.set(left)
