"""Notes what in the checkout can stand in the way of an apply, to tell later whether the user has changed it."""

import os
from pathlib import Path
from typing import NamedTuple

from plait.adapters.git.repository import Repository

# Git's lock files, and the files of a merge, rebase, cherry-pick or revert that is in progress.
_OF_THE_CHECKOUT = ("*.lock", "reftable/*.lock", "*_HEAD", "rebase-*")
_OF_THE_REPOSITORY = ("refs/heads/**/*.lock", "reftable/*.lock")


class CheckoutState(NamedTuple):
    repository: Repository
    status: str | None
    markers: list[Path]

    def has_changed(self) -> bool:
        """A marker counts only when it goes, since any git command, such as an editor's, holds a lock for a moment."""
        return not all(map(os.path.lexists, self.markers)) or _status(self.repository) != self.status


def checkout_state(repository: Repository) -> CheckoutState:
    markers = [path for pattern in _OF_THE_CHECKOUT for path in repository.checkout_git_dir.glob(pattern)]
    markers += [path for pattern in _OF_THE_REPOSITORY for path in repository.git_dir.glob(pattern)]
    return CheckoutState(repository, _status(repository), markers)


def _status(repository: Repository) -> str | None:
    return repository.git.with_env(GIT_OPTIONAL_LOCKS="0").maybe("status", "--porcelain", "--branch")
