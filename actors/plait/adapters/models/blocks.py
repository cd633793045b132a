"""Stores a reply's reasoning with the order of its text and calls, and gives all three back in that order.

`ChatMessage.blocks` holds the reasoning, and only a placeholder for each text and call. The text and calls are
in the message's own fields, where the core may change or drop a call.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from plait.adapters.models import lenient_json
from plait.adapters.models.lenient_json import Json
from plait.core.text import valid_unicode
from plait_protocol.values import ChatMessage, ToolCall

TEXT_SEPARATOR = "\n\n"
_PLACE = "plait_place"


@dataclass(frozen=True)
class TextBlock:
    text: str
    phase: str = ""


Block = TextBlock | ToolCall | Json  # a JSON object is reasoning, as its API encodes it


def to_message(blocks: Sequence[Block]) -> ChatMessage:
    blocks = _without_trailing_reasoning([block for block in blocks if not isinstance(block, TextBlock) or block.text])
    content, calls, stored = "", list[ToolCall](), list[Json]()
    for block in blocks:
        if isinstance(block, TextBlock):
            start = len(content) + len(TEXT_SEPARATOR) if content else 0
            content += (TEXT_SEPARATOR if content else "") + valid_unicode(block.text)
            stored.append({_PLACE: "text", "start": start, "end": len(content), "phase": block.phase})
        elif isinstance(block, ToolCall):
            calls.append(ToolCall(valid_unicode(block.id), valid_unicode(block.name), valid_unicode(block.arguments)))
            stored.append({_PLACE: "call"})
        else:
            stored.append(block)
    is_plain = all(_PLACE in block and not block.get("phase") for block in stored)
    encoded = () if is_plain else tuple(map(lenient_json.as_text, stored))
    return ChatMessage("assistant", content, tuple(calls), blocks=encoded)


def from_message(message: ChatMessage) -> list[Block]:
    """With no stored places, as in a message from another API, the text comes before the calls."""
    stored: list[Json] = list(map(lenient_json.decode, message.blocks))
    ends = [block["end"] for block in stored if block.get(_PLACE) == "text"]
    text_is_placed = ends[-1:] == [len(message.content)]
    unplaced = [] if text_is_placed else [TextBlock(message.content)]
    blocks, calls = list[Block](), list(message.calls)
    for block in stored:
        if _PLACE not in block:
            blocks.append(block)
            continue
        blocks += unplaced
        unplaced = []
        if block[_PLACE] == "call" and calls:
            blocks.append(calls.pop(0))
        elif block[_PLACE] == "text" and text_is_placed:
            blocks.append(TextBlock(message.content[block["start"] : block["end"]], block["phase"]))
    blocks += [*unplaced, *calls]
    return _without_trailing_reasoning(
        [block for block in blocks if not isinstance(block, TextBlock) or block.text.strip()]
    )


def is_reasoning(stored: str) -> bool:
    return _PLACE not in lenient_json.decode(stored)


def _without_trailing_reasoning(blocks: list[Block]) -> list[Block]:
    """Reasoning that led to nothing was cut short, or has lost its calls. Both APIs refuse to take it back."""
    while blocks and isinstance(blocks[-1], dict):
        blocks.pop()
    return blocks
