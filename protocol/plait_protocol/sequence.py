"""Puts live frames and replayed pages back into the log's one order. It does no I/O."""

from collections import deque
from collections.abc import Sequence

import msgspec

from plait_protocol.errors import PlaitError
from plait_protocol.events import EVENT_TYPES, AiTextDelta, Event, decode_event


class _Header(msgspec.Struct):
    type: str
    seq: int = 0
    at: float = 0.0


_KNOWN = frozenset(kind.__name__ for kind in EVENT_TYPES)
_header, _delta = msgspec.json.Decoder(_Header).decode, msgspec.json.Decoder(AiTextDelta).decode


class Sequencer:
    """Appends each stored event to `ready` once, in order.

    While `behind` is set, the caller must request the page after `seq` and pass it to `replayed`.
    """

    def __init__(self, after: int) -> None:
        self.seq = after
        self.behind = True
        self.ready: deque[Event | AiTextDelta] = deque()
        self._replayed_until = 0.0  # a delta older than this is dropped, since a replay has passed its place

    def hear(self, frame: bytes) -> None:
        header = _header(frame)
        if header.seq == self.seq + 1:
            self._admit(header, frame)
            self.behind = False
        elif header.seq > self.seq:
            self.behind = True
        elif header.type == "AiTextDelta" and not self.behind and header.at >= self._replayed_until:
            self.ready.append(_delta(frame))

    def replayed(self, page: Sequence[msgspec.Raw]) -> None:
        if not page:
            self.behind = False
        for frame in page:
            if (header := _header(frame)).seq == self.seq + 1:
                self._admit(header, bytes(frame))
                self.behind, self._replayed_until = True, header.at

    def _admit(self, header: _Header, frame: bytes) -> None:
        if header.type in _KNOWN:
            try:
                self.ready.append(decode_event(frame))
            except msgspec.ValidationError as error:  # skipping the event would make the records wrong
                raise PlaitError(f"Event {header.seq} cannot be read ({error}). Upgrade this client.") from error
        self.seq = header.seq
