"""Encodes a model call as a Responses request."""

import re
from collections.abc import Iterator

from plait.adapters.models import blocks, lenient_json
from plait.adapters.models.lenient_json import Json
from plait.adapters.models.negotiation import Fallbacks
from plait.adapters.models.request import Request, data_url, digest, legal_id, text_parts, with_breakpoints
from plait.core.effects import CallModel
from plait_protocol.values import ChatMessage, ToolCall, ToolSpec

# The API takes no less. A reservation counts the prompt in bytes, which leaves room for the difference.
_MIN_OUTPUT = 16

# From 5.6 on, a prefix that siblings share is cached only where a breakpoint ends it. Older models need none.
_TAKES_BREAKPOINTS = re.compile(r"gpt-(5\.([6-9]|\d\d)|[6-9])")

FALLBACKS: Fallbacks = {
    r"effort|param: reasoning\b|['\"`]reasoning['\"`]|not support (thinking|reasoning)|think value": ("effort",),
    r"encrypted.content|['\"`]include['\"`\[]|(param|parameter|field|argument):? include\b|\binclude:": ("include",),
    r"prompt_cache_key": ("prompt_cache_key",),
    r"breakpoint": ("prompt_cache_breakpoint",),
    r"\bphase\b": ("phase",),
}


def build_request(effect: CallModel, refused: frozenset[str]) -> Request:
    wants_breakpoints = bool(_TAKES_BREAKPOINTS.search(effect.model)) and "prompt_cache_breakpoint" not in refused
    messages = with_breakpoints(effect.messages, wants_breakpoints)
    body: Json = {
        "model": effect.model,
        "input": [item for message, breakpoint in messages for item in _items(message, breakpoint, refused)],
        "max_output_tokens": max(effect.max_output, _MIN_OUTPUT),
        "stream": True,
        "store": False,
    }
    if effect.tools:
        body["tools"] = list(map(_tool, effect.tools))
    if effect.effort and "effort" not in refused:
        body["reasoning"] = {"effort": effect.effort}
    if "include" not in refused:
        body["include"] = ["reasoning.encrypted_content"]
    if "prompt_cache_key" not in refused:
        body["prompt_cache_key"] = _cache_key(effect)
    return Request(body)


def _cache_key(effect: CallModel) -> str:
    """The same for all requests that begin alike, so that they are routed to the same cache."""
    shared = [message.content[: message.shared_chars] for message in effect.messages[:1]]
    return "plait-" + digest("\n".join([effect.model, *(tool.name for tool in effect.tools), *shared]))


def _items(message: ChatMessage, breakpoint: int, refused: frozenset[str]) -> Iterator[Json]:
    if message.role == "assistant":
        yield from (_output_item(block, refused) for block in blocks.from_message(message))
    elif message.role == "tool":
        images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
        output = [{"type": "input_text", "text": message.content}, *images] if images else message.content
        yield {"type": "function_call_output", "call_id": legal_id(message.call_id), "output": output}
    else:
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        content = text_parts(message.content, breakpoint, "input_text", mark) if breakpoint else message.content
        yield {"type": "message", "role": message.role, "content": content}


def _output_item(block: blocks.Block, refused: frozenset[str]) -> Json:
    if isinstance(block, blocks.TextBlock):
        phase = {"phase": block.phase} if block.phase and "phase" not in refused else {}
        return {"type": "message", "role": "assistant", "content": block.text, **phase}
    if isinstance(block, ToolCall):
        return {
            "type": "function_call",
            "call_id": legal_id(block.id),
            "name": block.name,
            "arguments": block.arguments,
        }
    return block


def _tool(tool: ToolSpec) -> Json:
    # Strict is the default here, and would make every optional argument required.
    named = {"type": "function", "name": tool.name, "description": tool.description}
    return named | {"parameters": lenient_json.decode(tool.parameters), "strict": False}
