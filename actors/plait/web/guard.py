"""Admits only requests from this server's own page, opened by someone who was given its address."""

import secrets
import threading
from email.message import Message
from http import HTTPStatus


class Forbidden(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Guard:
    """The token is the first segment of every path. It is not a cookie, which would go to every port on loopback."""

    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self.one_time_token = secrets.token_urlsafe(24)
        self._redeemed = threading.Lock()
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    def check_source(self, method: str, headers: Message) -> None:
        """Refuses DNS rebinding by the Host header, and other sites' pages by Origin, which every browser POST has."""
        host, origin = headers.get("Host"), headers.get("Origin")
        if host not in self._hosts:
            raise Forbidden(HTTPStatus.FORBIDDEN, "Plait answers only to 127.0.0.1 and localhost, at its own port.")
        if origin != f"http://{host}" and (origin is not None or method != "GET"):
            raise Forbidden(HTTPStatus.FORBIDDEN, "Plait answers only its own page, which Origin must name.")

    def check_token(self, given: str) -> None:
        if not _same(given, self.token):
            raise Forbidden(HTTPStatus.FORBIDDEN, "The token is not valid. Open the address that `plait web` printed.")

    def redeem(self, given: str) -> bool:
        """Whether `given` is the one-time token, and this is its first use. It is exchanged for the lasting token."""
        return _same(given, self.one_time_token) and self._redeemed.acquire(blocking=False)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
