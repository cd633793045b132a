"""Keeps a pooled worktree's compiled dependencies from one lease to the next.

Cargo judges freshness by files' times, so the project's own packages could pass for fresh. Their fingerprints are
therefore deleted. Cargo builds them again, and rustc reuses of their incremental state what still matches by content.
"""

from plait.adapters.detect.manifests import from_toml, table
from plait.adapters.worktrees.read_only import delete
from plait.adapters.worktrees.worktree import Worktree


def keep_builds_warm(worktree: Worktree, start_folder: str) -> None:
    folders = [name for name in dict.fromkeys(("", start_folder)) if (worktree.path / name / "Cargo.lock").is_file()]
    targets = {f"{name}/target".lstrip("/"): worktree.path / name for name in folders}
    worktree.kept.keep("builds", targets)
    for target, folder in targets.items():
        if not worktree.kept.take_back(target):
            continue
        packages = list(map(table, from_toml(folder / "Cargo.lock").get("package", ())))
        own = {each.get("name") for each in packages if "source" not in each}
        downloaded = {each.get("name") for each in packages} - own
        root = worktree.path / target
        fingerprints = [each for pattern in ("*/.fingerprint/*", "*/*/.fingerprint/*") for each in root.glob(pattern)]
        if not fingerprints or any(each.resolve() != each for each in fingerprints):  # not the layout that is known
            delete(root)
        for fingerprint in fingerprints:
            if fingerprint.resolve() == fingerprint and fingerprint.name.rpartition("-")[0] not in downloaded:
                delete(fingerprint)
