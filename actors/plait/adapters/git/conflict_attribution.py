"""Finds which of the commits that wrote to a file an incoming change really conflicts with."""

import re
from collections.abc import Sequence

from plait.adapters.git.merge_tree import GitConflict, merge_trees
from plait.adapters.git.repository import Repository
from plait_protocol.values import Delta

MAX_WRITERS = 20  # each costs a merge

_OUR_LINES = re.compile(rb"^<{7,} [^\n]*\n(.*?)^\|{7,} ", re.DOTALL | re.MULTILINE)


def conflicting_writer(repository: Repository, writers: Sequence[str], delta: Delta, conflict: GitConflict) -> str:
    """The newest of `writers` that changed the conflicting lines. `writers` must be newest first."""
    if len(writers) < 2 or not conflict.versions:
        return writers[0] if writers else ""

    def conflicting_lines(commit: str) -> list[bytes]:
        return _OUR_LINES.findall(repository.read(merge_trees(repository, commit, delta).tree, conflict.path) or b"")

    found, lines = writers[0], conflicting_lines(writers[0])
    for earlier in writers[1:MAX_WRITERS] if lines else ():
        if conflicting_lines(earlier) != lines:
            break
        found = earlier
    return found
