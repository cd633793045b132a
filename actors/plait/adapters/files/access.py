"""Decides what the file tools may touch: text files of a sane size, inside the worktree and outside `.git`."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from plait.adapters.git.program import Git

if TYPE_CHECKING:
    import pygit2

MAX_FILE_BYTES = 10 * 2**20
_SNIFFED_BYTES = 8000  # as far as git looks for a NUL
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class ToolError(Exception):
    """A call that cannot be carried out. Its message tells the agent what to do instead."""


class Root:
    """The folder that an agent's paths are relative to.

    An agent controls its paths and the links in its worktree, and its background commands can change a link at any
    time. So access takes two steps. `locate` resolves the links, and refuses a path that ends up outside the root or in
    `.git`. The other methods take only located paths, and open them one folder at a time without following any link.

    A confined command can change nothing above the root, so the root's own path is resolved only once.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder.resolve()
        self.spellings = {str(folder.absolute()), str(self.path)}  # the ways that an agent may write the root
        self._repository: pygit2.Repository | None = None  # safe to keep: libgit2 rereads changed ignore files

    def locate(self, path: str, *, follow: bool = True) -> Path:
        """Resolves `path`, or raises if the tools may not touch it. Without `follow`, a final link is not resolved."""
        given = self.path / path
        real = self._resolve(given) if follow or given.name == ".." else self._resolve(given.parent) / given.name
        if not self._holds(real) or path.startswith("~/"):
            raise ToolError(
                f"{path} is outside the project, or is a link that leads outside it. "
                "Paths are relative to the project's root, like src/main.py. "
                "Call list_directory with . to see the root."
            )
        named = () if path.startswith("/") else path.split("/")
        if any(map(is_git, (*named, *self.names_down_to(real)))):
            raise ToolError(
                f"{path} is git's own data, which the file tools do not touch. Work on the project's files."
            )
        return real

    def names_down_to(self, path: Path) -> tuple[str, ...]:
        if not self._holds(path):
            raise ValueError(f"{path} is not in {self.path}")
        return path.parts[len(self.path.parts) :]

    def name_of(self, path: Path) -> str:
        """A located path as git spells it, from the root."""
        return "/".join(self.names_down_to(path))

    @contextmanager
    def opened(self, folder: Path, *, create: bool = False) -> Iterator[int]:
        """Opens a located folder. Fails if a background command has since put a link into its path."""
        descriptor = os.open(self.path, _FOLDER)
        try:
            for name in self.names_down_to(folder):
                try:
                    inner = os.open(name, _FOLDER, dir_fd=descriptor)
                except FileNotFoundError:
                    if not create:
                        raise
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=descriptor)
                    inner = os.open(name, _FOLDER, dir_fd=descriptor)
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    def load(self, file: Path, path: str) -> bytes:
        """The bytes of a located text file. `path` is what the agent called it."""
        data = self.load_any(file, path)
        check_text(data, path)
        return data

    def load_any(self, file: Path, path: str) -> bytes:
        try:
            status = file.lstat()
        except FileNotFoundError:
            raise missing(path) from None
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"{path or '.'} is a folder. Name a file; list_directory shows what is in the folder.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{path} is not a regular file, so the file tools cannot use it.")
        check_size(status.st_size, path)
        # The flags keep out a link or a pipe that has taken the file's place since.
        with self.opened(file.parent) as folder:
            descriptor = os.open(file.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as stream:
            return stream.read(MAX_FILE_BYTES)

    def ignores(self, target: Path) -> bool:
        """Whether git ignores a located path. Cheap enough to call on every write, and False when in doubt."""
        if not (self._repository or (self.path / ".git").exists()):
            return False
        import pygit2  # takes a tenth of a second, and commands that only read a plan never need it

        path, only_here = self.name_of(target), pygit2.enums.RepositoryOpenFlag.NO_SEARCH
        try:
            self._repository = self._repository or pygit2.Repository(self.path, only_here)
            likely = self._repository.path_is_ignored(path)
        except (pygit2.GitError, OSError, ValueError):
            return False
        # libgit2 needs no process, but overlooks that a file is tracked, and some negated patterns.
        return likely and Git(self.path).maybe("check-ignore", "--", f"./{path}") is not None

    def _resolve(self, path: Path) -> Path:
        if self._leads_straight_to(path):
            return path
        real = os.path.realpath(path)
        # At a loop of links realpath gives up, and leaves the links after it unresolved.
        if real != str(path) and os.path.realpath(real) != real:
            raise ToolError("That path leads through a loop of links. Name the file itself.")
        return Path(real)

    def _leads_straight_to(self, path: Path) -> bool:
        """Whether `path` is inside the root, with no `..` and no link on the way."""
        if ".." in path.parts or not self._holds(path):
            return False
        step = str(self.path)
        for name in self.names_down_to(path):
            step += f"/{name}"
            with suppress(OSError):  # `islink` would also hide that no file can have this name
                if stat.S_ISLNK(os.lstat(step).st_mode):
                    return False
        return True

    def _holds(self, path: Path) -> bool:
        return path.parts[: len(self.path.parts)] == self.path.parts  # `is_relative_to` takes ten times as long


def is_git(name: str) -> bool:
    return name.casefold().rstrip(". ") == ".git"


def check_size(size: int, path: str) -> None:
    if size > MAX_FILE_BYTES:
        raise ToolError(
            f"{path} is too large: the file tools stop at {MAX_FILE_BYTES >> 20} MiB. Use search to look in it."
        )


def check_text(data: bytes, path: str) -> None:
    if b"\0" in data[:_SNIFFED_BYTES]:
        raise ToolError(f"{path} is binary (it holds NUL bytes), and the file tools handle only text.")


def missing(path: str) -> ToolError:
    return ToolError(f"{path} does not exist. Find the right path with find_files or search; write_file makes a file.")
