"""Chat completions as servers really send them."""

import json
from typing import Any

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plait.adapters.models.chat.reply import ChatReply
from plait.core.effects import ModelFailed, ModelReplied
from plait_protocol.values import Usage

Json = dict[str, Any]
LIMIT = 100
DONE = b"data: [DONE]\n\n"


def delta(**fields: Any) -> Json:
    return {"choices": [{"delta": fields}]}


def fragment(name: str | None = None, arguments: Any = None, **fields: Any) -> Json:
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def finish(reason: str = "stop", **usage: Any) -> Json:
    return {"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage or None}


def events(*chunks: Any) -> bytes:
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


def read(*pieces: bytes) -> ModelReplied | ModelFailed:
    reply = ChatReply(LIMIT, lambda text: None)
    for piece in pieces:
        reply.feed(piece)
    return reply.result()


def replied(*chunks: Json) -> ModelReplied:
    result = read(events(*chunks))
    assert isinstance(result, ModelReplied), result
    return result


def failure(data: bytes) -> str:
    result = read(data)
    assert isinstance(result, ModelFailed), result
    return result.failure


def calls(*chunks: Json) -> list[tuple[str, str, str]]:
    return [(call.id, call.name, call.arguments) for call in replied(*chunks, finish()).message.calls]


def test_interleaved_calls_are_sorted_by_index() -> None:
    opening = fragment("a", '{"x"', index=0, id="1"), fragment("b", '{"y"', index=1, id="2")
    closing = fragment(None, ":1}", index=0), fragment(None, ":2}", index=1)
    assert calls(*opening, *closing) == [("1", "a", '{"x":1}'), ("2", "b", '{"y":2}')]


@pytest.mark.parametrize("index", [{}, {"index": 0}])
@pytest.mark.parametrize("ids", [("1", "2"), ("", ""), ("same", "same")])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_calls_stay_apart_whatever_their_indexes_and_ids(index: Json, ids: tuple[str, str], in_pieces: bool) -> None:
    wanted = [(id, "write", f'{{"n":{n}}}') for n, id in enumerate(ids)]
    chunks = []
    for id, name, arguments in wanted:
        chunks.append(fragment(name, "" if in_pieces else arguments, id=id, **index))
        chunks += [fragment(None, character, **index) for character in arguments if in_pieces]
    assert calls(*chunks) == wanted


def test_a_name_and_id_repeated_in_every_fragment_make_one_call() -> None:
    pieces = ['{"a":"}', '"}', ""]
    assert calls(*(fragment("f", piece, index=0, id="1") for piece in pieces)) == [("1", "f", '{"a":"}"}')]


def test_arguments_sent_as_an_object_become_json_and_broken_ones_pass_as_they_are() -> None:
    assert calls(fragment("f", {"a": 1}), fragment("g", '{"a')) == [("", "f", '{"a":1}'), ("", "g", '{"a')]


def test_extra_fields_accumulate() -> None:
    block = {"type": "reasoning.text", "index": 0, "format": "v1"}
    signed = {"google": {"thought_signature": "c2ln"}}
    message = replied(
        delta(role="assistant", reasoning_content="ha", reasoning_details=[block | {"text": "so"}], name="bot"),
        delta(reasoning_content="ha", reasoning_details=[block | {"text": " on"}], name="bot"),
        delta(reasoning_content=None, reasoning_details=[block | {"signature": "s"}, {"type": "sealed", "data": "x"}]),
        fragment("f", "{}", extra_content=signed),
        finish(),
    ).message
    details = [block | {"text": "so on", "signature": "s"}, {"type": "sealed", "data": "x"}]
    assert json.loads(message.extra) == {"reasoning_content": "haha", "reasoning_details": details, "name": "bot"}
    assert json.loads(message.calls[0].extra) == {"extra_content": signed}


def test_the_calls_count_and_not_what_the_finish_reason_says_of_them() -> None:
    assert replied(fragment("f", "{}"), finish("stop")).message.calls
    assert not replied(delta(content="hi"), finish("tool_calls")).message.calls


def test_a_reply_that_hit_its_limit_is_truncated_even_if_the_server_denies_it() -> None:
    assert replied(delta(content="hi"), finish("length")).truncated
    assert replied(fragment("f", '{"a'), finish("tool_calls", completion_tokens=LIMIT)).truncated
    assert not replied(fragment("f", "{}"), finish("tool_calls", completion_tokens=LIMIT)).truncated
    assert not replied(fragment("f", '{"a'), finish("tool_calls", completion_tokens=5)).truncated


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, None),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}, Usage(9, 2, 4)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 3}, Usage(9, 2, 3)),
        (
            {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 5}},
            Usage(9, 0, 4, 5),
        ),
        ({"completion_tokens": 2}, Usage(0, 2)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 30}, Usage(9, 21)),
        ({"prompt_tokens": 9, "completion_tokens": None, "prompt_tokens_details": None}, Usage(9, 0)),
    ],
)
def test_usage_is_read_in_each_providers_terms(reported: Json, usage: Usage | None) -> None:
    assert replied(finish(), {"choices": [], "usage": reported}).usage == usage


