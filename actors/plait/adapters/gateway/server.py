"""One outside agent's gateway: an HTTP server that holds each model call until the core has reserved its tokens.

An outside agent calls its model by itself, yet the budget must hold. So each call waits here. `next_call` tells the
core the call's largest possible size, the core reserves that, and `forward` lets the call go with its output capped to
the grant. The reply streams back to the agent unchanged, while the gateway reads the usage from it.

Nothing that can cost money may be sent before `forward`. And either side may hang up at any moment, so `_Call.outcome`
must always say what the provider may have billed so far.

The output limit is the agent's own until the budget runs low. Lists of models and token counts pass freely. Any other
request, such as for a batch or a file, is refused.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import httpx2
from aiohttp import web
from msgspec.structs import replace

from plait.adapters.gateway import apis
from plait.adapters.gateway.apis import ModelRequest
from plait.adapters.gateway.prompt_bound import PromptBounds
from plait.adapters.gateway.routes import Routes, end_to_end
from plait.adapters.models import catalog, failures, lenient_json
from plait.adapters.models.endpoints import Endpoint
from plait.adapters.models.negotiation import Restrictions
from plait.adapters.models.reply import Reply
from plait.adapters.models.transport import describe
from plait.core import effects as fx
from plait.core.text import one_line, valid_unicode
from plait_protocol.settings import Price, Settings
from plait_protocol.values import ChatMessage

logging.getLogger("aiohttp").addHandler(logging.NullHandler())  # or Python prints its tracebacks on the terminal

# The output limit in tokens, if the agent sets none. It is high, since the agent cannot raise it for long reasoning.
DEFAULT_OUTPUT = 32_000
_MAX_REQUEST = 64 << 20
_CONNECT_SECONDS = 15.0
_NO_MESSAGE = ChatMessage("assistant")
_NOT_SENT = fx.ModelFailed("refused", "the call was withdrawn before it was sent")
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.LocalProtocolError)

_call_ids = count(1)  # shared by all gateways, so that a late `forward` cannot match a restarted agent's call

Outcome = fx.ModelReplied | fx.ModelFailed


@dataclass
class _Call:
    waiting: fx.AgentCallWaiting
    task: asyncio.Task[Any]  # the request's handler, which is cancelled if the agent hangs up
    grant: asyncio.Future[fx.ForwardAgentCall | None] = field(default_factory=asyncio.Future)
    outcome: Outcome = _NOT_SENT  # so far
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass
class _Model:
    price: Price | None
    bounds: PromptBounds = field(default_factory=PromptBounds)
    restrictions: dict[apis.Dialect, Restrictions] = field(default_factory=dict)


class Gateway:
    """Accepts model calls only between `begin_turn` and `end_turn`, since the core answers none at other times."""

    def __init__(
        self, routes: Routes, settings: Settings, redacted: Callable[[str], str], default_output: int | None = None
    ) -> None:
        self._routes, self._settings, self._redacted = routes, settings, redacted
        self._default_output = default_output or DEFAULT_OUTPUT
        self._calls: dict[int, _Call] = {}
        self._models: dict[tuple[str, str], _Model] = {}  # by address and name
        self._arrived = asyncio.Event()
        self._on_change: Callable[[], None] | None = None  # set only during a turn
        self.was_called = False  # in this turn

    async def start(self) -> None:
        self._client = await asyncio.to_thread(httpx2.AsyncClient)
        self._server = web.Server(self._answer, handler_cancellation=True, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(self._server, sock=self._routes.listener)

    async def close(self) -> None:
        self._on_change = None
        self._listener.close()
        for connection in self._server.connections:
            connection.force_close()
        await self._server.shutdown(1.0)
        await self._client.aclose()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    def begin_turn(self, on_change: Callable[[], None]) -> None:
        self._on_change, self.was_called = on_change, False

    async def end_turn(self) -> None:
        """Rejects the waiting calls, and lets the calls in flight finish, so that their cost is known."""
        self._on_change = None
        calls = list(self._calls.values())
        for call in calls:
            if not call.grant.done():
                call.grant.set_result(None)
        for call in calls:
            await call.has_ended.wait()

    async def next_call(self) -> fx.AgentCallWaiting:
        while True:
            for call in self._calls.values():
                if not call.grant.done():
                    return call.waiting
            self._arrived.clear()
            await self._arrived.wait()

    async def forward(self, effect: fx.ForwardAgentCall) -> Outcome:
        if (call := self._calls.get(effect.call_id)) is None:
            return _NOT_SENT
        if not call.grant.done():
            call.grant.set_result(effect)
        try:
            await call.has_ended.wait()
        except asyncio.CancelledError:
            call.task.cancel()
            raise
        if isinstance(call.outcome, fx.ModelReplied):
            return replace(call.outcome, message=_NO_MESSAGE)
        cause = one_line(self._redacted(self._routes.without_keys(call.outcome.detail)), 500)
        return replace(call.outcome, detail=valid_unicode(f"{call.waiting.address}: {cause}"))

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        method, path = request.method, request.rel_url.raw_path
        if (address := self._routes.provider_of(path)) is None:
            return _error(404, "there is no such route")
        if "upgrade" in request.headers.get("Connection", "").lower():
            return _error(426, "it speaks only HTTP")  # on a 426, Codex stops trying WebSockets
        dialect = apis.dialect_of(method, request.path)
        if not (dialect or apis.is_free(method, request.path)):
            return _error(404, "it cannot count what this request would cost, and so does not pass it on")
        try:
            sent = await request.clone(client_max_size=_MAX_REQUEST).read()
            body = await asyncio.to_thread(lambda: self._blanked(lenient_json.decode(sent or b"null")))
        except (ValueError, RecursionError, web.RequestPayloadError) as error:
            return _error(400, f"it cannot read the request as JSON: {one_line(describe(error), 200)}")
        if dialect is None:
            return await self._pass_on(request, address, body)
        if not isinstance(body, dict):
            return _error(400, "a model call must be a JSON object")
        return await self._meter(request, ModelRequest(dialect, address, request.path, body))

    async def _pass_on(self, request: web.BaseRequest, address: str, body: Any) -> web.StreamResponse:
        try:
            async with self._send(request, address, body, self._settings.timeout) as answer:
                return await self._buffered(answer)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return _error(502, self._routes.without_keys(describe(error)))

    async def _meter(self, request: web.BaseRequest, asked: ModelRequest) -> web.StreamResponse:
        model, task = await self._model(asked), asyncio.current_task()
        assert task
        if self._on_change is None:
            return _error(400, "it takes no model call between turns")
        waiting = fx.AgentCallWaiting(
            next(_call_ids),
            asked.dialect.api,
            address=Endpoint(asked.dialect.api, asked.address).address,
            model=one_line(asked.model, 200),
            prompt_bound=model.bounds.bound(asked.body),
            max_output=asked.max_output(self._default_output),
            price=model.price,
        )
        call = self._calls[waiting.call_id] = _Call(waiting, task)
        self.was_called = True
        self._arrived.set()
        try:
            if (grant := await call.grant) is None:
                return _error(400, "the turn has ended")
            return await self._relay(request, asked, model, call, grant)
        finally:
            self._ended(call, asked, model)

    async def _relay(
        self, request: web.BaseRequest, asked: ModelRequest, model: _Model, call: _Call, grant: fx.ForwardAgentCall
    ) -> web.StreamResponse:
        """Sends the call to the provider and relays the reply. Retries if the provider rejects a field that we added.

        Wherever this is cancelled, `call.outcome` says what the provider may have billed.
        """
        idle_limit = grant.idle_limit if asked.streams else max(grant.idle_limit, catalog.THINKING_TIMEOUT)
        while True:
            call.outcome = fx.ModelFailed("cut", "the call was cut off")
            known = model.restrictions.get(asked.dialect, Restrictions())
            body = asked.limited(grant.max_output, known)
            try:
                async with self._send(request, asked.address, body, idle_limit) as got:
                    if got.is_success:
                        reply = asked.dialect.reply(grant.max_output, lambda text: None)  # the agent reports its text
                        return await self._stream(request, got, reply, call)
                    response = await self._buffered(got)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                call.outcome = _as_failure(error)
                return _error(502, self._routes.without_keys(f"{call.waiting.address}: {call.outcome.detail}"))
            refused = failures.read_response(got.status_code, got.content, got.headers, time.time())
            call.outcome = failures.from_response(refused, asked.dialect.api)
            learned = asked.learn(refused.words, grant.max_output, known) if got.status_code in (400, 422) else None
            if not learned:
                return response
            model.restrictions[asked.dialect] = learned

    async def _stream(
        self, request: web.BaseRequest, answer: httpx2.Response, reply: Reply, call: _Call
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=answer.status_code, headers=end_to_end(answer.headers.multi_items()))
        interruption: fx.ModelFailed | None = fx.ModelFailed("cut", "the agent hung up")
        try:
            await response.prepare(request)
            async for data in answer.aiter_bytes():
                reply.feed(data)
                await response.write(data)
            interruption = None
        except (httpx2.HTTPError, ConnectionError) as error:
            interruption = _as_failure(error)
            if request.transport:
                request.transport.close()  # so that the agent does not take the reply for a whole one
        finally:
            call.outcome = reply.result(interruption)
        return response

    async def _buffered(self, answer: httpx2.Response) -> web.Response:
        content, headers = self._routes.blanked(await answer.aread()), end_to_end(answer.headers.multi_items())
        return web.Response(status=answer.status_code, headers=headers, body=content)

    def _send(
        self, request: web.BaseRequest, address: str, body: Any, idle_limit: float
    ) -> AbstractAsyncContextManager[httpx2.Response]:
        return self._client.stream(
            request.method,
            self._routes.url(address, request.rel_url.raw_path, request.rel_url.raw_query_string),
            headers=self._routes.headers(request.headers.items()),
            content=None if body is None else lenient_json.encode(body),
            timeout=httpx2.Timeout(idle_limit, connect=_CONNECT_SECONDS),
        )

    def _ended(self, call: _Call, asked: ModelRequest, model: _Model) -> None:
        if usage := call.outcome.usage:
            model.bounds.note(asked.body, usage.prompt, usage.completion)
        del self._calls[call.waiting.call_id]
        call.has_ended.set()
        if self._on_change:
            self._on_change()

    async def _model(self, asked: ModelRequest) -> _Model:
        if (key := (asked.address, asked.model)) not in self._models:
            price = await asyncio.to_thread(catalog.price_of, self._settings, asked.model, asked.address)
            self._models.setdefault(key, _Model(price))
        return self._models[key]

    def _blanked(self, value: Any) -> Any:
        match value:
            case str():
                return self._redacted(value)
            case dict():
                return {name: self._blanked(item) for name, item in value.items()}
            case list():
                return list(map(self._blanked, value))
        return value


def _as_failure(error: Exception) -> fx.ModelFailed:
    if isinstance(error, (*_NEVER_CONNECTED, httpx2.InvalidURL)):
        return fx.ModelFailed("unreachable", f"no connection: {describe(error)}")
    if isinstance(error, httpx2.TimeoutException):
        return fx.ModelFailed("timeout", "the server was silent for too long")
    return fx.ModelFailed("cut", f"the connection broke: {describe(error)}")


def _error(status: int, cause: str) -> web.Response:
    """An error response, in a shape that the clients of every API can read."""
    kind = "api_error" if status >= 500 else "invalid_request_error"
    error = {"type": kind, "code": status, "message": f"Plait's gateway: {cause}."}
    return web.json_response({"type": "error", "error": error}, status=status)
