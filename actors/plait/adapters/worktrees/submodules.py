"""A worktree's submodules: local clones of those that the user has checked out, to read and to build against.

`git submodule update` would write to the user's config, and need the network.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from plait.adapters.git.program import Git
from plait.adapters.git.repository import staged_entries
from plait.adapters.git.user_programs import UserPrograms
from plait_protocol.errors import PlaitError


class SubmoduleEdited(PlaitError):
    """`cause` leaves out the worktree's path, which is of no use if the worktree is on a worker."""

    def __init__(self, submodule: Path, worktree: Path) -> None:
        self.cause = f"It edited the submodule {submodule.relative_to(worktree)}."
        super().__init__(f"{self.cause} Its work stays in {worktree}.")


def declared(git: Git) -> list[str]:
    return [path for _, path in git.settings(r"^submodule\..*\.path$", "--file=.gitmodules")]


class Submodules:
    """The submodules of `git`'s worktree. `source` is the user's checkout, and `store` holds the git folders."""

    def __init__(self, git: Git, source: Path, store: Path) -> None:
        self._git, self._source, self._store = git, source, store

    def fill(self) -> None:
        for path, commit in self._recorded():
            folder, source = self._git.folder / path, self._source / path
            if not folder.is_dir():  # outside a sparse checkout
                continue
            shutil.rmtree(folder)  # neither a checkout nor `git clean` looks inside it
            folder.mkdir()
            if not _has(source, commit):  # it stays empty, as in a fresh clone
                continue
            self._store.mkdir(exist_ok=True)
            git_dir = self._store / str(len(list(self._store.iterdir())))
            clone = ("clone", "--quiet", "--shared", "--no-checkout", f"--separate-git-dir={git_dir}")
            Git(self._store).run(*clone, "--", str(source), str(folder))
            (git_dir / "plait-folder").write_bytes(os.fsencode(folder))
            own = self._aimed_at(git_dir, folder)
            own.run("checkout", "--quiet", "--force", "--detach", commit)
            Submodules(own, source, self._store).fill()

    def empty(self) -> None:
        for _, own in list(self._clones()):
            if own.folder.resolve().is_relative_to(self._git.folder):
                shutil.rmtree(own.folder, ignore_errors=True)
        shutil.rmtree(self._store, ignore_errors=True)

    def record_setup_output(self) -> None:
        for git_dir, own in self._clones():
            (git_dir / "plait-status").write_bytes(_status(own))

    def require_unchanged(self) -> None:
        """A branch of the project cannot hold a submodule's edits, and they must not vanish unseen."""
        if edited := next(self._edited(), None):
            raise SubmoduleEdited(edited, self._git.folder)

    def _edited(self) -> Iterator[Path]:
        for git_dir, own in self._clones():
            note, source = git_dir / "plait-status", self._source / own.folder.relative_to(self._git.folder)
            before = note.read_bytes() if note.exists() else b""
            if _status(own) != before or not _has(source, own.line("rev-parse", "HEAD")):
                yield own.folder
        for path, _ in self._recorded():
            folder = self._git.folder / path
            if folder.is_dir() and any(folder.iterdir()) and not (folder / ".git").exists():
                yield folder

    def _recorded(self) -> Iterator[tuple[str, str]]:
        """The path and the commit of each submodule that lies inside the worktree, with no link on the way."""
        root = self._git.folder
        if not (root / ".gitmodules").exists():
            return
        for path, entry in staged_entries(self._git).items():
            if entry.is_submodule and (root / path).resolve() == root.resolve() / path:
                yield path, entry.id

    def _clones(self) -> Iterator[tuple[Path, Git]]:
        for note in self._store.glob("*/plait-folder"):
            folder = Path(os.fsdecode(note.read_bytes()))
            if (folder / ".git").exists():
                yield note.parent, self._aimed_at(note.parent, folder)

    def _aimed_at(self, git_dir: Path, folder: Path) -> Git:
        git = Git(folder, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(folder)})
        source = self._source / folder.relative_to(self._git.folder)
        return UserPrograms(git).from_checkout(git, source, git_dir, git_dir)


def _has(source: Path, commit: str) -> bool:
    return (source / ".git").exists() and Git(source).maybe("cat-file", "-e", f"{commit}^{{commit}}") is not None


def _status(git: Git) -> bytes:
    return git.run("status", "--porcelain", "--untracked-files=all", "--ignore-submodules=dirty")
