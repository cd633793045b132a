"""Runs one holder's commands and checks on a worker, with the same adapters as at home.

A session leases one worktree from the worker's cache. Home and the session both remember the tree that this worktree
last held, so each side sends only the difference: `Prepare` brings home's edits, and `Ran` carries a command's changes
back. A full disk or a damaged cache is reported as the worker's fault, and never as a failure of the work.
"""

import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from plait.adapters import credentials
from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.runner import LocalCheckRunner
from plait.adapters.cluster import files, objects
from plait.adapters.cluster import messages as m
from plait.adapters.cluster.cache import Cache, CachedProject
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.network.open_hosts import open_hosts
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait.adapters.worktrees import updating
from plait.adapters.worktrees.read_only import despite_read_only
from plait.adapters.worktrees.setup import SetupFailed
from plait.adapters.worktrees.submodules import SubmoduleEdited
from plait.adapters.worktrees.workspace import Workspace
from plait.adapters.worktrees.worktree import Worktree, WorktreeLost
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.permissions.hosts import parse
from plait_protocol.errors import PlaitError

_MIN_FREE_BYTES = 16 << 20


class Machine(NamedTuple):
    """What the sessions of one worker share."""

    home: Path
    cache: Cache
    check_locks: Path  # shared with the machine's other workers, since they share its ports
    threads: int
    secrets: tuple[str, ...]  # Dask's own, which commands must neither inherit nor read
    private_paths: tuple[Path, ...]


@dataclass
class _Project(Project):
    """A project as a worker has it: `root` holds only the `copy` files, and the state folder is in the cache."""

    cached_in: Path = Path()

    @property
    def state(self) -> Path:
        return self.cached_in


