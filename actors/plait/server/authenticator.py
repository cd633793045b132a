"""Admits only the keys in the keyring. Without such a ZAP handler, CURVE encrypts but lets anyone in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace

import zmq
from zmq.auth.thread import ThreadAuthenticator

from plait.runtime.logs import logger
from plait.server.keyring import Keyring
from plait_protocol.errors import PlaitError


@contextmanager
def authenticating(
    context: "zmq.Context[zmq.Socket[bytes]]", sockets: Iterable["zmq.Socket[bytes]"], keyring: Keyring
) -> Iterator[str]:
    """Turns CURVE on for sockets that are not bound yet. Yields the server's public key."""

    def admits(domain: str, public: bytes) -> bool:
        try:
            return keyring.find(public.decode()) is not None
        except PlaitError:
            logger().exception("the keys cannot be read")
            return False

    key = keyring.server_key()
    for socket in sockets:
        socket.curve_secretkey, socket.curve_server = key.secret.encode(), True
        socket.zap_domain, socket.zap_enforce_domain = b"plait", True  # with no handler, admit nobody
        socket.tcp_keepalive = 1
    authenticator = ThreadAuthenticator(context)
    authenticator.configure_curve_callback("plait", SimpleNamespace(callback=admits))
    authenticator.start()
    try:
        yield key.public
    finally:
        authenticator.stop()
