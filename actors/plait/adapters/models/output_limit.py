"""Reads from a server's error how much output it would allow."""

import re

_MIN_USEFUL_OUTPUT = 1024  # with less room than this in the window, the prompt has to shrink instead

_NAMES_LIMIT = re.compile(r"max_?(completion_|output_?|new_)?tokens|maximum tokens")
_MAXIMUM = re.compile(
    r"(?:at most|less than or equal to|<=|\[1, ?|between 1 and|model limit of|maximum (?:value )?(?:is|of))\W*(\d{1,9})"
    r"|\d > (\d{1,9}), which is the maximum"
)
_EXCLUSIVE_MAXIMUM = re.compile(r"to (\d{1,9}) \(exclusive\)")

_WINDOW = re.compile(r"(?:context length (?:is|of)(?: only)?|\d \+ \d+ >|max_new_tokens. must be <=) (\d{1,9})")
_PROMPT = re.compile(
    r"(\d{1,9})(?: input tokens| in the messages| tokens from the input| of \w+ input| .inputs. tokens| \+ \d+ >)"
)


def model_maximum(words: str) -> int | None:
    """The most that the model ever writes, if the error is about that."""
    if not _NAMES_LIMIT.search(words) or _WINDOW.search(words):
        return None
    if found := _EXCLUSIVE_MAXIMUM.search(words):
        return max(int(found[1]) - 1, 0) or None
    found = _MAXIMUM.search(words)
    return (int(found[1] or found[2]) or None) if found else None


def room_in_window(words: str, sent: int) -> int | None:
    """What this prompt leaves of the window, if the error says so and that is worth asking for."""
    window, counts = _WINDOW.search(words), _PROMPT.findall(words)
    if not (window and counts):
        return None
    # OpenRouter counts text, tools and images apart. Other servers may give their one count twice.
    room = int(window[1]) - (sum(map(int, counts)) if " of text input" in words else int(counts[0]))
    if "at least" in words:  # vLLM stops counting at the first token too many
        room = min(room, sent // 2, int(window[1]) // 4)
    return room if _MIN_USEFUL_OUTPUT <= room < sent else None
