"""The HTTP server: the page's files, its feed as server-sent events, and commands and requests by POST."""

import socket
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import PurePath
from socketserver import TCPServer
from typing import Any, Self
from urllib.parse import parse_qsl

import msgspec

from plait.runtime.logs import logger
from plait.server.command_socket import MAX_FRAME, answer
from plait.system.api import System
from plait.system.conversation_list import ConversationList
from plait.system.overview import OverviewReader
from plait.web.decisions import Decisions
from plait.web.feed import PageUpdates, Shared
from plait.web.guard import Forbidden, Guard
from plait.web.refusals import in_page_words
from plait.web.repeats import Replies
from plait.web.requests import answer_request
from plait.web.streaming import StreamingReplies
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta, Event

_LISTED = 50  # conversations, until the page asks for more
_PLANS_PER_READ = 10  # that the overview asks git about, so that a page's first update does not wait for them all
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # the token is in the address; under no-referrer, a POST's Origin may be null
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class WebServer(ThreadingHTTPServer):
    """Serves `system` on loopback for as long as its `with` block lasts. Port 0 is any free one."""

    daemon_threads = False  # so that `server_close` waits for the requests' threads
    request_queue_size = 128

    def __init__(self, system: System, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Request)
        except OSError as error:
            raise PlaitError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
        self.system, self.port = system, self.server_address[1]
        self.guard, self.replies, self.closing = Guard(self.port), Replies(), threading.Event()
        listed = ConversationList(system)
        overview = OverviewReader(system, listed, in_page_words, _PLANS_PER_READ)
        self.shared = Shared(system, StreamingReplies(), listed, overview, Decisions(system))
        self.files = {file.name: file for file in (files("plait.web") / "static").iterdir()}
        self.connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.1,), name="plait-web")

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.guard.token}/"

    @property
    def one_time_url(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        return f"http://127.0.0.1:{self.port}/{self.guard.one_time_token}"

    def __enter__(self) -> Self:
        self._listening = self.system.listen(self._hear)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self._thread.join()
        for connection in tuple(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()
        self._listening.close()

    def _hear(self, event: Event | AiTextDelta) -> None:
        self.shared.streaming.hear(event)
        self.shared.conversations.hear(event)
        self.shared.overview.hear(event)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # `HTTPServer.server_bind` would look this machine's name up

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        self.connections.add(connection)
        return connection, address

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger().exception("web request failed")


class _Request(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 30  # seconds that a peer may stall, sending or receiving
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # tabs close
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing: each request's line holds the token."""

    def do_GET(self) -> None:
        try:
            self._route()
        except Forbidden as refusal:
            self._respond(refusal.status, "text/plain", f"{refusal}\n".encode())

    do_POST = do_GET

    def _route(self) -> None:
        guard, shared = self.server.guard, self.server.shared
        guard.check_source(self.command, self.headers)
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        if guard.redeem(token):
            return self._redirect_home()
        guard.check_token(token)
        match self.command, name or "index.html":
            case "POST", "commands":
                return self._reply(partial(answer, self._body(), shared.system.service.handle))
            case "POST", "requests":
                return self._reply(partial(answer_request, self._body(), shared))
            case "GET", "events":
                return self._stream(dict(parse_qsl(query)))
            case "GET", _ if not slash:
                return self._redirect_home()
            case "GET", file if file in self.server.files:
                return self._respond(HTTPStatus.OK, _TYPES[PurePath(file).suffix], self.server.files[file].read_bytes())
        raise Forbidden(HTTPStatus.NOT_FOUND, "There is no such page.")

    def _body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 20):
            raise Forbidden(HTTPStatus.LENGTH_REQUIRED, "A command needs a Content-Length.")
        if int(length) > MAX_FRAME:
            raise Forbidden(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A command may have {MAX_FRAME >> 20} MiB at most.")
        return self.rfile.read(int(length))

    def _reply(self, work: Callable[[], bytes]) -> None:
        reply = self.server.replies.once(self.headers["Idempotency-Key"], work)
        self._respond(HTTPStatus.OK, "application/json", reply)

    def _stream(self, query: dict[str, str]) -> None:
        listed = int(given) if (given := query.get("listed", "")[:9]).isdecimal() else _LISTED
        self._begin(HTTPStatus.OK, {"Content-Type": "text/event-stream"})
        self.wfile.write(b"retry: 1000\n\n")
        feed = PageUpdates(self.server.shared, query.get("conversation", ""), listed)
        with closing(feed.updates(until=self.server.closing)) as updates:
            for update in updates:
                self.wfile.write(b"data: %b\n\n" % msgspec.json.encode(update))

    def _redirect_home(self) -> None:
        self._begin(HTTPStatus.SEE_OTHER, {"Location": f"/{self.server.guard.token}/", "Content-Length": "0"})

    def _respond(self, status: HTTPStatus, kind: str, content: bytes) -> None:
        self._begin(status, {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(content))})
        self.wfile.write(content)

    def _begin(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (_HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()
