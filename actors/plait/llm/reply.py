"""Assembles a model's reply from the bytes of its response. Pure: the caller does the reading."""

from collections.abc import Callable
from typing import Any

from plait.llm import failures
from plait.llm.calls import Calls
from plait.llm.chunks import ChunkReader
from plait.llm.extras import Extras
from plait.llm.lenient_json import field, mended
from plait_protocol.effects import ModelFailed, ModelReplied
from plait_protocol.values import ChatMessage, Usage

_STANDARD = frozenset({"role", "content", "refusal", "tool_calls", "function_call", "annotations", "audio", "index"})
_OUT_OF_TOKENS = ("length", "max_tokens", "model_length")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


class Reply:
    def __init__(self, max_output: int, on_text: Callable[[str], None]) -> None:
        self._max_output = max_output
        self._on_text = on_text
        self._reader = ChunkReader()
        self._text: list[str] = []
        self._calls = Calls()
        self._extras = Extras(_STANDARD)
        self._usage: Usage | None = None
        self._finish_reason = ""
        self._failure: ModelFailed | None = None

    @property
    def is_over(self) -> bool:
        """Nothing that still comes can change the result."""
        return self._reader.done or self._failure is not None

    def feed(self, data: bytes) -> bool:
        """Says whether the model made progress, as opposed to the server keeping the line alive."""
        progress = False
        for chunk in self._reader.feed(data):
            progress |= self._take(chunk)
        return progress

    def result(self, interruption: ModelFailed | None = None) -> ModelReplied | ModelFailed:
        """Ends the reply. An `interruption` counts only if it came before the model had finished."""
        for chunk in self._reader.finish():
            self._take(chunk)
        if self._failure:
            return self._failure
        if not self._finish_reason:
            return interruption or self._unfinished()
        if self._reader.garbled:
            return ModelFailed("cut", "a part of the reply could not be read")
        if self._finish_reason in _BROKEN_OFF:
            return ModelFailed("server_error", f"the server broke off its reply ({self._finish_reason})")
        text, calls = mended("".join(self._text)), self._calls.assembled()
        if self._finish_reason == "content_filter" and not (text or calls):
            return ModelFailed("refused", "the provider's content filter withheld the reply")
        message = ChatMessage("assistant", text, calls, extra=self._extras.as_json())
        return ModelReplied(message, self._usage, self._is_truncated())

    def _unfinished(self) -> ModelFailed:
        if self._reader.plain.startswith(b"<"):
            return ModelFailed(
                "refused", "the server answered with a web page (check base-url; it usually ends in /v1)"
            )
        return ModelFailed("cut", "the reply ended before the model had finished")

    def _is_truncated(self) -> bool:
        # Some servers say "tool_calls" though the limit fell in the middle of one.
        at_limit = self._usage is not None and self._usage.completion >= self._max_output
        return self._finish_reason in _OUT_OF_TOKENS or (at_limit and self._calls.stop_short)

    def _take(self, chunk: Any) -> bool:
        choices = field(chunk, "choices")
        choice = choices[0] if isinstance(choices, list) and choices else None
        if error := field(chunk, "error") or field(choice, "error") or (field(chunk, "object") == "error" and chunk):
            self._failure = self._failure or failures.from_stream(error)
            return False
        self._usage = _usage(field(chunk, "usage") or field(choice, "usage")) or self._usage
        delta, reason = field(choice, "delta"), field(choice, "finish_reason")
        if delta is None and isinstance(message := field(choice, "message"), dict):  # the answer was not streamed
            calls = [call | {"index": index} for index, call in enumerate(_objects(message.get("tool_calls")))]
            delta, reason = message | {"tool_calls": calls}, reason or "stop"
        if reason:
            self._finish_reason = str(reason).lower()
        return isinstance(delta, dict) and self._take_delta(delta)

    def _take_delta(self, delta: dict[str, Any]) -> bool:
        if text := _text(delta.get("content") or delta.get("refusal")):
            self._text.append(text)
            self._on_text(mended(text))
        fragments = _objects(delta.get("tool_calls"))
        for fragment in fragments:
            self._calls.add(fragment)
        return self._extras.add(delta) or bool(text or fragments)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(_text(part.get("text")) for part in _objects(content))


def _usage(reported: Any) -> Usage | None:
    if not reported:
        return None

    def count(*path: str) -> int:
        value = field(reported, *path)
        return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0

    prompt = count("prompt_tokens")
    # Gemini bills thinking, but shows it only in the total.
    completion = max(count("completion_tokens"), count("total_tokens") - prompt)
    cached = count("prompt_tokens_details", "cached_tokens") or count("prompt_cache_hit_tokens")
    return Usage(prompt, completion, min(cached, prompt)) if prompt or completion else None
