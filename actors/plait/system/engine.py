"""The threads that run plans, and the one BudgetPool. Systems that share an engine share its permits."""

import secrets
import threading
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Self

from plait.core.addresses import HOST, POOL
from plait.core.messages import BudgetRequest, CloseAccount, Envelope, OpenAccount, Reservation
from plait.runtime.dispatcher import Dispatcher
from plait.runtime.effect_runner import Loop
from plait.runtime.logs import log_crash
from plait.runtime.thread_host import ThreadHost
from plait_protocol.errors import CLOSED, PlaitError, UsageError
from plait_protocol.settings import Limits


class Engine:
    """Several systems can share one engine. Close the systems first, and then the engine."""

    def __init__(self) -> None:
        self._host, self.loop = ThreadHost(), Loop()
        self.dispatcher = Dispatcher(self._host, log_crash)
        self._host.deliver = self.dispatcher.deliver
        self._closed = False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._host.stop_carrying()
            self.dispatcher.shut_down()
            self._host.close()
            self.loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class HostPermits:
    """The permits for a host's own model calls, which queue with the agents' calls."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._lock = dispatcher, threading.Lock()
        self._open: set[Future[None]] = set()
        self._closed = False

    @contextmanager
    def request(self, conversation_id: str, limits: Limits) -> Iterator[Future[None]]:
        """Asks for one permit, and gives up the permit or the place in the queue afterwards."""
        if not isinstance(conversation_id, str):
            raise UsageError(f"A conversation's id is text, and not {type(conversation_id).__name__}.")
        # The call belongs to no plan, so it has an account of its own, of one token.
        dispatcher, account, granted = self._dispatcher, f"host@{secrets.token_hex(8)}", Future[None]()

        def grant(_: Envelope) -> None:
            with suppress(InvalidStateError):  # nobody waits any more
                granted.set_result(None)

        with self._lock:
            if self._closed:
                raise PlaitError(CLOSED)
            self._open.add(granted)
        dispatcher.host_accounts[account] = grant
        try:
            dispatcher.post(Envelope(account, POOL, OpenAccount(0, conversation_id, 1, limits, {})))
            dispatcher.post(Envelope(account, POOL, BudgetRequest(HOST, 0, reservation=Reservation(1, 0, 0))))
            yield granted
        finally:
            with self._lock:
                self._open.remove(granted)
            del dispatcher.host_accounts[account]
            dispatcher.post(Envelope(account, POOL, CloseAccount()))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for granted in self._open:
                with suppress(InvalidStateError):
                    granted.set_exception(PlaitError("This system was closed before it had a permit to give."))
