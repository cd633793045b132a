"""One pooled worktree: filling it with a commit, and turning its files back into a tree.

An agent can change anything in its worktree, including `.git`, and Plait may be killed at any point. So what Plait
knows is kept in a `metadata` folder outside the worktree, git is always pointed at the worktree explicitly, and every
git step holds a lock. The `start` file is written last by `fill`, and so says that the files are complete. HEAD is
always detached, so that no worktree holds a branch.
"""

import fcntl
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from plait.adapters.atomic_write import sync, write_atomically
from plait.adapters.files import Root
from plait.adapters.git.program import Git
from plait.adapters.git.repository import Repository, set_entries
from plait.adapters.git.user_programs import UserPrograms
from plait.adapters.sandbox.leftovers import has_leftovers
from plait.adapters.worktrees.filter_keys import link_filter_keys
from plait.adapters.worktrees.kept_folders import KeptFolders
from plait.adapters.worktrees.read_only import delete, make_folder_writable
from plait.adapters.worktrees.setup_output import SetupOutput
from plait.adapters.worktrees.staging import are_own_names, remove, staged_since, tree_of_files, tree_with_files
from plait.adapters.worktrees.submodules import Submodules
from plait_protocol.errors import PlaitError
from plait_protocol.settings import Settings

_OPERATIONS_IN_PROGRESS = ("rebase-merge", "rebase-apply", "sequencer")


class WorktreeLost(PlaitError):
    """A worktree with work in it is gone."""


class _Checkpoint(msgspec.Struct):
    tree: str
    edited_by_setup: dict[bytes, bytes]  # the contents of tracked files that `setup` edited; no snapshot has them


