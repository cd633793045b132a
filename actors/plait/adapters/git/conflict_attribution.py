"""Of the commits that wrote to a file, the one that an incoming change really clashes with."""

import re
from collections.abc import Sequence

from plait.adapters.git.merge_tree import GitConflict, merge_trees
from plait.adapters.git.repository import Repository
from plait_protocol.values import Delta

MAX_WRITERS = 20  # each costs a merge

_OUR_LINES = re.compile(rb"^<{7,} [^\n]*\n(.*?)^\|{7,} ", re.DOTALL | re.MULTILINE)


def rival(repository: Repository, writers: Sequence[str], delta: Delta, knot: GitConflict) -> str:
    """The newest of `writers`, which come newest first, to have changed the lines that clash."""
    if len(writers) < 2 or not knot.versions:
        return writers[0] if writers else ""

    def clashing_lines(commit: str) -> list[bytes]:
        return _OUR_LINES.findall(repository.read(merge_trees(repository, commit, delta).tree, knot.path) or b"")

    found, lines = writers[0], clashing_lines(writers[0])
    for earlier in writers[1:MAX_WRITERS] if lines else ():
        if clashing_lines(earlier) != lines:
            break
        found = earlier
    return found
