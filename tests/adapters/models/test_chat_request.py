"""What a chat-completions server is sent."""

from plait_protocol.values import ChatMessage, ToolCall
from support.model_calls import GO, TOOL, sent


def test_only_the_fields_that_carry_reasoning_go_back() -> None:
    call = ToolCall("1", "f", "{}", extra='{"extra_content":{"sig":"s"},"other":1}', malformed="{oops")
    turn = ChatMessage("assistant", calls=(call,), extra='{"reasoning_content":"hm","channel":"analysis"}')
    sent_call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    assert sent("chat", turn, ChatMessage("tool", "ok", call_id="1"), tools=(TOOL,)).raw == {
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


def test_reasoning_that_came_in_two_forms_goes_back_once() -> None:
    turn = ChatMessage("assistant", "a", extra='{"reasoning":"hm","reasoning_details":[{"text":"hm"}]}')
    expected = {"role": "assistant", "content": "a", "reasoning_details": [{"text": "hm"}]}
    assert sent("chat", GO, turn, GO).raw["messages"][1] == expected


def test_claude_behind_a_router_is_asked_to_cache() -> None:
    assert sent("chat", GO, model="anthropic/claude-sonnet-4.6").raw["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in sent("chat", GO, model="openai/gpt-5").raw


def test_a_call_id_that_a_model_may_read_is_left_as_it_is() -> None:
    turn = ChatMessage("assistant", calls=(ToolCall("functions.f:0", "f", "{}"),))
    request = sent("chat", GO, turn, ChatMessage("tool", "ok", call_id="functions.f:0"))
    assert request.raw["messages"][2]["tool_call_id"] == "functions.f:0"