class Worktree:
    def __init__(self, repository: Repository, path: Path, metadata: Path) -> None:
        self.repository, self.path, self.metadata, self.name = repository, path, metadata, path.name
        self.scratch, self.modules = metadata / "scratch", metadata / "modules"
        self.build_state = self.scratch / "build"
        self.kept = KeptFolders(path, metadata)
        # These describe one lease, so `fill` deletes them all.
        self._start = metadata / "start"
        self._checkpoint = metadata / "checkpoint"
        self._setup_inputs = metadata / "setup-inputs"
        self._setup_output = metadata / "scaffolding"
        self._left_by_setup = metadata / "left-by-setup"
        self._lost_on_worker = metadata / "lost-on-worker"

    @cached_property
    def root(self) -> Root:
        """For the file tools. The pool makes a new `Worktree` for each lease, and so a new `Root`."""
        return Root(self.path)

    @property
    def registered(self) -> bool:
        return self.path.is_dir() and (self.metadata / "name").exists() and self._is_mine(self.git_dir)

    @property
    def filled(self) -> bool:
        return self.registered and self._start.exists()

    @property
    def git_dir(self) -> Path:
        return self.repository.git_dir / "worktrees" / (self.metadata / "name").read_text()

    def _is_mine(self, git_dir: Path) -> bool:
        pointer = git_dir / "gitdir"
        if not pointer.exists():
            return False
        return (git_dir / os.fsdecode(pointer.read_bytes().strip())).resolve() == self.path / ".git"

    def register(self) -> None:
        """Adds the worktree to git if needed, and again if the checkout's sparse patterns have changed."""
        saved, sparseness = self.metadata / "sparseness", self.repository.sparseness()
        if not (self.registered and saved.exists() and saved.read_bytes() == sparseness):
            self._start.unlink(missing_ok=True)
            self._add()
            saved.write_bytes(sparseness)
            sync(saved, self.metadata / "name", self.path / ".git", *self.git_dir.iterdir())

    def reconnect(self) -> None:
        """Registers the worktree again, keeping its files, after a move or after git lost its record of it."""
        if not ((self.path / ".git").is_file() and self._start.exists()):
            return
        if not self.registered:
            temporary = Worktree(self.repository, self.metadata / self.name, self.metadata)
            temporary._add()
            (self.git_dir / "gitdir").write_bytes(os.fsencode(f"{self.path / '.git'}\n"))
            shutil.rmtree(temporary.path)
        with self.locked_git() as git:
            if not (self.git_dir / "index").exists():
                link_filter_keys(self.repository, self.git_dir)
                git.run("reset", "--quiet", self.start, "--")
            self._refill_after_power_cut(git)

    def _refill_after_power_cut(self, git: Git) -> None:
        """Restores the files that a power cut emptied: `fill` syncs none, for speed. They are older than `start`."""
        filled_at, listing = self.filling()[1], ("diff-files", "-z", "--name-only", "--diff-filter=M")
        found = ((name, (self.path / name).lstat()) for name in git.fields(*listing, "--ignore-submodules=all"))
        if emptied := [name for name, status in found if not status.st_size and status.st_mtime_ns <= filled_at]:
            git.run("checkout-index", "--force", "-z", "--stdin", input=os.fsencode("\0".join(emptied)))

    def discard(self, trash: Path) -> None:
        self._unregister()
        trash.mkdir(exist_ok=True)
        for folder in (self.path, self.metadata):
            if folder.exists():
                make_folder_writable(folder)  # a read-only folder cannot be moved to another parent
                folder.rename(trash / secrets.token_hex(8))

    def fill(self, commit: str) -> None:
        with self.locked_git() as git:
            unfinished = (self.git_dir / name for name in _OPERATIONS_IN_PROGRESS)
            for leftover in (self.scratch, self._left_by_setup, *unfinished):
                delete(leftover)
            for note in (self._start, self._setup_output, self._setup_inputs, self._checkpoint, self._lost_on_worker):
                note.unlink(missing_ok=True)
            self.kept.put_aside()
            self._point_to_git()
            link_filter_keys(self.repository, self.git_dir)
            self._submodules(git).empty()
            was_filled = len(list(self.path.iterdir())) > 1
            git.run("checkout", "--quiet", "--force", "--detach", commit)
            if was_filled:
                git.run("clean", "-ffdxq")
            self._submodules(git).fill()
            write_atomically(self._start, commit.encode(), synced=True)

    @property
    def start(self) -> str:
        return self._start.read_text()

    def filling(self) -> tuple[str, int]:
        """The commit that the worktree was filled with, and when, in nanoseconds by the file system's clock."""
        return self.start, self._start.stat().st_mtime_ns

    @property
    def has_staged(self) -> bool:
        """Whether git has written the index since `fill`, and so may have written objects."""
        return (index := self.git_dir / "index").exists() and index.stat().st_mtime_ns > self.filling()[1]

    def is_work(self, name: str) -> bool:
        """Whether a snapshot would include this path now. This only reads, so it is safe while the holder works."""
        file = self.path / name
        setup_output = self._read_setup_output()
        if file.resolve() != file:  # `covers` would read through the link
            setup_output = SetupOutput(setup_output.added)
        if setup_output.covers(self.path, name):
            return False
        git = self._git()
        if listed := git.literal.line("ls-files", "-t", "--", name):
            return not listed.startswith("S") or os.path.lexists(file)  # a sparse checkout has not deleted it
        return git.attempt("check-ignore", "--quiet", "--", f"./{name}").returncode == 1

    def record_setup_output(self, before: str) -> None:
        """Records how the files differ from the tree `before`, which `setup` found, even if it has staged them."""
        with self.locked_git() as git:
            set_entries(git, {change.path: change.old for change in staged_since(git, before)}, len(before))
            self._write_setup_output(SetupOutput.recorded(git, before, self._left_by_setup))
            self._submodules(git).record_setup_output()

    def record_setup_inputs(self, inputs: re.Pattern[str]) -> None:
        """Records that `setup` depends only on the files that match `inputs`."""
        self._setup_inputs.write_text(inputs.pattern)

    @property
    def has_setup_edits(self) -> bool:
        return bool(self._read_setup_output().modified)

    def untracked(self) -> list[str]:
        """The files and the outermost folders that git does not track, ignored ones too."""
        with self.locked_git() as git:
            return [name.removesuffix("/") for name in git.fields("ls-files", "-z", "--others", "--directory")]

    def forget_setup_output(self, paths: Iterable[str]) -> None:
        """These tracked files have been replaced by versions that hold nothing of what `setup` did."""
        output, replaced = self._read_setup_output(), set(map(os.fsencode, paths))
        if not replaced.isdisjoint(output.modified):
            kept = {name: digest for name, digest in output.modified.items() if name not in replaced}
            self._write_setup_output(msgspec.structs.replace(output, modified=kept))

    def lost_edits(self) -> list[str]:
        """The files that `copy` or `setup` made or changed, and whose later edits no snapshot has."""
        lost = set[str]()
        if self._lost_on_worker.exists():
            lost.update(map(os.fsdecode, self._lost_on_worker.read_bytes().split(b"\0")))
        if self._setup_output.exists():
            with self.locked_git() as git:
                lost.update(self._read_setup_output().lost_edits(git, self._setup_output.stat().st_mtime_ns))
        return sorted(lost - {""})

    def note_lost_on_worker(self, paths: Iterable[bytes]) -> None:
        """`paths` are the `lost_edits` of this worktree's copy on a worker."""
        self._lost_on_worker.write_bytes(b"\0".join(paths))

    def snapshot(self, only: Sequence[str] | None = None) -> str:
        """The tree of the files as they are. `only` promises that no other path was written since `fill`."""
        self.require(registered=True)
        with self.locked_git() as git:
            self._submodules(git).require_unchanged()
            start, setup_output = self.start, self._read_setup_output()
            if only is not None and are_own_names(self.path, only):
                return tree_with_files(git, start, setup_output, only)
            return tree_of_files(git, start, setup_output, self.scratch / "git" / "index")

    def edited_since(self, tree: str) -> list[str]:
        """The files of `tree` that something other than `setup` has changed or deleted."""
        with self.locked_git() as git:
            options = ("-z", "--name-only", "--no-renames", "--diff-filter=a", "--ignore-submodules=all")
            names = git.with_config("diff.autoRefreshIndex=true").fields("diff", *options, tree, "--")
        setup_output = self._read_setup_output()
        if not (names := [name for name in names if not setup_output.covers(self.path, name)]):
            return []
        with self.locked_git() as git:
            without_setup = setup_output.edited_too(git)
        # A file that `setup` changed too counts only if it still differs from `tree` without that change.
        same = {name for name, entry in without_setup.items() if entry in (None, self.repository.entry(tree, name))}
        return [name for name in names if name not in same]

    def is_as_if_fresh(self, tree: str, settings: Settings) -> bool:
        """Whether a command would see the same files in a fresh worktree of `tree`, which is the latest snapshot."""
        if has_leftovers(self.scratch):
            return False
        recorded = self._setup_output.exists()
        if recorded != bool(settings.setup or settings.copy) or any(self.build_state.glob("*/*")):
            return False
        # `setup` may install or generate code from the very files that have changed since it ran.
        if settings.setup and tree != self.repository.tree(self.start):
            inputs = self._setup_inputs.read_text() if self._setup_inputs.exists() else ""
            if any(re.search(inputs, path) for path in self.repository.changed_paths(self.start, tree)):
                return False
        with self.locked_git() as git:
            return self._read_setup_output().is_all_in(git, self._setup_output.stat().st_mtime_ns if recorded else 0)

    def save_checkpoint(self, tree: str) -> None:
        """Records the files for `roll_back`. `tree` is the latest snapshot."""
        edited_by_setup = ((name, self.path / os.fsdecode(name)) for name in self._read_setup_output().modified)
        contents = {name: file.read_bytes() for name, file in edited_by_setup if file.is_file()}
        write_atomically(self._checkpoint, msgspec.msgpack.encode(_Checkpoint(tree, contents)), synced=True)

    def roll_back(self) -> None:
        """Undoes every change since the checkpoint, except to ignored files."""
        checkpoint = self._read_checkpoint()
        with self.locked_git() as git:
            self._submodules(git).record_setup_output()  # a check may build inside a submodule
        if self.snapshot() != checkpoint.tree or checkpoint.edited_by_setup:
            with self.locked_git() as git:
                git.run("read-tree", "--reset", "-u", checkpoint.tree)
            for name, content in checkpoint.edited_by_setup.items():
                if (file := self.path / os.fsdecode(name)).resolve() == file and file.parent.is_dir():
                    file.write_bytes(content)
        self._checkpoint.unlink()

    def roll_back_interrupted(self, tree: str) -> None:
        """Rolls back to a checkpoint of `tree` that a killed process left."""
        if self._checkpoint.exists() and self._read_checkpoint().tree == tree:
            self.roll_back()

    def require(self, *, registered: bool) -> None:
        """Raises unless the files exist. With `registered`, git must have its record of the worktree too."""
        if not (self.path.is_dir() and self._start.exists() and (not registered or self.registered)):
            raise WorktreeLost(f"The worktree {self.path} was deleted. `plait resume --retry` does its work again.")

    def detach(self) -> None:
        """An idle worktree must not hold a branch that the user may want to switch to."""
        if self.registered and (self.git_dir / "HEAD").read_bytes().startswith(b"ref:"):
            with self.locked_git() as git:
                git.run("update-ref", "--no-deref", "HEAD", self._any_commit())

    def _read_setup_output(self) -> SetupOutput:
        file = self._setup_output
        return msgspec.msgpack.decode(file.read_bytes(), type=SetupOutput) if file.exists() else SetupOutput()

    def _write_setup_output(self, output: SetupOutput) -> None:
        write_atomically(self._setup_output, msgspec.msgpack.encode(output), synced=True)

    def _read_checkpoint(self) -> _Checkpoint:
        return msgspec.msgpack.decode(self._checkpoint.read_bytes(), type=_Checkpoint)

    def _add(self) -> None:
        self.metadata.mkdir(parents=True, exist_ok=True)
        with self._git_lock() as lock:
            self._unregister()
            delete(self.path)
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
    def locked_git(self) -> Iterator[Git]:
        """Git with explicit paths: in a worktree that has lost its `.git`, git would act on a repository above."""
        with self._git_lock() as lock:
            for stale in ("index.lock", "HEAD.lock"):
                (self.git_dir / stale).unlink(missing_ok=True)
            self._point_to_git()
            yield replace(self._git(), holding=(lock,))

    def _point_to_git(self) -> None:
        """Repairs the `.git` file, unless srt has pointed it at the private git for a running outside agent."""
        pointer, expected = self.path / ".git", os.fsencode(f"gitdir: {self.git_dir}\n")
        private = (file.read_bytes() for file in self.scratch.glob("git-pointer"))
        if pointer.is_symlink() or not pointer.is_file() or pointer.read_bytes() not in (expected, *private):
            remove(pointer)
            pointer.write_bytes(expected)

    @cached_property
    def programs(self) -> UserPrograms:
        return UserPrograms(self._plain_git())

    def _git(self) -> Git:
        checkout = self.repository
        return self.programs.from_checkout(self._plain_git(), checkout.root, checkout.checkout_git_dir, self.metadata)

    def _plain_git(self) -> Git:
        return Git(self.path, {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)})

    @contextmanager
    def _git_lock(self) -> Iterator[int]:
        """Git inherits this lock, so a resume waits for a step that outlived its killed owner."""
        with (self.metadata / "lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield file.fileno()
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)
