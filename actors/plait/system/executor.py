"""Carries out one plan's effects in the real world."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial

from msgspec.structs import replace

from plait.adapters.agents.runner import OutsideAgents
from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.inspection import inspect
from plait.adapters.checks.runner import CheckRunner
from plait.adapters.cluster.placement import ClusterLost, WorkerLost
from plait.adapters.git.branches import HEADS, Branches, BranchTaken
from plait.adapters.git.merging import Merges
from plait.adapters.git.repository import Repository
from plait.adapters.git.vetting import proposal_faults
from plait.adapters.models.client import ModelClient
from plait.adapters.tools.sources import ToolSource, predict_edit
from plait.adapters.worktrees.workspace import SetupFailed, Workspace
from plait.adapters.worktrees.worktree import WorktreeLost
from plait.core import cluster
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.runtime.logs import logger
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta, Event
from plait_protocol.records import PlanRecord

_REASONS: dict[type, str] = {
    WorktreeLost: "worktree_lost",
    SetupFailed: "setup_failed",
    BranchTaken: "branch_taken",
    WorkerLost: cluster.WORKER_LOST,
    ClusterLost: cluster.CLUSTER_LOST,
}


class RealEffects:
    def __init__(
        self,
        plan: PlanRecord,
        workspace: Workspace,
        checks: CheckRunner,
        model: Callable[[str], ModelClient],
        tool_sources: Iterable[ToolSource],
        on_text: Callable[[AiTextDelta], None],
    ) -> None:
        """`model` gives the client of a provider, by its name."""
        self._plan, self._workspace, self._repository, self._checks = plan, workspace, workspace.repository, checks
        self._model, self._on_text, self._agents = model, on_text, OutsideAgents(workspace)
        self._merges_in = cache(Merges)
        self._tools = {spec.name: source for source in tool_sources for spec in source.specs}

    async def execute(self, effect: fx.Effect) -> fx.Result:
        try:
            return await self._execute(effect)
        except (PlaitError, OSError) as error:
            detail = str(error).encode(errors="backslashreplace").decode()
            return fx.Failed(_REASONS.get(type(error), "workspace_error"), self._workspace.redacted(detail))
        except Exception as error:  # every effect must end in a result, or its actor would wait for ever
            logger(self._plan.conversation_id, self._plan.id).exception("effect failed", effect=type(effect).__name__)
            return fx.Failed("internal_error", self._workspace.redacted(ascii(error)))

    async def close(self) -> list[Event]:
        """Ends the processes that outlast an effect. The events are the last reports of outside agents."""
        reports, _ = await asyncio.gather(self._agents.close(), self._workspace.close())
        return reports

    async def _execute(self, effect: fx.Effect) -> fx.Result:
        workspace = self._workspace
        match effect:
            case fx.CallModel(role="compress"):
                return await self._model(effect.provider).call(effect, lambda text: None)
            case fx.CallModel(agent, _, subtask_id):
                return await self._model(effect.provider).call(effect, partial(self._stream, agent, subtask_id))
            case fx.OpenSession():
                return await self._agents.open(effect)
            case fx.FollowTurn(holder):
                return await self._agents.follow(effect, partial(self._stream, holder.name, holder.subtask_id))
            case fx.UseTool(tool=name):
                workspace.note_tool(effect)
                answered = await self._tools[name].call(effect, workspace)
                if (text := workspace.redacted(answered.text)) == answered.text:
                    return answered
                return replace(answered, text=text, excerpt=None)  # or the agent could write the blanked text back
            case fx.PredictEdit():
                return await run_to_completion(predict_edit, effect, workspace)
            case fx.RunCommand():
                return await workspace.run_command(effect)
            case fx.Sleep(until):
                await asyncio.sleep(until - time.time())
                return fx.Finished()
            case fx.OpenWorktree(holder, commit, usable, runs_here):
                await self._agents.end(holder)
                return fx.Opened(str((await workspace.open(holder, commit, usable=usable, runs_here=runs_here)).path))
            case fx.ReleaseWorktree(holder, fx.KeepEdits() as keep):
                kept = await workspace.run_throttled(self._keep_edits, holder, keep)
                await workspace.release(holder)
                return kept
            case fx.ReleaseWorktree(holder):
                last_report = await self._agents.release(holder)
                await workspace.release(holder)
                return last_report
            case fx.Check():
                return await self._checks.check(effect)
        assert self._repository, "only a plan with a base asks for git"
        match effect:
            case fx.BuildCandidates() | fx.BuildResolution():
                return await self._resolve(self._repository, effect)
            case fx.CommitWorktree(holder):
                await self._agents.end(holder, unless_idle=True)
                await workspace.end_background(holder)
                return await workspace.run_throttled(self._commit_worktree, self._repository, effect)
            case fx.Inspect():
                return await workspace.run_throttled(self._inspect, self._repository, effect)
        return await run_to_completion(self._git_step, self._repository, effect)

    def _stream(self, agent: str, subtask_id: str | None, text: str) -> None:
        about = {"conversation_id": self._plan.conversation_id, "plan_id": self._plan.id, "agent": agent}
        self._on_text(AiTextDelta(at=time.time(), subtask_id=subtask_id, text=text, **about))

    def _commit_worktree(self, repository: Repository, effect: fx.CommitWorktree) -> fx.Committed:
        worktree = self._workspace.folder_of(effect.holder).worktree
        assert worktree
        tree, commit = worktree.snapshot(effect.only), effect.parent
        if tree != repository.tree(effect.parent):
            commit = repository.commit(tree, [effect.parent], effect.message)
        Branches(repository, self._plan.id).pin(commit)  # the user may delete the subtask's branch
        if effect.branch:
            repository.set_ref(HEADS + effect.branch, commit)
        return fx.Committed(commit, tree)

    def _keep_edits(self, holder: Address, keep: fx.KeepEdits) -> fx.Committed | fx.Finished:
        """The answer comes from the branch, so that it is the same when this is repeated after a kill."""
        repository = self._repository
        assert repository, "a conflict needs git"
        with suppress(WorktreeLost):  # it may never have had one
            worktree = self._workspace.folder_of(holder).worktree
            if worktree and (tree := worktree.snapshot()) != repository.tree(keep.since):
                repository.set_ref(HEADS + keep.branch, repository.commit(tree, [keep.since], "Edits by hand\n"))
        return fx.Committed(commit) if (commit := repository.resolve(HEADS + keep.branch)) else fx.Finished()

    def _inspect(self, repository: Repository, effect: fx.Inspect) -> fx.Inspected:
        worktree = self._workspace.root_of(effect.holder) if effect.holder and effect.written else None
        if (inspected := inspect(repository, effect, worktree)).with_old_tests:
            Branches(repository, self._plan.id).pin(inspected.with_old_tests)
        return inspected

    def _git_step(self, repository: Repository, effect: fx.Effect) -> fx.Result:
        merges, branches = self._merges_in(repository), Branches(repository, self._plan.id)
        match effect:
            case fx.Merge(onto, step):
                if isinstance(merged := merges.merge(onto, step), fx.Conflicted):
                    branches.pin(merged.marked)
                elif merged.commit not in (onto, step.deltas[-1].commit):  # the plan branch may get deleted
                    branches.pin(merged.commit)
                return merged
            case fx.MoveBranch(commit, known):
                branches.move(commit, known)
                return fx.Finished()
            case fx.ReplaySteps(base, steps):
                branches.pin(*(composed := merges.compose(base, steps)).commits)
                return composed
            case fx.VetProposal():
                return fx.Built(faults=proposal_faults(repository, effect))
            case fx.DiffCommits(pairs):
                return merges.compare(pairs)
        raise NotImplementedError(type(effect).__name__)

    async def _resolve(self, repository: Repository, effect: fx.BuildCandidates | fx.BuildResolution) -> fx.Built:
        merges, faults = self._merges_in(repository), []
        if isinstance(effect, fx.BuildCandidates):
            drafts, locks = await run_to_completion(merges.draft, effect.onto, effect.step)
        else:
            settled, locks = await run_to_completion(merges.settle, effect.onto, effect.step, dict(effect.picks))
            drafts = [settled]
        commits = [] if locks else drafts
        for draft in drafts if locks else ():
            try:
                tree, old = await self._checks.relock(draft, locks), repository.objects.read_commit(draft)
                commits.append(await run_to_completion(repository.commit, tree, old.parents, old.message))
            except SetupFailed as failed:
                faults.append(str(failed))
        commits = commits or (drafts if isinstance(effect, fx.BuildResolution) else [])
        await run_to_completion(Branches(repository, self._plan.id).pin, *commits)
        return fx.Built(tuple(commits), tuple(faults))
