"""What the client does alike on every API, through the real SDKs and against servers on loopback."""

import asyncio
import json
import socket
import subprocess
import sys
import threading

import openai
import pytest
from msgspec.structs import replace

from plait.adapters.models.client import ModelClient
from plait.adapters.models.endpoints import Endpoint
from plait.core.effects import ModelFailed, ModelReplied
from plait_protocol.values import Api, ChatMessage, Image, ToolCall
from support.model_apis import Json, as_events
from support.model_calls import (
    EFFECT,
    GO,
    KEY,
    STREAM,
    TOOL,
    Outcome,
    Responder,
    ask,
    ask_raw,
    client_of,
    endpoint,
    ignore,
    in_turn,
    kinds,
    raw_server,
    sending,
    sent,
)
from support.model_server import ModelServer, Turn, answer, together, use

WORD = as_events({"choices": [{"delta": {"content": "a"}}]})
FINISH = as_events({"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def answered(api: Api, turn: Turn) -> Outcome:
    with ModelServer({"planner": [turn]}) as server:
        return ask(endpoint(api, server.url), EFFECT)[0]


@pytest.mark.parametrize(("name", "sdk"), [("responses", "openai"), ("messages", "anthropic")])
def test_only_the_sdk_in_use_is_imported_and_not_before_preload(name: Api, sdk: str) -> None:
    loaded = "print([sdk for sdk in ('openai', 'anthropic') if sdk in sys.modules])"
    made = f"import sys, plait.adapters.models.client as c; c.ModelClient(c.Endpoint({name!r}, ''))"
    probe = f"{made}; {loaded}; c.preload({name!r})"
    assert subprocess.check_output([sys.executable, "-c", f"{probe}; {loaded}"], text=True).split() == [
        "[]",
        f"[{sdk!r}]",
    ]


def test_a_call_streams_its_text_and_returns_calls_and_usage(api: Api) -> None:
    text, shown = "é 中 " * 40, list[str]()

    async def scenario(url: str) -> Outcome:
        async with client_of(api, url) as client:
            return await client.call(EFFECT, shown.append)

    with ModelServer({"planner": [together(answer(text), use("a", x=1), use("b")).but(reasoning="hm")]}) as server:
        result = asyncio.run(scenario(server.url))
    assert isinstance(result, ModelReplied) and result.usage and not result.truncated
    assert result.message.content == "".join(shown) == text
    assert [(call.name, call.arguments) for call in result.message.calls] == [("a", '{"x": 1}'), ("b", "{}")]
    assert result.usage.total == server.billed


def test_reasoning_goes_back_with_the_calls_as_the_core_left_them(api: Api) -> None:
    result = answered(api, together(answer("some text"), use("a", x=1)).but(reasoning="hm"))
    assert isinstance(result, ModelReplied)
    assert not any("some text" in block or "call-0" in block for block in result.message.blocks)
    changed = replace(result.message, calls=(ToolCall("new", "a", "{}"),))
    assert sent(api, GO, changed, ChatMessage("tool", "ok", call_id="new")).body["messages"][1] == {
        "role": "assistant",
        "content": "some text",
        "reasoning_content": "hm",
        "tool_calls": [{"id": "new", "type": "function", "function": {"name": "a", "arguments": "{}"}}],
    }


def test_a_turn_that_lost_its_calls_and_has_no_text_is_not_sent(api: Api) -> None:
    result = answered(api, use("a").but(reasoning="hm"))
    assert isinstance(result, ModelReplied)
    request = sent(api, GO, replace(result.message, calls=()), ChatMessage("user", "again"))
    assert [message["content"] for message in request.body["messages"]] == ["go", "again"]


def test_a_history_from_another_api_is_accepted(api: Api) -> None:
    ids = "functions.f:0", "functions:f.0", "x" * 100
    turn = ChatMessage("assistant", " \n", tuple(ToolCall(id, "f", "{}") for id in ids))
    messages = sent(api, GO, turn, *(ChatMessage("tool", "", call_id=id) for id in ids), GO).body["messages"]
    sent_ids = [call["id"] for call in messages[1]["tool_calls"]]
    assert [message["tool_call_id"] for message in messages[2:5]] == sent_ids and len(set(sent_ids)) == 3
    assert all(message["content"] for message in messages[2:])


def test_an_image_reaches_the_model_without_parting_the_results_of_one_turn(api: Api) -> None:
    turn = ChatMessage("assistant", calls=(ToolCall("1", "f", "{}"), ToolCall("2", "f", "{}")))
    with_image = ChatMessage("tool", "a.png", call_id="1", images=(Image("image/png", "aGk="),))
    messages = sent(api, GO, turn, with_image, ChatMessage("tool", "ok", call_id="2")).body["messages"]
    assert [message["content"] for message in messages[2:4]] == ["a.png", "ok"]
    assert messages[4 if api == "chat" else 2]["images"] == ["aGk="]


def test_the_request_names_its_speaker_and_its_effort(api: Api) -> None:
    request, plain = sent(api, GO, role="subtask", subtask_id="补 a/b", effort="high", tools=(TOOL,)), sent(api, GO)
    assert (request.role, request.headers["X-Plait-Subtask"], request.tools) == ("subtask", "%E8%A1%A5%20a%2Fb", ["f"])
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    name = {"chat": "reasoning_effort", "responses": "reasoning", "messages": "output_config"}[api]
    assert request.raw[name] == ("high" if api == "chat" else {"effort": "high"})
    assert (plain.role, "X-Plait-Subtask" in plain.headers, {"tools", name} & set(plain.raw)) == (
        "planner",
        False,
        set(),
    )


def test_an_endpoint_adds_its_query_headers_and_fields_but_cannot_change_what_is_billed(api: Api) -> None:
    nested = {"chat": "stream_options", "responses": "reasoning", "messages": "output_config"}[api]
    reserved = {"model": "x", "stream": False, "tools": [], "messages": [], "input": [], "n": 9, "max_tokens": 9999}
    extra = {"service_tier": "flex", nested: {"more": 1}, "max_output_tokens": 9999, **reserved}
    with ModelServer() as server:
        to = endpoint(api, f"{server.url}?api-version=7", headers={"X-Team": "a"}, extra_body=extra)
        ask(to, replace(EFFECT, effort="low"))
    [request], plain = server.requests, sent(api, GO, effort="low").raw
    assert (request.path, request.headers["X-Team"]) == (f"{PATHS[api]}?api-version=7", "a")
    assert request.raw == plain | {"service_tier": "flex", nested: plain[nested] | {"more": 1}}


@pytest.mark.parametrize("key", [KEY, ""])
def test_a_named_provider_gets_nothing_from_the_sdks_variables(
    api: Api, key: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID", "PROFILE", "BASE_URL"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv(f"ANTHROPIC_{name}", "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "Authorization: ambient\nX-Gateway: ambient\nX-Team: ambient")
    with ModelServer() as server:
        ask(endpoint(api, server.url, key=key, provider="mine", headers={"x-team": "a"}), EFFECT)
    headers = server.requests[0].headers
    assert "ambient" not in str(headers)
    assert (headers.get_all("Authorization"), headers.get_all("X-Team")) == ([f"Bearer {key or 'none'}"], ["a"])


def test_the_default_endpoint_names_the_organization_and_project(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    headers = sent("responses", GO).headers
    assert (headers["OpenAI-Organization"], headers["OpenAI-Project"]) == ("org", "project")


def test_each_call_is_one_request_and_all_share_one_connection(api: Api) -> None:
    with ModelServer({"planner": [answer("hi", faults=(429, 529, 500, 504, "cut"), retry_after=7)]}) as server:
        results = ask(endpoint(api, server.url), *[EFFECT] * 6)
    assert kinds(results) == ["rate_limited", "overloaded", "unavailable", "server_error", "cut", "replied"]
    detail = "HTTP 429: the script calls for a 429."
    assert results[0] == ModelFailed("rate_limited", detail, retry_after=7)
    assert (len(server.requests), server.connections) == (6, 1)


def test_a_reply_over_the_output_limit_is_truncated_and_billed_at_the_limit(api: Api) -> None:
    result = answered(api, use("f", text="x" * 100).but(tokens=1000))
    assert isinstance(result, ModelReplied) and result.usage
    assert (result.truncated, result.usage.completion) == (True, EFFECT.max_output)


@pytest.mark.parametrize(("turn", "truncated"), [(Turn(), False), (use("f").but(reasoning="hm", thinks=9000), True)])
def test_a_reply_with_no_answer_is_reported_with_its_usage(api: Api, turn: Turn, truncated: bool) -> None:
    result = answered(api, turn)
    assert isinstance(result, ModelReplied) and result.usage
    assert (result.message.content, result.message.calls, result.message.blocks) == ("", (), ())
    assert result.truncated == truncated


def test_a_reply_without_usage_has_none(api: Api) -> None:
    assert answered(api, answer("hi", reports_usage=False)) == ModelReplied(ChatMessage("assistant", "hi"), None)


def test_a_refusal_is_a_failure_with_its_reason_and_usage(api: Api) -> None:
    result = answered(api, answer("Well", refusal="Not that."))
    assert isinstance(result, ModelFailed) and result.usage
    assert result.failure == "refusal" and "Not that." in result.detail


@pytest.mark.parametrize(
    ("respond", "limits", "expected"),
    [
        (sending(STREAM, b": keep-alive\n\n"), {"idle_limit": 0.5, "time_limit": 0.8}, "max_time"),
        (sending(STREAM, WORD), {"time_limit": 0.2}, "max_time"),
        (sending(STREAM + WORD), {}, "cut"),
        (sending(b""), {}, "cut"),
        (sending(STREAM + WORD + FINISH, b"\n"), {"idle_limit": 1e6, "time_limit": 1e6}, "replied"),
    ],
)
def test_a_call_ends_however_the_server_behaves(respond: Responder, limits: dict[str, float], expected: str) -> None:
    assert kinds(ask_raw("chat", respond, replace(EFFECT, **limits))) == [expected]


def test_silence_times_out(api: Api) -> None:
    with ModelServer({"planner": [answer("late", gate=threading.Event())]}) as server:
        assert kinds(ask(endpoint(api, server.url), replace(EFFECT, idle_limit=0.1))) == ["timeout"]


def test_a_closed_port_or_a_bad_url_is_unreachable(api: Api) -> None:
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        urls = f"http://me:secret@{address}?key=secret", address, f"http://{address}x"
        results = [ask(endpoint(api, url), EFFECT)[0] for url in urls]
    assert kinds(results) == ["unreachable"] * 3
    assert "secret" not in repr(results)


def test_a_server_that_has_answered_and_gone_is_unavailable(api: Api) -> None:
    async def hang_up(body: Json, writer: asyncio.StreamWriter) -> None:
        writer.write(b"HTTP/1.1 503 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    async def scenario() -> list[Outcome]:
        async with raw_server(hang_up) as url:
            client = ModelClient(endpoint(api, url))
            first = await client.call(EFFECT, ignore)
        return [first, *await in_turn(client, EFFECT)]

    assert kinds(asyncio.run(scenario())) == ["overloaded", "unavailable"]


def test_a_key_that_the_server_echoes_reaches_no_detail(api: Api) -> None:
    with ModelServer({"planner": [answer("", faults=((401, f"Bad: {KEY}"),))]}) as server:
        results = ask(endpoint(api, server.url), EFFECT)
    assert results == [ModelFailed("bad_key", f"{server.url}: HTTP 401: Bad: [key]. Set THE_KEY to a valid key.")]


def test_no_request_is_made_with_credentials_that_cannot_work(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("plait.adapters.models.endpoints.is_loopback", lambda url: False)
    cases = {"key": "", "provider": "mine"}, {"key": "sk-a\nb"}, {"headers": {"X-Token": "top\nsecret"}}, {"key": ""}
    with ModelServer() as server:
        results = [ask(endpoint("chat", server.url, **fields), EFFECT)[0] for fields in cases]
    assert kinds(results) == ["bad_key", "bad_key", "refused", "replied"]
    assert len(server.requests) == 1 and "secret" not in repr(results)


@pytest.mark.parametrize("name", ["chat", "responses"])
def test_a_hosts_client_keeps_its_address_and_key_does_not_retry_and_stays_open(name: Api) -> None:
    async def scenario(url: str) -> list[Outcome]:
        async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=3) as hosts:
            results = await in_turn(ModelClient(Endpoint(name, "", "THE_KEY", "another"), hosts), EFFECT)
            assert (hosts.is_closed(), hosts.max_retries) == (False, 3)
            return results

    with ModelServer({"planner": [answer("hi", faults=((500, KEY),))]}) as server:
        results = asyncio.run(scenario(server.url))
    assert results == [ModelFailed("unavailable", f"{server.url}: HTTP 500: [key]. Wait, and try again.")]
    assert [(r.api, r.headers["Authorization"]) for r in server.requests] == [(name, f"Bearer {KEY}")]


@pytest.mark.parametrize(("deployment", "in_path"), [("mine", "mine"), (None, EFFECT.model)])
def test_a_hosts_azure_client_reaches_its_deployment(deployment: str | None, in_path: str) -> None:
    requests = []

    async def note(request: object) -> None:
        requests.append(request)

    async def scenario() -> list[Outcome]:
        async with (
            raw_server(sending(STREAM + WORD + FINISH)) as url,
            openai.AsyncAzureOpenAI(
                azure_endpoint=url.removesuffix("/v1"),
                azure_deployment=deployment,
                api_version="7",
                api_key=KEY,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": [note]}),
            ) as hosts,
        ):
            return await in_turn(ModelClient(Endpoint("chat", ""), hosts), EFFECT)

    assert kinds(asyncio.run(scenario())) == ["replied"]
    [request] = requests
    assert request.url.raw_path.decode() == f"/openai/deployments/{in_path}/chat/completions?api-version=7"
    assert (request.headers["api-key"], json.loads(request.content)["max_tokens"]) == (KEY, EFFECT.max_output)


def test_cancelling_a_call_hangs_up_on_the_server(api: Api) -> None:
    async def scenario() -> None:
        streaming, hung_up = asyncio.Event(), asyncio.Event()

        async def endless(body: Json, writer: asyncio.StreamWriter) -> None:
            try:
                await sending(STREAM, WORD + as_events(*deltas))(body, writer)
            finally:
                hung_up.set()

        deltas = (
            {"type": "response.output_text.delta", "delta": "a"},
            {"type": "content_block_delta", "delta": {"text": "a"}},
        )
        async with raw_server(endless) as url, client_of(api, url) as client:
            call = asyncio.create_task(client.call(EFFECT, lambda text: streaming.set()))
            await streaming.wait()
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call
            await hung_up.wait()

    asyncio.run(scenario())


def test_many_calls_are_in_flight_at_once(api: Api) -> None:
    gate, count = threading.Event(), 150

    async def scenario(server: ModelServer) -> list[Outcome]:
        async with client_of(api, server.url) as client:
            calls = asyncio.gather(*(client.call(EFFECT, ignore) for _ in range(count)))
            await asyncio.to_thread(server.wait_for, "planner", count)
            gate.set()
            return await calls

    with ModelServer({"planner": [answer("hi", gate=gate)]}) as server:
        assert kinds(asyncio.run(scenario(server))) == ["replied"] * count
