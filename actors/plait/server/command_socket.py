"""The command socket: one JSON frame in, and one out."""

import os
import queue
import secrets
import socket
import stat
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import zmq

from plait.core.plan.validation import drop_nulls
from plait.core.text import valid_unicode
from plait.runtime.logs import logger
from plait.runtime.plan_lock import Owner, PlanLock
from plait_protocol.commands import COMMAND_TYPES, Accepted, Command, Rejected, Reply
from plait_protocol.errors import CLOSED, PlaitError, UsageError
from plait_protocol.events import union

MAX_FRAME = 8 << 20  # a larger command is rejected
_DISCONNECT_AT = 10 << 20  # and ZeroMQ drops a peer that sends this much, without reading it
_MAX_ENVELOPE = 16  # frames before the command, each of at most 255 bytes
_QUEUED = 4  # messages that ZeroMQ reads ahead from one peer
_BACKLOG = 64  # commands read and not yet answered; more wait in their senders' own queues
_REPLY_TIMEOUT = 30  # seconds

_decode_strictly: Callable[[bytes], Command] = msgspec.json.Decoder(union(COMMAND_TYPES)).decode

Handler = Callable[[Command, str], Reply]  # the second argument is the client's CURVE key, if it has one


def private_endpoint(name: str = "") -> str:
    """An ipc address that only this user can reach. It is in /tmp, since a socket's path is limited to 107 bytes."""
    folder = Path(f"/tmp/plait-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise PlaitError(f"{folder} must be a folder that only you can enter. Remove it, and try again.")
    return f"ipc://{folder}/{name or secrets.token_hex(8)}"


def _decode(frame: bytes) -> Command:
    """Programs write null for the fields of a plan that they leave out, so a second try goes without those."""
    try:
        return _decode_strictly(frame)
    except msgspec.ValidationError:
        command = msgspec.json.decode(frame)
        if not (isinstance(command, dict) and isinstance(command.get("plan"), dict)):
            raise
    drop_nulls(command["plan"])
    return _decode_strictly(msgspec.json.encode(command))


def answer(frame: bytes, handle: Callable[[Command], Reply]) -> bytes:
    reply: Reply
    try:
        if len(frame) > MAX_FRAME:
            raise UsageError(f"The frame is over the limit of {MAX_FRAME >> 20} MiB.")
        try:
            command = _decode(frame)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UsageError(f"That is not a command: {error}") from error
        return msgspec.json.encode(handle(command))
    except PlaitError as error:
        reply = Rejected.of(error, valid_unicode(str(error)))
    except Exception as error:  # the server must live
        logger().exception("command failed")
        reply = Rejected(f"Plait failed: {error!a}")
    return msgspec.json.encode(reply)


class CommandServer:
    """Serves a bound ROUTER. Commands run on workers, so that a slow one holds up no other."""

    def __init__(self, router: "zmq.Socket[bytes]", handle: Handler) -> None:
        self._router, self._handle = router, handle
        self._workers = ThreadPoolExecutor(max_workers=16, thread_name_prefix="plait-command")
        self._replies: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="plait-commands", daemon=True)
        self._thread.start()

    @staticmethod
    def router(context: "zmq.Context[zmq.Socket[bytes]]") -> "zmq.Socket[bytes]":
        router = context.socket(zmq.ROUTER)
        router.maxmsgsize, router.rcvhwm, router.linger = _DISCONNECT_AT, _QUEUED, 200
        return router

    def close(self) -> None:
        self._workers.shutdown(cancel_futures=True)
        self._send(None)
        self._thread.join()
        self._wake_reader.close()
        self._wake_writer.close()

    def _send(self, frames: list[bytes] | None) -> None:
        self._replies.put(frames)
        self._wake_writer.send(b".")

    def _serve(self) -> None:
        poller = zmq.Poller()
        poller.register(self._wake_reader.fileno(), zmq.POLLIN)
        with self._router as router:
            unanswered = 0
            while True:
                poller.register(router, zmq.POLLIN if unanswered < _BACKLOG else 0)
                ready = dict(poller.poll())
                if router in ready:
                    unanswered += 1
                    self._accept(router.recv_multipart(copy=False))
                if self._wake_reader.fileno() not in ready:
                    continue
                for _ in self._wake_reader.recv(1024):  # one byte for each reply
                    if (frames := self._replies.get()) is None:
                        return
                    unanswered -= 1
                    router.send_multipart(frames)

    def _accept(self, frames: list[zmq.Frame]) -> None:
        """A REQ client puts an empty frame before its command, and a DEALER may."""
        sizes = [len(frame) for frame in frames]  # nothing is copied before it is known to be small
        split = sizes.index(0) + 1 if 0 in sizes[:-1] else 1
        if split > _MAX_ENVELOPE or max(sizes[:split]) > 255:
            split = 1
        envelope = [frame.bytes for frame in frames[:split]]
        body = frames[split].bytes if len(frames) == split + 1 else b""
        key = str(frames[-1].get("User-Id")) if self._router.mechanism == zmq.CURVE else ""

        def work() -> None:
            reply = answer(body, lambda command: self._handle(command, key))
            self._send([*envelope, reply])

        with suppress(RuntimeError):  # the workers are closing
            self._workers.submit(work)


def forward(owner: Owner, lock: PlanLock, command: Command) -> bool:
    """Has a plan's owner in another process handle a command. False if that owner leaves before it answers."""
    with zmq.Context() as context, context.socket(zmq.REQ) as client:
        client.linger = 0
        client.connect(owner.endpoint)
        client.send(msgspec.json.encode(command))
        for _ in range(_REPLY_TIMEOUT * 10):
            if client.poll(100):
                return _is_accepted(client.recv())
            if lock.owner() != owner:  # its reply may still be on the way
                return bool(client.poll(200)) and _is_accepted(client.recv())
    raise PlaitError(f"The plan's owner has not answered in {_REPLY_TIMEOUT} seconds. Is its process suspended?")


def _is_accepted(frame: bytes) -> bool:
    """False if the owner's system was closing. Any other rejection is raised."""
    reply = msgspec.json.decode(frame, type=Accepted | Rejected)
    if isinstance(reply, Rejected) and reply.reason != CLOSED:
        raise UsageError(reply.reason) if reply.usage else PlaitError(reply.reason)
    return isinstance(reply, Accepted)
