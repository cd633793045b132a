"""Carries streamed text between the processes of one project. The journal does not hold it.

A process that follows plans listens on a private socket, and names it with a file in the project's `followers` folder.
"""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import zmq

from plait.server import endpoints
from plait.server.command_socket import private_endpoint
from plait_protocol.events import AiTextDelta

LOOK_SECONDS = 0.25  # how often a sender looks for new followers

_decode = msgspec.json.Decoder(tuple[int, AiTextDelta]).decode


class TextReceiver:
    """Calls `hear` with each piece of text, and the seq of the last event that was stored before it."""

    def __init__(self, folder: Path, hear: Callable[[AiTextDelta, int], None]) -> None:
        self.name = f"text-{secrets.token_hex(8)}"
        self._file, self._endpoint, self._context = folder / self.name, private_endpoint(self.name), zmq.Context()
        socket = self._context.socket(zmq.PULL)
        socket.bind(self._endpoint)
        self._thread = threading.Thread(target=self._receive, args=(socket, hear), name="plait-text", daemon=True)
        self._thread.start()
        with suppress(OSError):  # on a full disk, the stored events can still be followed
            folder.mkdir(exist_ok=True)
            self._file.touch()

    def close(self) -> None:
        self._file.unlink(missing_ok=True)
        self._context.term()
        self._thread.join()
        endpoints.remove(self._endpoint)

    @staticmethod
    def _receive(socket: "zmq.Socket[bytes]", hear: Callable[[AiTextDelta, int], None]) -> None:
        with socket, suppress(zmq.ContextTerminated):
            while True:
                with suppress(msgspec.DecodeError):  # from another version of Plait
                    after, delta = _decode(socket.recv())
                    hear(delta, after)


class TextSender:
    """Sending never blocks: a follower that has no room misses that text."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._context, self._lock = folder, zmq.Context(), threading.Lock()
        self._sockets: dict[str, zmq.Socket[bytes]] = {}
        self._next_look = 0.0

    def send(self, delta: AiTextDelta, after: int, *, except_to: str | None) -> None:
        with self._lock:
            if time.monotonic() >= self._next_look and not self._context.closed:
                self._find_followers(except_to)
            for socket in self._sockets.values():
                with suppress(zmq.Again):
                    socket.send(msgspec.json.encode((after, delta)), zmq.NOBLOCK)

    def close(self) -> None:
        with self._lock:
            self._sockets.clear()
            self._context.destroy(linger=100)

    def _find_followers(self, except_to: str | None) -> None:
        self._next_look = time.monotonic() + LOOK_SECONDS
        names = {file.name for file in self._folder.glob("text-*")} - {except_to}
        for name in self._sockets.keys() - names:
            self._sockets.pop(name).close(linger=0)
        for name in names - self._sockets.keys():
            if endpoints.is_listening(endpoint := private_endpoint(name)):
                self._sockets[name] = self._context.socket(zmq.PUSH)
                self._sockets[name].connect(endpoint)
            else:  # the follower's process was killed
                endpoints.remove(endpoint)
                (self._folder / name).unlink(missing_ok=True)
