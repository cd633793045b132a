"""What Plait maintains around one outside agent's process: its home, its logins and its gateway."""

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
        """Reads and writes files, so call it on a thread, off the event loop."""
        own, self._workspace, self.settings = OwnSettings(agent), workspace, workspace.settings
        self.home = AgentHome(home, agent, own, confined=workspace.confined)
        self.access = Access(agent, own, mcp_urls)
        self._logins = [
            Login(each, own, self.home, self.access.redirected, agent.account_check) for each in agent.logins
        ]
        self._has_login = any(place in own.files for place in agent.logins)
        for login in self._logins:
            login.take_back()  # recovers tokens that were renewed just before a kill
        self.home.fill(self.access.files)
        for login in self._logins:
            login.give()
        self.env = self.access.env | self.home.env
        if not workspace.confined or hosts.ANY in (*self.settings.network, *agent.network):
            # The agent gets the user's own proxy settings, and that proxy could not reach the gateway.
            bypassed = own.variables.get("no_proxy") or own.variables.get("NO_PROXY", "")
            self.env |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{bypassed},127.0.0.1".lstrip(","))
        self.gateway: Gateway | None = None
        self._syncing: asyncio.Task[None] | None = None

    @property
    def reaches_no_provider(self) -> bool:
        return self._workspace.confined and not (self.access.network or self.settings.network)

    async def start(self, default_output: int | None) -> None:
        if routes := self.access.routes:
            await run_to_completion(import_module, "plait.adapters.gateway.server")
            from plait.adapters.gateway.server import Gateway

            gateway = Gateway(routes, self.settings, self.redacted, default_output)
            await gateway.start()
            self.gateway = gateway
        if self._has_login:
            self._syncing = asyncio.create_task(self._sync_forever())

    async def close(self) -> None:
        """Closes the gateway, and syncs the logins one last time. Call it after the agent's process has ended."""
        if self.gateway:
            await self.gateway.close()
        if self._syncing:
            self._syncing.cancel()
            await run_to_completion(self.sync)

    def redacted(self, text: str) -> str:
        """Blanks the workspace's secrets, and the agent's login tokens, which its commands can read."""
        for token in (token for login in self._logins for token in login.tokens):
            text = text.replace(token, SECRET_BLANK)
        return self._workspace.redacted(text)

    async def has_newer_login(self) -> bool:
        """Whether the login was renewed since the agent started. Waits briefly for a renewal to arrive.

        If two agents renew one token at the same moment, one of them is refused, and must restart with the new token.
        """
        if self._has_login:
            await asyncio.sleep(_RENEWAL_SECONDS)
        return any(login.has_changed for login in self._logins)

    async def _sync_forever(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            await asyncio.to_thread(self.sync)

    def sync(self) -> None:
        for login in self._logins:
            login.sync()
