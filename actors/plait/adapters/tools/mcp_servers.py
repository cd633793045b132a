"""The user's MCP servers as a source of tools. Each is started on first use, and the plans of one system share it."""

import asyncio
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plait.adapters.worktrees.workspace import Workspace
from plait.core.effects import ToolAnswered, UseTool
from plait.core.mcp_names import server_of
from plait_protocol.errors import PlaitError
from plait_protocol.settings import McpServer
from plait_protocol.values import ToolSpec

if TYPE_CHECKING:
    from plait.adapters.tools.mcp_client import McpClient

START_SECONDS = 30.0


class Listing(NamedTuple):
    specs: tuple[ToolSpec, ...] = ()
    failures: Mapping[str, str] = {}  # by server
    warnings: tuple[str, ...] = ()


class McpServers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._clients: list[McpClient] = []

    async def list_tools(self, servers: Mapping[str, McpServer]) -> Listing:
        async def of(name: str) -> Listing:
            try:
                client = await self.client(name, servers[name])
                specs = await client.connect(START_SECONDS)
            except PlaitError as error:
                return Listing(failures={name: str(error)})
            if not (first := client.first_left_out):
                return Listing(specs)
            taken = f"Plait takes only the first {len(specs)} tools of the MCP server {name}."
            return Listing(specs, warnings=(f"{taken} It leaves out {first}, and all listed after it.",))

        found = await asyncio.gather(*map(of, servers))
        return Listing(
            tuple(spec for each in found for spec in each.specs),
            {name: why for each in found for name, why in each.failures.items()},
            tuple(warning for each in found for warning in each.warnings),
        )

    async def client(self, name: str, server: McpServer) -> "McpClient":
        await asyncio.to_thread(import_module, "plait.adapters.tools.mcp_client")
        from plait.adapters.tools.mcp_client import McpClient

        if known := next((client for client in self._clients if (client.name, client.server) == (name, server)), None):
            return known
        self._clients.append(McpClient(name, server, self._folder))
        return self._clients[-1]

    async def close(self) -> None:
        await asyncio.gather(*(client.close() for client in self._clients))


class McpTools:
    """The `ToolSource` of one plan's servers."""

    def __init__(self, servers: McpServers, configured: Mapping[str, McpServer], offered: tuple[ToolSpec, ...]) -> None:
        self._servers, self._configured = servers, configured
        self.specs = tuple(spec for spec in offered if server_of(spec.name) in configured)

    async def call(self, effect: UseTool, workspace: Workspace) -> ToolAnswered:
        name = server_of(effect.tool)
        return await (await self._servers.client(name, self._configured[name])).call(effect, START_SECONDS)
