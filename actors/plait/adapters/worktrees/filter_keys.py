"""Lets a git filter find its key from a worktree.

git-crypt keeps its key in the checkout's git folder, but looks for it in the current worktree's git folder. Git shares
only its own files between worktrees, so Plait links the other files.
"""

import os
import re
from pathlib import Path

from plait.adapters.git.repository import Repository
from plait.adapters.git.user_programs import UserPrograms

_GITS_OWN = re.compile(
    r"[A-Z_]+|.*\.lock|(config|index|sharedindex|gc|fsmonitor|next-index|rebase|plait|packed-refs)\b.*"
    r"|branches|common|commondir|description|gitdir|hooks|info|lfs|locked|logs|lost-found|modules|objects|refs"
    r"|reftable|remotes|rr-cache|sequencer|shallow|worktrees"
)


def link_filter_keys(repository: Repository, git_dir: Path) -> None:
    """`git_dir` is the worktree's own git folder."""
    sources = dict.fromkeys([repository.checkout_git_dir, repository.git_dir])  # the checkout may be a linked worktree
    foreign = [entry for source in sources for entry in source.iterdir() if not _GITS_OWN.fullmatch(entry.name)]
    if foreign and UserPrograms(repository.git).filter_names - {"lfs"}:
        for entry in foreign:
            if not os.path.lexists(link := git_dir / entry.name):
                link.symlink_to(os.path.relpath(entry, git_dir))  # relative, since the project may be moved
