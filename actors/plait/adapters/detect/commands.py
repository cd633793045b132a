"""The commands that set up and check a project, for every ecosystem that is found in its root."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from plait.adapters.detect.ecosystems import ECOSYSTEMS, Ecosystem
from plait.adapters.detect.manifests import has
from plait.adapters.detect.rules import Rule

_MAIN_MANIFESTS = (
    *("pyproject.toml", "setup.py"),
    *(name for ecosystem in ECOSYSTEMS if ecosystem.role == "main" for name in ecosystem.manifests),
)


class _Commands(NamedTuple):
    check: str
    setup: str


def check_command(root: Path) -> str:
    """The command that must pass in a worktree of this project, or "" if it has none."""
    return " && ".join(found.check for found in _detected(root) if found.check)


def setup_command(root: Path) -> str:
    """The command that installs the project's dependencies, or "" if it needs none."""
    # Leave out tools that are not installed: a failed setup stops every subtask, even one that needs no dependencies.
    return " && ".join(setup for _, setup in _detected(root) if setup and shutil.which(setup.split()[0]))


def is_package(folder: Path, root: Path) -> bool:
    """Whether a folder of the repository at `root` can be checked by itself. One module of a larger build cannot."""
    above = [parent for parent in folder.parents if parent.is_relative_to(root)]
    return has(folder, *_MAIN_MANIFESTS) or any(
        has(folder, *ecosystem.manifests)
        and _first(ecosystem.checks, folder)
        and not any(has(parent, *ecosystem.manifests) for parent in above)
        for ecosystem in ECOSYSTEMS
    )


def _detected(root: Path) -> list[_Commands]:
    found: list[_Commands] = []
    for ecosystem in ECOSYSTEMS:
        if (ecosystem.manifests and not has(root, *ecosystem.manifests)) or has(root, *ecosystem.unless):
            continue
        own = _Commands(_first(ecosystem.checks, root), _first(ecosystem.setups, root))
        if any(own) and _is_used(ecosystem, own, found):
            found.append(own)
    return found


def _is_used(ecosystem: Ecosystem, own: _Commands, earlier: list[_Commands]) -> bool:
    """Applies the ecosystem's `role`, given the commands of the rows before it."""
    is_checked = any(each.check for each in earlier)
    match ecosystem.role:
        case "main":
            return True
        case "beside" if own.check:
            return not is_checked or bool(shutil.which(ecosystem.program))
        case "beside":
            return not earlier
        case "fallback":
            return not is_checked


def _first(rules: Iterable[Rule], root: Path) -> str:
    return next(filter(None, (rule(root) for rule in rules)), "")
