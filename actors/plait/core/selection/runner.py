"""What Plait knows about one test runner, and what that runner is told."""

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from plait_protocol.values import Test


class Snapshot(Protocol):
    """The files of the commit that is checked."""

    @property
    def paths(self) -> Sequence[str]: ...

    def read(self, path: str) -> bytes | None: ...

    def holding(self, words: Sequence[str]) -> list[str]:
        """The paths of the files that hold any of these words."""


class Change(NamedTuple):
    fork: str
    paths: Sequence[str]
    imports: Callable[[], Mapping[str, Sequence[str]]]  # the project's files that each of its Python files imports


class Runner:
    """One run of a test runner. `text` is the part of the check that starts it, in `folder`.

    Each method that narrows the run returns what replaces `text`, or None if it cannot.
    """

    sources: re.Pattern[str]  # the files whose effect on the tests the runner can follow
    failure: re.Pattern[str]  # a line of its report, with the groups `path` and `name`, or one of them
    nothing_ran = re.compile(r"(?!)")
    names_files = True  # its report gives the file of each test

    def __init__(self, text: str, folder: str, snapshot: Snapshot) -> None:
        self.text, self.folder, self.snapshot = text, posixpath.normpath(folder), snapshot

    def to_change(self, change: Change) -> str | None:
        raise NotImplementedError

    def to_tests(self, tests: Sequence[Test]) -> str | None:
        raise NotImplementedError

    def failed(self, output: str) -> Iterator[Test]:
        for found in self.failure.finditer(output):
            path, name = (found.groupdict().get(group) or "" for group in ("path", "name"))
            yield path and self.from_root(path), name

    def follows(self, path: str) -> bool:
        return bool(self.sources.search(path)) and not self.relative(path).startswith("../")

    def relative(self, path: str) -> str:
        return posixpath.relpath(f"/root/{path}", f"/root/{self.folder}")

    def from_root(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))

    def nearest(self, manifest: str, path: str) -> str | None:
        """The innermost folder above `path` that has this manifest."""
        while path:
            path = posixpath.dirname(path)
            if posixpath.join(path, manifest) in self.snapshot.paths:
                return path
        return None

    def manifest(self, folder: str, name: str) -> str:
        return (self.snapshot.read(posixpath.normpath(posixpath.join(folder, name))) or b"").decode(errors="replace")
