"""Binds sockets. An ipc path must be private to the user, and not in use."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import zmq

from plait_protocol.errors import PlaitError, UsageError


def is_tcp(endpoint: str) -> bool:
    return endpoint.startswith("tcp://")


def bind(listener: "zmq.Socket[bytes]", endpoint: str, previous: str = "") -> str:
    """Returns the endpoint as bound. A port of `*` is the port of `previous` if that is free, so clients reconnect."""
    if not is_tcp(endpoint):
        endpoint = f"ipc://{_unused_path(endpoint)}"
    listener.ipv6 = endpoint.startswith("tcp://[")
    if endpoint.endswith(":*") and is_tcp(previous):
        with suppress(PlaitError):
            return bind(listener, endpoint.removesuffix("*") + previous.rpartition(":")[2])
    try:
        listener.bind(endpoint)
    except zmq.ZMQError as error:
        raise PlaitError(f"Plait cannot listen on {endpoint}: {zmq.strerror(error.errno or 0)}.") from error
    return listener.getsockopt_string(zmq.LAST_ENDPOINT)


def remove(endpoint: str) -> None:
    """ZeroMQ leaves an ipc socket's file behind."""
    if not is_tcp(endpoint):
        Path(endpoint.removeprefix("ipc://")).unlink(missing_ok=True)


def _unused_path(endpoint: str) -> Path:
    """ZeroMQ would silently replace whatever is at the path."""
    if not endpoint.startswith("ipc:///"):
        raise UsageError(f"{endpoint!r} is no endpoint. Give ipc:///an/absolute/path or tcp://HOST:PORT.")
    path = Path(endpoint.removeprefix("ipc://"))
    if len(os.fsencode(path)) > zmq.IPC_PATH_MAX_LEN:
        raise UsageError(f"{path} is too long for a socket. Choose a path of at most {zmq.IPC_PATH_MAX_LEN} bytes.")
    if not path.parent.is_dir() or (folder := path.parent.stat()).st_uid != os.getuid() or folder.st_mode & 0o077:
        raise UsageError(f"{path.parent} must be a folder that only you can enter. Make it with `mkdir -m 700`.")
    if path.exists() and (not path.is_socket() or is_listening(endpoint)):
        raise PlaitError(f"{path} is in use. Choose another endpoint.")
    return path


def is_listening(endpoint: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(endpoint.removeprefix("ipc://")) == 0
