"""Runs one three-way merge with `git merge-tree`, parses its conflicts, and adds those that git missed."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from plait.adapters.git.lock_files import lock_command
from plait.adapters.git.program import GitError, error_output
from plait.adapters.git.repository import Entry, Repository
from plait.core.textmerge import hidden_conflict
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
    is_hidden: bool = False  # git merged the file, wrongly; `kinds` say how

    @property
    def path(self) -> str:
        """The path that stands for the conflict: preferably one that ours or theirs still has."""
        plain = [moved_aside_from(path) or path for path in self.paths]
        two_sided = [path for path in plain if self.stages.get(path, {}).keys() & {OURS, THEIRS}]
        return (two_sided or plain)[0]

    @property
    def versions(self) -> dict[int, Entry] | None:
        """The stages, if the conflict is only that both sides edited one file's text. Otherwise None."""
        return self._two_files("contents", "add/add", *(self.kinds if self.is_hidden else ()))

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
    merge, merged_files = _by_git(repository, onto, delta)
    conflicted = {path for conflict in merge.conflicts for path in conflict.paths}
    if not (paths := [path for path in merged_files if path not in conflicted and not lock_command(path)]):
        return merge
    base, marked = base_of(repository, onto, delta), {}
    for path in paths:
        result, stages = _file(repository, merge.tree, path), _stages(repository, base, onto, delta.commit, path)
        if not (result and {OURS, THEIRS} <= stages.keys()):
            continue
        if hidden := hidden_conflict(path, *texts_of(repository, stages), repository.content(result) or b""):
            merge.conflicts.append(GitConflict([path], hidden.kinds, {path: stages}, is_hidden=True))
            marked[path] = result._replace(id=repository.objects.write_blob(hidden.marked(merge.ours, merge.theirs)))
    conflicts = sorted(merge.conflicts, key=lambda conflict: conflict.path)
    return replace(merge, tree=repository.edited(merge.tree, marked), conflicts=conflicts)


def base_of(repository: Repository, onto: str, delta: Delta) -> str:
    """The commit that both sides of the merge are compared with."""
    return delta.fork or repository.merge_base(onto, delta.commit) or onto


def texts_of(repository: Repository, stages: Mapping[int, Entry | None]) -> tuple[bytes, bytes, bytes]:
    """The base's, our and their content of a file. A side that lacks the file has empty content."""
    base, ours, theirs = (repository.content(stages.get(stage)) or b"" for stage in (BASE, OURS, THEIRS))
    return base, ours, theirs


def _stages(repository: Repository, base: str, ours: str, theirs: str, path: str) -> dict[int, Entry]:
    """The versions of a file that git merged as `path`, though one side may have renamed it."""
    commits = {BASE: base, OURS: ours, THEIRS: theirs}
    found = {stage: _file(repository, commit, path) for stage, commit in commits.items()}
    if not found[BASE] and (former := (repository.renames(base, ours) | repository.renames(base, theirs)).get(path)):
        found = {stage: found[stage] or _file(repository, commit, former) for stage, commit in commits.items()}
    return {stage: entry for stage, entry in found.items() if entry}


def _file(repository: Repository, tree: str, path: str) -> Entry | None:
    """Like `Repository.entry` for a regular file, but it starts no process."""
    entry = Entry("040000", tree)
    for name in path.split("/"):
        if entry.mode != "040000" or not (found := repository.objects.read_tree(entry.id).get(name)):
            return None
        entry = Entry(*found)
    return entry if entry.is_file else None


def _by_git(repository: Repository, onto: str, delta: Delta) -> tuple[TreeMerge, list[str]]:
    """Git's merge, and the files whose texts it had to merge, because both sides changed them."""
    ours = onto
    if delta.fork:
        # Older gits have no --merge-base. A stand-in commit with the fork as its only parent makes the fork the base.
        ours = repository.commit(repository.tree(onto), [delta.fork], "The plan branch\n", at=1)
    git = repository.git.with_config("merge.conflictStyle=diff3", "merge.directoryRenames=true", "merge.renames=true")
    if repository.has_git((2, 43)):  # 2.41 and 2.42 crash if they are told which commit to read attributes from
        git = git.with_env(GIT_ATTR_SOURCE=onto)
    done = git.attempt("merge-tree", "--write-tree", "--messages", "-z", ours, delta.commit)
    tree, *fields = map(os.fsdecode, done.stdout.split(b"\0"))
    if done.returncode not in (0, 1) or not tree:
        raise GitError(f"git merge-tree failed: {error_output(done)}")
    blank = fields.index("")
    messages = list(_messages(fields[blank + 1 :]))
    merged_files = [paths[0] for kind, paths in messages if kind == "Auto-merging"]
    conflicts = _conflicts(fields[:blank], messages) if done.returncode else []
    return TreeMerge(tree, conflicts, ours, delta.commit), list(dict.fromkeys(merged_files))


def adds_nothing(repository: Repository, onto: str, delta: Delta) -> bool:
    """Whether `onto` already has all of `delta`, so that merging it would change nothing."""
    merged, _ = _by_git(repository, onto, delta)
    return not merged.conflicts and merged.tree == repository.git.line("rev-parse", f"{onto}^{{tree}}")


def _messages(fields: list[str]) -> Iterator[tuple[str, list[str]]]:
    """The kind and the paths of each of git's messages."""
    at = 0
    while at < len(fields) and fields[at].isdigit():
        count = int(fields[at])
        yield fields[at + count + 1], fields[at + 1 : at + count + 1]
        at += count + 3


def _conflicts(rows: list[str], messages: list[tuple[str, list[str]]]) -> list[GitConflict]:
    stages: dict[str, dict[int, Entry]] = {}
    for row in rows:
        info, _, path = row.partition("\t")
        mode, id, stage = info.split()
        stages.setdefault(path, {})[int(stage)] = Entry(mode, id)
    conflicts = [GitConflict([path], []) for path in stages]
    for kind, paths in messages:
        if kind.startswith("CONFLICT"):
            tied = [conflict for conflict in conflicts if set(conflict.paths) & set(paths)]
            kinds = [known for conflict in tied for known in conflict.kinds]
            kinds.append(kind.removeprefix("CONFLICT").strip(" ()"))
            paths = [*(path for conflict in tied for path in conflict.paths), *paths]
            conflicts = [conflict for conflict in conflicts if conflict not in tied]
            conflicts.append(GitConflict(list(dict.fromkeys(paths)), list(dict.fromkeys(kinds))))
    for conflict in conflicts:
        conflict.stages = {path: stages[path] for path in conflict.paths if path in stages}
    return sorted(conflicts, key=lambda conflict: conflict.path)
