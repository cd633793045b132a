"""Turns each signal that asks Plait to stop into an interrupt, so that a half-done step is rolled back first."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def interrupt_once() -> list[int]:
    """Raises KeyboardInterrupt at the first of the signals. Returns a list that gets each one that comes.

    A closing terminal sends two, and the second must not cut the rollback short. A signal that is ignored, as under
    `nohup`, stays ignored.
    """
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise KeyboardInterrupt

    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    return received


@contextmanager
def deferred_stop(*, pass_on: bool) -> Iterator[None]:
    """`interrupt_once`, for one block. With `pass_on`, any signal but Ctrl-C has its usual effect afterwards."""
    before = {number: signal.getsignal(number) for number in _STOPS}
    received = interrupt_once()
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if pass_on:
            for sent in set(received) - {signal.SIGINT}:
                signal.raise_signal(sent)
