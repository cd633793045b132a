"""Runs one three-way merge with `git merge-tree`, and parses its conflicts."""

import os
import re
from dataclasses import dataclass, field

from plait.adapters.git.lock_files import lock_command
from plait.adapters.git.program import GitError
from plait.adapters.git.repository import Entry, Repository
from plait_protocol.values import Delta

BASE, OURS, THEIRS = 1, 2, 3

_ASIDE = re.compile(r"(.+)~[0-9a-f]{40,64}(_\d+)?", re.DOTALL)


def moved_aside_from(path: str) -> str | None:
    """The original name of a file that git moved to `name~commit`, or None if `path` is not such a file.

    Git moves a file aside when the other side has a folder or a link of the same name.
    """
    return match[1] if (match := _ASIDE.fullmatch(path)) else None


@dataclass
class GitConflict:
    """Paths that must be decided together, such as all the names in a rename, with each path's index stages."""

    paths: list[str]
    kinds: list[str]
    stages: dict[str, dict[int, Entry]] = field(default_factory=dict)

    @property
    def path(self) -> str:
        """The path that stands for the conflict: preferably one that ours or theirs still has."""
        plain = [moved_aside_from(path) or path for path in self.paths]
        two_sided = [path for path in plain if self.stages.get(path, {}).keys() & {OURS, THEIRS}]
        return (two_sided or plain)[0]

    @property
    def versions(self) -> dict[int, Entry] | None:
        """The stages, if the conflict is only that both sides edited one file's text. Otherwise None."""
        return self._two_files("contents", "add/add")

    @property
    def lock_versions(self) -> dict[int, Entry] | None:
        """The stages, if both sides wrote a lock file. Projects often mark those as binary."""
        return self._two_files("contents", "add/add", "binary") if lock_command(self.path) else None

    def _two_files(self, *kinds: str) -> dict[int, Entry] | None:
        stages = self.stages.get(self.path, {})
        plain = set(self.kinds) <= set(kinds) and len(self.stages) == 1
        return stages if plain and {OURS, THEIRS} <= stages.keys() and all(e.is_file for e in stages.values()) else None


@dataclass
class TreeMerge:
    tree: str
    conflicts: list[GitConflict]
    ours: str  # the commits that were passed to git, which labels its conflict markers with them
    theirs: str


def merge_trees(repository: Repository, onto: str, delta: Delta) -> TreeMerge:
    ours = onto
    if delta.fork:
        # Older gits have no --merge-base. A stand-in commit with the fork as its only parent makes the fork the base.
        ours = repository.commit(repository.tree(onto), [delta.fork], "The plan branch\n", at=1)
    git = repository.git.with_config("merge.conflictStyle=diff3", "merge.directoryRenames=true", "merge.renames=true")
    if repository.has_git((2, 43)):  # 2.41 and 2.42 crash if they are told which commit to read attributes from
        git = git.with_env(GIT_ATTR_SOURCE=onto)
    done = git.attempt("merge-tree", "--write-tree", "-z", ours, delta.commit)
    tree, *fields = map(os.fsdecode, done.stdout.split(b"\0"))
    if done.returncode not in (0, 1) or not tree:
        raise GitError(f"git merge-tree failed: {done.stderr.decode(errors='replace').strip()}")
    return TreeMerge(tree, _conflicts(fields) if done.returncode else [], ours, delta.commit)


def adds_nothing(repository: Repository, onto: str, delta: Delta) -> bool:
    """Whether `onto` already has all of `delta`, so that merging it would change nothing."""
    merged = merge_trees(repository, onto, delta)
    return not merged.conflicts and merged.tree == repository.git.line("rev-parse", f"{onto}^{{tree}}")


def _conflicts(fields: list[str]) -> list[GitConflict]:
    stages: dict[str, dict[int, Entry]] = {}
    blank = fields.index("")
    for row in fields[:blank]:
        info, _, path = row.partition("\t")
        mode, id, stage = info.split()
        stages.setdefault(path, {})[int(stage)] = Entry(mode, id)
    conflicts = [GitConflict([path], []) for path in stages]
    messages = fields[blank + 1 :]
    while messages and messages[0].isdigit():
        count = int(messages[0])
        paths, kind, messages = messages[1 : count + 1], messages[count + 1], messages[count + 3 :]
        if kind.startswith("CONFLICT"):
            tied = [conflict for conflict in conflicts if set(conflict.paths) & set(paths)]
            kinds = [
                *(known for conflict in tied for known in conflict.kinds),
                kind.removeprefix("CONFLICT").strip(" ()"),
            ]
            paths = [*(path for conflict in tied for path in conflict.paths), *paths]
            conflicts = [conflict for conflict in conflicts if conflict not in tied]
            conflicts.append(GitConflict(list(dict.fromkeys(paths)), list(dict.fromkeys(kinds))))
    for conflict in conflicts:
        conflict.stages = {path: stages[path] for path in conflict.paths if path in stages}
    return sorted(conflicts, key=lambda conflict: conflict.path)
