"""What the rules look at, and what they give back."""

import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from plait.core.text import one_line
from plait_protocol.codes import FindingKind

FILE, LINK, FOLDER = "100", "120", "040"  # how git's modes start
MAX_PARSED_FILE, MAX_PARSED_IN_ALL = 1_000_000, 4_000_000  # bytes, for each rule that parses files
_MAX_LISTED = 5


class Version(NamedTuple):
    """One side of a change."""

    path: str
    mode: str
    id: str = ""
    size: int = 0
    content: bytes | None = None  # None if the file is too large to read


class Change(NamedTuple):
    """A file or folder that was added, changed, renamed or deleted."""

    old: Version | None
    new: Version | None

    @property
    def path(self) -> str:
        version = self.new or self.old
        assert version
        return version.path

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def has_new_path(self) -> bool:
        return self.new is not None and (self.old is None or self.old.path != self.new.path)

    @property
    def before(self) -> bytes:
        return (self.old and self.old.content) or b""

    @property
    def after(self) -> bytes:
        return (self.new and self.new.content) or b""

    @property
    def was_read(self) -> bool:
        return all(version.content is not None for version in self if version)

    def becomes(self, mode: str) -> bool:
        return self.new is not None and self.new.mode.startswith(mode)


class Problem(NamedTuple):
    """A finding that has no subtask yet. `paths` are all the paths involved, and the finding names the first."""

    kind: FindingKind
    paths: tuple[str, ...]
    detail: str
    only_in_history: bool = False
    blocking: frozenset[str] = frozenset()  # names each cause for which the finding blocks, such as a skipped test


def listed(names: Iterable[str]) -> str:
    names = list(names)
    shown = ", ".join(f"`{one_line(name, 100)}`" for name in names[:_MAX_LISTED])
    return shown if len(names) <= _MAX_LISTED else f"{shown} and {len(names) - _MAX_LISTED} more"
