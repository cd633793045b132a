"""Prepares one plan's worktrees, and runs commands in them."""

import asyncio
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import structs

from plait.adapters import detect
from plait.adapters.blocking import run_to_completion
from plait.adapters.files import Root
from plait.adapters.network.route import Route
from plait.adapters.project import Project
from plait.adapters.redaction import Redactor
from plait.adapters.sandbox import process
from plait.adapters.sandbox.background import Background
from plait.adapters.sandbox.limits import CommandLimits
from plait.adapters.sandbox.piped import PipedProcess
from plait.adapters.sandbox.policy import Confinement, Sandbox
from plait.adapters.sandbox.process import ProcessResult
from plait.adapters.worktrees import updating
from plait.adapters.worktrees.environment import isolated
from plait.adapters.worktrees.isolation import Isolation, Needs
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.adapters.worktrees.read_only import despite_read_only
from plait.adapters.worktrees.worktree import Worktree, WorktreeLost
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.permissions import hosts
from plait.core.permissions.shell_words import parse
from plait_protocol.errors import PlaitError
from plait_protocol.settings import Settings
from plait_protocol.values import Guides

T = TypeVar("T")

_MAX_PATHS_OF_COMMAND = 100
_NO_NEEDS = Needs()
_MAX_NOTES = 10
_DEFERRED = "setup-deferred"  # in the scratch folder, which is emptied with its worktree


