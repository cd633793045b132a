"""Decides which hosts one plan's confined commands may reach.

Ordinary installs must work with no approval, yet an agent must not reach any host that it likes. So a host is open if
the user named or approved it, if a trusted command has used it, or if it is a package index. Plait has no list of
indexes. It learns them by running a *probe*: a fixed command that makes a package manager download one small package.
Whatever a probe reaches becomes open, so a probe must never run among files that an agent wrote.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from plait.adapters.network import indexes
from plait.adapters.network.open_hosts import HostList, open_hosts
from plait.adapters.network.route import Route
from plait.core.permissions import hosts
from plait.core.permissions.hosts import Host
from plait_protocol.settings import Settings

RunProbe = Callable[[str, Route], Awaitable[object]]  # runs a probe in an empty folder, away from any agent's files


class NetworkAccess:
    def __init__(self, settings: Settings, root: Path, state: Path, mirrors: list[Host], run_probe: RunProbe) -> None:
        self._settings, self._root, self._mirrors, self._run_probe = settings, root, mirrors, run_probe
        self.open_hosts, self._indexes = open_hosts(state), HostList(state / "indexes")
        self._local_mirrors = [mirror for mirror in mirrors if mirror.is_loopback]
        self._probes: dict[str, asyncio.Task[None]] = {}

    def route(self, folder: Path, command: str, *, trusted: bool, more: Iterable[str]) -> Route | None:
        """The route for one command, or None if the user has opened the whole network.

        A `trusted` command runs none of an agent's work. It may reach any public host, which then becomes open to all.
        """
        if hosts.ANY in (entries := (*self._settings.network, *more)):
            return None

        async def is_open(host: Host) -> bool:
            allowed = trusted or self._settings.yes or self.open_hosts.covers(host) or self._project_names(host)
            if not allowed:
                await self._look_for_index(host, indexes.probes(folder, command))
            if self._indexes.covers(host):
                route.named.append(host)  # an index may have a private address
            return allowed

        def on_use(host: Host) -> None:
            if trusted:
                self.open_hosts.add([Host(host.name)])

        named = hosts.named_in(entries)
        forwarded = [host for host in (*named, *self._local_mirrors) if host.port and not host.name.startswith("*")]
        route = Route([*named, *self._mirrors], forwarded, is_open, on_use)
        return route

    async def which_are_open(self, names: Iterable[str], command: str) -> tuple[str, ...]:
        """Those of `names` that are open, after probing the package managers of the project and of `command`."""
        await self._look_for_index(None, indexes.probes(self._root, command))
        known = [Host(host.name) for host in (*self.open_hosts.read(), *self._indexes.read())]
        return tuple(name for name in names if any(host.covers(Host(name)) for host in known))

    async def close(self) -> None:
        for probe in self._probes.values():
            probe.cancel()
        await asyncio.gather(*self._probes.values(), return_exceptions=True)

    def _project_names(self, host: Host) -> bool:
        """Whether the checkout's own package settings name `host` as an index."""
        return any(index.covers(host) for index in indexes.of_project(self._root))

    async def _look_for_index(self, host: Host | None, probes: list[str]) -> None:
        """Runs the probes, and returns once `host` is known to be an index or every probe has ended."""
        if host and self._indexes.covers(host):
            return
        for probe in probes:
            if probe not in self._probes:
                self._probes[probe] = asyncio.create_task(self._probe(probe))
        waiting = {self._probes[probe] for probe in probes}
        while waiting and not (host and self._indexes.covers(host)):
            _, waiting = await asyncio.wait(waiting, timeout=0.05)

    async def _probe(self, command: str) -> None:
        async def note(host: Host) -> bool:
            self._indexes.add([host])
            route.named.append(host)
            return True

        route = Route(self._mirrors, self._local_mirrors, note)
        await self._run_probe(command, route)
