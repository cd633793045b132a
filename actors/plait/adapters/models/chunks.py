"""Turns a response's bytes into JSON chunks, whether it is an event stream or one plain document."""

from collections.abc import Iterator
from typing import Any

from plait.adapters.models import lenient_json


class ChunkReader:
    def __init__(self) -> None:
        self.done = False  # the server said that no more is coming
        self.garbled = False  # an event could not be read, so the reply has a hole
        self._line: list[bytes] = []
        self._event = b""
        self._plain: list[bytes] = []

    def feed(self, data: bytes) -> Iterator[Any]:
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        self._line.append(rest)
        for line in lines:
            if not self.done and (chunk := self._read(line.strip())) is not None:
                yield chunk

    def finish(self) -> Iterator[Any]:
        """The chunks that only the end of the response completes."""
        yield from self.feed(b"\n")
        try:
            yield lenient_json.decode(self.plain)
        except ValueError:
            return

    @property
    def plain(self) -> bytes:
        """All that was no part of an event stream."""
        return b"\n".join(self._plain)

    def _read(self, line: bytes) -> Any:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        if name == b"data":
            return self._data(value.strip())
        if name == b"error":  # llama.cpp's own field
            return {"error": self._data(value) or value.decode(errors="replace")}
        if not line:
            self.garbled |= self._event.startswith(b"{")
            self._event = b""
        elif name not in (b"", b"event", b"id", b"retry"):
            self._plain.append(line)
        return None

    def _data(self, value: bytes) -> Any:
        if value == b"[DONE]":
            self.done = True
            self.garbled |= self._event.startswith(b"{")
            return None
        # Some servers put no blank line between events, so an event ends as soon as it parses.
        self._event += value
        try:
            chunk = lenient_json.decode(self._event)
        except ValueError:
            return None
        self._event = b""
        return chunk
