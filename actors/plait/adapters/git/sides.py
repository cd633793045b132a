"""Resolves a conflict for one side, and keeps every edit of the other side that does not conflict."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from plait.adapters.git.merge_tree import BASE, OURS, THEIRS, GitConflict, TreeMerge, moved_aside_from, texts_of
from plait.adapters.git.repository import Entry, Repository
from plait.core.textmerge import has_markers, hidden_conflict

Changes = dict[str, Entry | None]


def take_side(repository: Repository, merge: TreeMerge, conflict: GitConflict, side: int) -> Changes:
    commits = {OURS: merge.ours, THEIRS: merge.theirs}
    changes: Changes = {}
    for path in conflict.paths:
        staged = conflict.stages.get(path, {}).get(side)
        clean = staged and not moved_aside_from(path) and not has_markers(repository.content(staged) or b"")
        changes[path] = staged if clean else repository.entry(commits[side], path)
    if (versions := conflict.versions) and not conflict.lock_versions:
        if (text := _favouring(repository, side, versions)) is not None:
            if hidden := hidden_conflict(conflict.path, *texts_of(repository, versions), text):
                text = hidden.favouring(ours=side == OURS)
            file = merged_file(repository, merge, conflict.path, text)
            changes[conflict.path] = file if BASE in versions else file._replace(mode=versions[side].mode)
    elif "rename/rename" in conflict.kinds and len(conflict.stages) == 3:
        # Git stages its marked merge under both new names, so each side's own text comes from its commit.
        names = {stage: path for path, stages in conflict.stages.items() for stage in stages}
        own = {stage: repository.entry(commit, names[stage]) for stage, commit in commits.items()}
        if (text := _favouring(repository, side, {BASE: conflict.stages[names[BASE]][BASE], **own})) is not None:
            changes[names[side]] = merged_file(repository, merge, names[side], text)
    return changes


def edits_beside(repository: Repository, merge: TreeMerge, tree: str, edited: str) -> str:
    """Adds to `tree` what the commit `edited` changed outside the conflicted files.

    Where both changed a line, `edited` wins.
    """
    if tree == merge.tree:
        return repository.tree(edited)
    conflicted = {path for conflict in merge.conflicts for path in conflict.paths}
    earlier = set(repository.changed_paths(merge.tree, tree))
    changes: Changes = {}
    for path in repository.changed_paths(merge.tree, edited):
        if path not in conflicted:
            changes[path] = entry = repository.entry(edited, path)
            if entry and path in earlier:
                versions = {BASE: repository.entry(merge.tree, path), OURS: repository.entry(tree, path), THEIRS: entry}
                if (text := _favouring(repository, THEIRS, versions)) is not None:
                    changes[path] = entry._replace(id=repository.objects.write_blob(text))
    return repository.edited(tree, changes)


def merged_file(repository: Repository, merge: TreeMerge, path: str, text: bytes) -> Entry:
    """An entry for `text`, with the mode that git merged."""
    merged = repository.entry(merge.tree, path)
    return Entry(merged.mode if merged else "100644", repository.objects.write_blob(text))


def _favouring(repository: Repository, side: int, versions: Mapping[int, Entry | None]) -> bytes | None:
    """The three-way merge in which `side` wins every conflict, or None unless all versions are text files."""
    if not all(entry and entry.is_file for entry in versions.values()):
        return None
    with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
        base, ours, theirs = files = [Path(scratch, name) for name in ("base", "ours", "theirs")]
        for file, text in zip(files, texts_of(repository, versions), strict=True):
            file.write_bytes(text)
        flag = "--ours" if side == OURS else "--theirs"
        done = repository.git.attempt("merge-file", "-p", flag, str(ours), str(base), str(theirs))
    return None if done.returncode else done.stdout
