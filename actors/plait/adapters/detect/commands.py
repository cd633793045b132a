"""The commands that set up and check a project, in every language that its root shows."""

import shutil
from pathlib import Path

from plait.adapters.detect import node, python
from plait.adapters.detect.manifests import from_toml, has


def check_command(root: Path) -> str:
    """The command that must pass in a worktree of this project, or "" if it has none."""
    checks = [python.check(root), node.check(root), _cargo_check(root), "go test ./..." if has(root, "go.mod") else ""]
    return " && ".join(filter(None, checks))


def setup_command(root: Path) -> str:
    """The command that installs exactly what the lock files name, or "" if there are none."""
    setups = [
        python.setup(root),
        node.setup(root),
        "cargo fetch --locked" if has(root, "Cargo.toml") and has(root, "Cargo.lock") else "",
        "go mod download" if has(root, "go.mod") and has(root, "go.sum") else "",
    ]
    # A failed setup stops every subtask, even those that need nothing installed.
    return " && ".join(setup for setup in setups if setup and shutil.which(setup.split()[0]))


def _cargo_check(root: Path) -> str:
    if not has(root, "Cargo.toml"):
        return ""
    manifest = from_toml(root / "Cargo.toml")
    # Beside a root package, plain `cargo test` leaves the other members out.
    return "cargo test --workspace" if {"workspace", "package"} <= manifest.keys() else "cargo test"
