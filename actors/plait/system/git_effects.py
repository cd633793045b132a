"""Carries out the effects that need a repository: commits, inspections, merges and moves of the plan branch."""

from contextlib import suppress

from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.crossing import with_tests_of
from plait.adapters.checks.inspection import inspect
from plait.adapters.checks.runner import CheckRunner
from plait.adapters.git.branches import HEADS, Branches
from plait.adapters.git.merging import MAX_DIFF, Merges
from plait.adapters.git.program import readable
from plait.adapters.git.vetting import proposal_faults
from plait.adapters.sandbox.leftovers import has_stash
from plait.adapters.worktrees.setup import SetupFailed, lost_edit_findings
from plait.adapters.worktrees.workspace import Workspace
from plait.adapters.worktrees.worktree import WorktreeLost
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.text import clip_diff
from plait.system.hand_edits import keep_edits
from plait_protocol.codes import FindingKind
from plait_protocol.values import Finding

_STASHED = Finding(
    FindingKind.WORK_STASHED, None, None, "Some work is still in `git stash`, and what is there does not land."
)


class GitEffects:
    def __init__(self, workspace: Workspace, checks: CheckRunner) -> None:
        assert workspace.repository, "only a plan with a base asks for git"
        self._repository, self._workspace, self._checks = workspace.repository, workspace, checks
        self._merges, self._branches = Merges(self._repository), Branches(self._repository, workspace.plan_id)

    async def execute(self, effect: fx.Effect) -> fx.Result:
        match effect:
            case fx.BuildCandidates() | fx.BuildResolution():
                return await self._resolve(effect)
            case fx.CommitWorktree():
                return await self._workspace.run_throttled(self._commit_worktree, effect)
            case fx.CrossCheck():
                commit = await run_to_completion(with_tests_of, self._repository, effect)
                check = fx.Check(commit, effect.command, reuse_failure=True, only=effect.tests)
                return await self._checks.check(check)
            case fx.Inspect():
                return await self._workspace.run_throttled(self._inspect, effect)
        return await run_to_completion(self._step, effect)

    def _commit_worktree(self, effect: fx.CommitWorktree) -> fx.Committed:
        repository, worktree = self._repository, self._workspace.folder_of(effect.holder).worktree
        assert worktree
        has_staged, tree, commit = worktree.has_staged, worktree.snapshot(effect.only), effect.parent
        if tree != repository.tree(effect.parent):
            worktree.programs.require_filters_kept(repository, effect.parent, tree)
            commit = repository.commit(tree, [effect.parent], effect.message)
            if has_staged:
                repository.sync_objects([commit], effect.parent)
        self._branches.pin(commit)  # the user may delete the subtask's branch
        if effect.branch:
            repository.set_ref(HEADS + effect.branch, commit)
        return fx.Committed(commit, tree)

    def keep_edits(self, holder: Address, keep: fx.KeepEdits) -> fx.EditsKept | fx.Finished:
        worktree = None
        with suppress(WorktreeLost):  # the holder may never have had a worktree
            worktree = self._workspace.folder_of(holder, for_git=False).worktree
        return keep_edits(self._repository, keep, worktree)

    def _inspect(self, effect: fx.Inspect) -> fx.Inspected:
        workspace, holder = self._workspace, effect.holder
        worktree = workspace.folder_of(holder, for_git=False).root if holder and effect.written else None
        inspected = inspect(self._repository, effect, worktree)
        self._branches.pin(*inspected.commits)
        with suppress(WorktreeLost):
            if holder and (folder := workspace.folder_of(holder)):
                lost = lost_edit_findings(folder.worktree, holder.subtask_id)
                named = {(each.kind, each.path) for each in lost}
                findings = [*(each for each in inspected.findings if (each.kind, each.path) not in named), *lost]
                if has_stash(workspace.scratch(folder)):
                    findings.append(_STASHED)
                return replace(inspected, findings=tuple(findings))
        return inspected

    def _step(self, effect: fx.Effect) -> fx.Result:
        merges, branches = self._merges, self._branches
        redacted = self._workspace.redacted  # an agent's command may have copied a secret into its work
        match effect:
            case fx.Merge(onto, step):
                if isinstance(merged := merges.merge(onto, step), fx.Conflicted):
                    branches.pin(merged.marked)
                    shown = (replace(c, ours=redacted(c.ours), theirs=redacted(c.theirs)) for c in merged.conflicts)
                    return replace(merged, conflicts=tuple(shown))
                if merged.commit not in (onto, step.deltas[-1].commit):  # the plan branch may get deleted
                    branches.pin(merged.commit)
                return merged
            case fx.MoveBranch(commit, known):
                branches.move(commit, known)
                return fx.Finished()
            case fx.ReplaySteps(base, steps):
                composed = merges.compose(base, steps)
                branches.pin(*composed.commits)
                return composed
            case fx.TakeOutEachSide(onto, step, candidate, paths):
                commits = [each for path in paths for each in merges.without_each_side(onto, step, candidate, path)]
                branches.pin(*commits)
                return fx.Built(tuple(commits))
            case fx.VetProposal():
                return fx.Built(faults=proposal_faults(self._repository, effect))
            case fx.DiffCommits(pairs):
                diffs = (clip_diff(self._repository.diff(old, new), MAX_DIFF) for old, new in pairs)
                return fx.Built(diffs=tuple(map(redacted, diffs)))
        raise NotImplementedError(type(effect).__name__)

    async def _resolve(self, effect: fx.BuildCandidates | fx.BuildResolution) -> fx.Built:
        merges = self._merges
        if isinstance(effect, fx.BuildCandidates):
            drafts, locks, dependent = await run_to_completion(merges.candidates, effect.onto, effect.step)
        else:
            settled, locks = await run_to_completion(merges.settle, effect.onto, effect.step, dict(effect.picks))
            drafts, dependent = [settled], []
        commits, faults = await self._relocked(drafts, locks) if locks else (drafts, [])
        regenerated = tuple(map(readable, locks)) if commits else ()
        if not commits and isinstance(effect, fx.BuildResolution):  # `faults` says why its lock files are not new
            commits = drafts
        await run_to_completion(self._branches.pin, *commits)
        return fx.Built(tuple(commits), tuple(faults), dependent=tuple(dependent), regenerated=regenerated)

    async def _relocked(self, drafts: list[str], locks: list[str]) -> tuple[list[str], list[str]]:
        """Regenerates the lock files in each draft. Returns the new commits, and why the other drafts have none."""
        repository, commits, faults = self._repository, [], []
        for draft in drafts:
            try:
                tree, old = await self._checks.relock(draft, locks), repository.objects.read_commit(draft)
                commits.append(await run_to_completion(repository.commit, tree, old.parents, old.message))
            except SetupFailed as failed:
                faults.append(str(failed))
        return commits, faults
