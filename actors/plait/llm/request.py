"""Spells a model call as a chat-completions request."""

from typing import Any
from urllib.parse import quote

from plait.llm import lenient_json
from plait_protocol.effects import CallModel
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec

# The parameters that some models refuse, and that a request can do without.
NEGOTIABLE = frozenset({"max_tokens", "stream_options"})


def headers(effect: CallModel) -> dict[str, str]:
    named = {"X-Plait-Role": effect.role, "X-Plait-Subtask": quote(effect.subtask_id or "", safe="", errors="replace")}
    return {name: value for name, value in named.items() if value}


def body(effect: CallModel, refused: frozenset[str]) -> bytes:
    """`refused` holds the negotiable parameters that this model is known not to take."""
    request: dict[str, Any] = {"model": effect.model, "messages": list(map(_message, effect.messages)), "stream": True}
    # Never both limits: beside the old one, some servers ignore the new one.
    request["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = effect.max_output
    if "stream_options" not in refused:
        request["stream_options"] = {"include_usage": True}
    if effect.tools:
        request["tools"] = list(map(_tool, effect.tools))
    return lenient_json.encode(request)


def _message(message: ChatMessage) -> dict[str, Any]:
    spelled: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.calls:
        spelled["content"] = message.content or None
        spelled["tool_calls"] = list(map(_call, message.calls))
    if message.role == "tool":
        spelled["tool_call_id"] = message.call_id
    return _with_extra(spelled, message.extra)


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return _with_extra({"id": call.id, "type": "function", "function": function}, call.extra)


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": lenient_json.decode(tool.parameters)}
    return {"type": "function", "function": function}


def _with_extra(spelled: dict[str, Any], extra: str) -> dict[str, Any]:
    return {**lenient_json.decode(extra), **spelled} if extra else spelled
