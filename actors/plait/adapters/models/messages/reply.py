"""Assembles a reply from the events of a message."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from plait.adapters.models import blocks
from plait.adapters.models.lenient_json import Json, as_text, count, field, objects, string
from plait.adapters.models.reply import Reply, usage_of
from plait_protocol.values import ChatMessage, ToolCall

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_STREAMED_FIELDS = ("text", "partial_json", "thinking", "signature")


class _PartialBlock:
    def __init__(self, start: Json) -> None:
        self.start = start
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)

    def assembled(self) -> blocks.Block | None:
        block = self.start | {name: string(self.start, name) + "".join(more) for name, more in self.pieces.items()}
        match block.get("type"):
            case "text":
                return blocks.TextBlock(string(block, "text"))
            case "tool_use":
                arguments = string(block, "partial_json") or as_text(block.get("input") or {})
                return ToolCall(string(block, "id"), string(block, "name"), arguments)
            case "thinking" | "redacted_thinking":
                return block
        return None


class MessagesReply(Reply):
    def __init__(self, max_output: int, on_text: Callable[[str], None]) -> None:
        super().__init__(max_output, on_text)
        self._blocks: list[_PartialBlock] = []
        self._by_index: dict[int, _PartialBlock] = {}
        self._counts = dict.fromkeys(_COUNTS, 0)

    def _message(self) -> ChatMessage:
        return blocks.to_message([block for partial in self._blocks if (block := partial.assembled()) is not None])

    def _is_whole_without_stop_reason(self, message: ChatMessage) -> bool:
        return False  # the output is counted only beside the stop reason

    def _take(self, chunk: Any) -> None:
        match string(chunk, "type"):
            case "content_block_delta":
                self._take_delta(count(chunk, "index"), chunk.get("delta"))
            case "content_block_start" if isinstance(block := chunk.get("content_block"), dict):
                self._start_block(count(chunk, "index"), block)
            case "message_start":
                self._count(field(chunk, "message", "usage"))
            case "message_delta":
                self._stop(chunk.get("delta"), chunk.get("usage"))
            case "message_stop":
                self._ended = True
            case "message":  # the answer was not streamed
                for index, block in enumerate(objects(chunk.get("content"))):
                    self._start_block(index, block)
                self._stop(chunk, chunk.get("usage"))

    def _start_block(self, index: int, block: Json) -> None:
        self.has_output = True
        self._by_index[index] = partial = _PartialBlock(block)
        self._blocks.append(partial)
        if block.get("type") == "text":
            self._start_text_block()
            self._show(string(block, "text"))

    def _take_delta(self, index: int, delta: Any) -> None:
        if index not in self._by_index:
            self._start_block(index, {"type": "text"})
        for name in _STREAMED_FIELDS:
            if piece := string(delta, name):
                self._by_index[index].pieces[name].append(piece)
        self._show(string(delta, "text"))

    def _stop(self, ending: Any, usage: Any) -> None:
        self._count(usage)
        self._stop_reason = string(ending, "stop_reason") or self._stop_reason
        if self._stop_reason == "refusal":
            self._refusal = string(ending, "stop_details", "explanation") or string(ending, "stop_details", "category")

    def _count(self, usage: Any) -> None:
        """Counts are cumulative, so the last one wins. Ollama's first is only a guess."""
        self._counts = {name: count(usage, name) or last for name, last in self._counts.items()}
        uncached, output, cached, written = self._counts.values()
        self._usage = usage_of(uncached + cached + written, output, cached, written)
