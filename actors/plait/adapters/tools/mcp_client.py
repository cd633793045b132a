"""The connection to one MCP server. If the server dies, the next call starts it again."""

import asyncio
import base64
import logging
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import mcp
import msgspec
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from plait.adapters.agents.programs import find
from plait.adapters.sandbox.piped import MAX_ERROR_OUTPUT, reaped
from plait.core.effects import ToolAnswered, UseTool
from plait.core.text import clip, valid_unicode
from plait_protocol.errors import PlaitError
from plait_protocol.settings import McpServer
from plait_protocol.values import Image, ToolSpec

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or Python prints its tracebacks on the terminal

PROBE_SECONDS = 5.0
MAX_TOOLS = 200  # of one server
MAX_DESCRIPTION = 2000
MAX_IMAGES, MAX_IMAGE_BYTES = 4, 3 << 20
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class McpClient:
    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self.name, self.server, self._folder = name, server, folder
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - `close` closes it
        self._connecting = asyncio.Lock()
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._tools: dict[str, types.Tool] = {}  # by Plait's name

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
        return tuple(_spec(name, tool) for name, tool in self._tools.items())

    async def call(self, effect: UseTool, start_limit: float) -> ToolAnswered:
        client = None
        try:
            await self.connect(start_limit)
            if (client := self._client) is None or effect.tool not in self._tools:
                raise PlaitError(f"The MCP server {self.name} no longer has this tool.")
            async with asyncio.timeout(effect.time_limit):
                result = await client.call_tool(self._tools[effect.tool].name, msgspec.json.decode(effect.arguments))
            return _answer(result, effect.max_chars)
        except TimeoutError:
            text = f"The MCP server {self.name} gave no answer in {effect.time_limit:g} seconds."
            if client and not await _answers(client):
                self._forget(client)
        except PlaitError as error:
            text = str(error)
        except Exception as error:  # the SDK passes on whatever its transport raises
            is_refusal = isinstance(error, mcp.MCPError) and error.code != types.CONNECTION_CLOSED
            if not is_refusal:
                self._forget(client)
            text = _cause(error) if is_refusal else self._failure(f"failed during the call: {_cause(error)}")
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
        server = self.server
        if server.url:
            async with (
                httpx2.AsyncClient(headers=server.headers, timeout=None) as http,
                mcp.Client(streamable_http_client(server.url, http_client=http)) as client,
            ):
                yield client
            return
        if (argv := find(server.command, server.env, self._folder)) is None:
            raise PlaitError(f"the program {server.command[0]} is not found")
        program, *arguments = reaped(argv)
        parameters = mcp.StdioServerParameters(command=program, args=arguments, env=server.env, cwd=self._folder)
        async with mcp.Client(mcp.stdio_client(parameters, self._errors)) as client:
            yield client

    async def _list(self, client: mcp.Client) -> dict[str, types.Tool]:
        """The server's tools, under names that providers accept, since MCP allows more characters."""
        tools: list[types.Tool] = []
        cursor = None
        while client.server_capabilities.tools and len(tools) < MAX_TOOLS:
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        named: dict[str, types.Tool] = {}
        for number, tool in enumerate(sorted(tools[:MAX_TOOLS], key=lambda tool: tool.name)):
            name = re.sub(r"[^\w-]", "_", f"{self.name}__{tool.name}", flags=re.ASCII)[:64]
            named[f"{name[:60]}_{number}" if name in named else name] = tool
        return named

    def _failure(self, what: str) -> str:
        self._errors.seek(max(self._errors.seek(0, 2) - MAX_ERROR_OUTPUT, 0))
        output = self._errors.read().strip()
        return f"The MCP server {self.name} {what}." + (output and f" Its error output ends:\n{output}")


async def _answers(client: mcp.Client) -> bool:
    """Whether only one call hangs, and not the whole server, which others may be using."""
    try:
        await asyncio.wait_for(client.list_tools(cache_mode="bypass"), PROBE_SECONDS)
    except Exception:
        return False
    return True


def _spec(name: str, tool: types.Tool) -> ToolSpec:
    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    parameters = msgspec.json.encode({"type": "object", "properties": {}} | schema).decode()
    return ToolSpec(name, clip(tool.description or tool.name, MAX_DESCRIPTION), parameters, "medium")


def _answer(result: types.CallToolResult, max_chars: int) -> ToolAnswered:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        match block:
            case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ImageContent() if len(images) < MAX_IMAGES and _can_be_shown(block):
                images.append(Image(block.mime_type, block.data))
            case types.ResourceLink():
                texts.append(f"[A link: {block.uri}]")
            case _:
                texts.append(f"[Content of the type {block.type} is left out.]")
    if not texts and result.structured_content is not None:
        texts.append(msgspec.json.encode(result.structured_content).decode())
    text = clip("\n".join(texts) or ("[An image]" if images else "[No output]"), max_chars)
    return ToolAnswered(valid_unicode(text), result.is_error, tuple(images))


def _can_be_shown(image: types.ImageContent) -> bool:
    try:
        return image.mime_type in _IMAGE_TYPES and len(base64.b64decode(image.data, validate=True)) <= MAX_IMAGE_BYTES
    except ValueError:
        return False


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(str(error) or type(error).__name__, 1000).rstrip(".")
