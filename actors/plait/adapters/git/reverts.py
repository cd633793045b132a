"""Finds out whether a later commit has undone a plan's work: by `git revert`, or by restoring the files."""

import re
from functools import lru_cache
from typing import NamedTuple

from plait.adapters.git.merge_tree import adds_nothing
from plait.adapters.git.repository import Repository
from plait_protocol.values import Delta

_REVERTS = re.compile(r"(?m)^This reverts commit ([0-9a-f]{7,64})\b")
_COMMITS_TRIED = 3
_PATHS_SEARCHED = 50


class Undoing(NamedTuple):
    reverts: tuple[str, ...]  # the revert commits, newest first; empty if the files were restored by hand


@lru_cache(maxsize=1024)  # a live view asks again and again
def undoing(repository: Repository, base: str, tip: str, applied_at: str, head: str) -> Undoing | None:
    """How the work `base..tip`, which `applied_at` brought in, was undone. Reverting one of its commits is enough."""
    if not repository.resolve(tip):  # a squashed plan's commits may be gone
        return None
    reverts = tuple(_reverts_in_force(repository, base, tip, applied_at, head))
    return Undoing(reverts) if reverts or _has_no_trace(repository, base, tip, head) else None


def _reverts_in_force(repository: Repository, base: str, tip: str, applied_at: str, head: str) -> list[str]:
    """The commits that revert the work, and that were not reverted in turn. Empty if the work was added again."""
    log = ("log", "-z", "--topo-order", "--no-show-signature", "--grep=^This reverts commit ", "--format=%H%n%B")
    if not (rows := repository.git.fields(*log, f"{tip}..{head}", "--")):
        return []
    own = [applied_at, *repository.git.line("rev-list", f"{base}..{tip}", "--").split()]
    # A revert may also name the merge that brought the work in. That merge's first parent does not hold the work.
    since = repository.git.line("rev-list", "--ancestry-path", "--parents", f"{tip}..{head}", "--").splitlines()
    holding = {tip, *(row.split()[0] for row in since)}
    own += [commit for commit, first, *_ in map(str.split, since) if first not in holding]
    found, undone = list[str](), list[str]()
    for row in rows:
        commit, named = row.partition("\n")[0], tuple(_REVERTS.findall(row))
        if not commit.startswith(tuple(undone)):  # a revert can be reverted too
            undone += named
            if any(each.startswith(named) for each in own):
                found.append(commit)
    return [] if found and _came_back(repository, Delta(tip, base), found[0], head) else found


def _has_no_trace(repository: Repository, base: str, tip: str, head: str) -> bool:
    """Whether every file that `base..tip` changed is back as it was, however that was done."""
    paths = set(repository.changed_paths(base, tip))
    if not paths or not paths.isdisjoint(repository.changed_paths(base, head)):
        return False
    return paths.isdisjoint(repository.renames(tip, head).values())  # a new file may only have moved


def _came_back(repository: Repository, work: Delta, revert: str, head: str) -> bool:
    """Whether `work` was added again after `revert`, for example by a cherry-pick."""
    paths = repository.changed_paths(work.fork or "", work.commit)[:_PATHS_SEARCHED]
    commits = dict.fromkeys([head, *repository.writers(revert, head, paths)[-_COMMITS_TRIED:]])
    return any(adds_nothing(repository, commit, work) for commit in commits)
