"""Serves the tools over standard input and output, until the client leaves or a signal comes."""

import asyncio
import inspect
import signal
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from plait.core.text import clip
from plait.mcp_server import arguments
from plait.mcp_server.limits import MAX_CHARACTERS, encoded
from plait.mcp_server.status import Advice
from plait.mcp_server.tools import TOOLS, Host, Tool
from plait.runtime.logs import logger
from plait.system.asynchronous import AsyncSystem
from plait_protocol.errors import PlaitError

INSTRUCTIONS = """\
Plait runs coding agents in parallel on the project in {root}, each in its own git worktree, and merges their work \
into one checked branch. Use it for work that splits into parts, or to merge several branches.

Call `run` or `merge`, then `wait` until `state` is no longer running, then `diff` to review the result. Only the user \
approves a command, resolves a conflict, raises the budget, resumes a plan or applies the result to their checkout. \
`next` in a result has the exact `plait` commands for that. Show them to the user, and never run them yourself."""

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def serve(folder: Path, settings: Mapping[str, Any], advice: Advice) -> None:
    """Unfinished plans are left to be resumed. A thread may still be reading the input afterwards, so exit at once."""
    # The runner is never closed: that would wait for the SDK's reader, and so for one more line of input.
    asyncio.Runner().run(_serve_until_stopped(folder, settings, advice))


async def _serve_until_stopped(folder: Path, settings: Mapping[str, Any], advice: Advice) -> None:
    stopped = asyncio.Event()

    def on_signal() -> None:
        stopped.set()
        for second_signal in _SIGNALS:  # ends the process at once, which the journal makes safe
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
        return types.ListToolsResult(tools=[_described(name, tool) for name, tool in TOOLS.items()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        async def notify(progress: float, message: str) -> None:
            await context.session.report_progress(progress, message=message)

        if (tool := TOOLS.get(name := call.name)) is None:
            return _failure(f"There is no tool {name!r}, only {', '.join(TOOLS)}. The user does the rest with `plait`.")
        try:
            result = await arguments.parse(call.arguments or {}, tool).call(Host(system, advice, notify))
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


def _described(name: str, tool: type[Tool]) -> types.Tool:
    description = inspect.getdoc(tool)
    return types.Tool(name=name, description=description, input_schema=arguments.schema(tool), annotations=tool.hints)


def _failure(cause: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=clip(cause, MAX_CHARACTERS))], is_error=True)
