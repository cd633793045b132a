"""Leases worktrees to the holders of one plan.

A holder is whoever needs files of its own: an agent, a conflict's case or the check. A `Workspace` knows which worktree
each holder has, and the plan's facts that the layers above it need. It runs no command. `setup.py` makes a worktree
usable, `environment.py` and `isolation.py` decide what a command sees there, and `adapters/commands/` runs it.

A plan that can have no worktrees has no pool, and all of its holders get the project folder.
"""

import asyncio
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

from plait.adapters.blocking import run_to_completion
from plait.adapters.files import Root
from plait.adapters.project import Project
from plait.adapters.redaction import Redactor
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.adapters.worktrees.read_only import despite_read_only
from plait.adapters.worktrees.worktree import Worktree, WorktreeLost
from plait.core.addresses import Address
from plait_protocol.settings import Settings

T = TypeVar("T")


class WorkFolder(NamedTuple):
    path: Path
    worktree: Worktree | None  # None in the project folder
    trusted: bool = False  # it has just been filled with a commit that holds no agent's work

    @property
    def root(self) -> Root:
        return self.worktree.root if self.worktree else Root(self.path)


@dataclass(repr=False)  # it holds secrets
class Workspace:
    project: Project
    pool: WorktreePool | None
    plan_id: str
    settings: Settings
    sandbox: Sandbox | None
    secrets: Collection[str]
    start_folder: str = ""  # where in the project the user started the plan
    trusted: str | None = None  # the commit beneath all unapplied work
    hidden: tuple[Path, ...] = ()  # from every confined command

    def __post_init__(self) -> None:
        self.repository, self.state = self.project.repository, self.project.state
        self.redactor = Redactor(self.secrets, self.project, self.settings.copy)
        self.redacted = self.redactor.redacted
        self._cores = asyncio.Semaphore(max(2, os.cpu_count() or 2))

    @property
    def confined(self) -> bool:
        return self.sandbox is not None

    async def acquire(self, holder: Address, commit: str | None) -> WorkFolder:
        """Gives the holder a worktree that holds only `commit`. With no commit, the holder keeps what it has."""
        if (pool := self.pool) is None or commit is None:
            return self.folder_of(holder)

        def fill() -> Worktree:
            worktree = pool.acquire(self._lease(holder))
            despite_read_only(worktree.path, lambda: worktree.fill(commit))
            return worktree

        worktree = await self.run_throttled(fill)
        return WorkFolder(worktree.path, worktree, trusted=commit == self.trusted)

    def folder_of(self, holder: Address, *, for_git: bool = True) -> WorkFolder:
        """Raises `WorktreeLost` if the holder's files are gone, or with `for_git` if git's record of them is."""
        if self.pool is None:
            return WorkFolder(self.project.root, None)
        if (worktree := self.pool.held(self._lease(holder))) is None:
            raise WorktreeLost("Its worktree was cleaned away. `plait resume --retry` does its work again.")
        worktree.require(registered=for_git)
        return WorkFolder(worktree.path, worktree)

    async def release(self, holder: Address) -> None:
        if self.pool:
            await run_to_completion(self.pool.release, self._lease(holder))

    def scratch(self, folder: WorkFolder) -> Path:
        """Where the folder's commands have their home, logs and temporary files."""
        return folder.worktree.scratch if folder.worktree else self.state / "scratch" / self.plan_id

    async def run_throttled(self, step: Callable[..., T], *args: object) -> T:
        """Runs a step that visits every file. More such steps than cores would all end late, and starve the agents."""
        async with self._cores:
            return await run_to_completion(step, *args)

    def _lease(self, holder: Address) -> WorktreeLease:
        return WorktreeLease(self.plan_id, holder.name)
