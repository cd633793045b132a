"""One pooled worktree: filling it with a commit, and turning its files back into one. It is always detached."""

import fcntl
import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from plait.workspace import submodules
from plait.workspace.git import Git
from plait.workspace.repository import Repository
from plait_protocol.errors import PlaitError

_UNFINISHED_BUSINESS = ("rebase-merge", "rebase-apply", "sequencer")
_MANY_FILES = 500


class WorktreeLost(PlaitError):
    """A worktree with work in it is gone."""


class Scaffolding(msgspec.Struct):
    """What `copy` and `setup` left, which is no part of anyone's work."""

    added: list[bytes] = []
    modified: dict[bytes, str] = {}  # with the digest that they left


class Worktree:
    """`slot` is a folder beside it, out of an agent's reach, for what Plait knows of it."""

    def __init__(self, repository: Repository, path: Path, slot: Path) -> None:
        self.repository, self.path, self.slot, self.name = repository, path, slot, path.name
        self.scratch, self.modules = slot / "scratch", slot / "modules"

    @property
    def registered(self) -> bool:
        return self.path.is_dir() and (self.slot / "name").exists() and self._is_mine(self._git_dir)

    @property
    def _git_dir(self) -> Path:
        return self.repository.git_dir / "worktrees" / (self.slot / "name").read_text()

    def _is_mine(self, git_dir: Path) -> bool:
        pointer = git_dir / "gitdir"
        return (
            pointer.exists() and (git_dir / os.fsdecode(pointer.read_bytes().strip())).resolve() == self.path / ".git"
        )

    def register(self) -> None:
        if self.registered:
            return
        self.slot.mkdir(parents=True, exist_ok=True)
        with self._git_lock() as lock:
            self._unregister()
            shutil.rmtree(self.path, ignore_errors=True)
            git = replace(self.repository.git, holding=(lock,))
            git.run("worktree", "add", "--quiet", "--no-checkout", "--detach", str(self.path), self._any_commit())
            pointer = os.fsdecode((self.path / ".git").read_bytes()).strip()
            (self.slot / "name").write_text(Path(pointer).name)

    def discard(self, trash: Path) -> None:
        self._unregister()
        trash.mkdir(exist_ok=True)
        for folder in (self.path, self.slot):
            if folder.exists():
                folder.rename(trash / secrets.token_hex(8))

    def fill(self, commit: str) -> None:
        with self._git() as git:
            for leftover in (self.scratch, *(self._git_dir / name for name in _UNFINISHED_BUSINESS)):
                shutil.rmtree(leftover, ignore_errors=True)
            (self.slot / "scaffolding").unlink(missing_ok=True)
            submodules.empty(self.path, self.modules)
            was_filled = (self._git_dir / "index").exists() or len(list(self.path.iterdir())) > 1
            git.run("checkout", "--quiet", "--force", "--detach", commit)
            if was_filled:
                git.run("clean", "-ffdxq")
            submodules.fill(git, self.repository.root, self.modules)

    def note_scaffolding(self) -> None:
        with self._git() as git:
            added = git.fields("ls-files", "-z", "--others", "--exclude-standard")
            if len(added) > _MANY_FILES:
                added = git.fields("ls-files", "-z", "--others", "--exclude-standard", "--directory")
            modified = {os.fsencode(path): self._digest(path) for path in git.fields("ls-files", "-z", "--modified")}
        scaffolding = Scaffolding([os.fsencode(path) for path in added], modified)
        (self.slot / "scaffolding").write_bytes(msgspec.msgpack.encode(scaffolding))

    def snapshot(self, parent: str) -> str:
        """The tree of the files as they are, whatever an agent has committed or staged for itself."""
        self.require()
        with self._git() as git:
            submodules.require_unchanged(self.path, self.modules)
            skipped = self._scaffolding()
            pathspec = b"\0".join([b".", *(b":(exclude,literal)" + path for path in skipped)])
            add = ("add", "--all", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul")
            added = git.attempt(*add, input=pathspec)
            if added.returncode or b"embedded git repository" in added.stderr:
                self._flatten_nested_repositories(git, parent)
                git.run(*add, input=pathspec)
            if skipped:
                unstage = ("reset", "--quiet", parent, "--pathspec-from-file=-", "--pathspec-file-nul")
                git.run(*unstage, input=b"\0".join(b":(literal)" + path for path in skipped))
            return git.line("write-tree")

    def require(self) -> None:
        if not self.registered:
            raise WorktreeLost(f"The worktree {self.path} was deleted. `plait resume --retry` does its work again.")

    def detach(self) -> None:
        """An idle worktree must not hold a branch that the user may want to switch to."""
        if self.registered and (self._git_dir / "HEAD").read_bytes().startswith(b"ref:"):
            with self._git() as git:
                git.run("update-ref", "--no-deref", "HEAD", self._any_commit())

    def _scaffolding(self) -> list[bytes]:
        file = self.slot / "scaffolding"
        left = msgspec.msgpack.decode(file.read_bytes(), type=Scaffolding) if file.exists() else Scaffolding()
        return left.added + [
            path for path, digest in left.modified.items() if self._digest(os.fsdecode(path)) == digest
        ]

    def _digest(self, path: str) -> str:
        file = self.path / path
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""

    def _flatten_nested_repositories(self, git: Git, parent: str) -> None:
        """Git would record a repository that an agent made as a pointer to nothing, and its files would be lost."""
        git.run("reset", "--quiet", parent, "--", ".")
        while nested := [p for p in git.fields("ls-files", "-z", "--others", "--exclude-standard") if p.endswith("/")]:
            for folder in nested:
                _remove(self.path / folder / ".git")

    def _any_commit(self) -> str:
        return self.repository.resolve("HEAD") or self.repository.git.line("rev-list", "--all", "-1")

    def _unregister(self) -> None:
        for git_dir in (self.repository.git_dir / "worktrees").glob(f"{self.name}*"):
            if self._is_mine(git_dir):
                shutil.rmtree(git_dir)

    @contextmanager
    def _git(self) -> Iterator[Git]:
        """Git, aimed at this worktree by name: one that has lost its `.git` would act on a repository above it."""
        with self._git_lock() as lock:
            git_dir, pointer = self._git_dir, self.path / ".git"
            for stale in ("index.lock", "HEAD.lock"):
                (git_dir / stale).unlink(missing_ok=True)
            expected = os.fsencode(f"gitdir: {git_dir}\n")
            if pointer.is_symlink() or not pointer.is_file() or pointer.read_bytes() != expected:
                _remove(pointer)
                pointer.write_bytes(expected)
            yield Git(self.path, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.path)}, holding=(lock,))

    @contextmanager
    def _git_lock(self) -> Iterator[int]:
        """Git inherits this lock, so a resume waits for a step that outlived its killed owner."""
        with (self.slot / "lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
