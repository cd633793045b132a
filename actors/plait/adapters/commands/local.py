"""Runs a plan's shell commands, and starts its outside agents, on this machine.

Who wrote a command decides what the command gets. The user's own (`setup`, the check, a `run` subtask) get the
variables in `pass-env` and may write to the folders in `share`. An agent's get neither. In a sandbox, every command but
a `run` subtask reaches the network through a route, which records the hosts that it refuses. A command with no route
has the machine's whole network.
"""

import asyncio
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from plait.adapters import detect
from plait.adapters.blocking import run_to_completion
from plait.adapters.network.route import Route
from plait.adapters.sandbox import process
from plait.adapters.sandbox.background import Background
from plait.adapters.sandbox.limits import CommandLimits
from plait.adapters.sandbox.piped import PipedProcess
from plait.adapters.sandbox.policy import Confinement
from plait.adapters.worktrees.environment import environment
from plait.adapters.worktrees.isolation import NO_NEEDS, Isolation, Needs
from plait.adapters.worktrees.setup import Setup
from plait.adapters.worktrees.workspace import WorkFolder, Workspace
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.permissions import hosts
from plait.core.permissions.shell_words import parse
from plait_protocol.values import Guides

_MAX_PATHS_OF_COMMAND = 100
_MAX_NOTES = 10


class Program(NamedTuple):
    """An outside agent's command line, and what it needs beyond what any command gets."""

    argv: list[str]
    env: dict[str, str]
    writable: tuple[Path, ...]
    readable: tuple[Path, ...]
    home: Path | None = None  # in place of the home that the worktree's commands have
    network: tuple[str, ...] = ()  # entries as in the setting, which are open to this program alone
    hidden: tuple[Path, ...] = ()  # files of its worktree


