"""The user's uncommitted edits: as a commit that a plan can start from, and merged with the work that `apply` brings.

Nothing here changes the checkout or its index. The edits become objects that no branch of the user's has.
"""

import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.program import NO_HOOKS, Git, readable
from plait.adapters.git.repository import Repository, staged_entries
from plait.core.plan.commit_messages import commit_message
from plait_protocol.errors import PlaitError
from plait_protocol.values import Delta

TRAILER = "^Plait-Uncommitted: "


class Edits(NamedTuple):
    """The checkout's files and its index, each as a tree before and after an `apply`. Only `paths` hold edits."""

    paths: list[bytes]
    files: tuple[str, str]
    staged: tuple[str, str]


def working_tree(repository: Repository, *, untracked: bool) -> str:
    with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
        with suppress(FileNotFoundError):
            shutil.copy2(repository.checkout_git_dir / "index", scratch)
        config = *NO_HOOKS, "core.splitIndex=false", "core.safecrlf=false"
        git = Git(repository.root, {"GIT_INDEX_FILE": f"{scratch}/index"}, config)
        git.run("add", "--all" if untracked else "--update")
        return git.line("write-tree")


def commit_of(repository: Repository, head: str) -> str:
    """`head`, or a commit on top of it with every edit and every new file that git does not ignore."""
    if (tree := working_tree(repository, untracked=True)) == repository.tree(head):
        return head
    return repository.commit(tree, [head], commit_message("Uncommitted edits", "", uncommitted=head))


def beneath(repository: Repository, commit: str) -> str | None:
    """The commit of uncommitted edits, made by `commit_of`, that `commit` is built on. None if there is none."""
    log = "log", "-1", "--no-show-signature", "--format=%H", f"--grep={TRAILER}", commit, "--not"
    return repository.git.maybe(*log, "--exclude=plan/*", "--exclude=subtask/*", "--branches", "--") or None


def merged(repository: Repository, tree: str, delta: Delta) -> str:
    """`tree`, which has the user's edits, with the change of `delta` too."""
    merge = merge_trees(repository, repository.commit(tree, [], "Uncommitted edits\n", at=1), delta)
    if merge.conflicts:
        files = ", ".join(readable(each.path) for each in merge.conflicts)
        raise PlaitError(
            f"Nothing was applied. Your uncommitted changes to {files} touch what the plan changes. "
            "Commit or stash them, and run `plait apply` again."
        )
    return merge.tree


def across(repository: Repository, head: str, commit: str) -> Edits | None:
    """Merges the user's edits into the files that also change from `head` to `commit`. None if there are no such edits.

    Only a file that is a regular file in all three versions is merged.
    """
    changes = repository.changes(head, commit)
    changed = {each.path for each in changes if each.old and each.new and each.old.is_file and each.new.is_file}
    checkout = Git(repository.root, config=NO_HOOKS)
    if changed.isdisjoint(checkout.fields("diff-index", "-z", "--name-only", "--ignore-submodules", head)):
        return None
    edited = repository.changes(head, working_tree(repository, untracked=False))
    own = {each.path: each.new for each in edited if each.path in changed and each.new and each.new.is_file}
    before = repository.edited(repository.tree(head), own)
    return carried(repository, head, commit, own, before, merged(repository, before, Delta(commit, head)))


def carried(repository: Repository, head: str, commit: str, paths: Collection[str], before: str, after: str) -> Edits:
    """The `Edits` that take `paths` from the tree `before` to the tree `after`. A staged edit stays staged."""

    def with_paths(target: str, source: str) -> str:
        differing = (each for each in repository.changes(target, source) if each.path in paths)
        return repository.edited(repository.tree(target), {each.path: each.new for each in differing})

    staged = staged_entries(repository.git)
    index = repository.edited(repository.tree(head), {path: staged.get(path) for path in paths})
    files = with_paths(head, before), with_paths(commit, after)
    return Edits(list(map(os.fsencode, paths)), files, (index, merged(repository, index, Delta(commit, head))))
