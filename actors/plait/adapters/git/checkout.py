"""The user's checkout, which only `apply` changes. Git runs here with the user's own settings."""

from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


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

    def signs_commits(self) -> bool:
        return self.git.maybe("config", "--type=bool", "commit.gpgSign") == "true"

    def signed(self, commit: str) -> str:
        """A copy of `commit`, signed with the user's key."""
        tree, parents, message = self._repository.objects.read_commit(commit)
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.git.line("commit-tree", "-S", *flags, tree, input=message.encode())
