"""A client's connection to the command socket. It carries one command at a time."""

import sys
from contextlib import suppress

import msgspec
import zmq

from plait_protocol.commands import Command, Query, Rejected, Reply
from plait_protocol.connection import Connection, Key
from plait_protocol.errors import PlaitError

_decode = msgspec.json.Decoder(Reply).decode


def new_socket(
    context: "zmq.Context[zmq.Socket[bytes]]", kind: int, connection: Connection, key: Key | None
) -> "zmq.Socket[bytes]":
    socket = context.socket(kind)
    socket.linger, socket.ipv6 = 0, "tcp://[" in connection.events + connection.commands
    socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30
    if connection.server_key and key:
        socket.curve_serverkey = connection.server_key.encode()
        socket.curve_publickey, socket.curve_secretkey = key.public.encode(), key.secret.encode()
    return socket


class CommandChannel:
    """If the connection breaks, a query is sent again. Any other command is not, since it might be obeyed twice."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", connection: Connection, key: Key | None) -> None:
        self._socket = new_socket(context, zmq.DEALER, connection, key)
        self._monitor = self._socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_FAILED_AUTH)
        self._socket.connect(connection.commands)
        self._number = 0
        self.sockets = (self._socket, self._monitor)  # when one is readable, call `reply`
        self.pending: Command | None = None

    def send(self, command: Command) -> None:
        """Sends `command` behind a serial number. The server echoes the number, so a stale reply can be dropped."""
        self.pending, self._number = command, self._number + 1
        with suppress(zmq.Again):  # ZeroMQ has given up on this server, and the monitor says why
            self._socket.send_multipart([b"%d" % self._number, b"", msgspec.json.encode(command)], zmq.NOBLOCK)

    def reply(self) -> Reply | None:
        """The pending command's reply, or None if it has not arrived. Raises if the server rejected the command."""
        while self._socket.poll(0):
            number, *_, frame = self._socket.recv_multipart()
            if number == b"%d" % self._number:
                self.pending = None
                reply: Reply = _decode(frame)
                if isinstance(reply, Rejected):
                    raise reply.error()
                return reply
        while self._monitor.poll(0):
            if int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder) != zmq.EVENT_DISCONNECTED:
                raise PlaitError("The server does not allow this key. Make one there with `plait keys NAME`.")
            if isinstance(self.pending, Query):
                self.send(self.pending)
            elif self.pending and not self._socket.poll(100):
                raise ConnectionError("The server hung up before it answered, and may have obeyed. Ask for the status.")
        return None

    def close(self) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()
