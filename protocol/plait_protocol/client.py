"""The client of `plait serve`."""

import time
from contextlib import closing
from pathlib import Path
from typing import cast

import msgspec
import zmq

from plait_protocol import commands as c
from plait_protocol.channel import CommandChannel
from plait_protocol.connection import Connection, Key
from plait_protocol.errors import UsageError
from plait_protocol.feed import Feed

_KEY_LENGTH = 40


class Client:
    """Takes a connection and a key, or the files that hold them. It keeps nothing open, and any thread may call it."""

    def __init__(
        self, connection: Connection | Path | str, key: Key | Path | str | None = None, *, timeout: float = 30
    ) -> None:
        try:
            if not isinstance(connection, Connection):
                connection = msgspec.json.decode(Path(connection).read_bytes(), type=Connection)
            if isinstance(key, Path | str):
                key = msgspec.json.decode(Path(key).read_bytes(), type=Key)
        except (OSError, msgspec.DecodeError) as error:
            raise UsageError(f"The connection file or the key file cannot be read: {error}") from error
        if not all(endpoint.startswith(("ipc://", "tcp://")) for endpoint in (connection.events, connection.commands)):
            raise UsageError("An endpoint starts with ipc:// or tcp://. `plait serve` prints both.")
        if connection.server_key and not key:
            raise UsageError("This server needs a client key. Make one there with `plait keys NAME`.")
        if key and {len(key.public), len(key.secret), len(connection.server_key or key.public)} != {_KEY_LENGTH}:
            raise UsageError(f"A key has {_KEY_LENGTH} characters. Use what `plait keys NAME` printed.")
        self._connection, self._key, self._timeout = connection, key, timeout

    def subscribe(self, *, after: int = 0) -> Feed:
        """The project's stored events after `after`, then the live ones. Close it when done."""
        return Feed(self._connection, self._key, after, self._timeout)

    def send(self, command: c.Command[c.R]) -> c.R:
        """A refusal raises `PlaitError`. After `TimeoutError` or `ConnectionError`, the outcome is unknown."""
        deadline = time.monotonic() + self._timeout
        with zmq.Context() as context, closing(CommandChannel(context, self._connection, self._key)) as line:
            line.send(command)
            while (reply := line.reply()) is None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(
                        f"{self._connection.commands} has not answered in {self._timeout:g} seconds. "
                        "Is `plait serve` running there, with this server key?"
                    )
                zmq.select(list(line.sockets), [], [], left)
            return cast(c.R, reply)
