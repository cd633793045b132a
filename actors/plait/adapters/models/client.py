"""Carries out a model call: one request, within its time limits. Retries and the budget are the caller's."""

import asyncio
import importlib
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from msgspec import structs

from plait.adapters.models import advice, failures, negotiation
from plait.adapters.models.chat import request as chat
from plait.adapters.models.chat.reply import ChatReply
from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.messages import request as messages
from plait.adapters.models.messages.reply import MessagesReply
from plait.adapters.models.negotiation import Fallbacks, Restrictions
from plait.adapters.models.refused_tools import RefusedTools
from plait.adapters.models.reply import Reply
from plait.adapters.models.request import Request, addressed
from plait.adapters.models.responses import request as responses
from plait.adapters.models.responses.reply import ResponsesReply
from plait.adapters.models.transport import (
    ConnectionFailed,
    HttpError,
    Transport,
    describe,
    through_anthropic,
    through_hosts_client,
    through_openai,
)
from plait.core.agent.history import first_bound, tools_weight
from plait.core.effects import CallModel, ModelFailed, ModelReplied
from plait_protocol.values import Api, Usage

if TYPE_CHECKING:
    import openai

OnText = Callable[[str], None]

# Only a response read to its end leaves a connection to reuse, but that is not worth a long wait.
_DRAIN_SECONDS = 1.0
_TRIAL_OUTPUT = 16  # tokens
_HOSTS_THAT_NEED_A_KEY = ("api.openai.com", "api.anthropic.com")
# Servers refuse a part of a request with a 400 or a 404, and local ones also with a 500.
_NEGOTIABLE = ("refused", "context_overflow", "bad_model", "wrong_api", "unavailable")


@dataclass(frozen=True)
class _Adapter:
    """All that differs between the APIs."""

    sdk: str
    connect: Callable[[Endpoint], Transport]
    path: str
    build_request: Callable[[CallModel, frozenset[str]], Request]
    fallbacks: Fallbacks
    reply: Callable[[int, OnText], Reply]


_ADAPTERS: dict[Api, _Adapter] = {
    "chat": _Adapter("openai", through_openai, "/chat/completions", chat.build_request, chat.FALLBACKS, ChatReply),
    "responses": _Adapter(
        "openai", through_openai, "/responses", responses.build_request, responses.FALLBACKS, ResponsesReply
    ),
    "messages": _Adapter(
        "anthropic", through_anthropic, "/v1/messages", messages.build_request, messages.FALLBACKS, MessagesReply
    ),
}


def preload(api: Api) -> None:
    """Imports the API's SDK, so that the first call need not wait for it. Any thread may call this."""
    importlib.import_module(_ADAPTERS[api].sdk)


