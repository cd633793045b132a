"""A model server on loopback that follows a script, and keeps every request for a test to look at.

    with ModelServer({"A": [use("write_file", path="a.txt", content="a"), answer("wrote it")]}) as server:
        ...  # point base-url at server.url

A speaker is a subtask's id, or else a role. It is given the turn whose index is the number of assistant messages in
its request, so an agent that is resumed or asked again picks up where its history ends. In place of its turns,
a speaker may have a function from the request to a turn.

It serves chat completions, Responses and Messages, each at its own path.
"""

import json
import socket
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self
from urllib.parse import unquote

from support.model_apis import BY_PATH, Api, BadRequest, Json, Output

# An HTTP status, one with its message, half a stream, or a reply with nothing in it.
Fault = int | tuple[int, str] | Literal["cut", "empty"]

BYTES_PER_TOKEN = 4
GATE_POLL = 0.05  # how soon a held turn notices that the server has closed


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json | str  # text is sent as it is, JSON or not


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: tuple[Call, ...] = ()
    delay: float = 0.0  # seconds of silence first
    gate: threading.Event | None = None  # silence until this is set
    faults: tuple[Fault, ...] = ()  # what the first tries get instead
    retry_after: float | None = None  # sent with a fault's status
    tokens: int | None = None  # completion tokens, by default from the length; above the output limit, the reply is cut
    reports_usage: bool = True
    reasoning: str = ""  # when it is sent back, on any API, it is the message's `reasoning_content`
    thinks: int = 0  # hidden tokens that come first, and count against the output limit
    refusal: str = ""
    cached: bool = False  # whether the whole prompt is reported as cached, on chat

    def but(self, **options: Any) -> "Turn":
        """This turn with other options: `use("read_file", path="a").but(faults=(429,))`."""
        return replace(self, **options)


def use(tool: str, /, **arguments: Any) -> Turn:
    return Turn(calls=(Call(tool, arguments),))


def rewrite(path: str, content: str) -> Turn:
    """Reads the file first, as an agent must before it replaces one."""
    return together(use("read_file", path=path), use("write_file", path=path, content=content))


def answer(text: str, **options: Any) -> Turn:
    return Turn(text, **options)


def together(*turns: Turn) -> Turn:
    """One turn that makes the calls of all these."""
    return Turn("".join(turn.text for turn in turns), tuple(call for turn in turns for call in turn.calls))


@dataclass
class Request:
    speaker: str
    role: str
    turn: int
    body: Json = field(repr=False)  # in the shape of chat completions, whatever the API
    headers: Message = field(repr=False)  # names match in any case
    api: str
    path: str  # with any query
    raw: Json = field(repr=False)  # the body as it came
    billed: int = 0

    @property
    def prompt(self) -> str:
        """The text of all its messages."""
        return "\n".join(message["content"] or "" for message in self.body["messages"])

    @property
    def tool_results(self) -> list[str]:
        return [message["content"] for message in self.body["messages"] if message["role"] == "tool"]

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


