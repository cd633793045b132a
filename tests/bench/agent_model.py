"""A scripted model for outside agents. Unlike the tests' server it accepts any request, and it also speaks Gemini."""

import json
import re
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from bench.loopback_server import LoopbackServer
from support.model_apis import Output, as_events, stream_chat, stream_messages, stream_responses
from support.model_server import BYTES_PER_TOKEN, answer

ANSWER = "That is all done."
WORKTREE = "<worktree>"  # in a call's arguments, stands for the folder that the agent says it is in


@dataclass
class Outage:
    """Stands in a script in place of a turn. Once it is reached, every request gets this status for a while."""

    status: int
    seconds: float
    until: float = 0.0


class AgentModel(LoopbackServer):
    """Gives `turns` in order to the requests that `is_main` picks, and a short text to the rest, such as for titles."""

    def __init__(self, is_main, key):
        super().__init__(_Connection)
        self.url, self._is_main = f"http://127.0.0.1:{self.server_port}", is_main
        self.turns, self.requests = deque(), []  # the main requests, as text
        self.by_subtask, self.models = {}, []  # turns for agents that run side by side, and each main request's model
        self.outage = Outage(0, 0)
        self.billed = 0
        self.key = key  # it turns away a request without this
        self.on_request = lambda: None
        self._lock, self._count = threading.Lock(), 0

    def reply(self, path, request):
        """The reply to a request, or None during an outage."""
        with self._lock:
            self.on_request()
            self._count += 1
            is_main = self._is_main(json.loads(request))
            own = (turns for id, turns in self.by_subtask.items() if f"Your subtask: {id}" in request)
            turns = next(own, self.turns) if is_main else ()
            if turns and isinstance(turns[0], Outage):
                self.outage = turns.popleft()
                self.outage.until = time.time() + self.outage.seconds
            if time.time() < self.outage.until:
                return None
            turn = turns.popleft() if turns else answer(ANSWER if is_main else "{}")
            self.models += [json.loads(request).get("model", path)] if is_main else []
            calls = [(f"call_{self._count}", call.tool, _placed(call.arguments, request)) for call in turn.calls]
            usage = len(request) // BYTES_PER_TOKEN, 20
            self.requests += [request] if is_main else []
            self.billed += sum(usage)
            return Output("", turn.text, calls, "", "finished", usage), f"reply_{self._count}"


def _placed(arguments, request):
    folder = re.search(rf"{re.escape(str(Path.cwd()))}/[\w/.-]+?/worktrees/\w+", request)
    return json.dumps(arguments).replace(WORKTREE, folder[0] if folder else ".")


def chat(output, id):
    return [event if isinstance(event, str) else event | {"id": id} for event in stream_chat(output)]


def responses(output, id):
    events = list(stream_responses(output))
    for event in events:
        if item := event.get("item"):
            item["id"] = f"{id}_{event['output_index']}"
            if item["type"] == "message":
                item |= {"role": "assistant", "content": item.get("content", [])}
            if "." in item.get("name", ""):
                item["namespace"], item["name"] = item["name"].split(".")
        if response := event.get("response"):
            response["id"] = id
    events[-1]["response"]["usage"]["total_tokens"] = sum(output.usage)
    return events


def messages(output, id):
    events = list(stream_messages(output))
    events[0]["message"] |= {"id": id, "role": "assistant", "model": "claude-sonnet-4-5"}
    events[0]["message"]["usage"]["output_tokens"] = 0
    return events


def gemini(output, id):
    parts = [{"functionCall": {"name": name, "args": json.loads(arguments)}} for _, name, arguments in output.calls]
    candidate = {"content": {"role": "model", "parts": parts or [{"text": output.text}]}, "finishReason": "STOP"}
    prompt, completion = output.usage
    usage = {"promptTokenCount": prompt, "totalTokenCount": prompt + completion}
    usage |= {"candidatesTokenCount": completion // 2, "thoughtsTokenCount": completion // 2}
    return [{"responseId": id, "candidates": [candidate], "usageMetadata": usage}]


STREAMS = {"/completions": chat, "/responses": responses, "/messages": messages, ":streamGenerateContent": gemini}
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


class _Connection(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # agents get cancelled and killed
            super().handle()

    def log_message(self, *_):
        pass

    def do_POST(self):
        request, path = self.rfile.read(int(self.headers["Content-Length"])).decode(), self.path.partition("?")[0]
        stream = next((stream for end, stream in STREAMS.items() if path.endswith(end)), None)
        if not (stream and self.server.key in str(self.headers)):
            return self._error(401 if stream else 404)
        if (reply := self.server.reply(path, request)) is None:
            return self._error(self.server.outage.status)
        return self._respond(200, as_events(*stream(*reply)), {"Content-Type": "text/event-stream"})

    def _error(self, status):
        """A 429 says when the limit ends, in the form that each provider or subscription uses."""
        error, headers = {"type": ERRORS[status], "code": status, "message": self.responses[status][0]}, {}
        if status == 429:
            resets_at = int(self.server.outage.until) + 1
            headers = {"Retry-After": resets_at - int(time.time())}
            if "x-api-key" not in self.headers and "anthropic-version" in self.headers:
                unified = {"status": "rejected", "reset": resets_at, "representative-claim": "five_hour"}
                headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in unified.items()}
            if "chatgpt-account-id" in self.headers:
                error, headers = error | {"type": "usage_limit_reached", "resets_at": resets_at}, {}
        content = json.dumps({"type": "error", "error": error}).encode()
        self._respond(status, content, {"Content-Type": "application/json", **headers})

    def _respond(self, status, content, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)
