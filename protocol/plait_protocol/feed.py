"""A subscription from another process: the live socket for speed, and replays for the events that the socket drops."""

import threading
import time
from collections.abc import Iterator
from typing import Self

import zmq

from plait_protocol.channel import CommandChannel, new_socket
from plait_protocol.commands import Events, Replay
from plait_protocol.connection import Connection, Key
from plait_protocol.events import AiTextDelta, Event
from plait_protocol.fold import Records
from plait_protocol.sequence import Sequencer

QUIET_SECONDS = 1.0  # a dropped last event leaves no gap to notice, so silence is checked too
_POLL_SECONDS = 0.1  # how soon `get` notices a `close` from another thread
_BATCH = 1000


class Feed:
    """Yields every stored event once and in order, and live text while it keeps up. It survives server restarts.

    `records` is the fold of the events yielded so far. To continue later, subscribe after `seq`.
    """

    def __init__(self, connection: Connection, key: Key | None, after: int, timeout: float) -> None:
        self._connection, self._key, self._timeout = connection, key, timeout
        self.records, self.closed = Records(), False
        self._sequencer, self._last_yielded = Sequencer(after), after
        self._lock = threading.Lock()
        self._asked = self._checked = time.monotonic()
        self._context = zmq.Context()
        self._connect()

    @property
    def seq(self) -> int:
        """The seq of the last stored event that was yielded, or skipped because its type is unknown."""
        return self._last_yielded if self._sequencer.ready else self._sequencer.seq

    def get(self, timeout: float | None = None) -> Event | AiTextDelta | None:
        """The next event, or None if there is none in time or the feed is closed."""
        ready, deadline = self._sequencer.ready, time.monotonic() + (float("inf") if timeout is None else timeout)
        while not (ready or self.closed):
            left = max(0, deadline - time.monotonic())
            with self._lock:
                if not self.closed:
                    self._receive(min(left, _POLL_SECONDS))
            if not left:
                break
        if self.closed or not ready:
            return None
        if isinstance(event := ready.popleft(), Event):
            self._last_yielded = event.seq
            self.records.apply(event)
        return event

    def __iter__(self) -> Iterator[Event | AiTextDelta]:
        return iter(self.get, None)

    def close(self) -> None:
        """Closes the feed. Safe to call from any thread."""
        self.closed = True
        with self._lock:
            if not self._context.closed:
                self._disconnect()
                self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> None:
        connection, key = self._connection, self._key
        self._live = new_socket(self._context, zmq.SUB, connection, key)
        self._live.subscribe(b"")
        self._live.connect(connection.events)
        self._channel = CommandChannel(self._context, connection, key)
        self._poller = zmq.Poller()
        for socket in (self._live, *self._channel.sockets):
            self._poller.register(socket, zmq.POLLIN)

    def _disconnect(self) -> None:
        self._channel.close()
        self._live.close()

    def _receive(self, seconds: float) -> None:
        sequencer, channel = self._sequencer, self._channel
        if not channel.pending and (sequencer.behind or time.monotonic() > self._checked + QUIET_SECONDS):
            channel.send(Replay(sequencer.seq))
            self._asked = time.monotonic()
        self._poller.poll(int(seconds * 1000))
        before = sequencer.seq
        for _ in range(_BATCH):  # live frames first, or a page would overtake the text between its events
            try:
                _topic, frame = self._live.recv_multipart(zmq.NOBLOCK)
            except zmq.Again:
                break
            sequencer.hear(frame)
        if isinstance(page := channel.reply(), Events):
            sequencer.replayed(page.events)
        if page or sequencer.seq > before:
            self._checked = time.monotonic()
        elif channel.pending and time.monotonic() > self._asked + self._timeout:  # a connection can die silently
            self._disconnect()
            self._connect()
