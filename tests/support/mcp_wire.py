"""A client of `plait mcp` on bare pipes."""

import json
import subprocess


def start(repo, *flags):
    return Wire(repo.start("mcp", *flags, stdin=subprocess.PIPE, stderr=subprocess.PIPE))


class Wire:
    """Every line that it reads must be a protocol message."""

    def __init__(self, process):
        self.process = process
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.send("initialize", hello, id="hello")
        self.read(id="hello")
        self.send("notifications/initialized", {})

    def send(self, method, params, **id):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=self.process.stdin)
        self.process.stdin.flush()

    def read(self, **fields):
        return next(message for message in map(json.loads, self.process.stdout) if fields.items() <= message.items())

    def call(self, tool, **arguments):
        self.send("tools/call", {"name": tool, "arguments": arguments}, id=tool)
        return self.read(id=tool)["result"]["structuredContent"]

    def start_waiting(self, plan_id, id):
        """Returns the first progress message."""
        params = {"name": "wait", "arguments": {"plan_id": plan_id}, "_meta": {"progressToken": id}}
        self.send("tools/call", params, id=id)
        return self.read(method="notifications/progress")["params"]["message"]
