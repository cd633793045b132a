"""A plan's worktrees at home, whose commands run on a cluster. The files at home are the one truth."""

import asyncio
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.cluster import messages as m
from plait.adapters.cluster.home_files import HomeFiles
from plait.adapters.cluster.objects import ChangesRefused
from plait.adapters.cluster.placement import Placement
from plait.adapters.cluster.remote import Outcome, RemoteSession, Step
from plait.adapters.cluster.source import Source
from plait.adapters.project import Project
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import WorkFolder, Workspace
from plait.core import cluster
from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol.settings import Settings

_END_SECONDS = 60.0


class ClusterWorkspace(Workspace):
    def __init__(
        self,
        project: Project,
        pool: WorktreePool,
        plan_id: str,
        settings: Settings,
        sandbox: Sandbox | None,
        secrets: Collection[str],
        folder: str,
        trusted: str | None,
        placement: Placement,
    ) -> None:
        super().__init__(project, pool, plan_id, settings, sandbox, secrets, folder, trusted)
        as_here = replace(settings, sandbox="require" if sandbox else "off")
        self._placement, self._source = placement, Source(project, as_here, secrets, folder, trusted)
        self._sessions: dict[Address, RemoteSession] = {}
        self._files: dict[Address, HomeFiles] = {}

    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        await self._end_session(holder)
        folder = await super().open(holder, commit, usable=usable, runs_here=runs_here)
        if self._runs_elsewhere(holder) and not runs_here:
            await run_to_completion(self._files_of(holder).note_fresh)
        return folder

    async def release(self, holder: Address) -> None:
        await self._end_session(holder)
        await super().release(holder)

    async def close(self) -> None:
        await asyncio.gather(*map(self._end_session, list(self._sessions)))
        await super().close()

    def note_tool(self, effect: fx.UseTool) -> None:
        if files := self._files.get(effect.holder):
            files.note(effect)

    def has_background(self, holder: Address) -> bool:
        return super().has_background(holder) or (holder in self._sessions and self._sessions[holder].has_background)

    async def end_background(self, holder: Address) -> None:
        """A commit follows this, and must have what it would have had with no cluster, such as what they wrote."""
        if (session := self._sessions.get(holder)) and session.has_background:
            ran = await session.end_background(fx.RunCommand(holder, "", "", 0, _END_SECONDS, background=True))
            if ran and ran.refusal:
                raise ChangesRefused(f"The changes of its background commands cannot come home. {ran.refusal}")
            if ran and ran.changes:
                await self.run_throttled(self._files[holder].add, ran.changes)
        if session:
            await self.run_throttled(self._files[holder].untrack_ignored)

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        holder = effect.holder
        ran, _, waited, moved = await self.run_step(effect, await self.describe(holder), keep=not effect.by_user)
        exited = ran.result
        assert isinstance(exited, fx.Exited)
        code, notes = exited.code, [cluster.MOVED] * moved
        try:
            if ran.refusal:
                raise ChangesRefused(ran.refusal)
            if ran.changes:
                await self.run_throttled(self._files[holder].take, ran.changes)
        except ChangesRefused as refused:
            await self._sessions[holder].close()
            code, notes = code or 1, [*notes, f"[None of its changes to files were kept. {refused}]"]
        output = "\n".join([exited.output.rstrip("\n"), *notes]) if notes else exited.output
        guides = tuple((path, self.redacted(text)) for path, text in exited.guides)
        return replace(exited, code=code, output=self.redacted(output), guides=guides, waited=waited)

    async def describe(self, holder: Address, *, thorough: bool = False) -> m.Prepare:
        return await self.run_throttled(partial(self._files_of(holder).describe, thorough=thorough))

    async def run_step(self, effect: fx.RunCommand | fx.Check, prepare: m.Prepare, *, keep: bool = True) -> Outcome:
        """Runs it on the holder's own worker, in a worktree with the files of `prepare`."""
        holder, commit = prepare.holder, effect.commit if isinstance(effect, fx.Check) else None
        if holder not in self._sessions:
            self._sessions[holder] = RemoteSession(self._placement, self._source, keep=keep)
        commits = (prepare.start, commit) if commit else (prepare.start,)
        return await self._sessions[holder].run(Step(effect, commits, prepare, str(self._files[holder].worktree.path)))

    async def run_in_fresh_worktree(self, effect: fx.Check, avoid: Collection[str]) -> Outcome:
        assert effect.commit
        return await RemoteSession(self._placement, self._source, keep=False).run(Step(effect, (effect.commit,)), avoid)

    def _runs_elsewhere(self, holder: Address) -> bool:
        return holder.kind == "subtask"

    def _files_of(self, holder: Address) -> HomeFiles:
        worktree = self.folder_of(holder).worktree
        assert worktree, "a plan with no worktrees is refused a cluster"
        return self._files.setdefault(holder, HomeFiles(holder, worktree, self._source))

    async def _end_session(self, holder: Address) -> None:
        self._files.pop(holder, None)
        if session := self._sessions.pop(holder, None):
            await session.close()
