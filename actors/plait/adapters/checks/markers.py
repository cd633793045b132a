"""Finds the conflict markers that a subtask or an existing branch adds by itself."""

import re
from collections.abc import Iterator, Sequence

from plait.adapters.checks import changes as git
from plait.adapters.git.repository import Repository
from plait.core.findings import contents
from plait.core.findings.changes import FILE, Change, Problem

_MAX_STREAMED_FILE, _MAX_STREAMED_IN_ALL = 128 << 20, 1 << 30


def added_markers(repository: Repository, commit: str, changes: Sequence[Change]) -> Iterator[Problem]:
    """Markers must never land, so this also reads the large files, one at a time."""

    def read(change: Change) -> Change:
        return change if change.was_read else git.with_contents(repository, change)

    budget, suspects = _MAX_STREAMED_IN_ALL, []
    for change in changes:
        if change.becomes(FILE) and (size := git.size_of(change)) <= min(budget, _MAX_STREAMED_FILE):
            budget -= size
            if contents.may_have_markers(read(change)):
                suspects.append(change)
    paths = [change.path for change in suspects]
    sizes = repository.attribute("conflict-marker-size", commit, paths) if paths else {}
    for change in suspects:
        given = re.fullmatch(r"[0-9]{1,4}", sizes[change.path]) and int(sizes[change.path])
        yield from contents.conflict_markers(read(change), given or contents.MARKER_SIZE)


def files_with_added_markers(repository: Repository, base: str, commit: str) -> list[str]:
    """The files to which a branch adds markers, apart from markers that the base has gained too since the fork."""

    def marked_since(older: str) -> set[str]:
        changes = git.changes_between(repository, older, commit)
        return {problem.paths[0] for problem in added_markers(repository, commit, changes)}

    marked = marked_since(repository.merge_base(base, commit) or base)
    return sorted(marked & marked_since(base)) if marked else []
