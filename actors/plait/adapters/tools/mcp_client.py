"""The connection to one MCP server. If the server dies, the next call starts it again."""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import httpx2
import mcp
import msgspec
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from plait.adapters.models.lenient_json import objects, string
from plait.adapters.sandbox.piped import MAX_ERROR_OUTPUT, find_program, reaped
from plait.adapters.tools.mcp_content import answer_of, as_plain_object, spec_of
from plait.core import mcp_names
from plait.core.effects import ToolAnswered, UseTool
from plait.core.text import clip
from plait_protocol.errors import PlaitError
from plait_protocol.settings import McpServer
from plait_protocol.values import ToolSpec

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or Python prints its tracebacks on the terminal

PROBE_SECONDS = 5.0
MAX_TOOLS = 200  # of one server


class McpClient:
    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self.name, self.server, self._folder = name, server, folder
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - `close` closes it
        self._connecting = asyncio.Lock()
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._tools: dict[str, types.Tool] = {}  # by Plait's name
        self._login_refusal = ""  # set if the server refused the last request because it needs a login
        self.first_left_out = ""  # the tool after `MAX_TOOLS`

    async def connect(self, time_limit: float) -> tuple[ToolSpec, ...]:
        async with self._connecting:
            if self._client is None:
                await self._disconnect()
                ready = asyncio.get_running_loop().create_future()
                self._holder = holder = asyncio.create_task(self._hold(ready))
                await asyncio.wait([ready, holder], timeout=time_limit, return_when=asyncio.FIRST_COMPLETED)
                if self._client is None:
                    why = _cause(holder.exception()) if holder.done() else f"no answer in {time_limit:g} seconds"
                    await self._disconnect()
                    raise PlaitError(self._failure(f"could not be started: {why}"))
        return tuple(spec_of(name, f"{self.name}__{tool.name}", tool) for name, tool in self._tools.items())

    async def call(self, effect: UseTool, start_limit: float) -> ToolAnswered:
        client = None
        try:
            await self.connect(start_limit)
            if (client := self._client) is None or effect.tool not in self._tools:
                raise PlaitError(f"The MCP server {self.name} no longer has this tool.")
            async with asyncio.timeout(effect.time_limit):
                result = await client.call_tool(self._tools[effect.tool].name, msgspec.json.decode(effect.arguments))
            return answer_of(result, effect.max_chars)
        except TimeoutError:
            text = f"The MCP server {self.name} gave no answer in {effect.time_limit:g} seconds."
            if client and not await _answers(client):
                self._forget(client)
        except PlaitError as error:
            text = str(error)
        except Exception as error:  # the SDK passes on whatever its transport raises
            if isinstance(error, mcp.MCPError) and error.code != types.CONNECTION_CLOSED and not self._login_refusal:
                text = _cause(error)  # the server refused only this call, and the connection still works
            else:
                self._forget(client)
                text = self._failure(f"failed during the call: {_cause(error)}")
        return ToolAnswered(clip(f"Error: {text}", effect.max_chars), error=True)

    async def close(self) -> None:
        await self._disconnect()
        self._errors.close()

    async def _hold(self, ready: asyncio.Future[None]) -> None:
        """The SDK's connection must be entered and left by one task."""
        try:
            async with self._connection() as client:
                self._tools = await self._list(client)
                self._client = client
                ready.set_result(None)
                await asyncio.Event().wait()
        finally:
            self._client = None

    def _forget(self, client: mcp.Client | None) -> None:
        """Another call may have started the server again already."""
        if self._client is client:
            self._client = None

    async def _disconnect(self) -> None:
        if self._holder:
            self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[mcp.Client]:
        server, self._login_refusal = self.server, ""
        if server.url:
            async with (
                httpx2.AsyncClient(
                    headers=server.headers, timeout=None, event_hooks={"response": [self._note]}
                ) as http,
                mcp.Client(streamable_http_client(server.url, http_client=http), middleware=[_repaired]) as client,
            ):
                yield client
            return
        if (argv := find_program(server.command, server.env, self._folder)) is None:
            raise PlaitError(f"the program {server.command[0]} is not found")
        program, *arguments = reaped(argv)
        parameters = mcp.StdioServerParameters(command=program, args=arguments, env=server.env, cwd=self._folder)
        async with mcp.Client(mcp.stdio_client(parameters, self._errors), middleware=[_repaired]) as client:
            yield client

    async def _list(self, client: mcp.Client) -> dict[str, types.Tool]:
        """The server's tools, under names that providers accept, since MCP allows more characters."""
        tools: list[types.Tool] = []
        cursor = None
        while client.server_capabilities.tools and len(tools) <= MAX_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self.first_left_out = tools[MAX_TOOLS].name if len(tools) > MAX_TOOLS else ""
        taken = {f"{self.name}__{tool.name}": tool for tool in tools[:MAX_TOOLS]}
        return {name: taken[full] for full, name in mcp_names.for_providers(sorted(taken)).items()}

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK reports every HTTP error alike, so the status is read here."""
        if response.request.method != "POST":
            return
        status, challenge = response.status_code, response.headers.get("www-authenticate", "").lower()
        where = f"under [mcp.{self.name}]"
        if status != 401 and not (status == 403 and challenge):
            self._login_refusal = ""
        elif "authorization" in response.request.headers:
            self._login_refusal = f"refuses the token in its `headers` (HTTP {status}). Give it a valid one, {where}"
        elif "bearer" in challenge:
            self._login_refusal = (
                f"wants an OAuth login, which Plait cannot do. Give it a token {where}, as headers = "
                '{ Authorization = "Bearer TOKEN" }, or a `command` that logs in for you, such as mcp-remote'
            )
        else:
            self._login_refusal = f"wants a login (HTTP {status}). Give its key or OAuth token in `headers`, {where}"

    def _failure(self, what: str) -> str:
        if self._login_refusal:
            return f"The MCP server {self.name} {self._login_refusal}."
        self._errors.seek(max(self._errors.seek(0, 2) - MAX_ERROR_OUTPUT, 0))
        output = self._errors.read().strip()
        ending = f" Its error output ends:\n{output}" if output else ""
        return f"The MCP server {self.name} {what}.{ending}"


async def _answers(client: mcp.Client) -> bool:
    """Whether only one call hangs, and not the whole server, which others may be using."""
    try:
        await asyncio.wait_for(client.list_tools(cache_mode="bypass"), PROBE_SECONDS)
    except Exception:
        return False
    return True


async def _repaired(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Repairs each listed tool, since the SDK refuses the whole list if one tool breaks the protocol.

    The output schema is dropped: a result that does not fit it is still worth reading.
    """
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = [
        {
            "name": tool["name"],
            "description": string(tool, "description"),
            "inputSchema": as_plain_object(tool.get("inputSchema")),
        }
        for tool in objects(result.get("tools"))
        if string(tool, "name")
    ]
    return result | {"tools": tools}


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(str(error) or type(error).__name__, 1000).rstrip(".")
