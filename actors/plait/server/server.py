"""The sockets that outside programs follow and steer a project over."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec
import zmq
from filelock import FileLock, Timeout

from plait.adapters.atomic_write import write_atomically
from plait.runtime.logs import logger
from plait.runtime.subscriptions import Subscription
from plait.server import endpoints
from plait.server.authenticator import authenticating
from plait.server.command_socket import CommandServer, private_endpoint
from plait.server.keyring import Keyring
from plait_protocol.commands import Command, Query, Reply
from plait_protocol.connection import Connection, topic
from plait_protocol.errors import PlaitError

_MAX_SUBSCRIPTION = 4096  # bytes; a subscriber has nothing to send but its handshake and its topics


class Server:
    """A project has one server at a time. The default endpoints never change, so clients find a restarted server."""

    def __init__(
        self,
        handle: Callable[[Command], Reply],
        subscribe: Callable[[], Subscription],
        state: Path,
        events: str | None,
        commands: str | None,
    ) -> None:
        self._handle, self._subscribe = handle, subscribe
        self._keyring, self._file = Keyring(state), state / "connection.json"
        name = hashlib.sha256(os.fsencode(state)).hexdigest()[:16]
        events = events or private_endpoint(f"{name}-events")
        commands = commands or private_endpoint(f"{name}-commands")
        self._undo = ExitStack()
        try:
            self._lock(FileLock(state / "serve.lock", thread_local=False))
            self._open(events, commands)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._undo.close()

    def _lock(self, lock: FileLock) -> None:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PlaitError(
                f"Process {self._last_connection().pid} serves this project already. "
                f"Connect to it with {self._file}, or stop it first."
            ) from None
        self._undo.callback(lock.release)

    def _open(self, events: str, commands: str) -> None:
        undo, last = self._undo, self._last_connection()
        context = zmq.Context()
        undo.callback(context.term)
        publisher = undo.enter_context(context.socket(zmq.PUB))
        publisher.maxmsgsize, publisher.linger = _MAX_SUBSCRIPTION, 200
        router = undo.enter_context(CommandServer.router(context))
        server_key = None
        if endpoints.is_tcp(events) or endpoints.is_tcp(commands):
            server_key = undo.enter_context(authenticating(context, (publisher, router), self._keyring))
        events = endpoints.bind(publisher, events, last.events)
        undo.callback(endpoints.remove, events)
        commands = endpoints.bind(router, commands, last.commands)
        undo.callback(endpoints.remove, commands)
        self.connection = Connection(
            events=events, commands=commands, server_key=server_key, pid=os.getpid(), file=str(self._file)
        )
        write_atomically(self._file, msgspec.json.encode(self.connection) + b"\n", private=True)

        subscription = self._subscribe()
        thread = threading.Thread(target=_publish, args=(subscription, publisher), name="plait-events", daemon=True)
        thread.start()
        undo.callback(thread.join)
        undo.callback(subscription.finish)
        undo.callback(CommandServer(router, self._authorise).close)

    def _authorise(self, command: Command, public_key: str) -> Reply:
        if self.connection.server_key:
            if (key := self._keyring.find(public_key)) is None:
                raise PlaitError("This key is no longer allowed.")
            if key.read_only and not isinstance(command, Query):
                raise PlaitError(f"The key {key.name!r} is read-only.")
        return self._handle(command)

    def _last_connection(self) -> Connection:
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode(self._file.read_bytes(), type=Connection)
        return Connection(events="", commands="")


def _publish(subscription: Subscription, publisher: "zmq.Socket[bytes]") -> None:
    """PUB never blocks: it drops what a slow subscriber has no room for, and that subscriber replays it."""
    try:
        for event in subscription:
            publisher.send(topic(event.conversation_id, event.plan_id), zmq.SNDMORE)
            publisher.send(msgspec.json.encode(event))
    except PlaitError:
        logger().exception("publishing stopped")
