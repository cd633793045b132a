"""The Merger's git steps. They build commits in the object store, and touch no worktree and no branch."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from plait.adapters.git.conflict_attribution import conflicting_writer
from plait.adapters.git.merge_tree import OURS, THEIRS, GitConflict, TreeMerge, base_of, merge_trees, texts_of
from plait.adapters.git.program import readable
from plait.adapters.git.repository import Repository
from plait.adapters.git.sides import Changes, edits_beside, merged_file, take_side
from plait.core import effects as fx
from plait.core import textmerge
from plait.core.text import clip

MAX_DIFF = 100_000  # characters in an event


class Candidates(NamedTuple):
    commits: list[str]  # likeliest first
    locks: list[str]  # the lock files to regenerate in each
    dependent: list[str]  # the files whose two changes are not independent, so that a passing check is not enough


class Merges:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._replay = lru_cache(maxsize=4096)(self._land)  # blame's trials mostly begin with the same steps

    def merge(self, onto: str, step: fx.Step) -> fx.Merged | fx.Conflicted:
        taken, landed = self._land(onto, step)
        if isinstance(landed, TreeMerge):
            return self._conflicted(onto, step, landed)
        return fx.Merged(landed, tuple(map(readable, self._repository.changed_paths(onto, landed))), taken)

    def compose(self, base: str, steps: tuple[fx.Step, ...]) -> fx.Built:
        """Lands `steps` on `base` in order. The result has no commit if a step conflicts."""
        for step in steps:
            if isinstance(landed := self._replay(base, step)[1], TreeMerge):
                return fx.Built()
            base = landed
        return fx.Built((base,))

    def candidates(self, onto: str, step: fx.Step) -> Candidates:
        """Tries to resolve the step's conflicts without a model. There is no candidate unless each conflict has one."""
        repository, merge = self._repository, merge_trees(self._repository, onto, step.deltas[-1])
        locks, dependent, options, delta = [], [], {}, step.deltas[-1]
        fork = base_of(repository, onto, delta)
        for conflict in merge.conflicts:
            texts = []
            if versions := conflict.lock_versions:
                locks.append(conflict.path)
                texts = [repository.content(versions[OURS]) or b""]
            elif versions := conflict.versions:
                base, ours, theirs = texts_of(repository, versions)
                texts = textmerge.candidates(conflict.path, base, ours, theirs)
                for side, commit in ((ours, onto), (theirs, delta.commit)):
                    others = partial(self._written_beside, conflict.path, fork, commit)
                    texts = [
                        each for each in texts if not textmerge.misleads_callers(conflict.path, side, each, others)
                    ]
                if texts and not textmerge.are_independent(conflict.path, base, ours, theirs):
                    dependent.append(readable(conflict.path))
            if not texts:
                return Candidates([], [], [])
            options[conflict.path] = [merged_file(repository, merge, conflict.path, text) for text in texts]
        count = max(map(len, options.values()), default=0)
        choices = ({path: files[min(k, len(files) - 1)] for path, files in options.items()} for k in range(count))
        commits = [self._commit(repository.edited(merge.tree, choice), onto, step) for choice in choices]
        return Candidates(commits, locks, dependent)

    def _written_beside(self, path: str, fork: str, commit: str) -> Iterator[tuple[str, bytes]]:
        changes = (each for each in self._repository.changes(fork, commit) if each.path != path)
        return ((each.path, self._repository.content(each.new) or b"") for each in changes)

    def without_each_side(self, onto: str, step: fx.Step, candidate: str, path: str) -> tuple[str, str]:
        """`candidate` without our part in the conflicted file `path`, and `candidate` without their part in it."""
        repository, merge = self._repository, merge_trees(self._repository, onto, step.deltas[-1])
        (conflict,) = (conflict for conflict in merge.conflicts if readable(conflict.path) == path)

        def keeping(side: int) -> str:
            text = repository.content(conflict.stages[conflict.path][side]) or b""
            file = merged_file(repository, merge, conflict.path, text)
            return self._commit(repository.edited(repository.tree(candidate), {conflict.path: file}), onto, step)

        return keeping(THEIRS), keeping(OURS)

    def settle(self, onto: str, step: fx.Step, picks: dict[str, str]) -> tuple[str, list[str]]:
        """Resolves each conflict by its pick: "ours", "theirs", or a commit that holds the edited files.

        Returns the commit, and the conflicted lock files, which are regenerated whatever was picked for them.
        """
        repository, merge = self._repository, merge_trees(self._repository, onto, step.deltas[-1])
        tree = merge.tree
        for edited in dict.fromkeys(source for source in picks.values() if source not in ("ours", "theirs")):
            tree = edits_beside(repository, merge, tree, edited)
        changes: Changes = {}
        for conflict in merge.conflicts:
            source = picks[readable(conflict.path)]
            if source in ("ours", "theirs"):
                changes |= take_side(repository, merge, conflict, OURS if source == "ours" else THEIRS)
            else:
                changes |= {path: repository.entry(source, path) for path in conflict.paths}
        locks = [conflict.path for conflict in merge.conflicts if conflict.lock_versions and changes[conflict.path]]
        return self._commit(repository.edited(tree, changes), onto, step), locks

    def _land(self, onto: str, step: fx.Step) -> tuple[int, str | TreeMerge]:
        """Lands the first of the step's deltas that merges cleanly, and returns its index and the resulting commit.

        A delta that forks at `onto` is tried first. If every delta conflicts, returns the last one's merge.
        """
        repository = self._repository
        for index, delta in sorted(enumerate(step.deltas), key=lambda each: each[1].fork != onto):
            # The ancestry test gets slower with each step. A branch with a fork shares no commit with the plan branch,
            # so the test is skipped for it.
            may_have_come = None if delta.fork and delta.commit == delta.joins else delta.joins
            if delta.commit == delta.fork or (may_have_come and repository.is_ancestor(may_have_come, onto)):
                return index, onto
            if delta.fork == onto:
                commit = repository.objects.read_commit(delta.commit)
                is_ready = commit.message == step.message
                return index, delta.commit if is_ready else self._commit(commit.tree, onto, step)
            if not (merge := merge_trees(repository, onto, delta)).conflicts:
                redundant = merge.tree == repository.tree(onto) and not delta.joins
                return index, onto if redundant else self._commit(merge.tree, onto, step)
        return index, merge

    def _commit(self, tree: str, onto: str, step: fx.Step) -> str:
        joins = step.deltas[-1].joins
        return self._repository.commit(tree, [onto, joins] if joins else [onto], step.message)

    def _conflicted(self, onto: str, step: fx.Step, merge: TreeMerge) -> fx.Conflicted:
        repository, delta = self._repository, step.deltas[-1]
        base = base_of(repository, onto, delta)
        former_names = repository.renames(base, onto) | repository.renames(base, delta.commit)
        labels = {merge.ours: "the plan branch", merge.theirs: step.message.partition("\n")[0]}
        conflicts, changes = [], Changes()
        for conflict in merge.conflicts:
            renamed_from = (former_names[path] for path in conflict.paths if path in former_names)
            paths = list(dict.fromkeys([*conflict.paths, *renamed_from]))
            ours, theirs = (clip(repository.diff(base, side, paths), MAX_DIFF) for side in (onto, delta.commit))
            aliases = tuple(readable(path) for path in paths if path != conflict.path)
            writer = conflicting_writer(repository, repository.writers(base, onto, paths), delta, conflict)
            conflicts.append(
                fx.FileConflict(readable(conflict.path), ", ".join(conflict.kinds), ours, theirs, aliases, writer)
            )
            changes |= self._for_editing(merge, conflict, labels)
        tree = repository.edited(merge.tree, changes)
        return fx.Conflicted(
            repository.commit(tree, [onto, delta.commit], "A merge with its conflicts\n"), tuple(conflicts)
        )

    def _for_editing(self, merge: TreeMerge, conflict: GitConflict, labels: dict[str, str]) -> Changes:
        """Prepares a conflicted file for editing, by labelling its markers with words instead of commit ids.

        A lock file gets our version with no markers, because its package manager must be able to read it.
        """
        if versions := conflict.lock_versions:
            return {conflict.path: versions[OURS]}
        if not (conflict.versions and (text := self._repository.read(merge.tree, conflict.path))):
            return {}
        for arrows, (commit, label) in zip(("<<<", ">>>"), labels.items(), strict=True):
            text = text.replace(f"{arrows} {commit}".encode(), f"{arrows} {label}".encode())
        return {conflict.path: merged_file(self._repository, merge, conflict.path, text)}
