"""Which requests are model calls, and where each API has its output limit and its usage."""

import re
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from plait.adapters.models import output_limit
from plait.adapters.models.chat.reply import ChatReply
from plait.adapters.models.endpoints import api_at
from plait.adapters.models.lenient_json import Json, count, field, objects, string
from plait.adapters.models.messages.reply import MessagesReply
from plait.adapters.models.negotiation import UNSUPPORTED, Restrictions
from plait.adapters.models.reply import Reply, usage_of
from plait.adapters.models.responses.reply import ResponsesReply
from plait_protocol.values import Api, ChatMessage

_LEAST_THINKING = 1024  # tokens; Anthropic needs a thinking budget of at least this, and below the output limit
# Requests that cost nothing. Any other is refused unless it is a model call: it could spend what nobody reserved, as a
# batch does, or read the account's files.
_FREE = re.compile(r"(GET|HEAD) .*/models(/[^:]*)?|POST .*(/count_tokens|/input_tokens|:countTokens|/v1internal:\w+)")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")


class GeminiReply(Reply):
    """Reads only the usage and the end of a Gemini reply. With a Google login, each chunk is inside `response`."""

    def _take(self, chunk: Any) -> None:
        for part in objects(chunk if isinstance(chunk, list) else [chunk]):
            part = part.get("response", part)
            self.has_output = True
            if any("finishReason" in each for each in objects(field(part, "candidates"))):
                self._stop_reason = "stop"
            if usage := field(part, "usageMetadata"):
                prompt = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
                output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
                self._usage = usage_of(prompt, output, count(usage, "cachedContentTokenCount"), 0)

    def _message(self) -> ChatMessage:
        return ChatMessage("assistant")


class CompactionReply(ResponsesReply):
    def _take(self, chunk: Any) -> None:
        self._end(chunk, "completed")


@dataclass(frozen=True)
class Dialect:
    api: Api  # the closest API that the journal has a name for
    reply: type[Reply]
    limits: tuple[str, ...] = ()  # the names of the output limit's field, the most widely known first
    inside: tuple[str, ...] = ()  # the path to the object that holds the limit
    choices: str = ""  # the field in that object which asks for several replies, each up to the limit


_DIALECTS = {
    r"/chat/completions": Dialect("chat", ChatReply, ("max_tokens", "max_completion_tokens"), choices="n"),
    r"/responses": Dialect("responses", ResponsesReply, ("max_output_tokens",)),
    r"/responses/compact": Dialect("responses", CompactionReply),
    r"/messages": Dialect("messages", MessagesReply, ("max_tokens",)),
    r"/v1internal:(streamG|g)enerateContent": Dialect(
        "chat", GeminiReply, ("maxOutputTokens",), ("request", "generationConfig"), "candidateCount"
    ),
    r":(streamG|g)enerateContent": Dialect(
        "chat", GeminiReply, ("maxOutputTokens",), ("generationConfig",), "candidateCount"
    ),
}


def dialect_of(method: str, path: str) -> Dialect | None:
    if method != "POST":
        return None
    return next((dialect for end, dialect in _DIALECTS.items() if re.search(f"{end}/?$", path)), None)


def is_free(method: str, path: str) -> bool:
    return bool(_FREE.fullmatch(f"{method} {path}"))


@dataclass(frozen=True)
class ModelRequest:
    dialect: Dialect
    address: str
    path: str
    body: Json

    @property
    def model(self) -> str:
        named = _MODEL_IN_PATH.search(self.path)
        return string(self.body, "model") or (named[1] if named else "")

    @property
    def streams(self) -> bool:
        return self.body.get("stream") is True or ":stream" in self.path

    def max_output(self, default: int) -> int:
        """The most output tokens that the request asks for, over all its replies together."""
        return max(self._own_limits.values(), default=default) * self._choices

    def limited(self, max_output: int, known: Restrictions) -> Json:
        """A copy of the body with its output capped at `max_output`, and with a request for usage where needed."""
        body, limit = deepcopy(self.body), max(max_output // self._choices, 1)
        section = body
        for name in self.dialect.inside:
            section[name] = section[name] if isinstance(section.get(name), dict) else {}
            section = section[name]
        section |= {name: min(own, limit) for name, own in self._own_limits.items()}
        if name := self._added_limit(known):
            section[name] = min(limit, known.max_output or limit)
        if limit < self._own_limits.get("max_tokens", 0) and count(body, "thinking", "budget_tokens") >= limit:
            thinking = body["thinking"] | {"budget_tokens": max(limit // 2, _LEAST_THINKING)}
            body["thinking"] = thinking if limit > _LEAST_THINKING else {"type": "disabled"}
        if self._adds_request_for_usage(known):
            options = body.get("stream_options")
            body["stream_options"] = (options if isinstance(options, dict) else {}) | {"include_usage": True}
        return body

    def learn(self, words: str, max_output: int, known: Restrictions) -> Restrictions | None:
        """The restrictions to retry with. None unless the error's `words` blame a field that the gateway added."""
        if self._adds_request_for_usage(known) and re.search("stream_options|include_usage", words):
            return known | Restrictions(frozenset({"stream_options"}))
        if not (name := self._added_limit(known)):
            return None
        sent = min(max_output, known.max_output or max_output)
        if (most := output_limit.model_maximum(words) or output_limit.room_in_window(words, sent)) and most < sent:
            return known | Restrictions(max_output=most)
        if name.lower() in words and re.search(UNSUPPORTED, words):
            return known | Restrictions(frozenset({name}))
        return None

    @property
    def _own_limits(self) -> dict[str, int]:
        return {name: own for name in self.dialect.limits if (own := count(self.body, *self.dialect.inside, name))}

    @property
    def _choices(self) -> int:
        return count(self.body, *self.dialect.inside, self.dialect.choices) or 1

    def _added_limit(self, known: Restrictions) -> str:
        """The field in which the gateway sets an output limit. Empty if the agent has set its own."""
        if self._own_limits:
            return ""
        is_openai = api_at(self.address) == "responses"  # OpenAI's newer models know only the newer name
        names = reversed(self.dialect.limits) if is_openai else self.dialect.limits
        return next((name for name in names if name not in known.parts), "")

    def _adds_request_for_usage(self, known: Restrictions) -> bool:
        is_asked = field(self.body, "stream_options", "include_usage") or "stream_options" in known.parts
        return self.dialect.reply is ChatReply and self.streams and not is_asked
