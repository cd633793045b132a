"""Admits only the keys in the keyring. Without such a ZAP handler, CURVE encrypts but lets anyone in."""

import threading
from contextlib import suppress

import zmq
from zmq.utils import z85

from plait.runtime.logs import logger
from plait.server.keyring import Keyring
from plait_protocol.errors import PlaitError


class Authenticator:
    """Authenticates the clients of one context. Its thread ends when the context is terminated."""

    def __init__(self, context: "zmq.Context[zmq.Socket[bytes]]", keyring: Keyring) -> None:
        self._keyring, self._key = keyring, keyring.server_key()
        self.server_key = self._key.public
        self._requests = context.socket(zmq.REP)
        self._requests.linger = 0
        self._requests.bind("inproc://zeromq.zap.01")
        self._thread = threading.Thread(target=self._serve, name="plait-authenticator", daemon=True)
        self._thread.start()

    def protect(self, socket: "zmq.Socket[bytes]") -> None:
        """Turns CURVE on for a socket that is not bound yet."""
        socket.curve_secretkey, socket.curve_server = self._key.secret.encode(), True
        socket.zap_domain, socket.zap_enforce_domain = b"plait", True  # with no handler, admit nobody

    def join(self) -> None:
        self._thread.join()

    def _serve(self) -> None:
        with self._requests as requests, suppress(zmq.ContextTerminated):
            while True:
                version, request, _domain, _address, _identity, mechanism, *credentials = requests.recv_multipart()
                public = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
                reply = [b"200", b"OK", public] if self._admits(public.decode()) else [b"400", b"Unknown key", b""]
                requests.send_multipart([version, request, *reply, b""])

    def _admits(self, public: str) -> bool:
        try:
            return self._keyring.find(public) is not None
        except PlaitError:
            logger().exception("the keys cannot be read")
            return False
