"""What `copy` and `setup` left in a worktree, which is no part of anyone's work."""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec

from plait.adapters.files.access import MAX_FILE_BYTES
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Entry
from plait.core.without_setup import without_setup

MAX_FILES = 500  # a new folder with more files counts as output as a whole, even what is added later
# Installers and builds keep writing these, so a change there is nobody's edit.
_KEPT_BY_TOOLS = re.compile(
    r"(^|/)(node_modules|vendor|venv|site-packages|__pycache__|target|build|dist|obj|\.[^/]+|[^/]+\.egg-info)/"
    r"|(^|/)\.pnp\.|\.(log|tsbuildinfo|pid)$"
)


class SetupOutput(msgspec.Struct, frozen=True):
    added: frozenset[bytes] = frozenset()  # files, and whole folders
    modified: dict[bytes, str] = {}  # tracked files, each with its digest after `setup`
    before: str = ""  # the tree that `setup` found
    watched: dict[bytes, str] = {}  # the digests of those `added` files that somebody may edit
    copies: bytes = b""  # the folder that has each `modified` file as `setup` left it, under its digest

    @classmethod
    def found_by(cls, git: Git) -> Self:
        """Ignored files count too, since a subtask may rewrite .gitignore or add them by force."""
        added = []
        for name in git.fields("ls-files", "-z", "--others", "--directory"):
            files = list(islice(_files(git.folder, Path(name)), MAX_FILES + 1))
            added += files if len(files) <= MAX_FILES else [Path(name)]
        modified = git.fields("ls-files", "-z", "--modified")
        return cls(frozenset(map(bytes, added)), {os.fsencode(name): _digest(git.folder / name) for name in modified})

    @classmethod
    def recorded(cls, git: Git, before: str, copies: Path) -> Self:
        """Also keeps what is needed to tell later edits from this output. The index must hold the tree `before`."""
        found, root = cls.found_by(git), git.folder
        copies.mkdir(exist_ok=True)
        for name, digest in found.modified.items():
            if (content := _content(root / os.fsdecode(name))) is not None:
                (copy := copies / digest).write_bytes(content)
                copy.chmod((root / os.fsdecode(name)).stat().st_mode | stat.S_IWUSR)
        names = (name for name in map(os.fsdecode, found.added) if not _KEPT_BY_TOOLS.search(name))
        watched = {os.fsencode(name): _digest(root / name) for name in names if _is_text(root / name)}
        return msgspec.structs.replace(found, before=before, watched=watched, copies=bytes(copies))

    def is_all_in(self, git: Git, written_ns: int) -> bool:
        """Whether the worktree differs from its index by exactly this output, none of it written after `written_ns`."""
        root = git.folder
        others = git.fields("ls-files", "-z", "--others", "--directory")
        if (others or self.added or self.modified) and self.found_by(git) != SetupOutput(self.added, self.modified):
            return False
        if not all(any(_files(root, Path(name))) for name in others):
            return False  # an empty folder, which no commit can hold
        return not any(_written_after(bytes(root) + b"/" + name, written_ns) for name in self.added)

    def covers(self, folder: Path, name: str) -> bool:
        if (digest := self.modified.get(os.fsencode(name))) is not None:
            return digest == _digest(folder / name)
        return bool(self.added) and any(bytes(path) in self.added for path in (Path(name), *Path(name).parents))

    def edited_too(self, git: Git) -> dict[str, Entry | None]:
        """Maps each file that both `setup` and somebody else have changed to an entry with only the later edit.

        The entry is None if the two changes cannot be separated.
        """
        found: dict[str, Entry | None] = {}
        for name, digest in ((os.fsdecode(name), digest) for name, digest in self.modified.items()):
            file, copy = git.folder / name, Path(os.fsdecode(self.copies), digest)
            if not (self.copies and copy.is_file()) or self.covers(git.folder, name) or (now := _content(file)) is None:
                continue
            mode = git.literal.line("ls-tree", self.before, "--", name).partition(" ")[0]
            before = git.run("cat-file", "--filters", f"{self.before}:{name}")
            if (edited := without_setup(before, copy.read_bytes(), now)) is None:
                found[name] = None
            else:
                blob = git.line("hash-object", "-w", "--stdin", f"--path={name}", input=edited)
                found[name] = Entry(mode if _mode(file) == _mode(copy) and mode != "120000" else _mode(file), blob)
        return found

    def lost_edits(self, git: Git, written_ns: int) -> list[str]:
        """The files whose edits since `written_ns` cannot land, since they cannot be separated from this output."""
        root = git.folder
        lost = [name for name, entry in self.edited_too(git).items() if entry is None]
        watched = ((os.fsdecode(name), digest) for name, digest in self.watched.items())
        lost += [name for name, digest in watched if _digest(root / name) not in (digest, "")]
        whole = (name for name in map(os.fsdecode, self.added) if not _KEPT_BY_TOOLS.search(f"{name}/"))
        if folders := [name for name in whole if (root / name).is_dir()]:
            files = git.literal.fields("ls-files", "-z", "-o", "--exclude-standard", "--", *folders)
            lost += [name for name in files if (root / name).lstat().st_mtime_ns > written_ns and name[-1] != "/"]
        return sorted(lost)


def _files(root: Path, path: Path) -> Iterator[Path]:
    """A repository counts as one file."""
    full = root / path
    if full.is_symlink() or not full.is_dir() or (full / ".git").exists():
        yield path
    else:
        for entry in full.iterdir():
            yield from _files(root, path / entry.name)


def _written_after(path: bytes, time_ns: int) -> bool:
    status = os.lstat(path)
    if status.st_mtime_ns > time_ns:
        return True
    if not stat.S_ISDIR(status.st_mode):
        return False
    with os.scandir(path) as entries:
        return any(_written_after(entry.path, time_ns) for entry in entries)


def _content(file: Path) -> bytes | None:
    """None unless it is a regular file with no link on the way, since a link may lead to one of the user's."""
    with suppress(OSError, RuntimeError):
        if file.resolve() == file and file.is_file():
            return file.read_bytes()
    return None


def _is_text(file: Path) -> bool:
    return file.is_file() and file.stat().st_size <= MAX_FILE_BYTES and b"\0" not in (_content(file) or b"")


def _mode(file: Path) -> str:
    return "100755" if file.stat().st_mode & stat.S_IXUSR else "100644"


def _digest(file: Path) -> str:
    if file.is_symlink():
        return f"link to {bytes(file.readlink()).hex()}"
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""
