"""The base of each API's reply parser: it takes bytes, and gives a reply or a failure. The caller does the I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from plait.adapters.models import failures, lenient_json
from plait.adapters.models.blocks import TEXT_SEPARATOR
from plait.adapters.models.chunks import ChunkReader
from plait.adapters.models.failures import ServerError
from plait.core.effects import ModelFailed, ModelFailure, ModelReplied
from plait.core.text import valid_unicode
from plait_protocol.values import ChatMessage, Usage

# One table for all APIs, since gateways pass on the stop reason of whichever model they serve.
_OUT_OF_TOKENS = ("length", "max_tokens", "max_output_tokens", "model_length")
FILTERED = (
    *("content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
    *("safety", "recitation", "blocklist", "prohibited_content", "spii", "model_armor", "language"),
    *("image_safety", "image_recitation", "image_prohibited_content"),
)
_FAILED_STOPS: tuple[tuple[ModelFailure, str, tuple[str, ...]], ...] = (
    ("refusal", "the model declined", ("refusal",)),
    ("refusal", "the provider withheld the reply", FILTERED),
    ("context_overflow", "the reply filled the model's window", ("model_context_window_exceeded",)),
    (
        "malformed_call",
        "the model's tool call was unreadable",
        ("malformed_function_call", "schema_enforcement_failed"),
    ),
    ("cut", "the server stopped before the model had finished", ("pause_turn", "incomplete")),
    ("server_error", "the server broke off its reply", ("error", "abort", "other", "insufficient_system_resource")),
)


class Reply(ABC):
    """Each API's subclass reads that API's chunks in `_take`, and sets the fields of this class."""

    def __init__(self, max_output: int, on_text: Callable[[str], None]) -> None:
        self.error: ServerError | None = None  # sent in place of the reply, or in the middle of it
        self.has_output = False  # the model has begun to write, if only reasoning
        self._max_output = max_output
        self._on_text = on_text
        self._reader = ChunkReader()
        self._text: list[str] = []
        self._refusal = ""  # the reason that the model or the provider gave
        self._usage: Usage | None = None
        self._stop_reason = ""
        self._ended = False

    @abstractmethod
    def _take(self, chunk: Any) -> None: ...

    @abstractmethod
    def _message(self) -> ChatMessage: ...

    @property
    def is_over(self) -> bool:
        """Nothing that still comes can change the result."""
        return self._ended or self._reader.done or self.error is not None

    def feed(self, data: bytes) -> None:
        for chunk in self._reader.feed(data):
            self._read(chunk)

    def result(self, interruption: ModelFailed | None = None) -> ModelReplied | ModelFailed:
        """Ends the reply. An `interruption` counts only if it came before the model had finished."""
        for chunk in self._reader.finish():
            self._read(chunk)
        if self.error:
            failed = failures.from_stream(self.error, self.has_output)
            return replace(failed, usage=self._usage if self._ended else None)
        message = self._message()
        if not (self._stop_reason or self._is_whole_without_stop_reason(message)):
            return interruption or self._unfinished()
        if self._reader.garbled:
            return ModelFailed("cut", "a part of the reply could not be read")
        stop_reason = "refusal" if self._refusal else self._stop_reason
        for failure, meaning, stop_reasons in _FAILED_STOPS:
            if stop_reason.partition(":")[0].strip() in stop_reasons:  # Gemini writes `content_filter: RECITATION`
                return ModelFailed(failure, f"{meaning} ({self._refusal or stop_reason})", usage=self._usage)
        return ModelReplied(message, self._usage, self._is_truncated(message))

    def _read(self, chunk: Any) -> None:
        if self.error or self._ended:
            return
        is_error = "error" in (lenient_json.field(chunk, "object"), lenient_json.field(chunk, "type"))
        if error := lenient_json.field(chunk, "error") or (is_error and chunk):
            self.error = failures.read_event(error)
        else:
            self._take(chunk)

    def _show(self, text: str) -> None:
        if text:
            self._text.append(text)
            self._on_text(valid_unicode(text))

    def _start_text_block(self) -> None:
        if self._text:
            self._show(TEXT_SEPARATOR)

    def _is_whole_without_stop_reason(self, message: ChatMessage) -> bool:
        """Some servers say only that the stream is done."""
        return self._reader.done and self.has_output and (self._is_at_limit() or not _ends_within_a_call(message))

    def _is_at_limit(self) -> bool:
        return self._usage is not None and self._usage.completion >= self._max_output

    def _is_truncated(self, message: ChatMessage) -> bool:
        # Some servers report an ordinary end though the limit fell within a call, or within the reasoning.
        is_unfinished = _ends_within_a_call(message) or not (message.calls or (message.content and self._stop_reason))
        return self._stop_reason in _OUT_OF_TOKENS or (self._is_at_limit() and is_unfinished)

    def _unfinished(self) -> ModelFailed:
        if self._reader.plain.startswith(b"<"):
            return ModelFailed("bad_model", "the server answered with a web page")
        return ModelFailed("cut", "the reply ended before the model had finished")


def usage_of(prompt: int, completion: int, cached: int, cache_write: int) -> Usage | None:
    """`prompt` includes the tokens that were read from the cache and written to it."""
    cached = min(cached, prompt)
    return Usage(prompt, completion, cached, min(cache_write, prompt - cached)) if prompt or completion else None


def _ends_within_a_call(message: ChatMessage) -> bool:
    return any(lenient_json.as_object(call.arguments) is None for call in message.calls[-1:])
