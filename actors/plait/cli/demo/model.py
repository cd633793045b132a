"""A chat-completions server on loopback that replays a script."""

import json
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from plait.cli.demo.script import Call, Turn

NAME = "scripted-demo-model"
PACE = 0.3  # seconds a turn, so that there is something to watch
BYTES_PER_TOKEN = 4


@contextmanager
def scripted_model(script: Mapping[str, Sequence[Turn]]) -> Iterator[str]:
    """Serves `script`, which has the turns of each subtask and role, and yields its base URL."""

    class ScriptHandler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = self.rfile.read(int(self.headers["Content-Length"]))
            role = self.headers["X-Plait-Role"]
            turns = script.get(self.headers["X-Plait-Subtask"] if role == "subtask" else role, ())
            taken = sum(message["role"] == "assistant" for message in json.loads(request)["messages"])
            turn = turns[taken] if taken < len(turns) else "I am a scripted model, and my script ends here."
            time.sleep(PACE)
            with suppress(ConnectionError):  # the demo was interrupted
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(_stream(turn, f"call-{taken}", len(request) // BYTES_PER_TOKEN))

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="plait-demo-model", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _stream(turn: Turn, call_id: str, prompt_tokens: int) -> bytes:
    delta: dict[str, Any] = {"content": turn}
    if isinstance(turn, Call):
        function = {"name": turn.tool, "arguments": json.dumps(turn.arguments)}
        delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
    chunk = {
        "choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if isinstance(turn, Call) else "stop"}],
        "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": len(json.dumps(delta)) // BYTES_PER_TOKEN},
    }
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
