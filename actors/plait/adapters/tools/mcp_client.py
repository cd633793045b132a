"""The connection to one MCP server. If the server dies, the next call starts it again."""

import asyncio
import base64
import logging
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import mcp
import msgspec
from mcp import types
from mcp.client.streamable_http import streamable_http_client

from plait.adapters.agents.programs import find
from plait.adapters.detect.manifests import strings, table
from plait.adapters.models.lenient_json import Json, objects, string
from plait.adapters.sandbox.piped import MAX_ERROR_OUTPUT, reaped
from plait.core import mcp_names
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
_NOT_AT_THE_TOP = ("$schema", "$ref", "enum", "const", "not", "required")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class McpClient:
    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self.name, self.server, self._folder = name, server, folder
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 - `close` closes it
        self._connecting = asyncio.Lock()
        self._client: mcp.Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._tools: dict[str, types.Tool] = {}  # by Plait's name
        self._login_refusal = ""  # why the server turned the last request away, if for want of a login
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
        return tuple(_spec(name, f"{self.name}__{tool.name}", tool) for name, tool in self._tools.items())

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
            is_refusal &= not self._login_refusal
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
        server, self._login_refusal = self.server, ""
        if server.url:
            async with (
                httpx2.AsyncClient(
                    headers=server.headers, timeout=None, event_hooks={"response": [self._note]}
                ) as http,
                mcp.Client(streamable_http_client(server.url, http_client=http), middleware=[_mended]) as client,
            ):
                yield client
            return
        if (argv := find(server.command, server.env, self._folder)) is None:
            raise PlaitError(f"the program {server.command[0]} is not found")
        program, *arguments = reaped(argv)
        parameters = mcp.StdioServerParameters(command=program, args=arguments, env=server.env, cwd=self._folder)
        async with mcp.Client(mcp.stdio_client(parameters, self._errors), middleware=[_mended]) as client:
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
        return f"The MCP server {self.name} {what}." + (output and f" Its error output ends:\n{output}")


async def _answers(client: mcp.Client) -> bool:
    """Whether only one call hangs, and not the whole server, which others may be using."""
    try:
        await asyncio.wait_for(client.list_tools(cache_mode="bypass"), PROBE_SECONDS)
    except Exception:
        return False
    return True


async def _mended(message: Any, call_next: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Mends each listed tool, since the SDK refuses a whole list for one that strays from the protocol.

    The output schema is dropped: a result that does not fit it is still worth reading.
    """
    result = await call_next(message)
    if message.method != "tools/list":
        return result
    tools = [
        {"name": name, "description": string(tool, "description"), "inputSchema": _object(tool.get("inputSchema"))}
        for tool in objects(result.get("tools"))
        if (name := string(tool, "name"))
    ]
    return result | {"tools": tools}


def _object(schema: Any) -> Json:
    """The schema as one plain object, since providers take no alternatives at the top. The server judges the call."""
    top = schema if isinstance(schema, dict) else {}
    arms = {word: [_resolved(arm, top) for arm in objects(top.get(word))] for word in ("oneOf", "anyOf", "allOf")}
    own, properties = _resolved(top, top), dict[str, Any]()
    for part in (*arms["oneOf"], *arms["anyOf"], *arms["allOf"], own):
        for name, value in table(part, "properties").items():
            value = value if isinstance(value, dict) else {}
            differs = part is not own and properties.get(name, value) != value
            properties[name] = {"anyOf": [properties[name], value]} if differs else value
    required = dict.fromkeys(name for part in (own, *arms["allOf"]) for name in strings(part, "required"))
    kept = {key: value for key, value in top.items() if key not in (*arms, *_NOT_AT_THE_TOP)}
    return kept | {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def _resolved(schema: Json, top: Json) -> Json:
    reference = string(schema, "$ref")
    return table(top, *reference.split("/")[1:]) | schema if reference.startswith("#/") else schema


def _spec(name: str, full_name: str, tool: types.Tool) -> ToolSpec:
    description, parameters = (
        clip(tool.description or tool.name, MAX_DESCRIPTION),
        msgspec.json.encode(tool.input_schema),
    )
    return ToolSpec(name, description, parameters.decode(), "medium", "" if full_name == name else full_name)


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
    if (structured := result.structured_content) not in (None, {}) and not _is_repeated(structured, texts):
        texts.append(msgspec.json.encode(structured).decode())
    text = clip("\n".join(texts) or ("[An image]" if images else "[No output]"), max_chars)
    return ToolAnswered(valid_unicode(text), result.is_error, tuple(images))


def _is_repeated(structured: Any, texts: list[str]) -> bool:
    """Whether the texts say all that the structured result does. Many servers wrap a plain value as its `result`."""
    parsed: list[Any] = list(texts)
    for index, text in enumerate(texts):
        with suppress(msgspec.DecodeError, RecursionError):
            parsed[index] = msgspec.json.decode(text)
    return any(structured in (said, {"result": said}) for said in (*texts, *parsed, texts, parsed))


def _can_be_shown(image: types.ImageContent) -> bool:
    try:
        return image.mime_type in _IMAGE_TYPES and len(base64.b64decode(image.data, validate=True)) <= MAX_IMAGE_BYTES
    except ValueError:
        return False


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(str(error) or type(error).__name__, 1000).rstrip(".")
