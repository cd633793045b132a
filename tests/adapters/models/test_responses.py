"""The Responses API: its streams, in the shapes of the SDK's types, and what it is sent."""

import json
from typing import Any

import pytest
from msgspec.structs import replace

from plait.core.effects import ModelFailed, ModelReplied
from plait_protocol.values import ChatMessage, Usage
from support.model_apis import SIGNED, Json
from support.model_calls import EFFECT, GO, STREAM, TOOL, ask_raw, kinds, outcome_of, sending, sent

COUNTS = {
    "input_tokens": 90,
    "output_tokens": 7,
    "input_tokens_details": {"cached_tokens": 50, "cache_write_tokens": 30},
}
USAGE = Usage(90, 7, 50, 30)


def reasoning(thought: str, **fields: Any) -> Json:
    return {"type": "reasoning", "summary": [], "encrypted_content": SIGNED + thought, **fields}


def message(text: str, **fields: Any) -> Json:
    parts = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": parts, **fields}


def call(id: str, arguments: str = "{}") -> Json:
    return {"type": "function_call", "call_id": id, "name": "f", "arguments": arguments}


def items(*whole: Json) -> list[Json]:
    return [
        {"type": f"response.output_item.{stage}", "output_index": index, "item": item | start}
        for index, item in enumerate(whole)
        for stage, start in (("added", {"encrypted_content": "partial", "status": "in_progress"}), ("done", {}))
    ]


def end(status: str = "completed", reason: str = "", **fields: Any) -> Json:
    details = {"reason": reason} if reason else None
    response = {"status": status, "error": None, "incomplete_details": details, "output": [], "usage": COUNTS}
    return {"type": f"response.{status}", "response": response | fields}


def replied(*events: Json) -> ModelReplied:
    result = outcome_of("responses", *events)
    assert isinstance(result, ModelReplied), result
    return result


def test_items_go_back_in_order_with_their_phase_and_without_stored_ids() -> None:
    first = (
        reasoning("a", id="rs_1", status="completed"),
        message("Looking.", phase="commentary"),
        call("1") | {"id": "fc"},
    )
    result = replied(*items(*first, reasoning("b"), call("2"), message("Found.", phase="final_answer")), end())
    assert (result.message.content, result.usage) == ("Looking.\n\nFound.", USAGE)
    assert sent("responses", GO, result.message, GO).raw["input"][1:-1] == [
        reasoning("a"),
        {"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"},
        call("1"),
        reasoning("b"),
        call("2"),
        {"type": "message", "role": "assistant", "content": "Found.", "phase": "final_answer"},
    ]


def test_reasoning_whose_calls_were_dropped_is_dropped_with_them() -> None:
    result = replied(*items(reasoning("a"), message("hi"), reasoning("b"), call("1")), end())
    request = sent("responses", GO, replace(result.message, calls=()), GO)
    assert [item["type"] for item in request.raw["input"][1:-1]] == ["reasoning", "message"]


def test_text_that_was_changed_after_the_reply_goes_back_whole() -> None:
    result = replied(*items(reasoning("a"), message("one"), message("two")), end())
    request = sent("responses", GO, replace(result.message, content="shorter"), GO)
    assert [item.get("content") for item in request.raw["input"][1:-1]] == [None, "shorter"]


@pytest.mark.parametrize(
    "output",
    [
        (message("hi"), reasoning("a")),
        (reasoning("a", status="incomplete"), message("hi")),
        (reasoning("a", id="rs_1", encrypted_content=None), message("hi")),
    ],
)
def test_reasoning_that_cannot_go_back_is_not_kept(output: tuple[Json, ...]) -> None:
    result = replied(*items(*output), end("incomplete", "max_output_tokens"))
    assert result == ModelReplied(ChatMessage("assistant", "hi"), USAGE, truncated=True)


