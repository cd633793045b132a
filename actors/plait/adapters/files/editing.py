"""The tools that change a file, each in one step that a kill cannot leave half done.

After a kill, the journal may not say whether an edit happened, and patching twice would be wrong. So `Edit.predict`
first gives the digest that the file will have, and the agent's core stores it. `Edit.make` does nothing if the file
already has that digest.
"""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path, PurePath
from typing import NamedTuple

from plait.adapters.atomic_write import write_atomically
from plait.adapters.credentials import BLANKS
from plait.adapters.files.access import Root, ToolError, check_size, check_text, missing
from plait.adapters.files.matching import find_all, find_once
from plait.adapters.files.text import TextFile, lines, plain
from plait.core.effects import ToolAnswered
from plait_protocol.values import Excerpt

_ABSENT = "absent"


class _Outcome(NamedTuple):
    content: bytes | None  # None for no file
    known: bool = False  # the agent has seen the whole of this content
    detail: str = ""


@dataclass(frozen=True)
class Edit:
    root: Root
    file: Path
    outcome: Callable[[], _Outcome]
    report: str

    def predict(self) -> str:
        return _digest(self.outcome().content)

    def make(self, digest: str) -> ToolAnswered:
        if digest and digest == self._present_digest():
            return ToolAnswered(self.report)
        content, known, detail = self.outcome()
        with self.root.opened(self.file.parent, create=content is not None) as folder:
            if content is None:
                os.unlink(self.file.name, dir_fd=folder)
                return ToolAnswered(self.report)
            write_atomically(PurePath(self.file.name), content, folder=folder, redoable=True)
        if self.root.ignores(self.file):
            detail += " Git ignores this path, so it will not be committed."
        return ToolAnswered(self.report + detail, excerpt=_whole(content) if known else None)

    def _present_digest(self) -> str:
        with suppress(ToolError):
            return _digest(self.root.load(self.file, "") if _exists(self.file) else None)
        return ""


def write_file(root: Root, path: str, content: str, seen: Collection[str] | None) -> Edit:
    file = root.locate(path)

    def outcome() -> _Outcome:
        if path.endswith("/"):
            raise ToolError(f"{path} names a folder. Give a file's path; its folders are made as needed.")
        check_size(len(content), path)
        before = root.load(file, path) if _exists(file) else b""
        after = _checked(TextFile(before).rewritten(content), before, path)
        if seen is not None and before not in (b"", after) and _digest(before) not in seen:
            raise ToolError(
                f"{path} exists, and you have not read all of it, or it has changed since you did. "
                "Nothing was written. Read it whole with read_file first, or change a part with patch_file."
            )
        return _Outcome(after, known=True)

    return Edit(root, file, outcome, f"Wrote {path}.")


def patch_file(root: Root, path: str, old: str, new: str, replace_all: bool, seen: Collection[str] | None) -> Edit:
    file = root.locate(path)
    old, new = plain(old), plain(new)

    def outcome() -> _Outcome:
        text = TextFile(before := root.load(file, path))
        starts = find_all(text.view, old, path) if replace_all else [find_once(text.view, old, path)]
        if old == new:
            raise ToolError("`old` and `new` are the same, so nothing changed. Put the changed text in `new`.")
        check_size(len(starts) * len(new), path)
        noun = "occurrence" if len(starts) == 1 else "occurrences"
        count = f" Replaced {len(starts)} {noun}." if replace_all else ""
        after = _checked(text.spliced(starts, old, new), before, path)
        return _Outcome(after, _digest(before) in (seen or ()), count)

    return Edit(root, file, outcome, f"Patched {path}.")


def delete_file(root: Root, path: str) -> Edit:
    file = root.locate(path, follow=False)

    def outcome() -> _Outcome:
        if not _exists(file):
            raise missing(path)
        if stat.S_ISDIR(file.lstat().st_mode):
            raise ToolError(f"{path or '.'} is a folder. Delete its files one by one; git drops an empty folder.")
        return _Outcome(None)

    return Edit(root, file, outcome, f"Deleted {path}.")


def _exists(file: Path) -> bool:
    """Whether the file exists. Unlike `Path.exists`, raises if the path could not name a file at all."""
    try:
        file.lstat()
    except FileNotFoundError:
        return False
    return True


def _checked(content: bytes, before: bytes, path: str) -> bytes:
    """Returns `content`. Raises if the tools could not read it back, or if it adds a placeholder for a secret."""
    if blank := next((each for each in BLANKS if content.count(each.encode()) > before.count(each.encode())), None):
        raise ToolError(
            f"Nothing was written: {blank} stands for a value that you were not shown. "
            "Leave that line as it is, and change the others with patch_file."
        )
    check_size(len(content), path)
    check_text(content, f"The new content of {path}")
    return content


def _digest(content: bytes | None) -> str:
    return _ABSENT if content is None else sha256(content).hexdigest()


def _whole(content: bytes) -> Excerpt:
    count = len(lines(TextFile(content).view))
    return Excerpt(_digest(content), count, ((1, count),) if count else ())