class SetupFailed(PlaitError):
    """A worktree could not be made usable. `refused` are the public hosts that its command could not reach."""

    def __init__(self, message: str, refused: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.refused = refused


class WorkFolder(NamedTuple):
    path: Path
    worktree: Worktree | None  # None in the project folder
    trusted: bool = False  # it has just been filled with a commit that holds no agent's work

    @property
    def root(self) -> Root:
        return self.worktree.root if self.worktree else Root(self.path)


class Program(NamedTuple):
    """A command line, and what it needs beyond what any command gets."""

    argv: list[str]
    env: dict[str, str]
    writable: tuple[Path, ...]
    readable: tuple[Path, ...]
    home: Path | None = None  # its own, in place of the one that its worktree's commands have
    network: tuple[str, ...] = ()  # as in the setting, and open to it alone
    hidden: tuple[Path, ...] = ()  # files of its worktree


class Workspace:
    def __init__(
        self,
        project: Project,
        pool: WorktreePool | None,
        plan_id: str,
        settings: Settings,
        sandbox: Sandbox | None,
        secrets: Collection[str],
        folder: str = "",
        trusted: str | None = None,
        hidden: Iterable[Path] = (),
    ) -> None:
        """`trusted` is the commit beneath all unapplied work. No confined command sees what is `hidden`."""
        self._project, self.state, self._pool, self._plan_id = project, project.state, pool, plan_id
        self.settings, self.trusted, self._locks = settings, trusted, project.home / "locks"
        self.repository, self._limits = project.repository, CommandLimits.of(settings)
        self.sandbox = sandbox
        self.isolation = Isolation(sandbox, project, settings, folder, hidden) if sandbox else None
        self._start_folder = folder  # of the project, that the plan was started in
        self._secrets = [secret for secret in secrets if secret]
        self.redactor = Redactor(secrets, project, settings.copy)
        self._background: dict[Address, Background] = {}  # by holder
        self._piped: dict[Address, PipedProcess] = {}
        self._routes: dict[Address, Route] = {}  # of outside agents
        self._cores = asyncio.Semaphore(max(2, os.cpu_count() or 2))

    @property
    def confined(self) -> bool:
        return self.sandbox is not None

    def folder_of(self, holder: Address, *, for_git: bool = True) -> WorkFolder:
        if self._pool is None:
            return WorkFolder(self._project.root, None)
        if (worktree := self._pool.held(WorktreeLease(self._plan_id, holder.name))) is None:
            raise WorktreeLost("Its worktree was cleaned away. `plait resume --retry` does its work again.")
        worktree.require(registered=for_git)
        return WorkFolder(worktree.path, worktree)

    async def run_throttled(self, step: Callable[..., T], *args: object) -> T:
        """Runs a step that visits every file. More at once than cores would all end late, and starve the agents."""
        async with self._cores:
            return await run_to_completion(step, *args)

    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        """With `runs_here`, it is for a program that runs on this machine even where there is a cluster."""
        await self.end_background(holder)
        if self._pool is None or commit is None:
            return self.folder_of(holder)
        worktree = await self.run_throttled(self._fill, self._pool, holder, commit, usable)
        folder = WorkFolder(worktree.path, worktree, trusted=commit == self.trusted)
        if usable and self._runs_elsewhere(holder) and not runs_here:
            await run_to_completion(self._defer_setup, worktree)
        elif usable:
            await self._set_up(folder, worktree)
        return folder

    async def usable_folder_of(self, holder: Address) -> WorkFolder:
        """For a command that runs here. A plan that had a cluster before its resume has yet to run `setup`."""
        folder = self.folder_of(holder)
        if (worktree := folder.worktree) and setup_is_deferred(worktree):
            await self._set_up(folder, worktree, await self.run_throttled(_staged_work, worktree))
            (worktree.scratch / _DEFERRED).unlink()
        return folder

    async def release(self, holder: Address) -> None:
        await self.end_background(holder)
        if self._pool:
            await run_to_completion(self._pool.release, WorktreeLease(self._plan_id, holder.name))

    def note_tool(self, effect: fx.UseTool) -> None:
        """A tool is about to be used on the holder's files. That matters only where another machine has a copy."""

    def has_background(self, holder: Address) -> bool:
        return holder in self._background or (holder in self._piped and not self._piped[holder].has_ended)

    async def end_background(self, holder: Address) -> None:
        if background := self._background.get(holder):
            await background.close()
            self._background.pop(holder, None)

    async def close(self) -> None:
        """Ends every holder's background commands."""
        await asyncio.gather(*map(self.end_background, list(self._background)))
        if self.isolation:
            await self.isolation.close()

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        """Runs a subtask's command, beside those that it has in the background. The user's own keeps the network."""
        holder, command, log = effect.holder, effect.command, None
        folder, background = await self.usable_folder_of(holder), self._background.get(holder)
        with ExitStack() as held:
            route = background.route if background else None if effect.by_user else self._route(folder, command)
            if effect.background and not background:
                logs = self.scratch(folder) / "logs"
                background = self._background[holder] = Background(logs, self._locks, self._limits, route)
            elif route and not background:
                held.callback(route.close)
            in_use = bool(background and background.is_running)
            env, confinement = await self._prepared(folder, command if effect.by_user else None, route, in_use=in_use)
            if background and effect.background:
                done, log = await background.start(
                    command, folder.path, env, effect.time_limit, confinement, effect.max_chars
                )
            else:
                confinement = background.beside(confinement) if background else confinement
                done = await self._run(command, folder, env, confinement, effect.time_limit, effect.max_chars)
            if route and not background:
                await route.drain()
        guides = () if effect.by_user else await asyncio.to_thread(self._guides_of, folder, _words(command))
        refused = route.refused_public if route else ()
        needed = refused if done.exit_code else hosts.needed(refused, command, done.output)
        return structs.replace(self._exited(done, route, needed), log=str(log or ""), guides=guides)

    async def run(self, folder: WorkFolder, command: str, time_limit: float) -> fx.Exited:
        """Runs `setup`, a check or another command that the user has asked for."""
        route = self._route(folder, command)
        try:
            env, confinement = await self._prepared(folder, command, route)
            done = await self._run(command, folder, env, confinement, time_limit)
            if route:
                await route.drain()
            # Every refusal counts, since a check may pass by skipping the tests that need the host.
            return self._exited(done, route, route.refused_public if route else ())
        finally:
            if route:
                route.close()

    async def spawn(self, holder: Address, program: Program, *, read_only: bool) -> PipedProcess:
        """Starts an outside agent in the holder's worktree. The caller must end it."""
        folder = await self.usable_folder_of(holder)
        # A sandbox of the agent's own may look for /tmp at the path that it is mounted from.
        (tmp := self.scratch(folder) / "tmp").mkdir(parents=True, exist_ok=True)
        needs = Needs(program.writable, (*program.readable, tmp), program.hidden, program.home, read_only)
        route = self._route(folder, "", program.network)
        env, confinement = await self._prepared(folder, None, route, needs)
        piped = PipedProcess(program.argv, folder.path, env | program.env, self._limits.for_agent, confinement)
        if route:
            self._routes[holder] = route
            piped.held.callback(route.close)
        self._piped[holder] = piped
        return piped

    def refused_to(self, holder: Address) -> tuple[str, ...]:
        """The public hosts that its outside agent has been refused."""
        return self._routes[holder].refused_public if holder in self._routes else ()

    def sandbox_prefix(self, holder: Address) -> list[str]:
        """Confines a program that walks the worktree, if a background command could swap a folder for a link."""
        if holder not in self._background or not (isolation := self.isolation):
            return []
        folder = self.folder_of(holder, for_git=False)
        policy = isolation.policy(folder.path, folder.worktree, self.scratch(folder), Needs(), in_use=True)
        with isolation.sandbox.confine(["env"], {}, policy) as launch:
            return launch.argv

    def guides(self, root: Root, *paths: str) -> Guides:
        return tuple((path, self.redacted(text)) for path, text in detect.guides(root, *paths))

    def redacted(self, text: str) -> str:
        """A file that an agent reads may hold the key too."""
        return self.redactor.redacted(text)

    def _fill(self, pool: WorktreePool, holder: Address, commit: str, usable: bool) -> Worktree:
        worktree = pool.acquire(WorktreeLease(self._plan_id, holder.name))
        despite_read_only(worktree.path, lambda: worktree.fill(commit))
        root = self._project.root
        for source in (found for pattern in self.settings.copy if usable for found in root.glob(pattern)):
            _copy_if_new(source, worktree.path / source.relative_to(root), worktree.path)
        return worktree

    def _runs_elsewhere(self, holder: Address) -> bool:
        """Whether the holder's commands run on another machine, which then runs `setup` too."""
        return False

    def _defer_setup(self, worktree: Worktree) -> None:
        if self.settings.copy:
            worktree.record_setup_output()
        worktree.scratch.mkdir(exist_ok=True)
        (worktree.scratch / _DEFERRED).touch()

    async def _set_up(self, folder: WorkFolder, worktree: Worktree, work: Sequence[str] = ()) -> None:
        """The paths of `work` stay work, even if `setup` edits them."""
        setup = self.settings.setup
        done = await self.run(folder, setup, self.settings.check_timeout) if setup else None
        if done and work:
            await run_to_completion(updating.stage, worktree, work)
        if setup or self.settings.copy:
            await run_to_completion(worktree.record_setup_output)
        if done and done.code:
            raise SetupFailed(f"The setup command `{setup}` failed:\n{done.output[-4000:]}", done.refused)

    def _guides_of(self, folder: WorkFolder, words: list[str]) -> Guides:
        return self.guides(folder.root, *(word for word in words if os.path.lexists(folder.path / word)))

    def _route(self, folder: WorkFolder, command: str, more: Iterable[str] = ()) -> Route | None:
        """None where a command has the machine's own network."""
        if self.isolation is None:
            return None
        return self.isolation.network.route(folder.path, command, trusted=folder.trusted, more=more)

    async def _prepared(
        self,
        folder: WorkFolder,
        users_command: str | None,
        route: Route | None,
        needs: Needs = _NO_NEEDS,
        *,
        in_use: bool = False,
    ) -> tuple[dict[str, str], Confinement | None]:
        """The variables and the confinement for a command of the user's, or with None for one of an agent's."""
        passed = () if users_command is None else self.settings.pass_env

        def prepare() -> tuple[dict[str, str], Confinement | None]:
            env, scratch = self._environment(folder, passed), self.scratch(folder)
            if not (isolation := self.isolation):
                return env, None
            own = needs if users_command is None else isolation.needs_of_user(users_command)
            policy = isolation.policy(folder.path, folder.worktree, scratch, own, in_use=in_use)
            confinement = Confinement(isolation.sandbox, replace(policy, network=route or "whole"))
            return isolation.environment(env, own.home or scratch / "home", route, passed), confinement

        return await run_to_completion(prepare)

    async def _run(
        self,
        command: str,
        folder: WorkFolder,
        env: dict[str, str],
        confinement: Confinement | None,
        time_limit: float,
        max_chars: int = 30_000,
    ) -> ProcessResult:
        return await process.run(
            command,
            cwd=folder.path,
            env=env,
            timeout=time_limit,
            confinement=confinement,
            locks=self._locks,
            max_output=max_chars,
            limits=self._limits,
        )

    def _exited(self, done: ProcessResult, route: Route | None, needed: tuple[str, ...]) -> fx.Exited:
        output = done.output
        if route:
            notes = [hosts.refusal(host, private=private) for host, private in route.refused.items()]
            notes += self.isolation.advice(output) if done.exit_code and self.isolation else []
            unasked = [hosts.HOW_TO_ASK] if needed != route.refused_public else []  # a pipe may have hidden the failure
            output += "".join(f"\n[{note}]" for note in (*notes[:_MAX_NOTES], *unasked))
            route.refused.clear()
        return fx.Exited(done.exit_code, self.redacted(output), done.timed_out, refused=needed)

    def _environment(self, folder: WorkFolder, passed: Collection[str]) -> dict[str, str]:
        env = process.environment(os.environ, secrets=self._secrets, passed=passed)
        if worktree := folder.worktree:
            own = isolated(env, self._project.root, worktree.path, worktree.build_state)
            env = own | {name: env[name] for name in passed if name in env}
        # An editable install would import the checkout's code, and so pass the check on work that it never saw.
        if folder.worktree and (roots := self._source_roots(folder.path)):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, roots), env.get("PYTHONPATH")]))
        return env

    def _source_roots(self, worktree: Path) -> list[Path]:
        packages = dict.fromkeys((worktree / self._start_folder, *(worktree / self._start_folder).parents))
        inside = (package for package in packages if package.is_relative_to(worktree))
        return list(dict.fromkeys(root for package in inside for root in detect.source_roots(package)))

    def scratch(self, folder: WorkFolder) -> Path:
        return folder.worktree.scratch if folder.worktree else self.state / "scratch" / self._plan_id


