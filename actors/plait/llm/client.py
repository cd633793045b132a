"""Carries out a model call: one request, within its time limits. Retries and the budget are the caller's."""

import asyncio
import importlib
import os
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import TYPE_CHECKING

from plait.llm import failures, request
from plait.llm.outages import Broken, Rejected
from plait.llm.reply import Reply
from plait_protocol.effects import CallModel, ModelFailed, ModelReplied

if TYPE_CHECKING:
    import openai

    from plait.llm.transport import Transport

_OPENAI_URL = "https://api.openai.com/v1"
_NO_KEY = "none"  # the SDK insists on one, and local servers ignore it

# Only a response read to its end leaves a connection to reuse, but that is not worth a long wait.
_DRAIN_SECONDS = 1.0


def preload() -> None:
    """Imports the SDK, so that the first call need not wait for it. Any thread may call this."""
    importlib.import_module("plait.llm.transport")


class ModelClient:
    """Belongs to one event loop, on which any number of calls may run at once."""

    def __init__(
        self, client: "openai.AsyncOpenAI | None" = None, *, base_url: str = "", api_key: str | None = None
    ) -> None:
        self._hosts_client = client
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL", "")
        self._key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        self._transport: Transport | None = None
        self._connecting = asyncio.Lock()
        self._refused: dict[str, frozenset[str]] = {}  # parameters, by model

    async def call(self, effect: CallModel, on_text: Callable[[str], None]) -> ModelReplied | ModelFailed:
        try:
            async with self._connecting:
                transport = self._transport = self._transport or await asyncio.to_thread(self._connect)
        except Broken as broken:
            return failures.redacted(broken.failed, self._key)
        result = await self._exchange(transport, effect, on_text)
        return failures.redacted(result, transport.key) if isinstance(result, ModelFailed) else result

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport and self._hosts_client is None:
            await transport.close()

    def _connect(self) -> "Transport":
        if self._hosts_client is None:
            self._check_key()
        from plait.llm.transport import Transport

        if self._hosts_client is not None:
            return Transport(self._hosts_client)
        return Transport.to(self._base_url or _OPENAI_URL, self._key or _NO_KEY)

    def _check_key(self) -> None:
        if not (self._key or self._base_url):
            raise Broken(ModelFailed("bad_key", "no API key: set OPENAI_API_KEY, or base-url for a local server"))
        if not (self._key.isascii() and self._key.isprintable()):
            raise Broken(ModelFailed("bad_key", "the API key holds a stray character: set OPENAI_API_KEY again"))

    async def _exchange(
        self, transport: "Transport", effect: CallModel, on_text: Callable[[str], None]
    ) -> ModelReplied | ModelFailed:
        refused = self._refused.get(effect.model, frozenset())
        response = transport.post(request.body(effect, refused), request.headers(effect))
        reply = Reply(effect.max_output, on_text)
        now = asyncio.get_running_loop().time
        last_moment = now() + effect.time_limit
        deadline = min(now() + effect.idle_limit, last_moment)
        try:
            async with aclosing(response), asyncio.timeout_at(deadline) as timeout:
                async for data in response:
                    if reply.feed(data):
                        deadline = min(now() + effect.idle_limit, last_moment)
                    if reply.is_over:
                        deadline = min(now() + _DRAIN_SECONDS, deadline)
                    if deadline != timeout.when() and not timeout.expired():
                        timeout.reschedule(deadline)
        except TimeoutError:
            if deadline == last_moment:
                return reply.result(ModelFailed("max_time", "the time ran out during a model call"))
            return reply.result(ModelFailed("timeout", f"the model wrote nothing for {effect.idle_limit:g} s"))
        except Broken as broken:
            return reply.result(broken.failed)
        except Rejected as rejected:
            return self._learn(effect.model, rejected, sent=request.NEGOTIABLE - refused)
        return reply.result()

    def _learn(self, model: str, rejected: Rejected, sent: frozenset[str]) -> ModelFailed:
        failed, refused = failures.from_response(rejected.status, rejected.body, rejected.headers, time.time(), sent)
        self._refused[model] = self._refused.get(model, frozenset()) | refused
        return failed
