"""A repository in memory. Any two edits of one file conflict. Tests compare these merges with git's."""

import zlib
from collections.abc import Mapping
from typing import Literal

from plait.core import effects as fx
from plait_protocol.values import Delta

Lines = tuple[str, ...]
Tree = Mapping[str, Lines]

MARKER = "<<<<<<<"
DEPENDENT = ("shared/two.txt",)  # no two changes of these files are independent
TAKEN_OUT = "taken-out"  # in a commit that lacks one side's part, this file says how the check reacts


class FakeRepository:
    def __init__(self) -> None:
        self.trees: dict[str, Tree] = {}
        self.kept_edits: dict[str, Tree] = {}  # by branch
        self._tree_ids: dict[frozenset[tuple[str, Lines]], str] = {}

    def commit(self, tree: Tree) -> str:
        """A tree committed twice gets two ids, as it does in git."""
        id = f"c{len(self.trees)}"
        self.trees[id] = dict(tree)
        return id

    def tree_id(self, commit: str) -> str:
        return self._tree_ids.setdefault(frozenset(self.trees[commit].items()), f"tree of {commit}")

    def merge(self, onto: str, step: fx.Step) -> fx.Merged | fx.Conflicted:
        before = self.trees[onto]
        for delta in sorted(step.deltas, key=lambda delta: delta.fork != onto):
            tree, conflicting = self._three_way(onto, delta)
            if not conflicting:
                changed = changed_paths(before, tree)
                commit = onto if not changed else delta.commit if delta.fork == onto else self.commit(tree)
                return fx.Merged(commit, changed, step.deltas.index(delta))
        conflicts = tuple(
            fx.FileConflict(path, "contents", f"ours of {path}", f"theirs of {path}") for path in conflicting
        )
        return fx.Conflicted(self.commit(tree), conflicts)

    def build_candidates(self, onto: str, step: fx.Step) -> fx.Built:
        """If both sides only appended, the candidates keep both in either order. Otherwise there is no candidate."""
        delta = step.deltas[-1]
        tree, conflicting = self._three_way(onto, delta)
        candidates: tuple[dict[str, Lines], ...] = dict(tree), dict(tree)
        for path in conflicting:
            base, ours, theirs = (self.trees[commit or ""].get(path, ()) for commit in (delta.fork, onto, delta.commit))
            if ours[: len(base)] != base or theirs[: len(base)] != base:
                return fx.Built()
            candidates[0][path] = tuple(dict.fromkeys(ours + theirs))
            candidates[1][path] = tuple(dict.fromkeys(theirs + ours))
        dependent = tuple(path for path in conflicting if path in DEPENDENT)
        return fx.Built(tuple(map(self.commit, candidates)), dependent=dependent)

    def take_out_each_side(self, effect: fx.TakeOutEachSide) -> fx.Built:
        merged, commits = self.trees[effect.candidate], []
        for path in effect.paths:
            for side in (effect.step.deltas[-1].commit, effect.onto):
                left = self.trees[side].get(path, ())
                commits.append(
                    self.commit({**merged, path: left, TAKEN_OUT: (reaction_to_losing(merged[path], left),)})
                )
        return fx.Built(tuple(commits))

    def keep_edits(self, keep: fx.KeepEdits, files: Tree | None) -> fx.EditsKept | fx.Finished:
        if files is not None and files != self.trees[keep.since]:
            self.kept_edits[keep.branch] = dict(files)
        if (kept := self.kept_edits.get(keep.branch)) is None:
            return fx.Finished()
        edited = set(changed_paths(self.trees[keep.since], kept))
        return fx.EditsKept(
            bool(keep.resolution and edited.isdisjoint(changed_paths(kept, self.trees[keep.resolution])))
        )

    def build_resolution(self, onto: str, step: fx.Step, picks: Mapping[str, str]) -> fx.Built:
        sides = {"ours": onto, "theirs": step.deltas[-1].commit}
        merged, conflicting = self._three_way(onto, step.deltas[-1])
        tree = dict(merged)
        for edited in (self.trees[source] for source in picks.values() if source not in sides):
            tree |= {path: edited.get(path, ()) for path in changed_paths(merged, edited)}
        for path in conflicting:
            tree[path] = self.trees[sides.get(picks[path], picks[path])].get(path, ())
        return fx.Built((self.commit({path: lines for path, lines in tree.items() if lines}),))

    def replay_steps(self, base: str, steps: tuple[fx.Step, ...]) -> fx.Built:
        for step in steps:
            if isinstance(merged := self.merge(base, step), fx.Conflicted):
                return fx.Built()
            base = merged.commit
        return fx.Built((base,))

    def vet(self, vet: fx.VetProposal) -> fx.Built:
        proposed = self.trees[vet.proposed]
        if vet.step is None and proposed == self.trees[vet.onto]:
            return fx.Built(faults=("No file was changed.",))
        return fx.Built(faults=tuple(f"{path} has markers." for path in marked(proposed)))

    def _three_way(self, onto: str, delta: Delta) -> tuple[dict[str, Lines], list[str]]:
        base, ours, theirs = self.trees[delta.fork or ""], self.trees[onto], self.trees[delta.commit]
        tree, conflicting = dict(ours), []
        for path in sorted(base.keys() | theirs.keys()):
            old, mine, new = base.get(path, ()), ours.get(path, ()), theirs.get(path, ())
            if new not in (old, mine):
                tree[path] = new if mine == old else (MARKER, *mine, *new)
                conflicting += [] if mine == old else [path]
        return {path: lines for path, lines in tree.items() if lines}, conflicting


def reaction_to_losing(merged: Lines, left: Lines) -> Literal["fails", "passes", "hangs"]:
    """What the check does when a merged file has only the lines `left`. Its tests cover some lines and not others."""
    lost = zlib.crc32(" ".join(sorted(set(merged) - set(left))).encode()) % 6
    return "passes" if lost == 0 else "hangs" if lost == 1 else "fails"


def marked(tree: Tree) -> tuple[str, ...]:
    return tuple(path for path, lines in tree.items() if MARKER in lines)


def changed_paths(old: Tree, new: Tree) -> tuple[str, ...]:
    return tuple(sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path)))
