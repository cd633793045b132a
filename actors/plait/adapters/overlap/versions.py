"""Reads one path from a worktree or a commit, up to a size limit and without following links."""

import os
import stat
from functools import lru_cache
from pathlib import Path

from plait.adapters.files.access import Root, ToolError
from plait.adapters.files.text import TextFile
from plait.adapters.git.repository import Entry, Repository
from plait.core.overlap.rule import Opaque, Version

MAX_BYTES = 4 * 2**20

Content = bytes | Opaque | None

_FOLDER, _SUBMODULE = "040000", "160000"


def on_disk(root: Root, file: Path) -> Content:
    try:
        with root.opened(file.parent) as folder:
            status = os.lstat(file.name, dir_fd=folder)
        if stat.S_ISDIR(status.st_mode):
            return None
        return root.load_any(file, "") if status.st_size <= MAX_BYTES else Opaque.FILE
    except (FileNotFoundError, NotADirectoryError):  # the latter also if a link has replaced a folder
        return None
    except ToolError:
        return Opaque.FILE


def as_version(content: Content) -> Version:
    """The content as text to compare, with line ends normalised, since git may convert them on checkout."""
    if not isinstance(content, bytes):
        return content
    return Opaque.FILE if b"\0" in content else TextFile(content).view


class Commits:
    """Reads paths from commits. Trees are cached, so an edit seldom starts git even where pygit2 cannot be used."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._tree = lru_cache(maxsize=1024)(repository.tree)
        self._folder = lru_cache(maxsize=1024)(lambda id: repository.objects.read_tree(id))
        self._size = lru_cache(maxsize=1024)(lambda id: repository.objects.sizes([id]).get(id, 0))

    def entry(self, commit: str, path: str) -> Entry | None:
        """What `commit` has at `path`, unless that is nothing or a folder. Inside a submodule, that submodule."""
        mode, id = _FOLDER, self._tree(commit)
        for name in path.split("/"):
            if mode == _SUBMODULE:
                break
            if mode != _FOLDER or name not in (folder := self._folder(id)):
                return None
            mode, id = folder[name]
        return None if mode == _FOLDER else Entry(mode, id)

    def content(self, entry: Entry | None) -> Content:
        if entry is None:
            return None
        objects = self._repository.objects
        return objects.read_blob(entry.id) if entry.is_file and self._size(entry.id) <= MAX_BYTES else Opaque.FILE