class ModelServer:
    def __init__(self, script: dict[str, list[Turn] | Callable[[Request], Turn]] | None = None) -> None:
        self.script = {} if script is None else script
        self.requests: list[Request] = []
        self.bad_requests: list[str] = []  # why each request was turned away that broke its API's rules
        self.connections = 0
        self._tries: Counter[tuple[str, int]] = Counter()
        self._arrival = threading.Condition()
        self._closed = threading.Event()
        self._listener = _Listener(self)
        self._thread = threading.Thread(target=self._listener.serve_forever, name="model-server", daemon=True)
        self.url = f"http://127.0.0.1:{self._listener.server_port}/v1"

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._listener.stop()
        self._thread.join()

    def asked(self, speaker: str) -> list[Request]:
        return [request for request in self.requests if request.speaker == speaker]

    @property
    def billed(self) -> int:
        """Tokens that a provider would charge for: every request that got no error status, answered yet or not."""
        return sum(request.billed for request in self.requests)

    def wait_for(self, speaker: str, count: int = 1, timeout: float = 60) -> Request:
        """Blocks until the speaker has made `count` requests, and returns the last of those."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: len(self.asked(speaker)) >= count, timeout):
                raise TimeoutError(f"waited for request {count} of {speaker!r}, but got only {self.requests}")
            return self.asked(speaker)[count - 1]

    def _admit(self, api: Api, path: str, headers: Message, payload: bytes) -> "_Reply":
        raw, role = json.loads(payload), headers.get("X-Plait-Role", "")
        body = api.read(raw)
        speaker = unquote(headers.get("X-Plait-Subtask", "")) if role == "subtask" else role
        index = sum(message["role"] == "assistant" for message in body["messages"])
        request, turns = Request(speaker, role, index, body, headers, api.name, path, raw), self.script.get(speaker, [])
        turn = turns(request) if callable(turns) else turns[index] if index < len(turns) else answer("done")
        with self._arrival:
            tries = self._tries[speaker, index]
            self._tries[speaker, index] += 1
            fault = turn.faults[tries] if tries < len(turn.faults) else None
            reply = _Reply(request, Turn() if fault == "empty" else turn, fault, len(payload) // BYTES_PER_TOKEN)
            request.billed = 0 if reply.error else sum(reply.usage)
            self.requests.append(request)
            self._arrival.notify_all()
        return reply

    def _hold(self, turn: Turn) -> bool:
        """Waits for the turn's gate and delay. Says whether the server is still open."""
        while turn.gate and not turn.gate.wait(GATE_POLL):
            if self._closed.is_set():
                return False
        return not self._closed.wait(turn.delay)


class _Reply:
    """One turn, as given in answer to one request."""

    def __init__(self, request: Request, turn: Turn, fault: Fault | None, prompt_tokens: int) -> None:
        self.request, self.turn, self.is_cut = request, turn, fault == "cut"
        fault = (fault, f"the script calls for a {fault}") if isinstance(fault, int) else fault
        self.error = fault if isinstance(fault, tuple) else None
        self.arguments = [c.arguments if isinstance(c.arguments, str) else json.dumps(c.arguments) for c in turn.calls]
        length = len("".join([turn.reasoning, turn.text, *self.arguments]).encode())
        self.wanted = turn.tokens or length // BYTES_PER_TOKEN + 1
        limit = request.body.get("max_tokens") or request.body["max_completion_tokens"]
        self.given = min(self.wanted, max(limit - turn.thinks, 0))
        self.usage = prompt_tokens, min(turn.thinks + self.wanted, limit)

    def output(self) -> Output:
        turn = self.turn
        calls = [
            (f"call-{self.request.turn}-{index}", call.tool, self._fitted(arguments))
            for index, (call, arguments) in enumerate(zip(turn.calls, self.arguments, strict=True))
            if self.given
        ]
        ending = "limit" if self.given < self.wanted else "finished"
        usage = self.usage if turn.reports_usage else None
        return Output(turn.reasoning, self._fitted(turn.text), calls, turn.refusal, ending, usage, turn.cached)

    def _fitted(self, text: str) -> str:
        return text[: len(text) * self.given // self.wanted]


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, owner: ModelServer) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.owner = owner
        self._accepted: list[socket.socket] = []

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        self._accepted.append(connection)
        self.owner.connections += 1
        return connection, address

    def serve_forever(self, poll_interval: float = 0.01) -> None:
        super().serve_forever(poll_interval)

    def stop(self) -> None:
        self.shutdown()
        for connection in self._accepted:  # or a client that keeps one alive would keep its thread alive too
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class _Connection(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # clients get cancelled and killed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(payload := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        owner = self.server.owner
        if (api := BY_PATH.get(self.path.partition("?")[0])) is None:
            return self._fail(404, "Not Found")
        try:
            reply = owner._admit(api, self.path, self.headers, payload)
        except BadRequest as error:
            owner.bad_requests.append(str(error))
            return self._fail(400, str(error))
        if reply.error:
            return self._fail(*reply.error, reply.turn.retry_after)
        if owner._hold(reply.turn):
            return self._respond(200, {"Content-Type": "text/event-stream"}, api.events(reply.output(), reply.is_cut))
        self.close_connection = True
        return None

    def _fail(self, status: int, message: str, retry_after: float | None = None) -> None:
        wait = {} if retry_after is None else {"Retry-After": str(retry_after)}
        error = json.dumps({"error": {"message": message}}).encode()
        self._respond(status, {"Content-Type": "application/json", **wait}, error)

    def _respond(self, status: int, headers: dict[str, str], content: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
