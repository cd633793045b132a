"""One pooled worktree: filling it with a commit, and turning its files back into one. It is always detached."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.setup_output import SetupOutput
from plait.adapters.worktrees.staging import remove, tree_of_files
from plait.adapters.worktrees.submodules import Submodules
from plait_protocol.errors import PlaitError

_OPERATIONS_IN_PROGRESS = ("rebase-merge", "rebase-apply", "sequencer")


class WorktreeLost(PlaitError):
    """A worktree with work in it is gone."""


class Worktree:
    """`metadata` is a folder beside it, out of an agent's reach, for what Plait knows of it."""

    def __init__(self, repository: Repository, path: Path, metadata: Path) -> None:
        self.repository, self.path, self.metadata, self.name = repository, path, metadata, path.name
        self.scratch, self.modules = metadata / "scratch", metadata / "modules"
        self._start, self._setup_output = metadata / "start", metadata / "scaffolding"  # `fill` deletes both

    @property
    def registered(self) -> bool:
        return self.path.is_dir() and (self.metadata / "name").exists() and self._is_mine(self._git_dir)

    @property
    def filled(self) -> bool:
        return self.registered and self._start.exists()

    @property
    def _git_dir(self) -> Path:
        return self.repository.git_dir / "worktrees" / (self.metadata / "name").read_text()

    def _is_mine(self, git_dir: Path) -> bool:
        pointer = git_dir / "gitdir"
        return (
            pointer.exists() and (git_dir / os.fsdecode(pointer.read_bytes().strip())).resolve() == self.path / ".git"
        )

    def register(self) -> None:
        """Makes it ready to be filled. Git copies the checkout's sparse patterns only into a new worktree."""
        saved, sparseness = self.metadata / "sparseness", self.repository.sparseness()
        if not (self.registered and saved.exists() and saved.read_bytes() == sparseness):
            self._start.unlink(missing_ok=True)
            self._add()
            saved.write_bytes(sparseness)

    def reconnect(self) -> None:
        """Registers its files with the repository again, after either was moved or git's record of them was lost."""
        if not ((self.path / ".git").is_file() and self._start.exists()):
            return
        if not self.registered:
            temporary = Worktree(self.repository, self.metadata / self.name, self.metadata)
            temporary._add()
            (self._git_dir / "gitdir").write_bytes(os.fsencode(f"{self.path / '.git'}\n"))
            shutil.rmtree(temporary.path)
        with self._git() as git:
            if not (self._git_dir / "index").exists():
                git.run("reset", "--quiet", self._start.read_text(), "--")

    def discard(self, trash: Path) -> None:
        self._unregister()
        trash.mkdir(exist_ok=True)
        for folder in (self.path, self.metadata):
            if folder.exists():
                folder.rename(trash / secrets.token_hex(8))

    def fill(self, commit: str) -> None:
        with self._git() as git:
            for leftover in (self.scratch, *(self._git_dir / name for name in _OPERATIONS_IN_PROGRESS)):
                shutil.rmtree(leftover, ignore_errors=True)
            for note in (self._start, self._setup_output):
                note.unlink(missing_ok=True)
            self._submodules(git).empty()
            was_filled = len(list(self.path.iterdir())) > 1
            git.run("checkout", "--quiet", "--force", "--detach", commit)
            if was_filled:
                git.run("clean", "-ffdxq")
            self._submodules(git).fill()
            self._start.write_text(commit)

    def record_setup_output(self) -> None:
        with self._git() as git:
            self._setup_output.write_bytes(msgspec.msgpack.encode(SetupOutput.found_by(git)))
            self._submodules(git).record_setup_output()

    def snapshot(self) -> str:
        """The tree of its files as they are."""
        self.require(registered=True)
        noted = self._setup_output
        setup_output = msgspec.msgpack.decode(noted.read_bytes(), type=SetupOutput) if noted.exists() else SetupOutput()
        with self._git() as git:
            self._submodules(git).require_unchanged()
            return tree_of_files(git, self._start.read_text(), setup_output, self.scratch / "git" / "index")

    def require(self, *, registered: bool) -> None:
        """Raises unless its files exist. With `registered`, git must have its record of the worktree too."""
        if not (self.path.is_dir() and self._start.exists() and (not registered or self.registered)):
            raise WorktreeLost(f"The worktree {self.path} was deleted. `plait resume --retry` does its work again.")

    def detach(self) -> None:
        """An idle worktree must not hold a branch that the user may want to switch to."""
        if self.registered and (self._git_dir / "HEAD").read_bytes().startswith(b"ref:"):
            with self._git() as git:
                git.run("update-ref", "--no-deref", "HEAD", self._any_commit())

    def _add(self) -> None:
        self.metadata.mkdir(parents=True, exist_ok=True)
        with self._git_lock() as lock:
            self._unregister()
            shutil.rmtree(self.path, ignore_errors=True)
            git = replace(self.repository.git, holding=(lock,))
            git.run("worktree", "add", "--quiet", "--no-checkout", "--detach", str(self.path), self._any_commit())
            pointer = os.fsdecode((self.path / ".git").read_bytes()).strip()
            (self.metadata / "name").write_text(Path(pointer).name)

    def _submodules(self, git: Git) -> Submodules:
        return Submodules(git, self.repository.root, self.modules)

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
                remove(pointer)
                pointer.write_bytes(expected)
            yield Git(self.path, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(self.path)}, holding=(lock,))

    @contextmanager
    def _git_lock(self) -> Iterator[int]:
        """Git inherits this lock, so a resume waits for a step that outlived its killed owner."""
        with (self.metadata / "lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)
