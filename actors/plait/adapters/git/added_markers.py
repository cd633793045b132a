"""Finds the conflict markers that a branch adds by itself."""

import os
import re
import tempfile
from collections import Counter

from plait.adapters.git.repository import Repository
from plait.core.textmerge.markers import marker_lines

_DEFAULT_SIZE = 7


def files_with_added_markers(repository: Repository, base: str, commit: str) -> list[str]:
    fork = repository.merge_base(base, commit) or base
    search = ("-r", "-z", "-M", "--name-only", "--diff-filter=d", "-G<{7}|>{7}|\\|{7}")
    if not (paths := repository.git.fields("diff-tree", *search, fork, commit)):
        return []
    earlier, sizes = repository.renames(fork, commit), _marker_sizes(repository, commit, paths)

    def markers(tree: str, path: str, size: int) -> Counter[bytes]:
        lines = marker_lines(repository.read(tree, path) or b"")
        return Counter(line for line in lines if re.search(rb"[<>|]{%d}" % size, line))

    return [
        path
        for path, size in zip(paths, sizes, strict=True)
        if markers(commit, path, size) - markers(fork, earlier.get(path, path), size) - markers(base, path, size)
    ]


def _marker_sizes(repository: Repository, commit: str, paths: list[str]) -> list[int]:
    """By the branch's own attributes, which older gits read only from an index."""
    with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
        git = repository.git.with_env(GIT_INDEX_FILE=f"{scratch}/index").with_config("core.splitIndex=false")
        git.run("read-tree", commit)
        ask = ("check-attr", "--cached", "-z", "--stdin", "conflict-marker-size")
        values = git.run(*ask, input=os.fsencode("\0".join(paths))).split(b"\0")[2::3]
    return [min(int(value), 1000) if value.isdigit() else _DEFAULT_SIZE for value in values]
