"""Keeps a pooled worktree's compiled dependencies from one lease to the next.

Cargo judges freshness by files' times, so the project's own packages could pass for fresh. Their fingerprints are
therefore deleted. Cargo builds those packages again, and rustc reuses the incremental state that still matches.
"""

from pathlib import Path

from plait.adapters.detect.manifests import from_toml, table
from plait.adapters.worktrees.read_only import delete
from plait.adapters.worktrees.worktree import Worktree


def keep_builds_warm(worktree: Worktree, start_folder: str) -> None:
    folders = [name for name in dict.fromkeys(("", start_folder)) if (worktree.path / name / "Cargo.lock").is_file()]
    targets = {f"{name}/target".lstrip("/"): worktree.path / name for name in folders}
    worktree.kept.keep("builds", targets)
    for target, folder in targets.items():
        if worktree.kept.take_back(target):
            _forget_own_packages(worktree.path / target, folder / "Cargo.lock")


def _forget_own_packages(target: Path, lock_file: Path) -> None:
    """Deletes every fingerprint but those of downloaded packages. If the layout is unknown, deletes all of `target`."""
    fingerprints = [each for pattern in ("*/.fingerprint/*", "*/*/.fingerprint/*") for each in target.glob(pattern)]
    if not fingerprints or any(each.resolve() != each for each in fingerprints):
        delete(target)
        return
    packages = list(map(table, from_toml(lock_file).get("package", ())))
    own = {each.get("name") for each in packages if "source" not in each}
    downloaded = {each.get("name") for each in packages} - own
    for fingerprint in fingerprints:
        if fingerprint.name.rpartition("-")[0] not in downloaded:
            delete(fingerprint)
