"""An agent's messages, what they can cost at most, and how they are compressed."""

from functools import lru_cache
from typing import Literal

from plait_protocol.events import ContextCompressed
from plait_protocol.values import ChatMessage, ToolSpec

OPENING = 2  # the system prompt and the task always stay
PRUNED = "[This output was removed to save room. Repeat the call if you need it.]"
CUT = "[Earlier turns were removed to save room. Look at the files to see what is done.]"
SUMMARISER = (
    "Below is the earlier part of a coding agent's work. Summarise it so that the agent can go on without it: what it "
    "learned, which files it changed and how, what failed, and what is left. Keep names and paths exact. Be brief."
)

_SHORTEST_CLIP = 400  # characters
_MESSAGE_MARGIN, _PROMPT_MARGIN = 16, 256  # tokens that a chat template may add

Method = Literal["pruned", "summarised", "cut", "clipped"]


def clip(text: str, limit: int) -> str:
    """`text`, cut in the middle to about `limit` characters."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


def weight(*messages: ChatMessage) -> int:
    """No tokenizer makes more tokens than this, since a token is at least a byte."""
    total = 0
    for message in messages:
        calls = "".join([call.id + call.name + call.arguments + call.extra for call in message.calls])
        text = message.content + message.call_id + message.extra + calls
        total += len(text.encode()) + _MESSAGE_MARGIN * (1 + len(message.calls))
    return total


def first_bound(*messages: ChatMessage) -> int:
    return weight(*messages) + _PROMPT_MARGIN


class Context:
    """Only ever appended to between compressions, so that a provider's prefix cache hits."""

    def __init__(self, system: str, task: str) -> None:
        self.messages = [ChatMessage("system", system), ChatMessage("user", task)]
        self.guidance: list[str] = []
        self._weight = weight(*self.messages)
        self._measured: tuple[int, int] | None = None  # the tokens last reported, and the weight that they were for
        self._pruned_upto = OPENING

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        self._weight += weight(message)

    def measure(self, prompt_tokens: int) -> None:
        self._measured = prompt_tokens, self._weight

    def bound(self, tools: tuple[ToolSpec, ...]) -> int:
        """The most tokens that the next prompt can be billed."""
        if self._measured:
            tokens, then = self._measured
            return tokens + self._weight - then + _MESSAGE_MARGIN
        return self._weight + _PROMPT_MARGIN + _tools_weight(tools)

    def estimate(self, tools: tuple[ToolSpec, ...]) -> int:
        """About how many tokens the next prompt is."""
        if self._measured:
            tokens, then = self._measured
            return max(tokens + (self._weight - then) // 3, self._weight // 5)  # a server may cut a prompt silently
        return self.bound(tools) // 3

    def compression(self, room: int) -> tuple[Method, int] | None:
        """The gentlest step that is left, and the index that it reaches. It never parts a call from its result."""
        turns = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        for upto in turns[-2:]:
            prunable = [message for message in self.messages[self._pruned_upto : upto] if message.role == "tool"]
            if weight(*prunable) - len(PRUNED) * len(prunable) > room // 2:  # frees a sixth of the room, or more
                return "pruned", upto
            if upto > turns[0]:
                return "summarised", upto
        if any(message.role == "tool" and len(message.content) > _SHORTEST_CLIP for message in self.messages):
            return "clipped", len(self.messages)
        return None

    def to_summarise(self, upto: int, room: int) -> tuple[ChatMessage, ...]:
        lines = []
        for message in self.messages[1:upto]:
            lines.append(f"{message.role}: {clip(message.content, 2000)}")
            lines += [f"call: {call.name} {clip(call.arguments, 500)}" for call in message.calls]
        return ChatMessage("system", SUMMARISER), ChatMessage("user", clip("\n".join(lines), room))

    def compress(self, event: ContextCompressed) -> None:
        opening, old, latest = self.messages[:OPENING], self.messages[OPENING : event.upto], self.messages[event.upto :]
        if event.method == "pruned":
            old = [_pruned(message) for message in old]
        elif event.method == "clipped":
            old, latest = [], [_halved(message) for message in old]
        else:
            recap = f"A summary of your earlier turns:\n{event.summary}" if event.method == "summarised" else CUT
            old = [ChatMessage("user", "\n\n".join([recap, *self.guidance]))]
        self.messages = opening + old + latest
        self._weight, self._measured, self._pruned_upto = weight(*self.messages), None, OPENING + len(old)


def _halved(message: ChatMessage) -> ChatMessage:
    if message.role == "tool" and len(message.content) > _SHORTEST_CLIP:
        return ChatMessage("tool", clip(message.content, len(message.content) // 2), call_id=message.call_id)
    return message


def _pruned(message: ChatMessage) -> ChatMessage:
    if message.role == "tool" and len(message.content) > len(PRUNED):
        return ChatMessage("tool", PRUNED, call_id=message.call_id)
    return message


@lru_cache(maxsize=64)
def _tools_weight(tools: tuple[ToolSpec, ...]) -> int:
    return sum(len((tool.name + tool.description + tool.parameters).encode()) + 4 * _MESSAGE_MARGIN for tool in tools)
