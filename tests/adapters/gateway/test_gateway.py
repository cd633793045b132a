"""The gateway alone: a client in the agent's place, a server in the provider's, and the test in the core's."""

import asyncio
import gzip
import json
from contextlib import asynccontextmanager
from functools import wraps

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from plait.adapters.gateway.prompt_bound import PromptBounds
from plait.adapters.gateway.routes import Routes
from plait.adapters.gateway.server import DEFAULT_OUTPUT, Gateway
from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol.settings import Settings
from plait_protocol.values import Usage

try:
    from compression import zstd
except ImportError:
    from backports import zstd

KEY = "sk-only-for-these-tests"
CHAT = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
CHAT |= {"usage": {"prompt_tokens": 7, "completion_tokens": 3}}
COUNTS = {"input_tokens": 7, "output_tokens": 3}
GEMINI = {"candidates": [{"finishReason": "STOP"}]}
GEMINI |= {"usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 1, "thoughtsTokenCount": 2}}


class Rig:
    """The provider gives `answers` in order: a JSON document, a status with a message, or a handler."""

    def __init__(self):
        self.answers, self.requests, self.bodies, self.routes = [], [], [], Routes()

    async def provider(self, request):
        self.requests.append(request)
        self.bodies.append(json.loads(await request.read() or "null"))
        match answer := self.answers.pop(0):
            case (status, message):
                return web.json_response({"error": {"message": message}}, status=status, headers={"Retry-After": "9"})
            case dict():
                return web.json_response(answer)
        return await answer(request)

    def send(self, path, body=None, method="POST", **options):
        options.setdefault("headers", {"Authorization": f"Bearer {self.routes.stand_in_for(KEY)}"})
        return asyncio.ensure_future(self.client.request(method, self.url + path, json=body, **options))

    def forward(self, call, max_output=None):
        order = fx.ForwardAgentCall(Address.subtask("A"), call.call_id, max_output or call.max_output, 60)
        return asyncio.ensure_future(self.gateway.forward(order))

    async def call(self, path, body, *answers, max_output=None, **options):
        self.answers += answers
        sending = self.send(path, body, **options)
        return await self.forward(await self.gateway.next_call(), max_output), await sending


@asynccontextmanager
async def rigged():
    rig = Rig()
    async with RawTestServer(rig.provider) as provider, aiohttp.ClientSession() as rig.client:
        rig.url = rig.routes.address_for(f"{provider.make_url('/v1')}?api-version=1")
        rig.gateway = Gateway(rig.routes, Settings(), lambda text: text.replace('pass"word', "[blank]"))
        await rig.gateway.start()
        rig.gateway.begin_turn(lambda: None)
        try:
            yield rig
        finally:
            await rig.gateway.close()


@pytest.fixture
def rig(monkeypatch):
    """Only a name: `with_rig` gives the real one, on the test's own event loop."""
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


def with_rig(test):
    async def run(**arguments):
        async with rigged() as rig:
            await test(**arguments | {"rig": rig})

    return wraps(test)(lambda **arguments: asyncio.run(run(**arguments)))


@pytest.mark.parametrize(
    ("path", "sent", "forwarded", "answer"),
    [
        ("/chat/completions", {}, {"max_tokens": 2000}, CHAT),
        ("/chat/completions", {"max_completion_tokens": 50}, {}, CHAT),
        ("/chat/completions", {"n": 4, "max_tokens": 9000}, {"max_tokens": 500}, CHAT),
        ("/chat/completions", {"stream": True, "max_tokens": 5}, {"stream_options": {"include_usage": True}}, CHAT),
        ("/responses", {}, {"max_output_tokens": 2000}, {"object": "response", "status": "completed", "usage": COUNTS}),
        ("/responses/compact", {}, {}, {"object": "response.compaction", "usage": COUNTS}),
        (
            "/messages",
            {"max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 8000}},
            {"max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}},
            {"type": "message", "content": [], "stop_reason": "end_turn", "usage": COUNTS},
        ),
        ("/models/m:generateContent", {}, {"generationConfig": {"maxOutputTokens": 2000}}, GEMINI),
        (
            "/v1internal:generateContent",
            {"request": {}},
            {"request": {"generationConfig": {"maxOutputTokens": 2000}}},
            {"response": GEMINI},
        ),
    ],
)
@with_rig
async def test_a_call_goes_on_with_the_key_and_an_output_limit_and_its_usage_is_read(
    rig, path, sent, forwarded, answer
):
    outcome, response = await rig.call(f"{path}?beta=true", sent | {"other": [1]}, answer, max_output=2000)
    assert (outcome.usage, await response.json()) == (Usage(7, 3), answer)
    assert rig.bodies == [sent | {"other": [1]} | forwarded]
    assert rig.requests[0].path_qs == f"/v1{path}?api-version=1&beta=true"
    assert rig.requests[0].headers["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
@with_rig
async def test_a_login_passes_and_a_secret_is_blanked_even_in_a_compressed_call(rig, coding, compress):
    headers = {"Content-Encoding": coding, "Authorization": "Bearer a-login", "anthropic-beta": "oauth"}
    content = compress(json.dumps({"max_tokens": 5, "messages": ['a pass"word']}).encode())
    await rig.call("/chat/completions", None, CHAT, data=content, headers=headers)
    assert rig.bodies == [{"max_tokens": 5, "messages": ["a [blank]"]}]
    assert [rig.requests[0].headers.get(name) for name in headers] == [None, "Bearer a-login", "oauth"]


@pytest.mark.parametrize("who_stops", ["the agent", "the core", "the provider"])
@with_rig
async def test_a_stream_passes_as_it_comes_and_one_that_is_cut_has_no_usage(rig, who_stops):
    breaks = asyncio.Event()

    async def half(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(b'data: {"choices": [{"delta": {"content": "Hi"}}]}\n\n')
        await breaks.wait()
        request.transport.close()
        return response

    rig.answers.append(half)
    sending = rig.send("/chat/completions", {"stream": True})
    forwarding = rig.forward(await rig.gateway.next_call())
    response = await sending
    assert b"Hi" in await response.content.readline() and rig.gateway.is_busy
    {"the agent": response.close, "the core": forwarding.cancel, "the provider": breaks.set}[who_stops]()
    with pytest.raises(aiohttp.ClientError):
        await response.read()
    await rig.gateway.end_turn()
    assert who_stops == "the core" or ((await forwarding).failure, (await forwarding).usage) == ("cut", None)


@with_rig
async def test_an_error_reaches_both_the_agent_and_the_core_without_the_key(rig):
    outcome, response = await rig.call("/chat/completions", {}, (429, f"Slow down, {KEY}"))
    assert (outcome.failure, outcome.retry_after) == ("rate_limited", 9)
    assert (response.status, response.headers["Retry-After"]) == (429, "9")
    assert "Slow down" in (text := await response.text()) and KEY not in text + outcome.detail


@with_rig
async def test_what_a_server_refuses_of_the_gateways_own_additions_is_left_out_from_then_on(rig):
    refusals = "Unknown field stream_options", "Unsupported parameter: max_tokens", "max_tokens must be at most 4096"
    outcome, _ = await rig.call("/chat/completions", {"stream": True}, *((400, text) for text in refusals), CHAT)
    await rig.call("/chat/completions", {"stream": True}, CHAT)
    assert outcome.usage == Usage(7, 3) and rig.bodies[0]["max_tokens"] == DEFAULT_OUTPUT
    assert rig.bodies[3:] == [{"stream": True, "max_completion_tokens": 4096}] * 2
    outcome, _ = await rig.call("/chat/completions", {"max_tokens": 5}, (400, refusals[1]))
    assert outcome.failure == "refused"


@with_rig
async def test_only_requests_that_cost_nothing_pass_unasked(rig):
    rig.answers += [{}, {}]
    assert (await rig.send("/models", method="GET")).status == 200
    assert (await rig.send("/messages/count_tokens", {"messages": ['pass"word']})).status == 200
    for path in ("/messages/batches", "/embeddings", "/..%2fadmin/messages", "x/messages"):
        assert (await rig.send(path, {})).status == 404
    assert (await rig.send("/files", method="GET")).status == 404
    assert (await rig.send("/messages", data=b"{")).status == 400
    rig.url = f"http://{rig.routes.host}/guessed/v1"
    assert (await rig.send("/messages", {})).status == 404
    assert rig.bodies == [None, {"messages": ["[blank]"]}]


@with_rig
async def test_a_call_waits_until_it_is_forwarded_and_the_end_of_the_turn_turns_it_away(rig):
    sending = rig.send("/messages", {"model": "claude-sonnet-4-5", "max_tokens": 9})
    call = await rig.gateway.next_call()
    assert call == await rig.gateway.next_call() and (call.max_output, call.price.prompt) == (9, 3)
    await rig.gateway.end_turn()
    assert [(await sending).status, (await rig.send("/messages", {})).status] == [400, 400]
    assert (await rig.forward(call)).failure == "refused" and not rig.requests


def test_a_prompt_is_bounded_by_its_bytes_or_by_an_earlier_bill_and_an_image_is_not():
    bounds, first = PromptBounds(), {"messages": ["a" * 40_000]}
    assert 40_000 < bounds.bound(first) < 42_000
    bounds.note(first, 10_000, 500)
    assert 13_000 < bounds.bound({"messages": [*first["messages"], "b" * 3000]}) < 15_000
    assert 80_000 < bounds.bound({"messages": ["c" * 80_000]}) < 82_000
    assert 50_000 < bounds.bound({"messages": ["iVBORw0KGgo" + "A" * 10**6]}) < 52_000
    assert bounds.bound({"previous_response_id": "1"}) > 10_500
