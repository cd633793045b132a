"""The threads that run plans, and the one BudgetPool. Systems that share an engine share its permits."""

import secrets
from collections.abc import Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from typing import Self

from plait.budget_pool.core import BudgetPool
from plait.runtime.dispatch import Dispatch
from plait.runtime.errands import Loop
from plait.runtime.logs import log_crash
from plait.runtime.threads import ThreadHost
from plait.system.cast import cast
from plait_protocol.messages import POOL, Claim, CloseAccount, Letter, OpenAccount, Want
from plait_protocol.settings import Limits


class Engine:
    """Give one to several systems, and close it after them."""

    def __init__(self) -> None:
        self._host, self._loop = ThreadHost(), Loop()
        self._dispatch = Dispatch(self._host, cast, BudgetPool, log_crash)
        self._host.start(self._dispatch.deliver)
        self._closed = False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._host.stop_carrying()
            self._dispatch.shut_down()
            self._host.close()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def parts(engine: Engine) -> tuple[Dispatch, Loop]:
    return engine._dispatch, engine._loop


@contextmanager
def claim(engine: Engine, conversation_id: str, limits: Limits) -> Iterator[Future[None]]:
    """Asks for one model call's permit, and gives up the permit or the place in the queue afterwards."""
    # The call belongs to no plan, so it has an account of its own, of one token.
    dispatch, account = engine._dispatch, f"host@{secrets.token_hex(8)}"
    granted: Future[None] = Future()

    def grant(_: Letter) -> None:
        with suppress(InvalidStateError):  # nobody waits any more
            granted.set_result(None)

    dispatch.guests[account] = grant
    try:
        dispatch.post(Letter(account, POOL, OpenAccount(0, conversation_id, 1, limits, {})))
        dispatch.post(Letter(account, POOL, Claim("host", 0, want=Want(1, 0, 0))))
        yield granted
    finally:
        del dispatch.guests[account]
        dispatch.post(Letter(account, POOL, CloseAccount()))
