"""Assembles a reply from the events of a response."""

from collections.abc import Callable
from typing import Any

from plait.adapters.models import blocks, failures
from plait.adapters.models.lenient_json import Json, as_text, count, field, objects, string
from plait.adapters.models.reply import FILTERED, Reply, usage_of
from plait_protocol.values import ChatMessage, ToolCall


class ResponsesReply(Reply):
    """Deltas are only shown. The reply is made of whole items, since only those hold all of the encrypted reasoning."""

    def __init__(self, max_output: int, on_text: Callable[[str], None]) -> None:
        super().__init__(max_output, on_text)
        self._items: list[Json] = []

    def _message(self) -> ChatMessage:
        found = [block for item in self._items if (block := _block(item)) is not None]
        if not any(isinstance(block, blocks.TextBlock) and block.text for block in found):
            # Ollama ends no item for the text that comes before a call.
            first_call = next((at for at, block in enumerate(found) if isinstance(block, ToolCall)), len(found))
            found.insert(first_call, blocks.TextBlock("".join(self._text)))
        return blocks.to_message(found)

    def _is_whole_without_stop_reason(self, message: ChatMessage) -> bool:
        return False  # a call that was cut leaves no item, so the items cannot tell

    def _is_truncated(self, message: ChatMessage) -> bool:
        # Ollama says "completed" even where the limit cut the text.
        used_it_all = self._usage is not None and self._usage.completion == self._max_output
        return super()._is_truncated(message) or (used_it_all and not message.calls)

    def _take(self, chunk: Any) -> None:
        match string(chunk, "type"):
            case "response.output_text.delta":
                self.has_output = True
                self._show(string(chunk, "delta"))
            case "response.output_item.added":
                self.has_output = True
                if field(chunk, "item", "type") == "message":
                    self._start_text_block()
            case "response.output_item.done":
                self._items += objects([chunk.get("item")])
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._end(chunk.get("response"), kind.removeprefix("response."))
            case "" if field(chunk, "object") == "response":  # the answer was not streamed
                self._end(chunk, string(chunk, "status"))

    def _end(self, response: Any, status: str) -> None:
        self._ended = True
        self._items = max(self._items, objects(field(response, "output")), key=len)
        self._refusal = "".join(
            string(part, "refusal") for item in self._items for part in objects(item.get("content"))
        )
        usage, details = field(response, "usage"), field(response, "usage", "input_tokens_details")
        cached, written = count(details, "cached_tokens"), count(details, "cache_write_tokens")
        self._usage = usage_of(count(usage, "input_tokens"), count(usage, "output_tokens"), cached, written)
        status, reason = string(response, "status") or status, string(response, "incomplete_details", "reason")
        if status == "failed":
            self.error = failures.read_event(field(response, "error") or "the response failed")
        elif status == "completed":
            self._stop_reason = status
        elif reason.lower().startswith(("max_output_tokens", "max_tokens", *FILTERED)):
            self._stop_reason = reason.lower()
        else:
            self._stop_reason = "max_output_tokens" if self._is_at_limit() else "incomplete"


def _block(item: Json) -> blocks.Block | None:
    match item.get("type"):
        case "message":
            parts = [string(part, "text") for part in objects(item.get("content"))]
            return blocks.TextBlock(string(item, "content") or "".join(parts), string(item, "phase"))
        case "function_call":
            return ToolCall(string(item, "call_id"), string(item, "name"), as_text(item.get("arguments") or ""))
        case "reasoning" if item.get("status") in (None, "completed"):
            fields = {name: value for name, value in item.items() if name != "status" and value is not None}
            if item.get("encrypted_content"):
                fields.pop("id", None)  # it refers to a stored item, and Azure looks for that
                return fields
            return fields if item.get("content") else None  # open models reason in plain text
    return None
