"""Makes a freshly filled worktree usable: brings in the `copy` files, and runs the `setup` command.

`setup` does not run if `setup_cache.py` has its output. While it runs in one worktree, the others that need the same
output wait for it.

The worktree then records what both left, so that none of it is taken for an agent's work. With a cluster, a subtask's
commands run on a worker, so `setup` is deferred at home. It runs there only if a command does after all, as when the
plan is resumed without its cluster.
"""

import shutil
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import AsyncFileLock, Timeout

from plait.adapters.blocking import run_to_completion
from plait.adapters.git.program import readable
from plait.adapters.worktrees.setup_cache import Installation, SetupCache
from plait.adapters.worktrees.warm_builds import keep_builds_warm
from plait.adapters.worktrees.workspace import WorkFolder, Workspace
from plait.adapters.worktrees.worktree import Worktree
from plait.core.effects import Exited
from plait_protocol.codes import FindingKind
from plait_protocol.errors import PlaitError
from plait_protocol.values import Finding

_MAX_LOST = 20
_DEFERRED = "setup-deferred"  # a file in the scratch folder, which is emptied with its worktree


class SetupFailed(PlaitError):
    """A worktree could not be made usable. `refused` are the public hosts that the command could not reach."""

    def __init__(self, message: str, refused: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.refused = refused


class Setup:
    """`run` runs a command of the user's in a folder, with a time limit. The project folder is never set up."""

    def __init__(self, workspace: Workspace, run: Callable[[WorkFolder, str, float], Awaitable[Exited]]) -> None:
        self._workspace, self._settings, self._run = workspace, workspace.settings, run
        self._cache = SetupCache(workspace)

    async def run(self, folder: WorkFolder) -> None:
        if not (worktree := folder.worktree):
            return
        await self._copy(worktree)
        installation = await run_to_completion(self._cache.installation, folder) if self._settings.setup else None
        if not (installation and await self._run_at_most_once(folder, worktree, installation)):
            await self._run_command(folder, worktree, worktree.start)
        if installation and not installation.recipe.own_steps:
            worktree.record_setup_inputs(installation.recipe.inputs)
        await run_to_completion(keep_builds_warm, worktree, self._workspace.start_folder)

    async def _run_at_most_once(self, folder: WorkFolder, worktree: Worktree, installation: Installation) -> bool:
        """Restores the cached output, or runs `setup` and caches it. Returns False if the caller must run `setup`."""
        cache, throttled = self._cache, self._workspace.run_throttled
        if not cache.has_been_tried(installation):
            async with _first_to_lock(cache.lock_file(installation)) as is_first:
                if is_first and installation.may_be_kept and not cache.has_been_tried(installation):
                    await self._run_command(folder, worktree, worktree.start)
                    await run_to_completion(cache.keep, installation, worktree)
                    return True
        if not await throttled(cache.restore, installation, worktree):
            return False
        own_steps = installation.recipe.own_steps
        if own_steps and (await self._run(folder, own_steps, self._settings.check_timeout)).code:
            await throttled(worktree.fill, worktree.start)  # the steps may need an order that only `setup` knows
            await self._copy(worktree)
            return False
        await run_to_completion(worktree.record_setup_output, worktree.start)
        return True

    async def defer(self, worktree: Worktree) -> None:
        """Brings in the `copy` files, and leaves the command to `run_if_deferred`."""
        await self._copy(worktree)
        await run_to_completion(self._mark_deferred, worktree)

    async def run_if_deferred(self, folder: WorkFolder) -> None:
        if (worktree := folder.worktree) and is_deferred(worktree):
            await self._run_command(folder, worktree, await self._workspace.run_throttled(worktree.snapshot))
            (worktree.scratch / _DEFERRED).unlink()

    async def _copy(self, worktree: Worktree) -> None:
        root = self._workspace.project.root

        def copy() -> None:
            for source in (found for pattern in self._settings.copy for found in root.glob(pattern)):
                _copy_untracked(source, worktree.path / source.relative_to(root), worktree.path)

        if self._settings.copy:
            await self._workspace.run_throttled(copy)

    async def _run_command(self, folder: WorkFolder, worktree: Worktree, before: str) -> None:
        """`before` is the tree of the files, with whatever work an agent has done already."""
        setup = self._settings.setup
        done = await self._run(folder, setup, self._settings.check_timeout) if setup else None
        if setup or self._settings.copy:
            await run_to_completion(worktree.record_setup_output, before)
        if done and done.code:
            raise SetupFailed(f"The setup command `{setup}` failed:\n{done.output[-4000:]}", done.refused)

    def _mark_deferred(self, worktree: Worktree) -> None:
        if self._settings.copy:
            worktree.record_setup_output(worktree.start)
        worktree.scratch.mkdir(exist_ok=True)
        (worktree.scratch / _DEFERRED).touch()


@asynccontextmanager
async def _first_to_lock(file: Path) -> AsyncIterator[bool]:
    """Holds the lock, and yields whether it was free at once.

    A caller that had to wait must not run `setup` under the lock. If the first run failed, all the waiting worktrees
    would otherwise fail one after another.
    """
    lock = AsyncFileLock(file, run_in_executor=False)
    try:
        await lock.acquire(blocking=False)
        is_first = True
    except Timeout:
        await lock.acquire(poll_interval=0.02)
        is_first = False
    try:
        yield is_first
    finally:
        await lock.release()


def is_deferred(worktree: Worktree) -> bool:
    """Whether `setup` has yet to run in the worktree. If so, no other command has run there either."""
    return (worktree.scratch / _DEFERRED).exists()


def _copy_untracked(source: Path, target: Path, worktree: Path) -> None:
    """A tracked file stays as its commit has it. Links inside a copied folder stay links."""

    def tracked(folder: str, names: list[str]) -> list[str]:
        paths = (target / Path(folder).relative_to(source) / name for name in names)
        return [path.name for path in paths if path.is_symlink() or path.is_file()]

    if source.exists() and target.resolve().is_relative_to(worktree) and not target.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target, symlinks=True, ignore=tracked, dirs_exist_ok=True)
        else:
            shutil.copy2(source, target)


def lost_edit_findings(worktree: Worktree | None, subtask_id: str | None) -> list[Finding]:
    why = (
        "was edited, but `copy` or `setup` wrote what was edited, and that never lands, so neither does the edit: "
        "change what it is made from, or restore the file from git and edit that."
    )
    lost = map(readable, worktree.lost_edits()[:_MAX_LOST] if worktree else ())
    return [Finding(FindingKind.IGNORED_FILE, subtask_id, path, f"{path} {why}") for path in lost]
