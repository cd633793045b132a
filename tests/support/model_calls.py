"""Makes model calls through the real client and SDKs, and serves them bytes that no script would produce."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from msgspec.structs import replace

from plait.adapters.models.client import ModelClient
from plait.adapters.models.endpoints import Endpoint
from plait.core.effects import CallModel, ModelFailed, ModelReplied
from plait_protocol.values import Api, ChatMessage, ToolSpec
from support.model_apis import Json, as_events
from support.model_server import ModelServer, Request

KEY = "sk-test-0123456789"
GO = ChatMessage("user", "go")
TOOL = ToolSpec("f", "Does it.", '{"type":"object"}')
EFFECT = CallModel("agent", "planner", None, 1, "m", (GO,), (), 500, 60, 60)
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 1000000000\r\n\r\n"

Outcome = ModelReplied | ModelFailed
Responder = Callable[[Json, asyncio.StreamWriter], Awaitable[None]]


def endpoint(api: Api, url: str, **fields: Any) -> Endpoint:
    return Endpoint(api, url, **{"key_env": "THE_KEY", "key": KEY} | fields)


def ignore(text: str) -> None:
    pass


def kinds(outcomes: list[Outcome]) -> list[str]:
    return [outcome.failure if isinstance(outcome, ModelFailed) else "replied" for outcome in outcomes]


async def in_turn(client: ModelClient, *effects: CallModel) -> list[Outcome]:
    try:
        return [await client.call(effect, ignore) for effect in effects]
    finally:
        await client.close()


def ask(to: Endpoint, *effects: CallModel) -> list[Outcome]:
    return asyncio.run(in_turn(ModelClient(to), *effects))


def sent(api: Api, *messages: ChatMessage, **fields: Any) -> Request:
    """The request that a call with this history makes. The server must have accepted it."""
    with ModelServer() as server:
        [outcome] = ask(endpoint(api, server.url), replace(EFFECT, messages=messages, **fields))
    assert isinstance(outcome, ModelReplied), outcome
    return server.requests[0]


@asynccontextmanager
async def client_of(api: Api, url: str) -> AsyncIterator[ModelClient]:
    client = ModelClient(endpoint(api, url))
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def raw_server(respond: Responder) -> AsyncIterator[str]:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        with suppress(ConnectionError, asyncio.CancelledError):
            await respond(json.loads(body), writer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def ask_raw(api: Api, respond: Responder, *effects: CallModel) -> list[Outcome]:
    async def scenario() -> list[Outcome]:
        async with raw_server(respond) as url:
            return await in_turn(ModelClient(endpoint(api, url)), *effects)

    return asyncio.run(scenario())


def sending(first: bytes, then_for_ever: bytes = b"") -> Responder:
    async def respond(body: Json, writer: asyncio.StreamWriter) -> None:
        writer.write(first)
        while then_for_ever:
            writer.write(then_for_ever)
            await writer.drain()
            await asyncio.sleep(0.01)

    return respond


def outcome_of(api: Api, *events: Json) -> Outcome:
    """What a call comes to when the server streams these events and hangs up."""
    return ask_raw(api, sending(STREAM + as_events(*events)), EFFECT)[0]
