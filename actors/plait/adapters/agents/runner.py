"""Runs the outside agents of one plan, each in its holder's worktree."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from plait.adapters.agents import programs
from plait.adapters.agents.setup import AgentSetup
from plait.adapters.blocking import run_to_completion
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.git.program import readable
from plait.adapters.models.request import digest
from plait.adapters.sandbox.piped import find_program
from plait.core import effects as fx
from plait.core import presets
from plait.core.addresses import Address
from plait.core.agent.prompt_turn import usage_report
from plait.core.text import valid_unicode
from plait_protocol.codes import Reason
from plait_protocol.errors import UsageError
from plait_protocol.events import Event
from plait_protocol.values import Usage

if TYPE_CHECKING:
    from plait.adapters.agents.session import Session
    from plait.adapters.gateway.server import Gateway

MAX_CHANGED = 200  # the most changed files that a new session is told about


class OutsideAgents:
    def __init__(self, runner: LocalCommandRunner) -> None:
        self._runner, self._workspace = runner, runner.workspace
        self._sessions: dict[Address, Session] = {}
        self._ending: dict[Address, asyncio.Task[None]] = {}
        # usage that an agent reported while it was being ended
        self._unreported: dict[Address, tuple[str, fx.UsageSeen]] = {}

    async def open(self, effect: fx.OpenSession) -> fx.Result:
        known = self._sessions.get(effect.holder)
        if known and known.is_idle and (known.name, known.id) == (effect.outside_agent, effect.session_id):
            return fx.SessionOpened(known.id, continued=True, metered=known.gateway is not None)
        await self.end(effect.holder)
        try:
            opened = await self._start(effect)
        except programs.AgentMissing as missing:
            return fx.Failed(Reason.AGENT_MISSING, str(missing))
        except UsageError as error:
            return fx.Failed(Reason.AGENT_FAILED, str(error))
        if isinstance(opened, fx.SessionOpened) and not opened.continued:
            opened = replace(opened, changed=await self._workspace.run_throttled(self._changed, effect))
        return _storable(opened, self._workspace.redacted)

    async def follow(self, effect: fx.FollowTurn, on_text: Callable[[str], None]) -> fx.Result:
        session = self._sessions[effect.holder]
        redacted = session.setup.redacted
        return _storable(await session.follow(effect, lambda text: on_text(_clean(text, redacted))), redacted)

    async def next_call(self, effect: fx.AwaitAgentCall) -> fx.Result:
        return await self._gateway(effect.holder).next_call()

    async def forward(self, effect: fx.ForwardAgentCall) -> fx.Result:
        return await self._gateway(effect.holder).forward(effect)

    async def end(self, holder: Address, *, unless_idle: bool = False) -> None:
        if (session := self._sessions.get(holder)) and not (unless_idle and session.is_idle):
            self._ending[holder] = asyncio.create_task(self._close(holder, self._sessions.pop(holder)))
        if ending := self._ending.get(holder):
            # if this effect is cancelled, the session still closes, and the next caller waits for that
            await asyncio.shield(ending)
            self._ending.pop(holder, None)

    async def release(self, holder: Address) -> fx.UsageSeen | fx.Finished:
        await self.end(holder)
        return self._unreported.pop(holder)[1] if holder in self._unreported else fx.Finished()

    async def close(self) -> list[Event]:
        """Ends every session. Returns events for the usage that the agents reported while they were being ended."""
        await asyncio.gather(*map(self.end, {*self._sessions, *self._ending}))
        return [usage_report(holder, *report) for holder, report in self._unreported.items()]

    async def _close(self, holder: Address, session: "Session") -> None:
        for seen in await session.close():
            _, total = self._unreported.get(holder, ("", fx.UsageSeen(Usage())))
            cost = total.cost if seen.cost is None else (total.cost or 0.0) + seen.cost
            self._unreported[holder] = session.name, fx.UsageSeen(total.usage + seen.usage, cost)

    async def _start(self, effect: fx.OpenSession) -> fx.Result:
        workspace, holder, name = self._workspace, effect.holder, effect.outside_agent
        agent = presets.configured(name, workspace.settings)
        servers = {key: server for key, server in workspace.settings.mcp.items() if key in effect.servers}
        root = workspace.project.root
        commands = {key: find_program(each.command, each.env, root) for key, each in servers.items() if each.command}
        servers |= {key: replace(servers[key], command=tuple(argv)) for key, argv in commands.items() if argv}
        argv, folder = programs.command_of(name, agent, root), workspace.folder_of(holder)
        await run_to_completion(import_module, "plait.adapters.agents.session")
        sandbox = workspace.sandbox
        is_unnested = agent.unnested_mode and sandbox and not await run_to_completion(sandbox.nests)
        from plait.adapters.agents.calls import CallContext
        from plait.adapters.agents.failures import not_logged_in
        from plait.adapters.agents.session import Session

        home = workspace.scratch(folder) / "agents" / digest(f"{name} {holder.name}")[:8]
        urls = [server.url for server in servers.values() if server.url]
        setup = await run_to_completion(AgentSetup, agent, home, workspace, urls)
        if agent.needs_provider and not setup.access.has_provider:
            return not_logged_in(name, agent, "With no login, it would send your code to its maker's hosted model.")
        program = programs.program_of(argv, filter(None, commands.values()), setup)
        if setup.access.bypasses_gateway:  # the gateway cannot redact its prompts, so hide the secret files
            secret_files = await run_to_completion(lambda: workspace.redactor.files)
            program = program._replace(hidden=tuple(folder.path / file for file in secret_files))
        try:
            await setup.start(effect.default_output)
            process = await self._runner.spawn(holder, program, read_only=effect.read_only)
        except BaseException:
            await setup.close()
            raise
        context = CallContext(folder.path, effect.tools, agent.title_is_command)
        session = self._sessions[holder] = Session(name, agent, setup, process, context)
        return await session.open(effect, servers, agent.unnested_mode if is_unnested else agent.mode)

    def _gateway(self, holder: Address) -> "Gateway":
        gateway = self._sessions[holder].gateway
        assert gateway, "only a metered session is asked for its calls"
        return gateway

    def _changed(self, effect: fx.OpenSession) -> tuple[str, ...]:
        worktree, repository = self._workspace.folder_of(effect.holder).worktree, self._workspace.repository
        if not (worktree and repository and effect.fork):
            return ()
        return tuple(map(readable, repository.changed_paths(effect.fork, worktree.snapshot())[:MAX_CHANGED]))


def _storable(result: fx.Result, redacted: Callable[[str], str]) -> fx.Result:
    return replace(result, **_clean(msgspec.structs.asdict(result), redacted))


def _clean(value: Any, redacted: Callable[[str], str]) -> Any:
    """Redacts secrets in `value`, and replaces what the journal cannot hold: lone surrogates and huge integers."""
    match value:
        case str():
            return redacted(valid_unicode(value))
        case dict():
            return {_clean(key, redacted): _clean(item, redacted) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_clean(item, redacted) for item in value)
        case int() if abs(value) >= 1 << 63:
            return str(value)
    return value
