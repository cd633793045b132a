"""Reads and writes git objects: with pygit2, which starts no process, or with git where libgit2 cannot open them."""

import os
import posixpath
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from plait.adapters.git.program import Git, GitError

if TYPE_CHECKING:
    import pygit2

_MAX_PATHSPECS = 200


class Commit(NamedTuple):
    tree: str
    parents: tuple[str, ...]
    message: str


class Identity(NamedTuple):
    name: str
    email: str


class Objects(Protocol):
    def read_commit(self, id: str) -> Commit: ...

    def write_commit(self, tree: str, parents: Sequence[str], message: str, who: Identity, at: int) -> str: ...

    def read_tree(self, id: str) -> dict[str, tuple[str, str]]:
        """The mode and id of each name in one folder."""

    def list_folders(self, commit: str, folders: Collection[str]) -> list[str]:
        """At least the paths of the files and folders in `folders`. The root's name is empty."""

    def read_blob(self, id: str) -> bytes: ...

    def sizes(self, ids: Collection[str]) -> dict[str, int]:
        """The size in bytes of each of `ids` that the repository has, without reading the content."""

    def write_blob(self, content: bytes) -> str: ...

    def write_ref(self, ref: str, id: str) -> None: ...


def open_objects(git: Git, git_dir: str) -> Objects:
    beyond_libgit2 = r"^(extensions\.(objectformat|refstorage|partialclone|relativeworktrees)|remote\..*\.promisor)$"
    if not git.maybe("config", "--get-regexp", beyond_libgit2):
        with suppress(GitError):  # some other extension, or an owner that only git has been told to trust
            return LibraryObjects(git_dir)
    return ProgramObjects(git)


class LibraryObjects:
    def __init__(self, git_dir: str) -> None:
        import pygit2  # slow to import, and commands that only read never need it

        # This setting is process-wide and cannot be read back. It stays on, since a host may rely on it too.
        pygit2.settings.enable_fsync_gitdir(True)
        self._library, self._lock = pygit2, threading.Lock()
        with self._locked():
            self._repository = pygit2.Repository(git_dir)

    def read_commit(self, id: str) -> Commit:
        with self._locked():
            commit = self._object(id).peel(self._library.Commit)
            parents = tuple(str(parent) for parent in commit.parent_ids)
            return Commit(str(commit.tree_id), parents, commit.raw_message.decode(errors="replace"))

    def write_commit(self, tree: str, parents: Sequence[str], message: str, who: Identity, at: int) -> str:
        signature = self._library.Signature(who.name, who.email, at, time.localtime(at).tm_gmtoff // 60)
        with self._locked():
            return str(self._repository.create_commit(None, signature, signature, message, tree, list(parents)))

    def read_tree(self, id: str) -> dict[str, tuple[str, str]]:
        with self._locked():
            tree = self._object(id).peel(self._library.Tree)
            return {os.fsdecode(item.raw_name or b""): (f"{item.filemode:06o}", str(item.id)) for item in tree}

    def list_folders(self, commit: str, folders: Collection[str]) -> list[str]:
        paths: list[str] = []
        with self._locked():
            root = self._object(commit).peel(self._library.Tree)
            for folder in folders:
                with suppress(KeyError):
                    if isinstance(tree := root[folder] if folder else root, self._library.Tree):
                        paths += (posixpath.join(folder, os.fsdecode(item.raw_name or b"")) for item in tree)
        return paths

    def read_blob(self, id: str) -> bytes:
        with self._locked():
            return self._object(id).read_raw()

    def sizes(self, ids: Collection[str]) -> dict[str, int]:
        found = {}
        with self._locked():
            for id in ids:
                with suppress(KeyError):
                    found[id] = self._repository.odb.read_header(id)[1]
        return found

    def write_blob(self, content: bytes) -> str:
        with self._locked():
            return str(self._repository.create_blob(content))

    def write_ref(self, ref: str, id: str) -> None:
        with self._locked():
            self._repository.references.create(ref, id, force=True)

    def _object(self, id: str) -> "pygit2.Object":
        if (found := self._repository.get(id)) is None:
            raise GitError(f"The repository no longer has the object {id}.")
        return found

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except self._library.GitError as error:
            raise GitError(f"The repository cannot be read or written: {error}") from error


class ProgramObjects:
    def __init__(self, git: Git) -> None:
        self._git = git

    def read_commit(self, id: str) -> Commit:
        head, _, message = self._git.run("cat-file", "commit", id).decode(errors="replace").partition("\n\n")
        headers = [line.split(" ", 1) for line in head.splitlines()]
        return Commit(headers[0][1], tuple(header[1] for header in headers if header[0] == "parent"), message)

    def write_commit(self, tree: str, parents: Sequence[str], message: str, who: Identity, at: int) -> str:
        values = {"NAME": who.name, "EMAIL": who.email, "DATE": f"@{at} {time.strftime('%z', time.localtime(at))}"}
        env = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in values.items()}
        flags = [word for parent in parents for word in ("-p", parent)]
        return self._git.with_env(**env).line("commit-tree", "--no-gpg-sign", *flags, tree, input=message.encode())

    def read_tree(self, id: str) -> dict[str, tuple[str, str]]:
        rows = (row.split("\t", 1) for row in self._git.fields("ls-tree", "-z", id))
        return {name: (info.split()[0], info.split()[2]) for info, name in rows}

    def list_folders(self, commit: str, folders: Collection[str]) -> list[str]:
        pathspecs = [f"{folder or '.'}/" for folder in folders]
        scope = [commit, "--", *pathspecs] if len(folders) <= _MAX_PATHSPECS else ["-r", commit]
        return self._git.literal.fields("ls-tree", "-z", "-t", "--name-only", *scope)

    def read_blob(self, id: str) -> bytes:
        return self._git.run("cat-file", "blob", id)

    def sizes(self, ids: Collection[str]) -> dict[str, int]:
        rows = self._git.line("cat-file", "--batch-check=%(objectsize)", input="\n".join(ids).encode()).splitlines()
        return {id: int(row) for id, row in zip(ids, rows, strict=True) if row.isdigit()}

    def write_blob(self, content: bytes) -> str:
        return self._git.line("hash-object", "-w", "--stdin", input=content)

    def write_ref(self, ref: str, id: str) -> None:
        self._git.run("update-ref", ref, id)
