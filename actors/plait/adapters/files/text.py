"""Converts between a file's bytes and the text that an agent sees.

Models write UTF-8 with LF line ends, but a file may have a byte-order mark, CRLF or mixed line ends, or invalid bytes.
So the agent reads and patches a normalized *view*, and each edit is mapped back onto the original. Bytes that a patch
does not change must stay exactly as they were.
"""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterable
from functools import cache
from itertools import takewhile

_BOM = "\ufeff"
_SURROGATE = re.compile("[\ud800-\udfff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


def legible(text: str) -> str:
    """Replaces each byte that is not UTF-8 with one replacement character, so that positions do not shift."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def plain(text: str) -> str:
    return legible(text).replace("\r\n", "\n")


def lines(text: str) -> list[str]:
    """Splits `text` into lines, keeping their ends. Unlike `str.splitlines`, splits only where git does."""
    return _LINE.findall(text)


class TextFile:
    """`view` has no byte-order mark, only `\\n` for line ends, and nothing that is not Unicode."""

    def __init__(self, data: bytes) -> None:
        raw = data.decode(errors="surrogateescape")
        self._bom = _BOM if raw.startswith(_BOM) else ""
        raw = raw.removeprefix(_BOM)
        self._ends_in_cr = "\r" in raw and "\n" not in raw
        self._raw = raw.replace("\r", "\n") if self._ends_in_cr else raw
        self._line_end = "\r\n" if 2 * raw.count("\r\n") > raw.count("\n") else "\n"
        self.view = plain(self._raw)

    def rewritten(self, content: str) -> bytes:
        """The bytes to write when `content` replaces the whole file, with the file's byte-order mark and line ends."""
        content = legible(content)
        if self._bom:
            content = content.removeprefix(_BOM)
        if "\r\n" in content:  # the agent wrote these line ends on purpose
            return (self._bom + content).encode()
        return self._encode(self._respell(content, like=self._raw))

    def spliced(self, starts: Iterable[int], old: str, new: str) -> bytes:
        """The file's bytes, with `new` in place of `old` at each of `starts`: ascending offsets into the view."""
        head = _shared_length(old, new)
        tail = _shared_length(old[head:][::-1], new[head:][::-1])
        middle = cache(lambda like: self._respell(new[head : len(new) - tail], like))
        # The offsets in the view of each `\n` that stands for `\r\n`.
        shortened = [found.start() - before for before, found in enumerate(re.finditer("\r\n", self._raw))]
        pieces, done = [], 0
        for start in starts:
            first, last = (at + bisect_left(shortened, at) for at in (start + head, start + len(old) - tail))
            pieces += [self._raw[done:first], middle(self._raw[first:last])]
            done = last
        return self._encode("".join([*pieces, self._raw[done:]]))

    def _respell(self, text: str, like: str) -> str:
        """Converts view text to raw text. A line that `like` has keeps its bytes; others get the usual line end."""
        known: defaultdict[str, deque[str]] = defaultdict(deque)
        for line in lines(like):
            known[plain(line)].append(line)
        return "".join(
            known[line].popleft() if known.get(line) else line.replace("\n", self._line_end) for line in lines(text)
        )

    def _encode(self, raw: str) -> bytes:
        return (self._bom + (raw.replace("\n", "\r") if self._ends_in_cr else raw)).encode(errors="surrogateescape")


def _shared_length(a: str, b: str) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))
