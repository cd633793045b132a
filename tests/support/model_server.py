"""A chat-completions server on loopback that follows a script, and keeps every request for a test to look at.

    with ModelServer({"A": [use("write_file", path="a.txt", content="a"), answer("wrote it")]}) as server:
        ...  # point base-url at server.url

A speaker is a subtask's id, or else a role. It is given the turn whose index is the number of assistant messages in
its request, so an agent that is resumed or asked again picks up where its history ends. In place of its turns,
a speaker may have a function from the request to a turn.
"""

import json
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self
from urllib.parse import unquote

Json = dict[str, Any]
Fault = int | Literal["cut"]

BYTES_PER_TOKEN = 4
PIECE = 48  # characters in a streamed delta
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
    faults: tuple[Fault, ...] = ()  # what the first tries get instead: an HTTP status, or half a stream
    retry_after: float | None = None  # sent with a fault's status
    tokens: int | None = None  # completion tokens, by default from the length; above the output limit, the reply is cut
    reports_usage: bool = True
    cached: bool = False  # whether the whole prompt is reported as cached

    def but(self, **options: Any) -> "Turn":
        """This turn with other options: `use("read_file", path="a").but(faults=(429,))`."""
        return replace(self, **options)


def use(tool: str, /, **arguments: Any) -> Turn:
    return Turn(calls=(Call(tool, arguments),))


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
    body: Json = field(repr=False)
    headers: Message = field(repr=False)  # names match in any case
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

    def _admit(self, headers: Message, payload: bytes) -> "_Performance":
        body, role = json.loads(payload), headers.get("X-Plait-Role", "")
        speaker = unquote(headers.get("X-Plait-Subtask", "")) if role == "subtask" else role
        index = sum(message["role"] == "assistant" for message in body["messages"])
        request, turns = Request(speaker, role, index, body, headers), self.script.get(speaker, [])
        turn = turns(request) if callable(turns) else turns[index] if index < len(turns) else answer("done")
        with self._arrival:
            tries = self._tries[speaker, index]
            self._tries[speaker, index] += 1
            fault = turn.faults[tries] if tries < len(turn.faults) else None
            performance = _Performance(request, turn, fault, prompt_tokens=len(payload) // BYTES_PER_TOKEN)
            request.billed = 0 if isinstance(fault, int) else performance.usage["total_tokens"]
            self.requests.append(request)
            self._arrival.notify_all()
        return performance

    def _hold(self, turn: Turn) -> bool:
        """Waits for the turn's gate and delay. Says whether the server is still open."""
        while turn.gate and not turn.gate.wait(GATE_POLL):
            if self._closed.is_set():
                return False
        return not self._closed.wait(turn.delay)


class _Performance:
    """One turn, as given in answer to one request."""

    def __init__(self, request: Request, turn: Turn, fault: Fault | None, prompt_tokens: int) -> None:
        self.request, self.turn, self.fault = request, turn, fault
        self.arguments = [c.arguments if isinstance(c.arguments, str) else json.dumps(c.arguments) for c in turn.calls]
        length = len("".join([turn.text, *self.arguments]).encode())
        self.wanted = turn.tokens or length // BYTES_PER_TOKEN + 1
        self.given = min(self.wanted, request.body.get("max_tokens") or request.body["max_completion_tokens"])
        self.usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": self.given,
            "total_tokens": prompt_tokens + self.given,
        }
        if turn.cached:
            self.usage["prompt_tokens_details"] = {"cached_tokens": prompt_tokens}

    def events(self) -> bytes:
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in self._deltas()]
        if self.fault == "cut":
            return _as_events(chunks[: len(chunks) // 2 + 1])
        reason = "length" if self.given < self.wanted else "tool_calls" if self.turn.calls else "stop"
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
        usage = [{"choices": [], "usage": self.usage}] if self.turn.reports_usage else []
        return _as_events([*chunks, *usage]) + b"data: [DONE]\n\n"

    def _deltas(self) -> Iterator[Json]:
        yield {"role": "assistant"}
        for piece in self._pieces(self.turn.text):
            yield {"content": piece}
        for index, (call, arguments) in enumerate(zip(self.turn.calls, self.arguments, strict=True)):
            id = f"call-{self.request.turn}-{index}"
            yield {"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": call.tool}}]}
            for piece in self._pieces(arguments):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def _pieces(self, text: str) -> list[str]:
        text = text[: len(text) * self.given // self.wanted]
        return [text[start : start + PIECE] for start in range(0, len(text), PIECE)]


def _as_events(chunks: list[Any]) -> bytes:
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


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
        performance = self.server.owner._admit(self.headers, payload)
        turn, fault = performance.turn, performance.fault
        if isinstance(fault, int):
            wait = {} if turn.retry_after is None else {"Retry-After": str(turn.retry_after)}
            error = json.dumps({"error": {"message": f"the script calls for a {fault}"}}).encode()
            self._respond(fault, {"Content-Type": "application/json", **wait}, error)
        elif self.server.owner._hold(turn):
            self._respond(200, {"Content-Type": "text/event-stream"}, performance.events())
        else:
            self.close_connection = True

    def _respond(self, status: int, headers: dict[str, str], content: bytes) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