class ModelClient:
    """Belongs to one event loop, on which any number of calls may run at once.

    A host's `client` brings its own address and key, and speaks chat completions or Responses.
    """

    def __init__(self, endpoint: Endpoint, client: "openai.AsyncOpenAI | None" = None) -> None:
        if client is not None:
            endpoint = replace(endpoint, base_url=str(client.base_url), key_env="", key="")
        self._endpoint, self._hosts_client = endpoint, client
        self._adapter = _ADAPTERS[endpoint.api]
        self._transport: Transport | None = None
        self._connecting = asyncio.Lock()
        self._restrictions: defaultdict[str, Restrictions] = defaultdict(Restrictions)  # by model
        self._tools: defaultdict[str, RefusedTools] = defaultdict(RefusedTools)

    async def call(self, effect: CallModel, on_text: OnText) -> ModelReplied | ModelFailed:
        try:
            async with self._connecting:
                transport = self._transport = self._transport or await asyncio.to_thread(self._connect)
        except ConnectionFailed as error:
            return advice.explained(error.failed, self._endpoint)
        known = self._tools[effect.model]
        left_out = known.left_out(effect.tools)
        effect = structs.replace(effect, tools=tuple(tool for tool in effect.tools if tool not in left_out))
        if (trial := known.trial(effect.tools)) is not None:
            effect = structs.replace(effect, tools=trial, max_output=min(effect.max_output, _TRIAL_OUTPUT))
        result = await self._exchange(transport, effect, on_text if trial is None else lambda text: None)
        if isinstance(result, ModelReplied):
            known.accepted(effect.tools, in_trial=trial is not None)
            if trial is None:
                return structs.replace(result, refused_tools=tuple((t.name, why) for t, why in left_out.items()))
            usage = result.usage or Usage(first_bound(*effect.messages) + tools_weight(trial), effect.max_output)
            result = ModelFailed("renegotiated", "the server refuses one of the tools", usage=usage)
        return advice.explained(result, self._with_key(transport))

    async def close(self) -> None:
        transport, self._transport = self._transport, None
        if transport and self._hosts_client is None:
            await transport.client.close()

    def _with_key(self, transport: Transport) -> Endpoint:
        """A host's client may fetch a new key for each call."""
        return replace(self._endpoint, key=self._endpoint.key or transport.client.api_key)

    def _connect(self) -> Transport:
        if fault := _credentials_fault(self._endpoint):
            raise ConnectionFailed(fault)
        if self._hosts_client is not None:
            return through_hosts_client(self._hosts_client)
        try:
            return self._adapter.connect(self._endpoint)
        except Exception as error:  # the URL, or a proxy or certificate named in the environment
            raise ConnectionFailed(ModelFailed("unreachable", f"cannot use the address: {describe(error)}")) from None

    async def _exchange(self, transport: Transport, effect: CallModel, on_text: OnText) -> ModelReplied | ModelFailed:
        known = self._restrictions[effect.model]
        max_output = known.output_limit(effect)
        reply = self._adapter.reply(max_output, on_text)
        try:
            result = await self._read(transport, self._build_request(effect, known), reply, effect)
            error = None if reply.has_output else reply.error
        except HttpError as response:
            error = failures.read_response(response.status, response.body, response.headers, time.time())
            result = failures.from_response(error, self._endpoint.api)
        if isinstance(result, ModelFailed):
            if error and self._learn(error, result, effect, known, advice.cause(result, self._with_key(transport))):
                return ModelFailed("renegotiated", result.detail, usage=result.usage)
            return result
        if room := known.room_for(effect):
            self._restrictions[effect.model] = self._restrictions[effect.model].without_room_for(effect)
            if result.truncated and room == max_output:  # so a higher limit would not help
                return ModelFailed("context_overflow", "the reply filled the model's window", usage=result.usage)
        return result

    async def _read(
        self, transport: Transport, request: Request, reply: Reply, effect: CallModel
    ) -> ModelReplied | ModelFailed:
        response = transport.post(self._adapter.path, request)
        now = asyncio.get_running_loop().time
        last_moment = now() + effect.time_limit
        deadline = min(now() + effect.idle_limit, last_moment)
        try:
            async with aclosing(response), asyncio.timeout_at(deadline) as timeout:
                async for data in response:
                    if reply.is_over:
                        continue
                    reply.feed(data)
                    deadline = min(now() + (_DRAIN_SECONDS if reply.is_over else effect.idle_limit), last_moment)
                    if deadline != timeout.when() and not timeout.expired():
                        timeout.reschedule(deadline)
        except TimeoutError:
            if deadline == last_moment:
                return reply.result(ModelFailed("max_time", "the time ran out during a model call"))
            return reply.result(ModelFailed("timeout", f"the server sent nothing for {effect.idle_limit:g} s"))
        except ConnectionFailed as error:
            return reply.result(error.failed)
        return reply.result()

    def _build_request(self, effect: CallModel, known: Restrictions) -> Request:
        return addressed(self._adapter.build_request(known.applied(effect), known.parts), effect, self._endpoint)

    def _learn(
        self, error: failures.ServerError, failed: ModelFailed, effect: CallModel, known: Restrictions, why: str
    ) -> bool:
        """Says whether the next request will differ. Other calls may have added to `known` in the meantime."""
        tools = self._tools[effect.model]
        # This comes first, since a tool's name and schema may hold any of the words that other errors are known by.
        may_be_a_tool = error.status in (400, 422, 500) and failed.failure != "malformed_call"
        if may_be_a_tool and tools.learn_from_words(effect.tools, error.words, why):
            return True
        if failed.failure not in _NEGOTIABLE:
            return False
        learned = negotiation.learn(error, effect, known, self._adapter.fallbacks, partial(self._build_request, effect))
        if learned:
            self._restrictions[effect.model] |= learned
            return True
        is_unexplained = failed.failure == "refused" or (failed.failure == "unavailable" and "schema" in error.words)
        return is_unexplained and tools.suspect(effect.tools, why)


def _credentials_fault(endpoint: Endpoint) -> ModelFailed | None:
    """What is wrong before any call. A missing key counts only where one is surely needed: many servers need none."""
    if endpoint.lacks_key and (endpoint.provider or urlsplit(endpoint.base_url).hostname in _HOSTS_THAT_NEED_A_KEY):
        return ModelFailed("bad_key", "there is no API key")
    if not (endpoint.key.isascii() and endpoint.key.isprintable()):
        return ModelFailed("bad_key", "the API key holds a stray character")
    for name, value in endpoint.headers.items():  # the HTTP library would quote the value in its own error
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            return ModelFailed("refused", f"the header {name} holds a stray character")
    return None
