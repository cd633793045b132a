"""A coding agent that speaks ACP and follows a script: `acp_agent.py FOLDER`. It has no SDK, so it starts quickly.

FOLDER/script.json maps a text to the turns that are taken in a session whose first prompt holds that text. A turn is a
list of steps, each a verb and its arguments. What the agent hears is added to FOLDER/heard.
"""

import json
import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from pathlib import Path

FOLDER = Path(sys.argv[1])
SCRIPT = json.loads((FOLDER / "script.json").read_text())
KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")
OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in KINDS]


def note(**what):
    with (FOLDER / "heard").open("a") as log:
        log.write(json.dumps(what) + "\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    return json.loads(sys.stdin.readline() or sys.exit())


def call_model(text, fields=()):
    asked = {"model": "scripted", "stream": True, "messages": [{"role": "user", "content": text}]}
    body = json.dumps(asked | dict(fields)).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    request = urllib.request.Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)
    try:
        with urllib.request.urlopen(request) as response:
            response.read()
    except urllib.error.HTTPError as error:
        return error.code
    return 200


class Stop(Exception):
    pass


class Answer(Exception):
    pass


class Turn:
    def __init__(self, session):
        self.session, self.cancelled = session, False

    def take(self, prompt):
        note(prompt=prompt)
        try:
            for verb, *arguments in self._steps(prompt):
                getattr(self, verb)(*arguments)
        except Stop as stop:
            self.spend(SCRIPT["cancelled_at"], 0)
            return {"result": {"stopReason": str(stop)}}
        except Answer as answer:
            return answer.args[0]
        return {"result": {"stopReason": "end_turn"}}

    def _steps(self, prompt):
        """A turn counts once it has begun, so a new process takes the next."""
        session = FOLDER / self.session
        if not session.exists():
            session.write_text(next(key for key in SCRIPT["turns"] if key in prompt))
        turns, count = SCRIPT["turns"][key := session.read_text()], FOLDER / f"taken {key}"
        taken = int(count.read_text()) if count.exists() else 0
        count.write_text(str(taken + 1))
        return turns[taken] if taken < len(turns) else [["say", "Done"]]

    def _update(self, kind, /, **fields):
        send(method="session/update", params={"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}})

    def _receive(self):
        message = receive()
        self.cancelled |= message.get("method") == "session/cancel"
        return message

    def _call(self, title, kind, arguments, action, asks=True):
        call = {"toolCallId": (id := uuid.uuid4().hex)}
        self._update("tool_call", **call, title=title, kind=kind, rawInput=arguments)
        if asks:
            request = {"sessionId": self.session, "toolCall": call, "options": OPTIONS}
            send(id=id, method="session/request_permission", params=request)
            while (answer := self._receive()).get("id") != id:
                continue
            note(answer=(chosen := answer["result"]["outcome"].get("optionId", "cancelled")))
            if chosen == "cancelled":
                raise Stop("cancelled")
            if "reject" in chosen:
                return self._update("tool_call_update", **call, status="failed")
        content = [{"type": "content", "content": {"type": "text", "text": action()}}]
        return self._update("tool_call_update", **call, status="completed", content=content)

    # The steps

    def say(self, text):
        self._update("agent_message_chunk", content={"type": "text", "text": text})

    def run(self, command, asks=True):
        def action():
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.run(command, shell=True, text=True, **pipes).stdout

        self._call("Shell", "execute", {"command": command}, action, asks)

    def edit(self, path, text="by the agent"):
        def action():
            Path(path).write_text(text)
            return "Written."

        self._call("Write", "edit", {"file_path": str(Path(path).absolute())}, action)

    def other(self, title):
        self._call(title, "other", {"n": 7}, lambda: "Used.")

    def spend(self, tokens, dollars):
        totals = {"cumulativeUsage": {"totalTokens": tokens}, "cost": {"amount": dollars, "currency": "USD"}}
        self._update("usage_update", used=1, size=2, **totals)

    def think(self, text="Think.", fields=()):
        """One model call. A failed one ends the turn."""
        if (status := call_model(text, fields)) != 200:
            self.answer({"error": {"code": -32603, "message": f"The model answered {status}"}})

    def answer(self, message):
        raise Answer(message)

    def daemon(self, *command):
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, start_new_session=True)

    def stall(self):
        while not self.cancelled:
            self._receive()
        raise Stop("cancelled")

    def hang(self):
        signal.pause()

    def stop(self, reason):
        raise Stop(reason)

    def crash(self, text):
        print(text, file=sys.stderr, flush=True)
        os._exit(3)


while True:
    message = receive()
    id, params = message.get("id"), message.get("params", {})
    match message.get("method"):
        case "initialize":
            note(capabilities=params["clientCapabilities"])
            about = {"agentInfo": {"name": "scripted", "version": SCRIPT["version"]}}
            send(id=id, result={"protocolVersion": 1, "agentCapabilities": {"loadSession": SCRIPT["loads"]}, **about})
        case "authenticate" | "session/set_mode" | "session/set_config_option" | "session/set_model" as method:
            note(**{method: {name: value for name, value in params.items() if name != "sessionId"}})
            send(id=id, result={})
        case "session/new" if not SCRIPT["logged_in"]:
            send(id=id, error={"code": -32000, "message": "Authentication required"})
        case "session/new":
            note(servers=params["mcpServers"], env=dict(os.environ))
            if SCRIPT["thinks_first"]:
                note(first_call=call_model("Hello."))
            send(id=id, result={"sessionId": uuid.uuid4().hex, **SCRIPT["offers"]})
        case "session/load":
            Turn(params["sessionId"]).say("Replayed from before.")
            send(id=id, result={})
        case "session/prompt":
            send(id=id, **Turn(params["sessionId"]).take(params["prompt"][0]["text"]))
