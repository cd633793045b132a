"""The client and the real SDK, against servers on loopback."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import openai
import pytest
from msgspec.structs import replace

from plait.llm.client import ModelClient
from plait_protocol.effects import CallModel, ModelFailed, ModelReplied
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec
from support.model_server import ModelServer, answer, together, use

KEY = "sk-test-0123456789"
EFFECT = CallModel("agent", "planner", None, 1, "m", (ChatMessage("user", "go"),), (), 500, 60, 60)
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 1000000000\r\n\r\n"
WORD = b'data: {"choices":[{"delta":{"content":"a"}}]}\n\n'
FINISH = b'data: {"choices":[{"delta":{},"finish_reason":"stop"}]}\n\n'

Outcome = ModelReplied | ModelFailed
Responder = Callable[[dict[str, Any], asyncio.StreamWriter], Awaitable[None]]


@pytest.fixture(autouse=True)
def no_ambient_endpoint(monkeypatch: pytest.MonkeyPatch) -> None:
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


def ignore(text: str) -> None:
    pass


def kind(outcome: Outcome) -> str:
    return outcome.failure if isinstance(outcome, ModelFailed) else "replied"


async def in_turn(client: ModelClient, *effects: CallModel) -> list[Outcome]:
    try:
        return [await client.call(effect, ignore) for effect in effects]
    finally:
        await client.close()


def ask(url: str, *effects: CallModel) -> list[Outcome]:
    return asyncio.run(in_turn(ModelClient(base_url=url, api_key=KEY), *effects))


@asynccontextmanager
async def client_of(url: str) -> AsyncIterator[ModelClient]:
    client = ModelClient(base_url=url, api_key=KEY)
    try:
        yield client
    finally:
        await client.close()


@asynccontextmanager
async def raw_server(respond: Responder) -> AsyncIterator[str]:
    """For what no well-behaved server would send."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        with suppress(ConnectionError, asyncio.CancelledError):
            await respond(json.loads(body), writer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def ask_raw(respond: Responder, *effects: CallModel) -> list[Outcome]:
    async def scenario() -> list[Outcome]:
        async with raw_server(respond) as url:
            return await in_turn(ModelClient(base_url=url, api_key=KEY), *effects)

    return asyncio.run(scenario())


def sending(first: bytes, then_for_ever: bytes = b"") -> Responder:
    async def respond(body: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        writer.write(first)
        while then_for_ever:
            writer.write(then_for_ever)
            await writer.drain()
            await asyncio.sleep(0.01)

    return respond


def rejection(status: int, message: str) -> bytes:
    body = json.dumps({"error": {"message": message}}).encode()
    return b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def test_the_sdk_is_imported_by_preload_and_not_before() -> None:
    probe = "import sys, plait.llm.client as c; c.ModelClient(); print('openai' in sys.modules); c.preload()"
    output = subprocess.check_output([sys.executable, "-c", f"{probe}; print('openai' in sys.modules)"], text=True)
    assert output.split() == ["False", "True"]


def test_a_call_streams_its_text_and_returns_calls_and_usage() -> None:
    text, shown = "é 中 " * 40, list[str]()

    async def scenario(url: str) -> Outcome:
        async with client_of(url) as client:
            return await client.call(EFFECT, shown.append)

    with ModelServer({"planner": [together(answer(text), use("a", x=1), use("b"))]}) as server:
        result = asyncio.run(scenario(server.url))
    assert isinstance(result, ModelReplied) and result.usage
    assert result.message.content == "".join(shown) == text
    assert [(call.name, call.arguments) for call in result.message.calls] == [("a", '{"x": 1}'), ("b", "{}")]
    assert result.usage.total == server.billed


def test_the_request_names_its_speaker_and_returns_extra_fields_unchanged() -> None:
    call = ToolCall("1", "f", "{}", extra='{"extra_content":{"sig":"s"}}', malformed="{oops")
    history = (
        ChatMessage("assistant", calls=(call,), extra='{"reasoning_content":"hm"}'),
        ChatMessage("tool", "ok", call_id="1"),
    )
    tools = (ToolSpec("f", "Does it.", '{"type":"object"}'),)
    with ModelServer() as server:
        ask(server.url, replace(EFFECT, role="subtask", subtask_id="补 a/b", messages=history, tools=tools), EFFECT)
    request, plain = server.requests
    assert request.headers["X-Plait-Subtask"] == "%E8%A1%A5%20a%2Fb"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    sent_call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    assert request.body == {
        "model": "m",
        "messages": [
            {
                "role": "assistant",
                "content": None,
                "reasoning_content": "hm",
                "tool_calls": [sent_call | {"extra_content": {"sig": "s"}}],
            },
            {"role": "tool", "content": "ok", "tool_call_id": "1"},
        ],
        "tools": [
            {"type": "function", "function": {"name": "f", "description": "Does it.", "parameters": {"type": "object"}}}
        ],
        "max_tokens": 500,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    assert (plain.role, "X-Plait-Subtask" in plain.headers, "tools" in plain.body) == ("planner", False, False)


def test_each_call_is_one_request_and_all_share_one_connection() -> None:
    with ModelServer({"planner": [answer("hi", faults=(429, 503, "cut"), retry_after=7)]}) as server:
        results = ask(server.url, *[EFFECT] * 5)
    assert list(map(kind, results)) == ["rate_limited", "server_error", "cut", "replied", "replied"]
    assert results[0] == ModelFailed("rate_limited", "HTTP 429: the script calls for a 429", retry_after=7)
    assert (len(server.requests), server.connections) == (5, 1)


def test_a_reply_over_the_output_limit_is_truncated_and_billed_at_the_limit() -> None:
    with ModelServer({"planner": [use("f", text="x" * 100).but(tokens=1000)]}) as server:
        [result] = ask(server.url, EFFECT)
    assert isinstance(result, ModelReplied) and result.usage
    assert (result.truncated, result.usage.completion) == (True, EFFECT.max_output)


def test_refused_parameters_are_remembered_for_that_model_alone() -> None:
    bodies = []

    async def picky(body: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        bodies.append(body)
        refused = [name for name in ("max_tokens", "stream_options") if name in body]
        writer.write(rejection(400, f"Unsupported parameter: {refused[0]}") if refused else STREAM + WORD + FINISH)

    results = ask_raw(picky, EFFECT, EFFECT, EFFECT, replace(EFFECT, model="other"))
    assert list(map(kind, results)) == ["renegotiated", "renegotiated", "replied", "renegotiated"]
    assert bodies[2]["max_completion_tokens"] == EFFECT.max_output


@pytest.mark.parametrize(
    ("respond", "limits", "expected"),
    [
        (sending(STREAM, b": keep-alive\n\n"), {"idle_limit": 0.2}, "timeout"),
        (sending(STREAM, WORD), {"time_limit": 0.2}, "max_time"),
        (sending(STREAM, WORD), {"idle_limit": 1.5, "time_limit": 2}, "max_time"),
        (sending(STREAM + WORD), {}, "cut"),
        (sending(b""), {}, "cut"),
        (
            sending(STREAM + WORD + FINISH + b"data: [DONE]\n\n", b"\n"),
            {"idle_limit": 1e6, "time_limit": 1e6},
            "replied",
        ),
    ],
)
def test_a_call_ends_however_the_server_behaves(respond: Responder, limits: dict[str, float], expected: str) -> None:
    assert list(map(kind, ask_raw(respond, replace(EFFECT, **limits)))) == [expected]


def test_silence_before_the_first_byte_times_out() -> None:
    with ModelServer({"planner": [answer("late", gate=threading.Event())]}) as server:
        assert list(map(kind, ask(server.url, replace(EFFECT, idle_limit=0.1)))) == ["timeout"]


def test_a_closed_port_or_a_bad_url_is_unreachable() -> None:
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        results = [ask(url, EFFECT)[0] for url in (f"http://me:secret@{address}", address, f"http://{address}x")]
    assert list(map(kind, results)) == ["unreachable"] * 3
    assert "secret" not in repr(results)


def test_a_key_that_the_server_echoes_reaches_no_detail() -> None:
    assert ask_raw(sending(rejection(401, f"Bad: {KEY}")), EFFECT) == [ModelFailed("bad_key", "HTTP 401: Bad: [key]")]


def test_only_a_server_of_ones_own_needs_no_key(monkeypatch: pytest.MonkeyPatch) -> None:
    with ModelServer() as server:
        monkeypatch.setattr("plait.llm.client._OPENAI_URL", server.url)
        keyless = ModelClient()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        clients = keyless, ModelClient(api_key="sk-a\nb"), ModelClient()
        results = [asyncio.run(in_turn(client, EFFECT))[0] for client in clients]
    assert list(map(kind, results)) == ["bad_key", "bad_key", "replied"]
    assert len(server.requests) == 1


def test_a_hosts_client_does_not_retry_and_stays_open() -> None:
    async def scenario(url: str) -> None:
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=3) as hosts:
            assert list(map(kind, await in_turn(ModelClient(hosts), EFFECT))) == ["server_error"]
            assert (hosts.is_closed(), hosts.max_retries) == (False, 3)

    with ModelServer({"planner": [answer("hi", faults=(500,))]}) as server:
        asyncio.run(scenario(server.url))


def test_cancelling_a_call_hangs_up_on_the_server() -> None:
    async def scenario() -> None:
        streaming, hung_up = asyncio.Event(), asyncio.Event()

        async def endless(body: dict[str, Any], writer: asyncio.StreamWriter) -> None:
            try:
                await sending(STREAM, WORD)(body, writer)
            finally:
                hung_up.set()

        async with raw_server(endless) as url, client_of(url) as client:
            call = asyncio.create_task(client.call(EFFECT, lambda text: streaming.set()))
            await streaming.wait()
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            await hung_up.wait()

    asyncio.run(scenario())


def test_many_calls_are_in_flight_at_once() -> None:
    gate, count = threading.Event(), 150

    async def scenario(server: ModelServer) -> list[Outcome]:
        async with client_of(server.url) as client:
            calls = asyncio.gather(*(client.call(EFFECT, ignore) for _ in range(count)))
            await asyncio.to_thread(server.wait_for, "planner", count)
            gate.set()
            return await calls

    with ModelServer({"planner": [answer("hi", gate=gate)]}) as server:
        assert list(map(kind, asyncio.run(scenario(server)))) == ["replied"] * count
