"""Assembles a reply from the chunks of a chat completion."""

from collections.abc import Callable
from typing import Any

from plait.adapters.models import failures
from plait.adapters.models.chat.calls import Calls
from plait.adapters.models.chat.extras import Extras
from plait.adapters.models.lenient_json import Json, count, field, objects, string
from plait.adapters.models.reply import FILTERED, Reply, usage_of
from plait.core.text import valid_unicode
from plait_protocol.values import ChatMessage, Usage

_STANDARD = frozenset({"role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "index"})
_MALFORMED_CALL = "malformed_function_call"


class ChatReply(Reply):
    def __init__(self, max_output: int, on_text: Callable[[str], None]) -> None:
        super().__init__(max_output, on_text)
        self._calls = Calls()
        self._extras = Extras(_STANDARD)

    def _message(self) -> ChatMessage:
        text = valid_unicode("".join(self._text))
        return ChatMessage("assistant", text, self._calls.assembled(), extra=self._extras.as_json())

    def _take(self, chunk: Any) -> None:
        choices = field(chunk, "choices")
        choice = choices[0] if isinstance(choices, list) and choices else None
        if error := field(choice, "error") or field(chunk, "x_groq", "error"):
            self.error = failures.read_event(error)
            return
        if reported := field(chunk, "usage") or field(choice, "usage") or field(chunk, "x_groq", "usage"):
            self._usage = _usage(reported) or self._usage
        delta, reason = field(choice, "delta"), field(choice, "finish_reason")
        if delta is None and isinstance(message := field(choice, "message"), dict):  # the answer was not streamed
            calls = [call | {"index": index} for index, call in enumerate(objects(message.get("tool_calls")))]
            delta, reason = message | {"tool_calls": calls}, reason or "stop"
        if reason:
            # Gemini puts a prefix before this reason, and OpenRouter moves it to a field of its own.
            reason, native = str(reason).lower(), string(choice, "native_finish_reason").lower()
            if _MALFORMED_CALL in f"{reason} {native}":
                self._stop_reason = _MALFORMED_CALL
            else:
                self._stop_reason = native if native in FILTERED else reason
        if isinstance(delta, dict):
            self._take_delta(delta)

    def _take_delta(self, delta: Json) -> None:
        content, fragments = delta.get("content"), objects(delta.get("tool_calls"))
        self._show(_text(content))
        self._refusal += string(delta, "refusal")
        for fragment in fragments:
            self._calls.add(fragment)
        self.has_output |= self._extras.add(delta) or bool(content or fragments or self._refusal)


def _text(content: Any) -> str:
    """Mistral streams its thinking as content parts too."""
    if isinstance(content, str):
        return content
    return "".join(_text(part.get("text")) for part in objects(content) if part.get("type", "text") != "thinking")


def _usage(reported: Any) -> Usage | None:
    prompt, details = count(reported, "prompt_tokens"), field(reported, "prompt_tokens_details")
    # Gemini bills thinking, but shows it only in the total.
    completion = max(count(reported, "completion_tokens"), count(reported, "total_tokens") - prompt)
    cached = count(details, "cached_tokens") or count(reported, "prompt_cache_hit_tokens")
    written = count(details, "cache_write_tokens") or count(reported, "cache_creation_input_tokens")
    return usage_of(prompt, completion, cached, written)
