"""The user's checkout, which only `apply` changes. Git runs here as it does for them, hooks and all."""

from collections.abc import Sequence

from plait.adapters.git.program import Git, GitError, readable
from plait.adapters.git.repository import Repository
from plait_protocol.errors import PlaitError

_IN_PROGRESS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


class Checkout:
    def __init__(self, repository: Repository) -> None:
        self._repository, self.git = repository, Git(repository.root, config=())

    def settled_head(self) -> str:
        paths = self.git.line("rev-parse", *(word for name in _IN_PROGRESS for word in ("--git-path", name)))
        if any((self._repository.root / path).exists() for path in paths.splitlines()):
            raise PlaitError(
                "The checkout is in the middle of a merge, rebase or cherry-pick. Finish or abort that first."
            )
        if (head := self._repository.resolve("HEAD")) is None:
            raise PlaitError("The checkout has no commit to merge into. Switch to a branch that has one.")
        return head

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        """A commit for the user's own branch, so it is signed if theirs are."""
        if self.git.maybe("config", "--type=bool", "commit.gpgSign") != "true":
            return self._repository.commit(tree, parents, message)
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.git.line("commit-tree", "-S", *flags, tree, input=message.encode())

    def fast_forward(self, head: str, commit: str) -> None:
        """Goes all the way, or raises with the checkout as it was."""
        deleted = set(self.git.fields("ls-files", "-z", "--deleted"))  # git would bring these back without a word
        for path in self._repository.changed_paths(head, commit):
            if path in deleted and self._repository.entry(commit, path):
                raise PlaitError(f"You have deleted {readable(path)}, which the plan changes. Commit or restore it.")
        staged = self._staged(head)
        try:
            self.git.with_config("merge.verifySignatures=false").run(
                "merge", "--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", commit
            )
        except GitError:
            # Git writes the files first, so a branch that will not move leaves half a merge.
            if self._repository.resolve("HEAD") == head and self._staged(head) != staged:
                self.git.run("read-tree", "-m", "-u", commit, head)
            raise

    def _staged(self, head: str) -> bytes:
        return self.git.run("diff-index", "--cached", "-z", head, "--")
