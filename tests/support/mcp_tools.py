"""An MCP server with tools that behave and tools that do not. With `--http`, it serves HTTP on loopback."""

import asyncio
import base64
import os
import signal
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
server = MCPServer("tickets", log_level="ERROR")


@server.tool()
def read(number: int) -> str:
    """Reads a ticket."""
    return f"Ticket {number} of {os.environ.get('TEAM')}, and the key is {os.environ.get('OPENAI_API_KEY')}"


@server.tool(name="who.am/i")
def whoami(context: Context) -> str:
    return context.request_context.request.headers["x-team"]


@server.tool()
def flood() -> str:
    return "word " * 1_000_000


@server.tool()
def picture() -> Image:
    return Image(data=base64.b64decode(PIXEL), format="png")


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()
    return ""


@server.tool()
def freeze() -> str:
    os.kill(os.getpid(), signal.SIGSTOP)
    return ""


@server.tool()
def die() -> str:
    print("the database is gone", file=sys.stderr, flush=True)
    os._exit(1)


if sys.argv[1:] == ["--http"]:
    listening = socket.create_server(("127.0.0.1", 0))
    print(listening.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listening])
else:
    print("A banner, which is no JSON", flush=True)
    server.run()
