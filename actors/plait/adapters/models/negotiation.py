"""Learns from a server's errors what a model does not take, and leaves that out of later requests.

Compatible servers refuse different optional parts of a request, and say so only in the words of an error. `learn` turns
such an error into `Restrictions`, and the call fails as "renegotiated", so that the core reserves tokens and calls
again. A restriction counts only if it changes the request, and restrictions only grow, so the tries come to an end.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from msgspec import structs

from plait.adapters.models import blocks, output_limit
from plait.adapters.models.failures import ServerError, is_too_long
from plait.adapters.models.request import Request
from plait.core.effects import CallModel
from plait_protocol.values import ChatMessage

# An API's optional parts, by a pattern for the errors that refuse them. Each try drops one more of a pattern's parts.
Fallbacks = Mapping[str, tuple[str, ...]]

UNSUPPORTED = (
    r"unsupported|not supported|not support\b|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)"
    r"|extra[_ ](forbidden|inputs|fields)|additional propert"
)
_WEB_PAGE = re.compile(r"<(!doctype|html)")
_REQUEST_AT_FAULT = re.compile(rf"{UNSUPPORTED}|image input|(process|decode) image")
_STALE_REASONING = re.compile(
    r"(invalid|corrupted)\W+(thought.)?signature|signature\W+(is )?(invalid|not valid|field required)"
    r"|invalid_encrypted_content|could not be (verified|decrypted)|item with id|required following item"
    r"|thinking. blocks? .{0,60}cannot be modified|invalid .data. in .redacted_thinking"
)
_BAD_IMAGE = re.compile(
    r"(process|decode) (the )?image|image (exceeds|dimensions|does not match)|invalid[_ ](base64[_ ])?image\b"
    r"|image_(parse|too|file)|valid image|unsupported image|image.source"
)
_NO_IMAGES = r"image|\bvision|multi-?modal|content.? must be a string|role 'user' after role 'tool'"

_IMAGE_NOTE = "[The image is left out: this model could not take it.]"
_EMPTY_RESULT = "(no output)"


@dataclass(frozen=True)
class Restrictions:
    """What one model is known not to take."""

    parts: frozenset[str] = frozenset()
    # The hashes of the reasoning and images that the model rejected. Other reasoning and images are still sent.
    content: frozenset[int] = frozenset()
    max_output: int | None = None
    room: Mapping[int, int] = field(default_factory=dict)  # what the window leaves, by the hash of one prompt

    def __or__(self, other: "Restrictions") -> "Restrictions":
        max_output = min(filter(None, (self.max_output, other.max_output)), default=None)
        room = {prompt: min(left, self.room.get(prompt, left)) for prompt, left in other.room.items()}
        return Restrictions(self.parts | other.parts, self.content | other.content, max_output, {**self.room, **room})

    def room_for(self, effect: CallModel) -> int | None:
        return self.room.get(hash(effect.messages)) if self.room else None

    def without_room_for(self, effect: CallModel) -> "Restrictions":
        answered = hash(effect.messages)
        return replace(self, room={prompt: left for prompt, left in self.room.items() if prompt != answered})

    def output_limit(self, effect: CallModel) -> int:
        limits = effect.max_output, self.max_output, self.room_for(effect)
        return min(limit for limit in limits if limit is not None)

    def applied(self, effect: CallModel) -> CallModel:
        """The call as it can be sent. No server is sent an empty turn or an empty result, since many refuse them."""
        kept = (m for m in effect.messages if m.role != "assistant" or m.calls or m.content.strip())
        return structs.replace(effect, max_output=self.output_limit(effect), messages=tuple(map(self._message, kept)))

    def _message(self, message: ChatMessage) -> ChatMessage:
        if message.role == "assistant" and self.content:
            calls = tuple(structs.replace(call, extra=self._unless_rejected(call.extra)) for call in message.calls)
            stored = tuple(filter(self._unless_rejected, message.blocks))
            return structs.replace(message, calls=calls, blocks=stored, extra=self._unless_rejected(message.extra))
        if message.role != "tool" or (message.content.strip() and not message.images):
            return message
        images = tuple(i for i in message.images if "images" not in self.parts and self._unless_rejected(i.data))
        content = f"{message.content}\n{_IMAGE_NOTE}" if images != message.images else message.content
        return structs.replace(message, content=content if content.strip() else _EMPTY_RESULT, images=images)

    def _unless_rejected(self, text: str) -> str:
        return "" if hash(text) in self.content else text


def learn(
    error: ServerError,
    effect: CallModel,
    known: Restrictions,
    fallbacks: Fallbacks,
    build_request: Callable[[Restrictions], Request],
) -> Restrictions | None:
    """What an error teaches about the request that was built with `known`. None if the request would not change."""
    if _WEB_PAGE.search(error.words) or (error.status >= 500 and not _REQUEST_AT_FAULT.search(error.words)):
        return None  # an outage, whatever words it happens to use
    # The model's name may hold "thinking" or "vision".
    words = re.sub(rf"(?<![\w-]){re.escape(effect.model.lower())}(?![\w-])", "", error.words)
    sent, learned = build_request(known), Restrictions()
    for alternatives in _candidates(words, effect, known, fallbacks):
        learned |= next((more for more in alternatives if build_request(known | more) != sent), Restrictions())
    return learned if build_request(known | learned) != sent else None


def _candidates(
    words: str, effect: CallModel, known: Restrictions, fallbacks: Fallbacks
) -> Iterator[list[Restrictions]]:
    if _STALE_REASONING.search(words):  # such an error also names the options for thinking, which are not at fault
        yield [Restrictions(content=frozenset(map(hash, _reasoning(effect))))]
    elif room := output_limit.room_in_window(words, known.output_limit(effect)):
        yield [Restrictions(room={hash(effect.messages): room})]
    elif maximum := output_limit.model_maximum(words):
        yield [Restrictions(max_output=maximum)]
    elif _BAD_IMAGE.search(words):
        yield [Restrictions(content=frozenset(hash(image.data) for m in effect.messages for image in m.images))]
    elif not is_too_long(words):  # such an error may list images or reasoning among what it counted
        for pattern, parts in {**fallbacks, _NO_IMAGES: ("images",)}.items():
            if re.search(pattern, words):
                yield [Restrictions(frozenset({part})) for part in parts]


def _reasoning(effect: CallModel) -> Iterator[str]:
    for message in effect.messages:
        yield from filter(blocks.is_reasoning, message.blocks)
        yield from filter(None, (message.extra, *(call.extra for call in message.calls)))