class LocalCommandRunner:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.setup = workspace, Setup(workspace, self.run_for_user)
        self.isolation = Isolation(workspace.sandbox, workspace) if workspace.sandbox else None
        self._locks, self._limits = workspace.project.home / "locks", CommandLimits.of(workspace.settings)
        self._run = partial(process.run, locks=self._locks, limits=self._limits)
        self._background: dict[Address, Background] = {}
        self._agents: dict[Address, PipedProcess] = {}
        self._agent_routes: dict[Address, Route] = {}

    # The port

    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        await self.end_background(holder)
        folder = await self.workspace.acquire(holder, commit)
        if usable and commit:
            await self.setup.run(folder)
        return folder

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        holder, command, time_limit = effect.holder, effect.command, effect.time_limit
        folder, background = await self.usable_folder_of(holder), self._background.get(holder)
        with ExitStack() as held:
            if background:
                route = background.route
            else:
                route = None if effect.by_user else self._route(folder, command)
                if effect.background:  # from now on, the holder's commands share this route
                    logs = self.workspace.scratch(folder) / "logs"
                    background = self._background[holder] = Background(logs, self._locks, self._limits, route)
                elif route:
                    held.callback(route.close)
            in_use = bool(background and background.is_running)
            env, confinement = await self._prepare(folder, command if effect.by_user else None, route, in_use=in_use)
            if background and effect.background:
                done = await background.start(command, folder.path, env, time_limit, confinement, effect.max_chars)
            else:
                confinement = background.beside(confinement) if background else confinement
                done = await self._run(command, folder.path, env, time_limit, confinement, effect.max_chars)
            if route and not background:
                await route.drain()
        guides = () if effect.by_user else await asyncio.to_thread(self._guides, folder, _paths_in(command))
        refused = route.refused_public if route else ()
        needed = refused if done.code else hosts.needed(refused, command, done.output)
        return replace(self._exited(done, route, needed), guides=guides)

    def note_tool(self, effect: fx.UseTool) -> None:
        """Tools and commands use the same files here, so there is nothing to send."""

    async def end_background(self, holder: Address) -> None:
        if background := self._background.get(holder):
            await background.close()
            self._background.pop(holder, None)

    async def release(self, holder: Address) -> None:
        await self.end_background(holder)
        await self.workspace.release(holder)

    async def close(self) -> None:
        await asyncio.gather(*map(self.end_background, list(self._background)))
        if self.isolation:
            await self.isolation.close()

    # For checks, outside agents and file tools, which run on this machine

    async def usable_folder_of(self, holder: Address) -> WorkFolder:
        await self.setup.run_if_deferred(folder := self.workspace.folder_of(holder))
        return folder

    async def run_for_user(
        self, folder: WorkFolder, command: str, time_limit: float, readable: Iterable[Path] = ()
    ) -> fx.Exited:
        """Runs `setup`, a check, a commit hook or a lock file's tool. `readable` is what only this command needs."""
        route = self._route(folder, command)
        try:
            env, confinement = await self._prepare(folder, command, route, Needs(readable=tuple(readable)))
            done = await self._run(command, folder.path, env, time_limit, confinement)
            if route:
                await route.drain()
            # Every refusal counts, since a check may pass by skipping the tests that need the host.
            return self._exited(done, route, route.refused_public if route else ())
        finally:
            if route:
                route.close()

    async def spawn(self, holder: Address, program: Program, *, read_only: bool) -> PipedProcess:
        """Starts an outside agent in the holder's worktree. The caller must end the process."""
        folder = await self.usable_folder_of(holder)
        # The agent's own sandbox may look for /tmp at the path that /tmp is mounted from.
        (tmp := self.workspace.scratch(folder) / "tmp").mkdir(parents=True, exist_ok=True)
        needs = Needs(program.writable, (*program.readable, tmp), program.hidden, program.home, read_only)
        route = self._route(folder, "", program.network)
        env, confinement = await self._prepare(folder, None, route, needs)
        agent = PipedProcess(program.argv, folder.path, env | program.env, self._limits.for_agent, confinement)
        if route:
            self._agent_routes[holder] = route
            agent.held.callback(route.close)
        self._agents[holder] = agent
        return agent

    def refused_to(self, holder: Address) -> tuple[str, ...]:
        """The public hosts that the holder's outside agent has been refused."""
        return self._agent_routes[holder].refused_public if holder in self._agent_routes else ()

    def has_background(self, holder: Address) -> bool:
        """An outside agent that is alive counts, since it may have started a server."""
        return holder in self._background or (holder in self._agents and not self._agents[holder].has_ended)

    def sandbox_prefix(self, holder: Address) -> list[str]:
        """Confines a program that walks the worktree, if a background command could swap a folder for a link."""
        if holder not in self._background or not self.isolation:
            return []
        return self.isolation.prefix(self.workspace.folder_of(holder, for_git=False))

    def _route(self, folder: WorkFolder, command: str, more: Iterable[str] = ()) -> Route | None:
        if self.isolation is None:
            return None
        return self.isolation.network.route(folder.path, command, trusted=folder.trusted, more=more)

    async def _prepare(
        self,
        folder: WorkFolder,
        users_command: str | None,
        route: Route | None,
        needs: Needs = NO_NEEDS,
        *,
        in_use: bool = False,
    ) -> tuple[dict[str, str], Confinement | None]:
        """A command's variables and confinement. `users_command` is None for a command that an agent wrote."""
        passed = () if users_command is None else self.workspace.settings.pass_env

        def prepare() -> tuple[dict[str, str], Confinement | None]:
            env = environment(self.workspace, folder, passed)
            if self.isolation is None:
                return env, None
            own = needs if users_command is None else self.isolation.needs_of_user(users_command, needs.readable)
            return self.isolation.confine(folder, env, passed, route, own, in_use=in_use)

        return await run_to_completion(prepare)

    def _exited(self, done: fx.Exited, route: Route | None, needed: tuple[str, ...]) -> fx.Exited:
        """Adds notes on what the sandbox refused to the output, and blanks its secrets."""
        output = done.output
        if route:
            notes = [hosts.refusal(host, private=private) for host, private in route.refused.items()]
            if done.code and self.isolation:
                notes += self.isolation.advice(output)
            del notes[_MAX_NOTES:]
            if needed != route.refused_public:  # a pipe may have hidden the failure
                notes.append(hosts.HOW_TO_ASK)
            output += "".join(f"\n[{note}]" for note in notes)
            route.refused.clear()
        return replace(done, output=self.workspace.redacted(output), refused=needed)

    def _guides(self, folder: WorkFolder, paths: list[str]) -> Guides:
        existing = (path for path in paths if os.path.lexists(folder.path / path))
        return self.workspace.redactor.redacted_guides(detect.guides(folder.root, *existing))


def _paths_in(command: str) -> list[str]:
    """The words that may be paths, from where the command starts. `--flag=path` and `path::test` count too."""
    paths = (
        str(Path(part.folder, word.rpartition("=")[2].partition("::")[0]))
        for part in parse(command).commands
        if part.folder is not None
        for word in (".", *part.words, *part.reads, *part.writes)
    )
    return list(dict.fromkeys(paths))[:_MAX_PATHS_OF_COMMAND]
