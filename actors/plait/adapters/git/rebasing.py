"""Brings commits onto the checkout without some of their ancestors, which the user has squashed or rewritten away.

A plain merge would make those ancestors reachable again, with whatever the rewrite took out. So they serve only as
merge bases, and each commit that descends from them is made anew. All of it happens in the object store.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from plait.adapters.git.merge_tree import TreeMerge, merge_trees
from plait.adapters.git.repository import Repository
from plait_protocol.values import Delta

_KEPT_HEADERS = re.compile(rb"(?m)^(?:author|committer|encoding) .*\n")  # a signature would no longer be valid


class Onto(NamedTuple):
    """A commit that receives work. Neither `left_behind` nor their ancestors may come with that work."""

    repository: Repository
    head: str
    left_behind: Sequence[str] = ()

    @property
    def have(self) -> list[str]:
        """The commits whose history the checkout has, or must not get."""
        return [self.head, *self.left_behind]

    def merge(self, commit: str) -> TreeMerge:
        repository, ours = self.repository, self.head
        if self.left_behind:
            ours = repository.commit(repository.tree(ours), self.have, "The checkout\n", at=1)
        return merge_trees(repository, ours, Delta(commit))

    def rebased(self, tip: str) -> str:
        """`tip`, which must merge cleanly, with `head` in the place of what is left behind.

        A commit that adds nothing is dropped, and one that conflicts is folded into the next. The others keep their
        authors, dates and messages, so doing this again gives the same commit.
        """
        repository, git = self.repository, self.repository.git
        new = dict.fromkeys(git.line("rev-list", *self.left_behind, f"^{self.head}", "--").split(), self.head)
        rows = git.line("rev-list", "--reverse", "--topo-order", "--parents", tip, "--not", *self.have, "--")
        for commit, *parents in map(str.split, rows.splitlines()):
            if new.keys().isdisjoint(parents):
                continue
            parents, merged = list(dict.fromkeys(new.get(each, each) for each in parents)), self.merge(commit)
            if merged.conflicts or (len(parents) == 1 and merged.tree == repository.tree(parents[0])):
                new[commit] = parents[0]
            else:
                new[commit] = self._copy(commit, merged.tree, parents, is_tip=commit == tip)
        return new.get(tip, tip)

    def _copy(self, commit: str, tree: str, parents: Sequence[str], *, is_tip: bool) -> str:
        git = self.repository.git
        headers, _, message = git.run("cat-file", "commit", commit).partition(b"\n\n")
        if is_tip:  # by this trailer, the plan counts as applied
            gap = b"\n" if b"\nPlait-Plan: " in message else b"\n\n"
            message = message.rstrip() + gap + f"Plait-Rebased: {commit}\n".encode()
        links = f"tree {tree}\n" + "".join(f"parent {parent}\n" for parent in parents)
        content = b"".join([links.encode(), *_KEPT_HEADERS.findall(headers + b"\n"), b"\n", message])
        return git.line("hash-object", "-t", "commit", "-w", "--stdin", input=content)
