"""Encodes a model call as a chat-completions request."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from plait.adapters.models import lenient_json
from plait.adapters.models.lenient_json import Json
from plait.adapters.models.negotiation import UNSUPPORTED, Fallbacks
from plait.adapters.models.request import Request, data_url, digest
from plait.core.effects import CallModel
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec

# Of all the fields that servers add to a reply, these carry reasoning. Groq refuses others that it sent itself.
_REASONING_FIELDS = (
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "reasoning_opaque",
    "reasoning_text",
    "thinking_blocks",
    "thought_signature",
    "extra_content",
    "provider_specific_fields",
)
_MISSING = r"missing|must be passed back|required"

FALLBACKS: Fallbacks = {
    # A complaint about the value of max_tokens is not fixed by sending its other name.
    rf"^(?=.*max_tokens).*({UNSUPPORTED}|use 'max_completion_tokens')": ("max_tokens",),
    r"stream_options|include_usage": ("stream_options",),
    r"reasoning.?effort|not support (thinking|reasoning)|think value": ("effort",),
    r"cache_control": ("cache_control",),
    rf"^(?=.*messages)(?=.*\b({'|'.join(_REASONING_FIELDS)})\b).*({UNSUPPORTED})": ("reasoning_fields",),
    # These three are what a server may dislike in a history that another model wrote.
    rf"^(?=.*reasoning_content).*({_MISSING})": ("calls_without_reasoning",),
    rf"^(?=.*thought.?signature).*({_MISSING})": ("calls_without_signature",),
    r"tool.call.id was|(tool_calls\S*id|tool_call_id)\W+string too long|tool_use\.id": ("call_ids",),
}


def build_request(effect: CallModel, refused: frozenset[str]) -> Request:
    body: Json = {"model": effect.model, "messages": list(_messages(effect.messages, refused)), "stream": True}
    # Never both limits: beside the old one, some servers ignore the new one.
    body["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = effect.max_output
    if "stream_options" not in refused:
        body["stream_options"] = {"include_usage": True}
    if effect.tools:
        body["tools"] = list(map(_tool, effect.tools))
    if effect.effort and "effort" not in refused:
        body["reasoning_effort"] = effect.effort
    if "anthropic/claude" in effect.model and "cache_control" not in refused:  # its name at OpenRouter
        body["cache_control"] = {"type": "ephemeral"}
    return Request(body)


def _messages(messages: Sequence[ChatMessage], refused: frozenset[str]) -> Iterator[Json]:
    """A tool message cannot hold an image, and nothing may come between the tool messages of one turn."""
    for _, group in groupby(messages, lambda message: message.role):
        image_parts: list[Json] = []
        for message in group:
            yield _message(message, refused)
            for image in message.images:
                image_parts.append({"type": "text", "text": f"An image from call {_id(message.call_id, refused)}:"})
                image_parts.append({"type": "image_url", "image_url": {"url": data_url(image)}})
        if image_parts:
            yield {"role": "user", "content": image_parts}


def _message(message: ChatMessage, refused: frozenset[str]) -> Json:
    encoded: Json = {"role": message.role, "content": message.content, **_reasoning(message.extra, refused)}
    if message.calls:
        encoded["content"] = message.content or None
        encoded["tool_calls"] = calls = [_call(call, refused) for call in message.calls]
        if "calls_without_reasoning" in refused and not encoded.get("reasoning_content"):
            encoded["reasoning_content"] = " "
        if "calls_without_signature" in refused:  # Gemini's own value for a call that it did not write
            calls[0].setdefault("extra_content", {"google": {"thought_signature": "skip_thought_signature_validator"}})
    if message.role == "tool":
        encoded["tool_call_id"] = _id(message.call_id, refused)
    return encoded


def _call(call: ToolCall, refused: frozenset[str]) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": _id(call.id, refused), "type": "function", "function": function, **_reasoning(call.extra, refused)}


def _id(id: str, refused: frozenset[str]) -> str:
    """Some models read their own ids, so those stay unless refused. Mistral takes only nine letters and digits."""
    return digest(id)[:9] if "call_ids" in refused else id


def _reasoning(extra: str, refused: frozenset[str]) -> Json:
    if not extra or "reasoning_fields" in refused:
        return {}
    fields = {name: value for name, value in lenient_json.decode(extra).items() if name in _REASONING_FIELDS}
    if fields.get("reasoning_details"):  # they hold the same text, signed
        fields.pop("reasoning", None)
    return fields


def _tool(tool: ToolSpec) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": lenient_json.decode(tool.parameters)}
    return {"type": "function", "function": function}