def test_text_that_ends_at_the_limit_is_truncated_even_if_the_server_denies_it() -> None:
    ending = end(usage={"output_tokens": EFFECT.max_output})
    assert replied(*items(message("hi")), ending).truncated
    assert not replied(*items(call("1")), ending).truncated


def test_text_that_no_item_holds_is_kept() -> None:
    result = replied({"type": "response.output_text.delta", "delta": "hi"}, *items(call("1")), end(output=[call("1")]))
    assert (result.message.content, len(result.message.calls)) == ("hi", 1)


def test_an_answer_that_is_not_streamed_is_read_too() -> None:
    document = end(output=[message("hi")])["response"] | {"object": "response"}
    results = ask_raw("responses", sending(STREAM + json.dumps(document).encode()), EFFECT)
    assert results == [ModelReplied(ChatMessage("assistant", "hi"), USAGE)]


@pytest.mark.parametrize(
    ("ending", "failure"),
    [
        (end("incomplete", "content_filter"), "refusal"),
        (end(output=[message("hi"), message("", content=[{"type": "refusal", "refusal": "No."}])]), "refusal"),
        (end("failed", error={"code": "bio_policy", "message": "No."}), "refusal"),
        (end("incomplete", "reasoning_deadline_exceeded"), "cut"),
        (end("failed", error={"code": "server_error", "message": "Oops."}), "server_error"),
        (end("failed", error={"code": "context_length_exceeded", "message": "Too long."}), "context_overflow"),
    ],
)
def test_a_response_that_ends_badly_is_a_failure_with_its_usage(ending: Json, failure: str) -> None:
    result = outcome_of("responses", *items(message("hi")), ending)
    assert isinstance(result, ModelFailed)
    assert (result.failure, result.usage) == (failure, USAGE)


@pytest.mark.parametrize(
    ("events", "failure"),
    [
        (items(message("hi")), "cut"),
        ([{"type": "error", "code": "rate_limit_exceeded", "message": "Slow down."}], "rate_limited"),
        ([{"type": "error", "error": {"code": "insufficient_quota", "message": "Pay."}}], "no_credit"),
        ([{"type": "error", "code": "server_is_overloaded", "message": "Later."}], "overloaded"),
        ([*items(reasoning("a")), {"type": "error", "code": "server_is_overloaded", "message": ""}], "server_error"),
    ],
)
def test_a_stream_that_does_not_reach_its_end_is_a_failure(events: list[Json], failure: str) -> None:
    assert kinds([outcome_of("responses", *events)]) == [failure]


def test_the_request_stores_nothing_and_asks_for_encrypted_reasoning() -> None:
    body = sent("responses", ChatMessage("system", "rules"), GO, tools=(TOOL,), max_output=1).raw
    assert body.pop("prompt_cache_key")
    assert body == {
        "model": "m",
        "input": [
            {"type": "message", "role": "system", "content": "rules"},
            {"type": "message", "role": "user", "content": "go"},
        ],
        "tools": [
            {
                "type": "function",
                "name": "f",
                "description": "Does it.",
                "parameters": {"type": "object"},
                "strict": False,
            }
        ],
        "max_output_tokens": 16,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def test_siblings_share_a_cache_key() -> None:
    systems = [ChatMessage("system", text, shared_chars=5) for text in ("rules for A", "rules for B", "other")]
    a, b, other = (sent("responses", system, GO).raw["prompt_cache_key"] for system in systems)
    assert a == b != other


def test_a_model_that_needs_breakpoints_gets_one_where_the_shared_text_ends() -> None:
    task = ChatMessage("user", "shared own", shared_chars=6)
    assert sent("responses", task, model="gpt-5.4").raw["input"][0]["content"] == "shared own"
    assert sent("responses", task, model="gpt-5.6-sol").raw["input"][0]["content"] == [
        {"type": "input_text", "text": "shared", "prompt_cache_breakpoint": {"mode": "explicit"}},
        {"type": "input_text", "text": " own"},
    ]
