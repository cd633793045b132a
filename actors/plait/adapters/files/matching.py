"""Finds where a patch's `old` text is in a file, or shows the agent the nearest match."""

import re
from collections import Counter
from difflib import get_close_matches
from itertools import islice

from plait.adapters.files.access import ToolError
from plait.adapters.files.text import lines

_WORD = re.compile(r"[^\W_]+")
_LINE_NUMBER = re.compile(r" *\d+\t")
_SHOWN_MATCHES = 5
_SHOWN_LINE_CHARS = 200
_SPELLCHECKED_LINES = 2000


def find_all(text: str, old: str, path: str) -> list[int]:
    offsets = [_find_first(text, old, path)]
    while (offset := text.find(old, offsets[-1] + len(old))) >= 0:
        offsets.append(offset)
    return offsets


def find_once(text: str, old: str, path: str) -> int:
    offsets = [_find_first(text, old, path)]
    while len(offsets) <= _SHOWN_MATCHES and (offset := text.find(old, offsets[-1] + 1)) >= 0:
        offsets.append(offset)
    if len(offsets) > 1:
        count = f"more than {_SHOWN_MATCHES}" if len(offsets) > _SHOWN_MATCHES else len(offsets)
        blank = len(old) - len(old.lstrip("\n"))
        shown = "\n".join(_line_at(text, offset + blank) for offset in offsets[:_SHOWN_MATCHES])
        raise ToolError(
            f"`old` matches {count} places in {path}, so nothing changed. "
            f"Add the lines around the one you mean to both `old` and `new`, or set replace_all.\n{shown}"
        )
    return offsets[0]


def _find_first(text: str, old: str, path: str) -> int:
    if not old:
        raise ToolError("`old` is empty. Give the exact text to replace, or use write_file for a whole file.")
    if (offset := text.find(old)) >= 0:
        return offset
    wanted = lines(old)
    # Agents often copy read_file's line numbers, except the first. But a table's rows may really start with numbers.
    if all(map(_LINE_NUMBER.match, wanted[1:] or wanted)) and not _LINE_NUMBER.match(text.partition("\n")[2]):
        advice = "It holds read_file's line numbers, which are not in the file. Leave them out of `old` and `new`."
    else:
        advice = _nearest(lines(text), wanted)
    raise ToolError(f"`old` was not found in {path}, so nothing changed. {advice}")


def _line_at(text: str, offset: int) -> str:
    start = text.rfind("\n", 0, offset) + 1
    number, line = text.count("\n", 0, start) + 1, text[start : start + _SHOWN_LINE_CHARS].partition("\n")[0]
    return f"line {number}: {line}"


def _nearest(present: list[str], wanted: list[str]) -> str:
    start = _by_words(present, wanted)
    if start is None:
        start = _by_spelling(present, wanted)
    if start is None:
        return "Nothing in the file is like it. Call read_file, and copy `old` exactly from what it shows."
    match = present[start : start + len(wanted)]
    return (
        f"The nearest match is at lines {start + 1}-{start + len(match)}. "
        f"Copy `old` exactly from it, spaces included:\n{''.join(match)}"
    )


def _by_words(present: list[str], wanted: list[str]) -> int | None:
    """The index of the line where `wanted` most likely starts. Each shared word votes, and a rare word counts more."""
    offsets = {word: offset for offset, line in reversed(list(enumerate(wanted))) for word in _WORD.findall(line)}
    seen = [(word, n) for n, line in enumerate(present) for word in sorted(offsets.keys() & _WORD.findall(line))]
    frequency = Counter(word for word, _ in seen)
    votes: dict[int, float] = {}
    for word, number in seen:
        start = max(number - offsets[word], 0)
        votes[start] = votes.get(start, 0) + 1 / frequency[word]
    return max(votes, key=votes.__getitem__, default=None)


def _by_spelling(present: list[str], wanted: list[str]) -> int | None:
    starts = [line.strip()[:80] for line in islice(present, _SPELLCHECKED_LINES)]
    close = get_close_matches("".join(wanted).strip().partition("\n")[0][:80], starts, n=1)
    return starts.index(close[0]) if close else None
