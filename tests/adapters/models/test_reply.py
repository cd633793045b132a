"""No shape of JSON from a server makes reading its reply raise."""

from typing import Any

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from plait.adapters.models import blocks
from plait.adapters.models.chat.reply import ChatReply
from plait.adapters.models.messages.reply import MessagesReply
from plait.adapters.models.reply import Reply
from plait.adapters.models.responses.reply import ResponsesReply
from plait.core.effects import ModelReplied
from support.model_apis import as_events

KEYS = "choices delta message content tool_calls function usage error index type text thinking status output"
ANY_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=8,
)


def check(kind: type[Reply], *chunks: Any) -> None:
    reply = kind(100, lambda text: text.encode())
    reply.feed(as_events(*([chunk] if isinstance(chunk, str) else chunk for chunk in chunks)))
    result = reply.result()
    assert msgspec.json.encode(result)
    if isinstance(result, ModelReplied):
        assert set(result.message.calls) <= {b for b in blocks.from_message(result.message) if not isinstance(b, dict)}


@given(ANY_JSON, ANY_JSON)
def test_chat_chunks_of_any_shape_end_in_a_result(a: Any, b: Any) -> None:
    fragment = {"function": {"name": a, "arguments": b}, "id": a}
    deltas = {"content": a, "other": a, "tool_calls": [b]}, {"other": b, "refusal": b}, {"tool_calls": [fragment]}
    finish = {"choices": [{"finish_reason": "stop"}]}
    check(ChatReply, *({"choices": [{"delta": delta}]} for delta in deltas), {"usage": a}, b, finish)


@given(ANY_JSON, ANY_JSON)
def test_responses_events_of_any_shape_end_in_a_result(a: Any, b: Any) -> None:
    fields = {"content": a, "phase": b, "encrypted_content": b, "call_id": a, "name": a, "arguments": b}
    items = a, *(fields | {"type": kind} for kind in ("reasoning", "message", "function_call"))
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    ending = {"type": "response.completed", "response": {"output": b, "usage": a, "incomplete_details": b}}
    check(ResponsesReply, {"type": "response.output_text.delta", "delta": a}, *done, b, ending)


@given(ANY_JSON, ANY_JSON)
def test_messages_events_of_any_shape_end_in_a_result(a: Any, b: Any) -> None:
    fields = {"text": a, "thinking": b, "id": a, "name": a, "input": b, "partial_json": a}
    events: list[Any] = [{"type": "message_start", "message": a}, {"type": "content_block_delta", "delta": b}]
    for start in (a, *(fields | {"type": kind} for kind in ("thinking", "text", "tool_use"))):
        events.append({"type": "content_block_start", "index": b, "content_block": start})
        events.append({"type": "content_block_delta", "index": b, "delta": fields})
    check(MessagesReply, *events, b, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": a})
