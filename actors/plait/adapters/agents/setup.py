"""All that Plait keeps up around one agent's process: its home, its logins and its gateway."""

import asyncio
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from plait.adapters.agents.access import Access
from plait.adapters.agents.home import AgentHome
from plait.adapters.agents.logins import Login
from plait.adapters.agents.own_settings import OwnSettings
from plait.adapters.blocking import run_to_completion
from plait.adapters.credentials import SECRET_BLANK
from plait.adapters.worktrees.workspace import Workspace
from plait.core.permissions import hosts
from plait.core.presets import Preset

if TYPE_CHECKING:
    from plait.adapters.gateway.server import Gateway

SYNC_SECONDS = 0.25
_RENEWAL_SECONDS = 2.0  # for tokens that another agent has just renewed to reach the user's file


class AgentSetup:
    def __init__(self, agent: Preset, home: Path, workspace: Workspace, mcp_urls: list[str]) -> None:
        """It reads and writes files, so make it on a thread."""
        own, self._workspace, self.settings = OwnSettings(agent), workspace, workspace.settings
        self.home = AgentHome(home, agent, own, confined=workspace.confined)
        self.access = Access(agent, own, mcp_urls)
        self._logins = [
            Login(each, own, self.home, self.access.redirected, agent.account_check) for each in agent.logins
        ]
        self._has_login = any(place in own.files for place in agent.logins)
        for login in self._logins:
            login.take_back()  # what a kill has left
        self.home.fill(self.access.files)
        for login in self._logins:
            login.give()
        self.env = self.access.env | self.home.env
        if not workspace.confined or hosts.ANY in (*self.settings.network, *agent.network):
            # It has the user's own proxy, which could not reach the gateway.
            bypassed = own.variables.get("no_proxy") or own.variables.get("NO_PROXY", "")
            self.env |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{bypassed},127.0.0.1".lstrip(","))
        self.gateway: Gateway | None = None
        self._syncing: asyncio.Task[None] | None = None

    @property
    def reaches_no_provider(self) -> bool:
        return self._workspace.confined and not (self.access.network or self.settings.network)

    async def start(self) -> None:
        if routes := self.access.routes:
            await run_to_completion(import_module, "plait.adapters.gateway.server")
            from plait.adapters.gateway.server import Gateway

            await (gateway := Gateway(routes, self.settings, self.redacted)).start()
            self.gateway = gateway
        if self._has_login:
            self._syncing = asyncio.create_task(self._keep_in_step())

    async def close(self) -> None:
        """Once the process has ended."""
        if self.gateway:
            await self.gateway.close()
        if self._syncing:
            self._syncing.cancel()
            await run_to_completion(self.sync)

    def redacted(self, text: str) -> str:
        """Its commands can read its login, which need go neither into a prompt nor into the journal."""
        for token in (token for login in self._logins for token in login.tokens):
            text = text.replace(token, SECRET_BLANK)
        return self._workspace.redacted(text)

    async def has_newer_login(self) -> bool:
        """Of two agents that renew one token at the same moment, one is refused, and must start again."""
        if self._has_login:
            await asyncio.sleep(_RENEWAL_SECONDS)
        return any(login.has_changed for login in self._logins)

    async def _keep_in_step(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            await asyncio.to_thread(self.sync)

    def sync(self) -> None:
        for login in self._logins:
            login.sync()
