"""Serves the tools over standard input and output, until the client leaves or a signal comes."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from plait.core.text import clip
from plait.mcp_server import arguments
from plait.mcp_server.limits import MAX_CHARACTERS, Json, encoded
from plait.mcp_server.status import Advice
from plait.mcp_server.tools import ToolCall
from plait.runtime.logs import logger
from plait.system.asynchronous import AsyncSystem
from plait_protocol.errors import PlaitError, UsageError

INSTRUCTIONS = """\
Plait runs coding agents in parallel on the project in {root}, each in its own git worktree, and merges their work \
into one checked branch. Use it for work that splits into parts, or to merge several branches.

Call `run` or `merge`, then `wait` until `state` is no longer running, then `diff` to review the result. Only the user \
approves a command, resolves a conflict, raises the budget, resumes a plan or applies the result to their checkout. \
`next` in a result has the exact `plait` commands for that. Show them to the user, and never run them yourself."""

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = types.ToolAnnotations(read_only_hint=False, destructive_hint=False)
_STOPS = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)


class _Tool(NamedTuple):
    takes: type[arguments.Arguments]
    does: Callable[[ToolCall, Any], Awaitable[Json]]
    hints: types.ToolAnnotations


_TOOLS = {
    "run": _Tool(arguments.Run, ToolCall.run, _ADDS),
    "merge": _Tool(arguments.Merge, ToolCall.merge, _ADDS),
    "wait": _Tool(arguments.Wait, ToolCall.wait, _READS),
    "status": _Tool(arguments.Status, ToolCall.status, _READS),
    "diff": _Tool(arguments.Diff, ToolCall.diff, _READS),
    "tell": _Tool(arguments.Tell, ToolCall.tell, _ADDS),
    "cancel": _Tool(arguments.Cancel, ToolCall.cancel, _STOPS),
}


def serve(folder: Path, settings: Mapping[str, Any], advice: Advice) -> None:
    """Unfinished plans are left to be resumed. A thread may still be reading the input afterwards, so exit at once."""
    # The runner is never closed: that would wait for the SDK's reader, and so for one more line of input.
    asyncio.Runner().run(_serve_until_stopped(folder, settings, advice))


async def _serve_until_stopped(folder: Path, settings: Mapping[str, Any], advice: Advice) -> None:
    stopped = asyncio.Event()

    def on_signal() -> None:
        stopped.set()
        for second_signal in _SIGNALS:  # ends it at once, which the journal makes safe
            signal.signal(second_signal, signal.SIG_DFL)

    for number in _SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    async with AsyncSystem(folder, settings=settings) as system:
        await system.settings()  # a faulty settings file should stop the server, not each of its calls
        # A signal cannot just cancel this task: the SDK would then wait for one more line of input.
        serving = asyncio.create_task(_serve_stdio(_server(system, advice), stopped))
        serving.add_done_callback(lambda _: stopped.set())
        await stopped.wait()
        if serving.done():
            serving.result()


async def _serve_stdio(server: Server[Any], stopped: asyncio.Event) -> None:
    try:
        async with stdio_server() as (incoming, outgoing):
            try:
                await server.run(incoming, outgoing, server.create_initialization_options())
            except asyncio.CancelledError:  # a write failed, and leaving this block waits for a line of input
                stopped.set()
                raise
    except* ConnectionError:
        logger().info("the MCP client left before its answer")


def _server(system: AsyncSystem, advice: Advice) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_described(name, tool) for name, tool in _TOOLS.items()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        async def notify(progress: float, message: str) -> None:
            await context.session.report_progress(progress, message=message)

        try:
            tool = _tool(call.name)
            given = arguments.parse(call.arguments or {}, tool.takes)
            result = await tool.does(ToolCall(system, advice, notify), given)
        except (PlaitError, OSError) as error:
            return _failure(str(error))
        except Exception as error:
            logger().exception("an MCP call failed")
            return _failure(f"This is a bug in Plait: {error!r}. Stored plans are safe.")
        return types.CallToolResult(content=[types.TextContent(text=encoded(result))], structured_content=result)

    return Server(
        "plait",
        version=version("plait"),
        instructions=INSTRUCTIONS.format(root=system.sync.root),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _tool(name: str) -> _Tool:
    if name not in _TOOLS:
        raise UsageError(f"There is no tool {name!r}, only {', '.join(_TOOLS)}. The user does the rest with `plait`.")
    return _TOOLS[name]


def _described(name: str, tool: _Tool) -> types.Tool:
    description, schema = arguments.description(tool.takes), arguments.schema(tool.takes)
    return types.Tool(name=name, description=description, input_schema=schema, annotations=tool.hints)


def _failure(cause: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=clip(cause, MAX_CHARACTERS))], is_error=True)
