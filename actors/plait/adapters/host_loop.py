"""Runs a host's own client and async tools on the host's event loop, if the host has one."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from plait.adapters.models.client import ModelClient
from plait.adapters.models.endpoints import Endpoint
from plait.core.effects import CallModel, ModelFailed, ModelReplied
from plait_protocol.errors import UsageError

if TYPE_CHECKING:
    import openai

T = TypeVar("T")


async def on_loop(loop: asyncio.AbstractEventLoop | None, work: Coroutine[Any, Any, T]) -> T:
    """Awaits `work` on another thread's `loop`, or on this loop if that is None. Cancelling this cancels `work`."""
    return await (asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop)) if loop else work)


def borrow(client: "openai.AsyncOpenAI", loop: asyncio.AbstractEventLoop | None) -> "openai.AsyncOpenAI":
    """The host's client as Plait may use it. A connection belongs to the loop that opened it."""
    import openai

    if not isinstance(client, openai.AsyncOpenAI):
        raise UsageError(
            f"Plait cannot stop a call made by {type(client).__name__}. Give it an openai.AsyncOpenAI with the same "
            "options: your own code needs no event loop for that."
        )
    if loop:
        return client
    try:
        asyncio.get_running_loop()
    except RuntimeError:  # Plait's loop will use it, and must leave no connection in its pool
        return client.with_options(default_headers={"Connection": "close"})
    raise UsageError("An async client cannot serve your event loop and Plait's. Use plait.AsyncSystem.")


class HostModelClient(ModelClient):
    """Calls the model on the loop that the host's client belongs to."""

    def __init__(
        self, endpoint: Endpoint, client: "openai.AsyncOpenAI", loop: asyncio.AbstractEventLoop | None
    ) -> None:
        super().__init__(endpoint, client)
        self._loop = loop

    async def call(self, effect: CallModel, on_text: Callable[[str], None]) -> ModelReplied | ModelFailed:
        return await on_loop(self._loop, super().call(effect, on_text))
