"""Prepares one plan's worktrees, and runs commands in them."""

import asyncio
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from plait.adapters import detect
from plait.adapters.blocking import run_to_completion
from plait.adapters.files import Root
from plait.adapters.project import Project
from plait.adapters.redaction import Redactor
from plait.adapters.sandbox import bubblewrap, process
from plait.adapters.sandbox.background import Background
from plait.adapters.sandbox.bubblewrap import Confinement
from plait.adapters.sandbox.limits import CommandLimits
from plait.adapters.sandbox.piped import PipedProcess
from plait.adapters.worktrees import updating
from plait.adapters.worktrees.environment import isolated
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.adapters.worktrees.read_only import despite_read_only
from plait.adapters.worktrees.worktree import Worktree, WorktreeLost
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.permissions.shell_words import parse
from plait_protocol.errors import PlaitError
from plait_protocol.settings import Settings
from plait_protocol.values import Guides

T = TypeVar("T")

_MAX_PATHS_OF_COMMAND = 100
_DEFERRED = "setup-deferred"  # in the scratch folder, which is emptied with its worktree


class SetupFailed(PlaitError):
    """A worktree could not be made usable."""


class WorkFolder(NamedTuple):
    path: Path
    worktree: Worktree | None  # None in the project folder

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
        confined: bool,
        secrets: Collection[str],
        folder: str = "",
    ) -> None:
        self._project, self.state, self._pool, self._plan_id = project, project.state, pool, plan_id
        self.settings, self.confined, self._locks = settings, confined, project.home / "locks"
        self.repository, self._limits = project.repository, CommandLimits.of(settings)
        self.hidden: tuple[Path, ...] = (project.home,)  # from confined commands
        self._start_folder = folder  # of the project, that the plan was started in
        self._secrets = [secret for secret in secrets if secret]
        self.redactor = Redactor(secrets)
        self._background: dict[Address, Background] = {}  # by holder
        self._piped: dict[Address, PipedProcess] = {}
        self._cores = asyncio.Semaphore(max(2, os.cpu_count() or 2))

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
        if usable and self._runs_elsewhere(holder) and not runs_here:
            await run_to_completion(self._defer_setup, worktree)
        elif usable:
            await self._set_up(worktree)
        return WorkFolder(worktree.path, worktree)

    async def usable_folder_of(self, holder: Address) -> WorkFolder:
        """For a command that runs here. A plan that had a cluster before its resume has yet to run `setup`."""
        folder = self.folder_of(holder)
        if (worktree := folder.worktree) and setup_is_deferred(worktree):
            await self._set_up(worktree, await self.run_throttled(_staged_work, worktree))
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

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        """Runs a subtask's command, beside those that it has in the background."""
        folder, command, log = await self.usable_folder_of(effect.holder), effect.command, None
        env = await self._environment(folder, effect.by_user)
        confinement = self._confinement(folder, effect.by_user, effect.network)
        if effect.background and effect.holder not in self._background:
            self._background[effect.holder] = Background(self.scratch(folder) / "logs", self._locks, self._limits)
        background = self._background.get(effect.holder)
        if background and effect.background:
            done, log = await background.start(
                command, folder.path, env, effect.time_limit, confinement, effect.max_chars
            )
        else:
            done = await process.run(
                command,
                cwd=folder.path,
                env=env,
                timeout=effect.time_limit,
                confinement=background.beside(command, confinement) if background else confinement,
                locks=self._locks,
                max_output=effect.max_chars,
                limits=self._limits,
            )
        guides = () if effect.by_user else await asyncio.to_thread(self._guides_of, folder, _words(command))
        return fx.Exited(done.exit_code, self.redacted(done.output), done.timed_out, str(log or ""), guides)

    async def run(self, folder: WorkFolder, command: str, time_limit: float) -> fx.Exited:
        """Runs a command that the user wrote."""
        env, confinement = await self._environment(folder, by_user=True), self._confinement(folder, by_user=True)
        done = await process.run(
            command,
            cwd=folder.path,
            env=env,
            timeout=time_limit,
            confinement=confinement,
            locks=self._locks,
            limits=self._limits,
        )
        return fx.Exited(done.exit_code, self.redacted(done.output), done.timed_out)

    async def spawn(self, holder: Address, program: Program, *, read_only: bool) -> PipedProcess:
        """Starts an outside agent in the holder's worktree, with the network. The caller must end it."""
        folder, argv = await self.usable_folder_of(holder), program.argv
        env = await self._environment(folder, by_user=False) | program.env
        if confinement := self._confinement(folder, by_user=False, network=True):
            home = [program.home] if program.home else []
            env |= {"HOME": str(program.home)} if home else {}
            confinement = replace(
                confinement,
                writable=(*confinement.writable, *program.writable, *home),
                hidden=(*confinement.hidden, *program.hidden),
                # A sandbox of the agent's own may look for /tmp at the path that it is mounted from.
                readable=(*confinement.readable, *program.readable, confinement.scratch / "tmp"),
                read_only=read_only,
            )
            argv = bubblewrap.confine(argv, confinement, cwd=folder.path, env=env)
        self._piped[holder] = PipedProcess(argv, folder.path, env, self._limits.for_agent)
        return self._piped[holder]

    def sandbox_prefix(self, holder: Address) -> list[str]:
        """Confines a program that walks the worktree, if a background command could swap a folder for a link."""
        if holder not in self._background:
            return []
        folder = self.folder_of(holder, for_git=False)
        if (confinement := self._confinement(folder, by_user=False)) is None:
            return []
        return bubblewrap.confine([], replace(confinement, scratch_in_use=True), cwd=folder.path, env=os.environ)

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

    async def _set_up(self, worktree: Worktree, work: Sequence[str] = ()) -> None:
        """The paths of `work` stay work, even if `setup` edits them."""
        folder, setup = WorkFolder(worktree.path, worktree), self.settings.setup
        done = await self.run(folder, setup, self.settings.check_timeout) if setup else None
        if done and work:
            await run_to_completion(updating.stage, worktree, work)
        if setup or self.settings.copy:
            await run_to_completion(worktree.record_setup_output)
        if done and done.code:
            raise SetupFailed(f"The setup command `{setup}` failed:\n{done.output[-4000:]}")

    def _guides_of(self, folder: WorkFolder, words: list[str]) -> Guides:
        return self.guides(folder.root, *(word for word in words if os.path.lexists(folder.path / word)))

    async def _environment(self, folder: WorkFolder, by_user: bool) -> dict[str, str]:
        passed = self.settings.pass_env if by_user else ()
        env = process.environment(os.environ, secrets=self._secrets, passed=passed)
        if worktree := folder.worktree:
            own = await asyncio.to_thread(isolated, env, self._project.root, worktree.path, worktree.build_state)
            env = own | {name: env[name] for name in passed if name in env}
        # An editable install would import the checkout's code, and so pass the check on work that it never saw.
        if folder.worktree and (roots := await asyncio.to_thread(self._source_roots, folder.path)):
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*map(str, roots), env.get("PYTHONPATH")]))
        return env

    def _source_roots(self, worktree: Path) -> list[Path]:
        packages = dict.fromkeys((worktree / self._start_folder, *(worktree / self._start_folder).parents))
        inside = (package for package in packages if package.is_relative_to(worktree))
        return list(dict.fromkeys(root for package in inside for root in detect.source_roots(package)))

    def scratch(self, folder: WorkFolder) -> Path:
        return folder.worktree.scratch if folder.worktree else self.state / "scratch" / self._plan_id

    def _confinement(self, folder: WorkFolder, by_user: bool, network: bool = False) -> Confinement | None:
        if not self.confined:
            return None
        shared = tuple(Path(name).expanduser() for name in self.settings.share) if by_user else ()
        worktree = folder.worktree
        return Confinement(
            writable=(*shared, *([worktree.build_state] if worktree else [])),
            hidden=self.hidden,
            readable=(self._project.root, *([worktree.modules] if worktree else [])),
            network=network or by_user,
            scratch=self.scratch(folder),
        )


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
