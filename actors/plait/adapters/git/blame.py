"""Finds which commits changed each file and each line of a change, across renames."""

import re
from itertools import pairwise
from typing import NamedTuple

from plait.adapters.git.repository import Repository

_LINE = re.compile(r"^([0-9a-f]{40,64}) \d+ (\d+)\b(?s:.*?)^\t(.*)", re.MULTILINE)


class Line(NamedTuple):
    commit: str
    number: int
    text: str


def blame_lines(repository: Repository, commits: str, path: str, *options: str) -> list[Line]:
    """The file's lines, each with its commit in the range `commits`. An older line gets a commit outside the range."""
    blame = "blame", "--porcelain", "--no-textconv", "--ignore-revs-file=", *options, commits, "--", path
    output = repository.git.literal.attempt(*blame).stdout.decode(errors="replace")
    return [Line(commit, int(number), text) for commit, number, text in _LINE.findall(output)]


class Blame:
    """Of a plan branch's commits `old..tip`. `new` is `tip`, or the tree that merging `tip` into `old` gives."""

    def __init__(self, repository: Repository, old: str, new: str, tip: str) -> None:
        self._repository, self._git, self._old, self._tip = repository, repository.git, old, tip
        self._new = tip if new == tip else repository.commit(new, [tip], "Merged\n", at=1)  # blame takes no tree
        self._commits: list[str] = []
        self.by_file: dict[str, tuple[str, ...]] = {}  # the commits that changed each path, oldest first
        log = "log", "-z", "--first-parent", "--reverse", "-M", "--name-status", "--no-show-signature", "--format=/%H"
        for field in (fields := iter(self._git.fields(*log, f"{old}..{tip}", "--"))):
            if field.startswith("/"):
                self._commits.append(field[1:])
                continue
            paths = [next(fields) for _ in range(2 if field.lstrip().startswith("R") else 1)]
            self.by_file |= dict.fromkeys(paths, (*self.by_file.get(paths[0], ()), self._commits[-1]))

    def added(self, path: str) -> list[Line]:
        """Each line of the new file, with the commit that wrote it."""
        return self._lines(f"{self._old}..{self._new}", path)

    def removed(self, path: str) -> list[Line]:
        """Each line that the file had before the first commit and has lost, with the commit that took it out."""
        start = self._git.maybe("rev-parse", f"{self._commits[0]}^") if self._commits else None
        following = dict(pairwise([start, *self._commits]))
        last_seen = self._lines(f"{start}..{self._tip}", path, "--reverse") if start else []
        return [line._replace(commit=commit) for line in last_seen if (commit := following.get(line.commit))]

    def _lines(self, commits: str, path: str, *options: str) -> list[Line]:
        """A merge on a plan branch is one subtask's landing, so blame stops there."""
        return blame_lines(self._repository, commits, path, "--first-parent", *options)
