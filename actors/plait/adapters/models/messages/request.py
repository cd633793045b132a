"""Encodes a model call as a Messages request.

Between compressions a prompt only grows at its end, and what sibling subtasks share comes first. The request marks
where each shared part ends, so that the provider can cache it.
"""

from plait.adapters.models import blocks, lenient_json
from plait.adapters.models.lenient_json import Json
from plait.adapters.models.negotiation import Fallbacks
from plait.adapters.models.request import Request, legal_id, text_parts, with_breakpoints
from plait.core.effects import CallModel
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec

_CACHE = {"cache_control": {"type": "ephemeral"}}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"

FALLBACKS: Fallbacks = {
    r"binding|anthropic-beta|beta flag": ("block_binding",),
    r"^(?!.*binding).*\b(thinking|adaptive)\b": ("thinking",),
    r"effort|output_config|not support thinking": ("effort",),
    r"eager_input_streaming": ("eager_input_streaming",),
    r"cache_control": ("automatic_caching", "cache_control"),
}


def build_request(effect: CallModel, refused: frozenset[str]) -> Request:
    system, turns = list[Json](), list[Json]()
    for message, breakpoint in with_breakpoints(effect.messages, "cache_control" not in refused):
        if message.role == "system":
            system += text_parts(message.content, breakpoint, "text", _CACHE)
        else:
            _add(turns, "assistant" if message.role == "assistant" else "user", _content(message, breakpoint))
    body: Json = {"model": effect.model, "max_tokens": effect.max_output, "messages": turns, "stream": True}
    headers = {}
    if system:
        body["system"] = system
    if effect.tools:
        body["tools"] = [_tool(tool, refused) for tool in effect.tools]
    if effect.effort and "effort" not in refused:
        body["output_config"] = {"effort": effect.effort}
    if "automatic_caching" not in refused:
        body |= _CACHE
    elif "cache_control" not in refused and turns:
        turns[-1]["content"][-1] |= _CACHE
    if "thinking" not in refused:
        body["thinking"] = {"type": "adaptive"}
        if "block_binding" not in refused:
            # Thinking is bound to all that came before it, so by default a pruned history is an error.
            body["thinking"]["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
            headers["anthropic-beta"] = _BINDING_BETA
    return Request(body, headers)


def _add(turns: list[Json], role: str, content: list[Json]) -> None:
    """Roles must alternate, and tool results must come first in their turn."""
    if turns and turns[-1]["role"] == role:
        content = turns.pop()["content"] + content
    if content:
        turns.append({"role": role, "content": sorted(content, key=lambda block: block["type"] != "tool_result")})


def _content(message: ChatMessage, breakpoint: int) -> list[Json]:
    if message.role == "assistant":
        return list(map(_assistant_block, blocks.from_message(message)))
    text = text_parts(message.content, breakpoint, "text", _CACHE)
    if message.role == "user":
        return text
    sources = [{"type": "base64", "media_type": image.media_type, "data": image.data} for image in message.images]
    content = [*text, *({"type": "image", "source": source} for source in sources)] if sources else message.content
    result = {"type": "tool_result", "tool_use_id": legal_id(message.call_id), "content": content}
    return [result | {"is_error": True} if message.error else result]


def _assistant_block(block: blocks.Block) -> Json:
    if isinstance(block, blocks.TextBlock):
        return {"type": "text", "text": block.text}
    if isinstance(block, ToolCall):
        arguments = lenient_json.as_object(block.arguments) or {}
        return {"type": "tool_use", "id": legal_id(block.id), "name": block.name, "input": arguments}
    return block


def _tool(tool: ToolSpec, refused: frozenset[str]) -> Json:
    encoded = {"name": tool.name, "description": tool.description, "input_schema": lenient_json.decode(tool.parameters)}
    # Without this the server holds back each argument until it is whole, and a long file looks like silence.
    return encoded if "eager_input_streaming" in refused else encoded | {"eager_input_streaming": True}
