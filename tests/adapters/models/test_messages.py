"""The Messages API: its streams, in the shapes of the SDK's types, and what it is sent."""

import json
from typing import Any

import pytest

from plait.core.effects import ModelFailed, ModelReplied
from plait_protocol.values import ChatMessage, ToolCall, Usage
from support.model_apis import SIGNED, Json
from support.model_calls import EFFECT, GO, KEY, STREAM, TOOL, ask, ask_raw, endpoint, kinds, outcome_of, sending, sent
from support.model_server import ModelServer

CACHE = {"cache_control": {"type": "ephemeral"}}
COUNTS = {"input_tokens": 10, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 30, "output_tokens": 1}
START = {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": [], "usage": COUNTS}}
USAGE = Usage(90, 7, 50, 30)
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def block(index: int, start: Json, *deltas: Json) -> list[Json]:
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text(index: int, words: str) -> list[Json]:
    return block(index, {"type": "text", "text": ""}, {"type": "text_delta", "text": words})


def thinking(index: int, *pieces: str) -> list[Json]:
    deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces]
    signature = {"type": "signature_delta", "signature": SIGNED + "".join(pieces)}
    return block(index, {"type": "thinking", "thinking": "", "signature": ""}, *deltas, signature)


def tool_use(index: int, *pieces: str) -> list[Json]:
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return block(index, {"type": "tool_use", "id": f"toolu_{index}", "name": "f", "input": {}}, *deltas)


def end(reason: str, **counts: Any) -> list[Json]:
    usage = {"output_tokens": 7, "cache_read_input_tokens": None, **counts}
    return [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, {"type": "message_stop"}]


def replied(*events: Json) -> ModelReplied:
    result = outcome_of("messages", START, {"type": "ping"}, *events)
    assert isinstance(result, ModelReplied), result
    return result


def test_blocks_go_back_unchanged_and_in_order() -> None:
    redacted = {"type": "redacted_thinking", "data": "xyz"}
    first = *thinking(0, "so", " on"), *block(1, redacted), *text(2, "Looking."), *tool_use(3, "", '{"a"', ": 1}")
    result = replied(*first, *thinking(4), *text(5, " \n"), *tool_use(6, ""), *end("tool_use"))
    assert result.usage == USAGE
    assert sent("messages", GO, result.message, GO).raw["messages"][1]["content"] == [
        {"type": "thinking", "thinking": "so on", "signature": f"{SIGNED}so on"},
        redacted,
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_3", "name": "f", "input": {"a": 1}},
        {"type": "thinking", "thinking": "", "signature": SIGNED},
        {"type": "tool_use", "id": "toolu_6", "name": "f", "input": {}},
    ]


def test_thinking_that_was_cut_short_is_not_kept() -> None:
    result = replied(*text(0, "hi"), *thinking(1, "so")[:2], *end("max_tokens"))
    assert result == ModelReplied(ChatMessage("assistant", "hi"), USAGE, truncated=True)


def test_the_last_count_wins() -> None:
    assert replied(*text(0, "hi"), *end("end_turn", input_tokens=4)).usage == Usage(84, 7, 50, 30)


def test_an_answer_that_is_not_streamed_is_read_too() -> None:
    content = [{"type": "text", "text": "hi"}, {"type": "tool_use", "id": "1", "name": "f", "input": {"a": 1}}]
    document = {
        "type": "message",
        "content": content,
        "stop_reason": "tool_use",
        "usage": COUNTS | {"output_tokens": 7},
    }
    results = ask_raw("messages", sending(STREAM + json.dumps(document).encode()), EFFECT)
    assert results == [ModelReplied(ChatMessage("assistant", "hi", (ToolCall("1", "f", '{"a":1}'),)), USAGE)]


@pytest.mark.parametrize(
    ("reason", "failure"),
    [
        ("refusal", "refusal"),
        ("pause_turn", "cut"),
        ("model_context_window_exceeded", "context_overflow"),
        ("schema_enforcement_failed", "malformed_call"),
    ],
)
def test_a_message_that_ends_badly_is_a_failure_with_its_usage(reason: str, failure: str) -> None:
    result = outcome_of("messages", START, *text(0, "hi"), *end(reason))
    assert isinstance(result, ModelFailed)
    assert (result.failure, result.usage) == (failure, USAGE)


@pytest.mark.parametrize(
    ("events", "failure"),
    [(text(0, "hi"), "cut"), ([OVERLOADED], "overloaded"), ([*thinking(0, "so"), OVERLOADED], "server_error")],
)
def test_a_stream_that_does_not_reach_its_end_reports_no_usage(events: list[Json], failure: str) -> None:
    result = outcome_of("messages", START, *events)
    assert isinstance(result, ModelFailed)
    assert (result.failure, result.usage) == (failure, None)


def test_the_request_asks_for_caching_thinking_and_streamed_arguments() -> None:
    system, task = ChatMessage("system", "rules\n", shared_chars=5), ChatMessage("user", "shared own", shared_chars=6)
    request = sent("messages", system, task, tools=(TOOL,))
    assert request.headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"
    assert request.raw == {
        "model": "m",
        "max_tokens": 500,
        "stream": True,
        "system": [{"type": "text", "text": "rules", **CACHE}],
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "shared", **CACHE}, {"type": "text", "text": " own"}]}
        ],
        "tools": [
            {"name": "f", "description": "Does it.", "input_schema": {"type": "object"}, "eager_input_streaming": True}
        ],
        "thinking": {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}},
        **CACHE,
    }


def test_there_are_at_most_four_breakpoints() -> None:
    assert (
        json.dumps(sent("messages", *[ChatMessage("user", "ab", shared_chars=1)] * 6).raw).count("cache_control") == 4
    )


def test_results_and_user_messages_join_in_one_turn_with_the_results_first() -> None:
    turn = ChatMessage("assistant", calls=(ToolCall("1", "f", "{}"), ToolCall("2", "f", "{}")))
    results = ChatMessage("tool", "ok", call_id="1"), ChatMessage("tool", "no", call_id="2", error=True)
    assert sent("messages", GO, turn, results[0], GO, results[1]).raw["messages"][2]["content"] == [
        {"type": "tool_result", "tool_use_id": "1", "content": "ok"},
        {"type": "tool_result", "tool_use_id": "2", "content": "no", "is_error": True},
        {"type": "text", "text": "go"},
    ]


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_the_address_may_or_may_not_end_in_v1(ending: str) -> None:
    with ModelServer() as server:
        assert kinds(ask(endpoint("messages", server.url.removesuffix("/v1") + ending), EFFECT)) == ["replied"]


def test_a_compatible_server_gets_the_key_in_both_headers_and_the_users_betas_too() -> None:
    with ModelServer() as server:
        ask(endpoint("messages", server.url, headers={"Anthropic-Beta": "mine"}), EFFECT)
    headers = server.requests[0].headers
    assert (headers["x-api-key"], headers["anthropic-beta"]) == (KEY, "mine,thinking-binding-controls-2026-08-01")
