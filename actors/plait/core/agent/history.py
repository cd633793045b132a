"""An agent's messages, the most that they can cost, and how they are compressed.

The budget is reserved before each call, but Plait has no tokenizer. So a history keeps two figures. `bound` is what is
reserved, and must never be below the bill: it is the provider's last count, plus a token for each byte added since.
`estimate` is a realistic guess, which decides when to compress.

Between compressions, messages are only appended, so that the provider's prefix cache hits. A compression keeps the
system prompt and the task, and never separates a tool call from its result, because providers refuse such a prompt.
"""

from functools import lru_cache
from typing import Literal

from msgspec.structs import replace

from plait.core.agent.window import Size
from plait.core.text import clip
from plait_protocol.events import ContextCompressed
from plait_protocol.values import Api, ChatMessage, ToolSpec

OPENING = 2  # the system prompt and the task always stay
PRUNED = "[This output was removed to save room. Repeat the call if you need it.]"
REMOVED = "[Earlier turns were removed to save room. Look at the files to see what is done.]"
SUMMARISER = (
    "Below is the earlier part of a coding agent's work. Summarise it so that the agent can go on without it: what it "
    "learned, which files it changed and how, what failed, and what is left. Keep names and paths exact. Be brief."
)

_SHORTEST_CLIP = 400  # characters
_MESSAGE_MARGIN, _PROMPT_MARGIN = 16, 256  # tokens that a chat template may add
_IMAGE_WEIGHT, _IMAGE_BOUND = 6_000, 50_000  # an image's weight, and the most tokens that it can be billed

Method = Literal["pruned", "summarised", "cut", "clipped"]


def weight(*messages: ChatMessage) -> int:
    """The messages' size in bytes, with margins. A token is at least a byte, so this bounds their text's tokens."""
    total = 0
    for message in messages:
        calls = "".join([call.id + call.name + call.arguments + call.extra for call in message.calls])
        text = message.content + message.call_id + message.extra + calls
        total += len(text.encode()) + _MESSAGE_MARGIN * (1 + len(message.calls))
        total += max(message.hidden_tokens, sum(map(len, message.blocks))) + _IMAGE_WEIGHT * len(message.images)
    return total


def first_bound(*messages: ChatMessage) -> int:
    """The most tokens that a prompt of these text messages can be billed, with no earlier count to go by."""
    return weight(*messages) + _PROMPT_MARGIN


