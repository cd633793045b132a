"""Notices a server that cuts a long prompt without a word, as Ollama does, and learns the window from its count.

The only sign is a count of prompt tokens that is too low. A tokenizer that suits the text gives that too, and so does a
server that counts only what it had not cached. So a low count is only *doubted*: the reply is dropped, and the call is
made again with a little padding at its very start, where no cache can hit. The second count then tells them apart:

- A server that cut tokens counts no more than before.
- One that dropped old messages counts less than its own earlier count, plus a token for each word added since.
- One that counts only uncached tokens counts far more than before, or next to nothing. It is never doubted again.
- Any other counts the padding too, and its reply is taken.
"""

import re
from typing import NamedTuple

from plait_protocol import events as e
from plait_protocol.settings import ModelProfile
from plait_protocol.values import ChatMessage

DOUBTED, CUT = "count_doubted", "prompt_cut"  # as a `ModelCallEnded.failure`
PADDING_BYTES = 600

_SMALLEST = 1024  # tokens. No window is smaller, so a lower count is not of a cut prompt.
_IMAGE_TOKENS = 6000


class Size(NamedTuple):
    bytes: int = 0
    words: int = 0
    droppable: int = 0  # tokens of reasoning and images, which a server may leave out of old turns

    def plus(self, *messages: ChatMessage) -> "Size":
        text = " ".join(part for m in messages for part in (m.content, *(call.arguments for call in m.calls)))
        droppable = sum(m.hidden_tokens + len(m.extra) // 2 + _IMAGE_TOKENS * len(m.images) for m in messages)
        return Size(
            self.bytes + len(text.encode()), self.words + len(re.findall(r"\w+", text)), self.droppable + droppable
        )


def padding(number: int) -> str:
    """Text that no earlier prompt began with, of at most `PADDING_BYTES`."""
    return f"[Ignore this line: {number} {' '.join(map(str, range(100, 220)))}]\n"


class Window:
    """A fold of what one agent's calls have shown of one model's window."""

    def __init__(self, model: str = "") -> None:
        self.learned: int | None = None
        self.doubted = 0  # the count that the next call must confirm
        self._model = model
        self._counts_in_part = False
        self._largest = 0  # of the counts of whole prompts
        self._whole: tuple[int, Size] | None = None  # a count of an earlier, whole prompt of this context
        self._last = Size()

    def size(self, model: ModelProfile) -> int:
        return min(model.context_window, self.of(model.name).learned or model.context_window)

    def of(self, model: str) -> "Window":
        """This fold, or a new one if it is about another model."""
        return self if model == self._model else Window(model)

    def forget_context(self) -> None:
        """The next prompt may lack something that the last one had."""
        self._whole, self.doubted = None, 0

    def verdict(self, count: int, size: Size, tool_bytes: int, *, alone: bool = False) -> str | None:
        """`DOUBTED` or `CUT`, or None if the reply to a prompt of this size and count can be taken.

        A prompt that stands `alone` is no continuation of the agent's context.
        """
        if count < _SMALLEST or self._counts_in_part:
            return None
        total, (earlier, then) = size.bytes + tool_bytes, (not alone and self._whole) or (0, Size())
        rate = earlier / (then.bytes + tool_bytes) if earlier else 1 / 4  # tokens for a byte
        lowest_rate = 0.7 * min(rate, 1 / 4)
        kept = 0.97 * (earlier - then.droppable)  # a gateway may switch between chat templates
        added = (size.bytes - then.bytes) * lowest_rate
        if self.doubted:
            lacks_messages = earlier and count < kept + min(added, size.words - then.words)
            return CUT if count < self.doubted + 10 or lacks_messages else None
        if count > total / 2:
            return None
        is_round = count % 1000 == 0 or any((count + near).bit_count() == 1 for near in range(-2, 2))
        if is_round:  # as a window is, so a small shortfall is enough
            return DOUBTED if count < 0.95 * total * rate else None
        if earlier and 0.9 < (size.bytes - self._last.bytes) * rate / count < 1.1:
            return None  # that is just the new part, which was not cached
        return DOUBTED if count < max(total * lowest_rate, kept + added) else None

    def apply(self, ended: e.ModelCallEnded, size: Size) -> None:
        """Folds a call that the server has counted. `size` is of the agent's context."""
        count, doubted, self.doubted = ended.usage.prompt, self.doubted, 0
        if ended.failure == DOUBTED:
            self.doubted = count
        elif ended.failure == CUT:
            self.learned = max(count, doubted, self._largest)
        elif doubted and not _SMALLEST <= count <= doubted + PADDING_BYTES:
            self._counts_in_part = True
        else:
            self._largest = max(self._largest, count)
            if self.learned and count > self.learned:  # the server had cut to less than its window, or has grown
                self.learned = None
            earlier, then = self._whole or (0, Size())
            # A count that has hardly grown is no proof, and small shortfalls must add up.
            if ended.role != "compress" and (doubted or count - earlier > (size.bytes - then.bytes) / 6 or not earlier):
                self._whole = count, size
            self._last = size
