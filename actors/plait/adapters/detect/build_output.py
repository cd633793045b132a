"""Tells a build tool's output from new work, where the project does not ignore it."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from plait.adapters.detect.ecosystems import ECOSYSTEMS
from plait.adapters.detect.manifests import has

_OUTPUTS = [output for ecosystem in ECOSYSTEMS for output in ecosystem.outputs]


def without_build_output(root: Path, new_files: list[str], is_tracked: Callable[[str], bool]) -> list[str]:
    """`new_files` without the files in build folders. A folder that holds a tracked file is never a build folder."""
    folders = {folder for name in new_files for folder in PurePosixPath(name).parents[:-1]}
    built = tuple(f"{folder}/" for folder in folders if _is_built(root / folder) and not is_tracked(str(folder)))
    return [name for name in new_files if not name.startswith(built)]


def _is_built(folder: Path) -> bool:
    return any(fnmatchcase(folder.name, name) and has(folder, sign) for name, sign in _OUTPUTS)