class History:
    def __init__(self, *opening: ChatMessage) -> None:
        self.messages = list(opening)
        self.pinned: list[str] = []  # the user's messages and folders' instructions, which survive a summary
        self._weight, self.size = weight(*self.messages), Size().plus(*self.messages)
        self._measured: tuple[int, int] | None = None  # the tokens last reported, and the weight that they were for
        self._new_images = 0  # images added since that count
        self.tools_counted = True  # false after a restart, which may have changed the tools since the last count
        self._pruned_upto = OPENING

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        self._weight, self.size = self._weight + weight(message), self.size.plus(message)
        self._new_images += len(message.images)

    def measure(self, prompt_tokens: int) -> None:
        """Records the provider's count. One below the last count is ignored, since the context has only grown."""
        if prompt_tokens and prompt_tokens >= (self._measured[0] if self._measured else 0):
            self._measured, self._new_images = (prompt_tokens, self._weight), 0
            self.tools_counted = True

    def forget_measure(self) -> None:
        self._measured = None

    def for_model(self, api: Api, model: str) -> tuple[ChatMessage, ...]:
        """The messages to send to `model`, without other models' reasoning and without empty replies."""
        return tuple(
            message
            if message.api is None or (message.api, message.model) == (api, model)
            else _without_reasoning(message)
            for message in self.messages
            if message.role != "assistant" or message.calls or message.content.strip()
        )

    def bound(self, tools: tuple[ToolSpec, ...], *, trust_count: bool) -> int:
        """The most tokens that the next prompt can be billed. Pass `trust_count` if the last count is this model's."""
        if self._measured and trust_count:
            tokens, then = self._measured
            uncounted = _IMAGE_BOUND * self._new_images + (0 if self.tools_counted else tools_weight(tools))
            return tokens + self._weight - then + _MESSAGE_MARGIN + uncounted
        images = sum(len(message.images) for message in self.messages)
        return self._weight + _PROMPT_MARGIN + tools_weight(tools) + _IMAGE_BOUND * images

    def estimate(self, tools: tuple[ToolSpec, ...]) -> int:
        """About how many tokens the next prompt is."""
        if self._measured:
            tokens, then = self._measured
            return max(tokens + (self._weight - then) // 3, self._weight // 5)  # a server may cut a prompt silently
        return (self._weight + _PROMPT_MARGIN + tools_weight(tools)) // 3

    def compression(self, room: int) -> tuple[Method, int] | None:
        """The gentlest compression that is still possible, and the index of the first message that it leaves alone."""
        turns = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        for upto in turns[-2:]:
            prunable = [message for message in self.messages[self._pruned_upto : upto] if message.role == "tool"]
            if weight(*prunable) - len(PRUNED) * len(prunable) > room // 2:  # frees a sixth of the room, or more
                return "pruned", upto
            if upto > turns[0]:
                return "summarised", upto
        if any(map(_can_be_clipped, self.messages)):
            return "clipped", len(self.messages)
        return None

    def last_steps(self) -> str:
        return clip(_transcript(self.messages[OPENING:][-8:], 1000), 6000)

    def to_summarise(self, upto: int, room: int) -> tuple[ChatMessage, ...]:
        return ChatMessage("system", SUMMARISER), ChatMessage(
            "user", clip(_transcript(self.messages[1:upto], 2000), room)
        )

    def compress(self, event: ContextCompressed) -> None:
        opening, old, latest = self.messages[:OPENING], self.messages[OPENING : event.upto], self.messages[event.upto :]
        if event.method == "pruned":
            old = [_pruned(message) for message in old]
        elif event.method == "clipped":
            old, latest = [], [_halved(message) for message in old]
        else:
            recap = f"A summary of your earlier turns:\n{event.summary}" if event.method == "summarised" else REMOVED
            old = [ChatMessage("user", "\n\n".join([recap, *self.pinned]))]
        self.messages = opening + old + latest
        self._weight, self._pruned_upto = weight(*self.messages), OPENING + len(old)
        self.size = Size().plus(*self.messages)
        self.forget_measure()


def _without_reasoning(reply: ChatMessage) -> ChatMessage:
    return ChatMessage("assistant", reply.content, tuple(replace(call, extra="") for call in reply.calls))


def _can_be_clipped(message: ChatMessage) -> bool:
    return message.role == "tool" and (len(message.content) > _SHORTEST_CLIP or bool(message.images))


def _halved(message: ChatMessage) -> ChatMessage:
    if _can_be_clipped(message):
        content = PRUNED if message.images else clip(message.content, len(message.content) // 2)
        return replace(message, content=content, images=())
    return message


def _pruned(message: ChatMessage) -> ChatMessage:
    if message.role == "tool" and (len(message.content) > len(PRUNED) or message.images):
        return replace(message, content=PRUNED, images=())
    return message


@lru_cache(maxsize=64)
def tools_weight(tools: tuple[ToolSpec, ...]) -> int:
    return sum(len((tool.name + tool.description + tool.parameters).encode()) + 4 * _MESSAGE_MARGIN for tool in tools)


def _transcript(messages: list[ChatMessage], width: int) -> str:
    lines = []
    for message in messages:
        lines.append(f"{message.role}: {clip(message.content, width)}")
        lines += [f"call: {call.name} {clip(call.arguments, 500)}" for call in message.calls]
    return "\n".join(lines)