def test_an_answer_that_is_not_streamed_is_read_too() -> None:
    call = {"id": "", "function": {"name": "f", "arguments": "{"}}
    document = {"choices": [{"message": {"content": "hi", "tool_calls": [call, call]}}], "usage": {"prompt_tokens": 3}}
    result = read(json.dumps(document, indent=2).encode())
    assert isinstance(result, ModelReplied)
    assert (result.message.content, len(result.message.calls), result.usage) == ("hi", 2, Usage(3))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "cut"),
        (events(delta(content="hi")), "cut"),
        (events(fragment("f", '{"a')) + DONE, "cut"),
        (events(delta(role="assistant")) + DONE, "cut"),
        (events({"error": {"message": "Overloaded"}}), "overloaded"),
        (events({"error": {"message": "oops", "code": 500}}), "server_error"),
        (events(delta(reasoning="a"), {"error": {"code": 429, "message": "slow down"}}), "server_error"),
        (events(delta(reasoning="a"), {"error": {"code": "tool_use_failed", "message": "Failed"}}), "malformed_call"),
        (events(finish("function_call_filter: MALFORMED_FUNCTION_CALL")), "malformed_call"),
        (
            events({"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
            "malformed_call",
        ),
        (events(delta(content="hi"), finish("pause_turn")), "cut"),
        (b'data: {"choices": [{"del\n\n' + events(finish()), "cut"),
        (events(delta(content="hi"), {"error": {"message": "overloaded"}}, finish()), "server_error"),
        (events({"error": {"code": 429, "message": "slow down"}}), "rate_limited"),
        (events({"object": "error", "message": "maximum context length is 8", "code": 400}), "context_overflow"),
        (b'error: {"code": 500, "message": "Context size has been exceeded."}\n\n', "context_overflow"),
        (b'{"error": "model \'x\' not found"}', "bad_model"),
        (events(delta(content="hi"), finish("error")), "server_error"),
        (b"<!doctype html>\n<html></html>", "bad_model"),
    ],
)
def test_a_reply_that_is_not_whole_is_a_failure(data: bytes, expected: str) -> None:
    assert failure(data) == expected


def test_broken_unicode_reaches_no_result() -> None:
    halves = delta(content="\ud83d", reasoning="\udc00"), delta(content="\ude00 \ud800"), fragment("\ud800", "\udfff")
    shown: list[str] = []
    reply = ChatReply(LIMIT, shown.append)
    reply.feed(events(*halves) + b'data: {"choices":[{"delta":{"content":"\xff"}}]}\n\n' + events(finish()))
    result = reply.result()
    assert isinstance(result, ModelReplied)
    assert result.message.content == "😀 \ufffd\ufffd"
    assert msgspec.json.encode([result, shown])


@pytest.mark.parametrize("output", [delta(content="hi"), fragment("f", "{}")])
def test_a_whole_reply_needs_no_finish_reason_before_done(output: Json) -> None:
    assert read(events(output) + DONE) == replied(output, finish())


@pytest.mark.parametrize(
    "ending",
    [
        *([finish(reason)] for reason in ("content_filter", "content_filter: RECITATION", "RECITATION", "SPII")),
        [{"choices": [{"delta": {}, "finish_reason": "stop", "native_finish_reason": "BLOCKLIST"}]}],
        [delta(refusal="No."), finish()],
    ],
)
def test_a_refusal_is_no_answer_even_after_some_text(ending: list[Json]) -> None:
    result = read(events(delta(content="Sure"), *ending, {"usage": {"prompt_tokens": 9, "completion_tokens": 2}}))
    assert isinstance(result, ModelFailed)
    assert (result.failure, result.usage) == ("refusal", Usage(9, 2))


def test_thinking_that_comes_as_content_parts_is_not_the_answer() -> None:
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    chunks = delta(content=[thinking]), delta(content=[thinking, {"type": "text", "text": "a"}]), delta(content="b")
    assert replied(*chunks, finish()).message.content == "ab"


@given(st.integers(1, 40), st.sampled_from([b"\n", b"\r\n"]))
def test_it_does_not_matter_where_the_bytes_are_split(size: int, line_end: bytes) -> None:
    text = 'data:{"choices":\ndata: [{"delta":{"content":"中\u2028文"}}]}\n\n'.encode()
    data = (text + events(fragment("f", "{}"), finish())).replace(b"\n", line_end).rstrip()
    result = read(*(data[start : start + size] for start in range(0, len(data), size)))
    assert result == replied(delta(content="中\u2028文"), fragment("f", "{}"), finish())