class Session:
    def __init__(self, machine: Machine, config: m.SessionConfig, id_length: int) -> None:
        """This blocks. The caller must `close` the session, even if `begin` fails."""
        self._machine, self._config = machine, config
        self._cached: CachedProject = machine.cache.enter(config.layout.key, id_length)
        self._open_hosts = open_hosts(self._cached.folder)
        self._runner: LocalCommandRunner | None = None
        self._folder: Path | None = None
        self._held: tuple[Address, Worktree] | None = None
        self._start_tree = self._tree = ""  # `_tree` is what home believes that the worktree holds
        self._added_at_home: set[str] = set()

    def begin(self) -> None:
        cached, config, machine = self._cached, self._config, self._machine
        self._require_space()
        cached.configure(config.layout)
        (cached.folder / "sessions").mkdir(exist_ok=True)
        self._folder = Path(tempfile.mkdtemp(dir=cached.folder / "sessions"))
        (self._folder / "copies").mkdir()
        files.write(self._folder / "copies", config.copies)
        credentials.withhold(config.key_variables)
        project = _Project(self._folder / "copies", cached.repository, machine.home, cached_in=cached.folder)
        secrets = (*credentials.values(), *machine.secrets)
        sandbox = None if config.settings.sandbox == "off" else backends.chosen(config.settings)
        workspace = Workspace(
            project,
            cached.pool,
            plan_id=self._folder.name,
            settings=config.settings,
            sandbox=sandbox,
            secrets=secrets,
            start_folder=config.folder,
            trusted=config.trusted,
            hidden=machine.private_paths,
        )
        self._runner = LocalCommandRunner(workspace)

    async def handle(self, request: m.Offer | m.Upload | m.Prepare | m.Run, hosts: tuple[str, ...]) -> m.Reply:
        if not self._cached.store(b"").exists:  # someone has emptied the cache, so a new session must fill it again
            return m.Gone()
        try:
            self._open_hosts.add(map(parse, hosts))
            match request:
                case m.Offer(wanted):
                    return await run_to_completion(self._missing, wanted)
                case m.Upload():
                    await run_to_completion(self._receive, request)
                    return m.Ready()
                case m.Prepare():
                    return await self._prepare(request)
                case m.Run(fx.Check() as effect):
                    return await self._check(effect)
                case m.Run(fx.RunCommand() as effect):
                    return await self._run(effect)
            raise AssertionError(request)
        except SetupFailed as failed:
            self._require_space()
            return m.SetupFailure(str(failed), failed.refused)
        except WorktreeLost:
            return m.Gone()

    def mark_damaged(self) -> None:
        """Has the cached project deleted once it is idle, since its files may have caused the error."""
        self._cached.is_damaged = True

    async def close(self) -> None:
        try:
            if self._runner and self._held:
                await self._runner.release(self._held[0])
            if self._runner:
                await self._runner.close()
            await run_to_completion(self._tidy)
        finally:
            await run_to_completion(self._machine.cache.leave, self._cached)

    def _missing(self, wanted: tuple[m.Wanted, ...]) -> m.Missing:
        return m.Missing(tuple(filter(None, (self._cached.store(each.module).missing(each) for each in wanted))))

    def _receive(self, upload: m.Upload) -> None:
        assert self._folder
        (incoming := self._folder / "incoming").mkdir(exist_ok=True)
        for part in upload.parts:
            with (incoming / (part.oid or "pack")).open("ab") as file:
                file.write(part.data)
        if wanted := upload.completes:
            store, pack = self._cached.store(wanted.module), (incoming / "pack").read_bytes()
            (incoming / "pack").unlink()
            for received in incoming.iterdir():
                (target := objects.lfs_path(store.repository, received.name)).parent.mkdir(parents=True, exist_ok=True)
                received.replace(target)
            store.add(wanted, pack)

    async def _prepare(self, request: m.Prepare) -> m.Ready:
        assert self._runner
        if self._held is None:
            try:
                worktree = (await self._runner.open(request.holder, request.start, usable=True)).worktree
            except BaseException:
                await self._runner.release(request.holder)
                raise
            assert worktree
            self._held = request.holder, worktree
            self._start_tree = self._tree = await run_to_completion(self._cached.repository.tree, request.start)
        await run_to_completion(despite_read_only, self._held[1].path, lambda: self._update(request))
        return m.Ready(str(self._held[1].path))

    def _update(self, request: m.Prepare) -> None:
        """What a background command has written since the last step stays, and goes home with the next."""
        assert self._held
        worktree, repository = self._held[1], self._cached.repository
        worktree.require(registered=True)
        if request.tree != self._tree:
            changes = repository.changes(self._tree, request.tree)
            updating.apply(worktree, changes, stage_all=False)
            worktree.forget_setup_output(change.path for change in changes)
            self._added_at_home |= {change.path for change in changes if not change.old}
            self._added_at_home -= {change.path for change in changes if not change.new}
        # Unstage the edits, so that `git diff` shows them. A confined command has an index of its own.
        if request.tree != self._start_tree and self._config.settings.sandbox == "off":
            changes = repository.changes(self._start_tree, request.tree)
            updating.set_staged(worktree, {c.path: c.old for c in changes if c.had_file and c.has_file})
        files.write(worktree.path, request.ignored)
        self._tree = request.tree

    async def _check(self, effect: fx.Check) -> m.Ran:
        assert self._runner
        locks = self._machine.check_locks / self._config.layout.key
        locks.mkdir(parents=True, exist_ok=True)
        checked = await LocalCheckRunner(self._runner, locks=locks).check(effect)
        if not checked.passed:
            self._require_space()
        if not (checked.tree or effect.holder):  # in a fresh worktree, only a failed `setup` gives no tree
            raise SetupFailed(checked.output, checked.refused)
        return m.Ran(checked, hosts=self._open_hosts.names if effect.commit == self._config.trusted else ())

    async def _run(self, effect: fx.RunCommand) -> m.Ran:
        assert self._runner and self._held
        exited = await self._runner.run_command(effect)
        if exited.code:
            self._require_space()
        try:
            changes = await run_to_completion(self._changes, self._held[1])
            lost = set(await run_to_completion(self._held[1].lost_edits)) - self._added_at_home
            return m.Ran(exited, changes, lost_edits=tuple(map(os.fsencode, lost)))
        except PlaitError as error:  # at home, the same error would have stopped the commit
            self._require_space()
            return m.Ran(exited, refusal=error.cause if isinstance(error, SubmoduleEdited) else str(error))

    def _changes(self, worktree: Worktree) -> m.Changes | None:
        if (tree := self._snapshot(worktree)) == self._tree:
            return None
        changes = objects.export_changes(self._cached.repository, self._tree, tree, lfs=self._config.layout.lfs)
        self._cached.store(b"").record(m.Wanted(b"", (), (tree,)))
        self._tree = tree
        return changes

    def _snapshot(self, worktree: Worktree) -> str:
        """A file that the agent wrote at home counts as work, even if `setup` made one of the same name here."""
        if (tree := worktree.snapshot()) == self._tree or not self._added_at_home:
            return tree
        gone = {change.path for change in self._cached.repository.changes(self._tree, tree) if not change.new}
        left_out = [name for name in gone & self._added_at_home if updating.has_file(worktree.path, name)]
        return updating.stage(worktree, left_out) if left_out else tree

    def _require_space(self) -> None:
        """A command that fails on a full disk says nothing about the work."""
        if shutil.disk_usage(self._cached.folder).free < _MIN_FREE_BYTES:
            raise OSError(f"The disk of {self._machine.home} is full.")

    def _tidy(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        # An idle worktree would keep the `copy` files.
        self._cached.pool.trim(keep=0 if self._config.copies else self._machine.threads)
