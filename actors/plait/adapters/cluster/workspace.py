"""A plan's worktrees at home, whose commands run on a cluster. The files at home are the one truth."""

import asyncio
from collections.abc import Collection

from msgspec.structs import replace

from plait.adapters.cluster import messages as m
from plait.adapters.cluster import objects
from plait.adapters.cluster.objects import ChangesRefused
from plait.adapters.cluster.placement import Placement
from plait.adapters.cluster.remote import Outcome, RemoteSession, Step
from plait.adapters.cluster.source import Source
from plait.adapters.project import Project
from plait.adapters.worktrees import updating
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import WorkFolder, Workspace, setup_is_deferred
from plait.adapters.worktrees.worktree import Worktree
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
        confined: bool,
        secrets: Collection[str],
        folder: str,
        placement: Placement,
    ) -> None:
        super().__init__(project, pool, plan_id, settings, confined, secrets, folder)
        self._placement, self._source = placement, Source(project, settings, confined, secrets, folder)
        self._sessions: dict[Address, RemoteSession] = {}
        self._trees: dict[Address, str] = {}  # that each session's worktree had after its last step
        self._untouched: set[Address] = set()  # those whose worktree has had no command since it was filled

    async def open(self, holder: Address, commit: str | None, *, usable: bool, runs_here: bool = False) -> WorkFolder:
        await self._end_session(holder)
        folder = await super().open(holder, commit, usable=usable, runs_here=runs_here)
        self._untouched.add(holder)
        return folder

    async def release(self, holder: Address) -> None:
        await self._end_session(holder)
        await super().release(holder)

    async def close(self) -> None:
        await asyncio.gather(*map(self._end_session, list(self._sessions)))
        await super().close()

    def has_background(self, holder: Address) -> bool:
        return super().has_background(holder) or (holder in self._sessions and self._sessions[holder].has_background)

    async def end_background(self, holder: Address) -> None:
        """What they wrote comes home, as it would be in the commit of a worktree here."""
        if (session := self._sessions.get(holder)) and session.has_background:
            ran = await session.end_background(fx.RunCommand(holder, "", "", 0, _END_SECONDS, background=True))
            if ran and ran.changes:
                await self.run_throttled(self._add_changes, self._worktree(holder), self._trees[holder], ran.changes)
                await session.close()

    async def run_command(self, effect: fx.RunCommand) -> fx.Exited:
        holder, worktree = effect.holder, self._worktree(effect.holder)
        untouched = effect.by_user and holder in self._untouched  # a `run` subtask has no tool that edits
        prepare = await self.run_throttled(self.describe, holder, untouched)
        self._untouched.discard(holder)
        ran, _, waited, moved = await self.run_step(effect, prepare, keep=not effect.by_user)
        exited = ran.result
        assert isinstance(exited, fx.Exited)
        code, notes = exited.code, [cluster.MOVED] * moved
        try:
            if ran.refusal:
                raise ChangesRefused(ran.refusal)
            if ran.changes:
                await self.run_throttled(self._take_changes, worktree, prepare.tree, ran.changes)
                self._trees[holder] = ran.changes.tree
        except ChangesRefused as refused:
            await self._sessions[holder].close()
            code, notes = code or 1, [*notes, f"[None of its changes to files were kept. {refused}]"]
        output = "\n".join([exited.output.rstrip("\n"), *notes]) if notes else exited.output
        guides = tuple((path, self.redacted(text)) for path, text in exited.guides)
        return replace(exited, code=code, output=self.redacted(output), guides=guides, waited=waited)

    def describe(self, holder: Address, untouched: bool = False) -> m.Prepare:
        """The holder's files as they are. It blocks."""
        worktree = self._worktree(holder)
        start, _ = worktree.filling()
        if untouched:
            return m.Prepare(holder, start, worktree.repository.tree(start), {})
        # Once commands have run here, ignored files are mostly theirs, and made for this machine.
        ignored = self._source.ignored_files(worktree) if setup_is_deferred(worktree) else {}
        return m.Prepare(holder, start, worktree.snapshot(), ignored)

    async def run_step(self, effect: fx.RunCommand | fx.Check, prepare: m.Prepare, *, keep: bool = True) -> Outcome:
        """Runs it on the holder's own worker, in a worktree with the files of `prepare`."""
        holder, commit = prepare.holder, effect.commit if isinstance(effect, fx.Check) else None
        if holder not in self._sessions:
            self._sessions[holder] = RemoteSession(self._placement, self._source, keep=keep)
        self._trees[holder] = prepare.tree
        commits = (prepare.start, commit) if commit else (prepare.start,)
        return await self._sessions[holder].run(Step(effect, commits, prepare, str(self._worktree(holder).path)))

    async def run_in_fresh_worktree(self, effect: fx.Check, avoid: Collection[str]) -> Outcome:
        assert effect.commit
        return await RemoteSession(self._placement, self._source, keep=False).run(Step(effect, (effect.commit,)), avoid)

    def _runs_elsewhere(self, holder: Address) -> bool:
        return holder.kind == "subtask"

    def _worktree(self, holder: Address) -> Worktree:
        worktree = self.folder_of(holder).worktree
        assert worktree, "a plan with no worktrees is refused a cluster"
        return worktree

    async def _end_session(self, holder: Address) -> None:
        self._untouched.discard(holder)
        self._trees.pop(holder, None)
        if session := self._sessions.pop(holder, None):
            await session.close()

    def _take_changes(self, worktree: Worktree, old: str, changes: m.Changes) -> None:
        objects.import_changes(worktree.repository, old, changes)
        updating.move(worktree, old, changes.tree)

    def _add_changes(self, worktree: Worktree, old: str, changes: m.Changes) -> None:
        """Where the agent has edited the same file since its last command, its edit stands."""
        repository, files = worktree.repository, worktree.snapshot()
        objects.import_changes(repository, old, changes)
        edited = set(repository.changed_paths(old, files))
        edits = {
            change.path: change.new for change in repository.changes(old, changes.tree) if change.path not in edited
        }
        updating.move(worktree, files, repository.edited(files, edits))