def setup_is_deferred(worktree: Worktree) -> bool:
    """If so, no command has run in it."""
    return (worktree.scratch / _DEFERRED).exists()


def _staged_work(worktree: Worktree) -> list[str]:
    """What is staged is not taken for the output of `setup`."""
    return worktree.repository.changed_paths(worktree.filling()[0], worktree.snapshot())


def _words(command: str) -> list[str]:
    """What `command` may mean as paths, from the folder that it starts in: also `--flag=path` and `path::test`."""
    paths = (
        str(Path(part.folder, word.rpartition("=")[2].partition("::")[0]))
        for part in parse(command).commands
        if part.folder is not None
        for word in (".", *part.words, *part.reads, *part.writes)
    )
    return list(dict.fromkeys(paths))[:_MAX_PATHS_OF_COMMAND]


def _copy_if_new(source: Path, target: Path, worktree: Path) -> None:
    """What is tracked stays as its commit has it. Links inside a copied folder stay links."""

    def tracked(folder: str, names: list[str]) -> list[str]:
        paths = (target / Path(folder).relative_to(source) / name for name in names)
        return [path.name for path in paths if path.is_symlink() or path.is_file()]

    if source.exists() and target.resolve().is_relative_to(worktree) and not target.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, ignore=tracked, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)
