"""The tools that change a file, each in one step that a kill cannot leave half done."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from plait.workspace.files.access import Refusal, check_size, check_text, load, locate, missing
from plait.workspace.files.matching import find_once
from plait.workspace.files.text import Text, plain

_ABSENT = "absent"


@dataclass(frozen=True)
class Edit:
    file: Path
    outcome: Callable[[], bytes | None]  # the new content, or None for no file
    report: str

    def foresee(self) -> str:
        return _digest(self.outcome())

    def make(self, digest: str) -> str:
        if not (digest and digest == self._present_digest()):
            content = self.outcome()
            if content is None:
                self.file.unlink()
            else:
                _replace(self.file, content)
        return self.report

    def _present_digest(self) -> str:
        with suppress(Refusal):
            return _digest(load(self.file, "") if _exists(self.file) else None)
        return ""


def write_file(root: Path, path: str, content: str) -> Edit:
    file = locate(root, path)

    def outcome() -> bytes:
        if path.endswith("/"):
            raise Refusal(f"{path} names a folder. Give a file's path; its folders are made as needed.")
        check_size(len(content), path)
        return _checked(Text(load(file, path) if _exists(file) else b"").rewritten(content), path)

    return Edit(file, outcome, f"Wrote {path}.")


def patch_file(root: Path, path: str, old: str, new: str) -> Edit:
    file = locate(root, path)
    old, new = plain(old), plain(new)

    def outcome() -> bytes:
        text = Text(load(file, path))
        start = find_once(text.view, old, path)
        if old == new:
            raise Refusal("`old` and `new` are the same, so nothing changed. Put the changed text in `new`.")
        return _checked(text.spliced(start, old, new), path)

    return Edit(file, outcome, f"Patched {path}.")


def delete_file(root: Path, path: str) -> Edit:
    file = locate(root, path, follow=False)

    def outcome() -> None:
        if not _exists(file):
            raise missing(path)
        if stat.S_ISDIR(file.lstat().st_mode):
            raise Refusal(f"{path or '.'} is a folder. Delete its files one by one; git drops an empty folder.")

    return Edit(file, outcome, f"Deleted {path}.")


def _exists(file: Path) -> bool:
    """Raises where the path could not name a file at all."""
    try:
        file.lstat()
    except FileNotFoundError:
        return False
    return True


def _checked(content: bytes, path: str) -> bytes:
    """No edit leaves a file that the tools could not read back."""
    check_size(len(content), path)
    check_text(content, f"The new content of {path}")
    return content


def _digest(content: bytes | None) -> str:
    return _ABSENT if content is None else sha256(content).hexdigest()


def _replace(file: Path, content: bytes) -> None:
    # The name is the same each time, so a redo clears away what a killed attempt left.
    temporary = file.with_name(f".plait-{sha256(os.fsencode(file.name)).hexdigest()[:16]}.tmp")
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary.unlink(missing_ok=True)
    try:
        with temporary.open("xb") as stream:
            with suppress(FileNotFoundError):
                os.fchmod(stream.fileno(), stat.S_IMODE(file.stat().st_mode))
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise
