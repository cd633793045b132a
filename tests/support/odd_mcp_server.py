"""An MCP server that lists the tools in a JSON file as they are, however odd, and answers a call with its name."""

import json
import sys
from pathlib import Path

tools = json.loads(Path(sys.argv[1]).read_text())
for message in map(json.loads, sys.stdin):
    params = message.get("params") or {}
    match message["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "odd", "version": "1"}}
            answer = {"result": {"protocolVersion": "2025-06-18", **about}}
        case "tools/list":
            answer = {"result": {"tools": tools}}
        case "tools/call":
            answer = {"result": {"content": [{"type": "text", "text": params["name"]}]} | params["arguments"]}
        case _:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
