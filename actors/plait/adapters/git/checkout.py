"""The user's checkout, which only `apply` changes. Git runs here with the user's own settings, hooks included."""

import os
from collections.abc import Sequence

from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_HOOKS = ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-merge")


class Checkout:
    def __init__(self, repository: Repository) -> None:
        self._repository, self.git = repository, Git(repository.root, config=())

    def settled_head(self) -> str:
        """HEAD's commit. Raises if there is none, or if a merge, rebase, cherry-pick or revert is in progress."""
        paths = self.git.line("rev-parse", *(word for name in _IN_PROGRESS for word in ("--git-path", name)))
        if any((self._repository.root / path).exists() for path in paths.splitlines()):
            raise PlaitError(
                "The checkout is in the middle of a merge, rebase or cherry-pick. Finish or abort that first."
            )
        if (head := self._repository.resolve("HEAD")) is None:
            raise PlaitError("The checkout has no commit to merge into. Switch to a branch that has one.")
        return head

    def branch(self) -> str | None:
        ref = self.git.maybe("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def hooks(self) -> list[str]:
        """The names of the hooks that would run if the user committed or merged."""
        configured = (self.git.maybe("config", "--get-regexp", r"^hook\..*\.event$") or "").split()
        folder = self._repository.root / self.git.line("rev-parse", "--git-path", "hooks")
        return [name for name in _HOOKS if name in configured or os.access(folder / name, os.X_OK)]

    def signs_commits(self) -> bool:
        return self.git.maybe("config", "--type=bool", "commit.gpgSign") == "true"

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """Makes a commit for the user's own branch, signed if the user's commits are."""
        if not self.signs_commits():
            return self._repository.commit(tree, parents, message)
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.git.line("commit-tree", "-S", *flags, tree, input=message.encode())
