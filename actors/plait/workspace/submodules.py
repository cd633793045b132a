"""A worktree's submodules: local clones of those that the user has checked out, to read and to build against.

`git submodule update` would write to the user's config, and need the network.
"""

import os
import shutil
from pathlib import Path

from plait.workspace.git import Git
from plait_protocol.errors import PlaitError


def fill(git: Git, source: Path, modules: Path) -> None:
    if not (git.folder / ".gitmodules").exists():
        return
    for row in git.fields("ls-files", "-z", "--stage"):
        info, _, path = row.partition("\t")
        mode, commit, _ = info.split()
        if mode == "160000" and (source / path / ".git").exists():
            modules.mkdir(exist_ok=True)
            git_dir, folder = modules / str(len(list(modules.iterdir()))), git.folder / path
            clone = ("clone", "--quiet", "--shared", "--no-checkout", f"--separate-git-dir={git_dir}")
            Git(modules).run(*clone, "--", str(source / path), str(folder))
            (git_dir / "plait-folder").write_bytes(os.fsencode(folder))
            own = _git(git_dir, folder)
            if own.attempt("checkout", "--quiet", "--force", "--detach", commit).returncode == 0:
                (git_dir / "plait-commit").write_text(commit)
                fill(own, source / path, modules)
            else:  # the user's copy lacks that commit, so it stays empty, as in a fresh clone
                (folder / ".git").unlink()


def empty(worktree: Path, modules: Path) -> None:
    for _, folder in _clones(modules):
        if folder.resolve().is_relative_to(worktree):
            shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(modules, ignore_errors=True)


def require_unchanged(worktree: Path, modules: Path) -> None:
    """A branch of the project cannot hold a submodule's edits, and they must not vanish unseen."""
    for git_dir, folder in _clones(modules):
        if folder.is_dir() and (git_dir / "plait-commit").exists():
            git = _git(git_dir, folder)
            moved = git.line("rev-parse", "HEAD") != (git_dir / "plait-commit").read_text()
            if git.run("status", "--porcelain") or (
                moved and not git.run("for-each-ref", "--contains=HEAD", "refs/remotes")
            ):
                raise PlaitError(
                    f"It edited the submodule {folder.relative_to(worktree)}. Its work stays in {worktree}."
                )


def _clones(modules: Path) -> list[tuple[Path, Path]]:
    return [(note.parent, Path(os.fsdecode(note.read_bytes()))) for note in modules.glob("*/plait-folder")]


def _git(git_dir: Path, folder: Path) -> Git:
    return Git(folder, {"GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(folder)})
