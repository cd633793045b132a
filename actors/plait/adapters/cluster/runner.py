"""Runs subtasks' shell commands on a cluster, and keeps their worktrees at home up to date.

The worktree at home is authoritative. Before each command, `HomeFiles` describes that worktree as a git tree, and a
`RemoteSession` brings the worker's copy to the same files. What the command changed comes back as a tree too, and is
applied at home. So a lost worker costs only the running command, and the ignored files that stayed there.
"""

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
from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.worktrees.workspace import WorkFolder
from plait.core import cluster
from plait.core import effects as fx
from plait.core.addresses import Address

_END_SECONDS = 60.0


class ClusterCommandRunner:
    """`local` runs what stays at home: outside agents, and `setup` in the worktrees of conflicts."""

    def __init__(self, local: LocalCommandRunner, placement: Placement) -> None:
        self.local, self._placement = local, placement
        self._workspace = workspace = local.workspace
        as_here = replace(workspace.settings, sandbox="require" if workspace.confined else "off")
        self._source = Source(workspace.project, as_here, workspace.secrets, workspace.start_folder, workspace.trusted)
        self._sessions: dict[Address, RemoteSession] = {}
        self._files: dict[Address, HomeFiles] = {}

    # The port

    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        await self._end_session(holder)
        if runs_here or holder.kind != "subtask":
            return await self.local.open(holder, commit, usable=usable)
        folder, files = await self.local.open(holder, commit, usable=False), self._files_of(holder)
        if usable and commit:
            await self.local.setup.defer(files.worktree)
        await run_to_completion(files.note_fresh)
        return folder

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        holder, redactor = effect.holder, self._workspace.redactor
        ran, _, waited, moved = await self.run_step(effect, await self.describe(holder), keep=not effect.by_user)
        exited = ran.result
        assert isinstance(exited, fx.Exited)
        await run_to_completion(self._files[holder].worktree.note_lost_on_worker, ran.lost_edits)
        code = exited.code
        notes = [cluster.MOVED] if moved else []
        try:
            if ran.refusal:
                raise ChangesRefused(ran.refusal)
            if ran.changes:
                await self._workspace.run_throttled(self._files[holder].take, ran.changes)
        except ChangesRefused as refused:
            await self._sessions[holder].close()
            code, notes = code or 1, [*notes, f"[None of its changes to files were kept. {refused}]"]
        output = redactor.redacted("\n".join([exited.output.rstrip("\n"), *notes]) if notes else exited.output)
        return replace(exited, code=code, output=output, guides=redactor.redacted_guides(exited.guides), waited=waited)

    def note_tool(self, effect: fx.UseTool) -> None:
        if files := self._files.get(effect.holder):
            files.note(effect)

    async def end_background(self, holder: Address) -> None:
        """Also brings home what those commands wrote, so that the commit is the same as with no cluster."""
        if (session := self._sessions.get(holder)) is None:
            return
        if session.has_background:
            ran = await session.end_background(fx.RunCommand(holder, "", "", 0, _END_SECONDS, background=True))
            if ran and ran.refusal:
                raise ChangesRefused(f"The changes of its background commands cannot come home. {ran.refusal}")
            if ran and ran.changes:
                await self._workspace.run_throttled(self._files[holder].add, ran.changes)
        await self._workspace.run_throttled(self._files[holder].untrack_ignored)

    async def release(self, holder: Address) -> None:
        await self._end_session(holder)
        await self.local.release(holder)

    async def close(self) -> None:
        await asyncio.gather(*map(self._end_session, list(self._sessions)))
        await self.local.close()

    # For checks

    def has_background(self, holder: Address) -> bool:
        session = self._sessions.get(holder)
        return self.local.has_background(holder) or bool(session and session.has_background)

    async def describe(self, holder: Address, *, thorough: bool = False) -> m.Prepare:
        return await self._workspace.run_throttled(partial(self._files_of(holder).describe, thorough=thorough))

    async def run_step(self, effect: fx.RunCommand | fx.Check, prepare: m.Prepare, *, keep: bool = True) -> Outcome:
        """Runs a command or a check on the holder's own worker, in a worktree with the files of `prepare`."""
        holder, commit = prepare.holder, effect.commit if isinstance(effect, fx.Check) else None
        if holder not in self._sessions:
            self._sessions[holder] = RemoteSession(self._placement, self._source, keep=keep)
        commits = (prepare.start, commit) if commit else (prepare.start,)
        return await self._sessions[holder].run(Step(effect, commits, prepare, str(self._files[holder].worktree.path)))

    async def run_in_fresh_worktree(self, effect: fx.Check, avoid: Collection[str]) -> Outcome:
        assert effect.commit
        return await RemoteSession(self._placement, self._source, keep=False).run(Step(effect, (effect.commit,)), avoid)

    def _files_of(self, holder: Address) -> HomeFiles:
        worktree = self._workspace.folder_of(holder).worktree
        assert worktree, "a plan with no worktrees is refused a cluster"
        return self._files.setdefault(holder, HomeFiles(holder, worktree, self._source))

    async def _end_session(self, holder: Address) -> None:
        self._files.pop(holder, None)
        if session := self._sessions.pop(holder, None):
            await session.close()
