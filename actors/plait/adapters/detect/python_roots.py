"""The folders from which a Python project's packages are imported."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Any

from plait.adapters.detect import python
from plait.adapters.detect.manifests import from_ini, from_toml, has, strings, table, text

_MAX_MEMBERS = 200

# Where, under [tool] in pyproject.toml, each build backend keeps the names of source folders.
_ROOT_KEYS = (
    ("setuptools", "package-dir", ""),
    ("setuptools", "packages", "find", "where"),
    ("poetry", "packages", "from"),
    ("pdm", "build", "package-dir"),
    ("maturin", "python-source"),
    ("uv", "build-backend", "module-root"),
    ("hatch", "build", "sources"),
    ("hatch", "build", "targets", "wheel", "sources"),
)
_PACKAGE_KEYS = (
    ("hatch", "build", "packages"),
    ("hatch", "build", "targets", "wheel", "packages"),
    ("scikit-build", "wheel", "packages"),
)
_SETUP_PY_ROOT = re.compile(r"""package_dir\s*=\s*\{\s*(?:""|'')\s*:\s*["']([^"']+)["']""")
_SETUP_CFG_ROOT = re.compile(r"^\s*=\s*(\S+)", re.MULTILINE)


def source_roots(root: Path) -> list[Path]:
    """What to put on PYTHONPATH, so that this tree's code wins over an editable install of another copy."""
    if not python.is_project(root):
        return []
    projects = [root, *islice(_members(root), _MAX_MEMBERS)]
    folders = (Path(os.path.normpath(project / name)) for project in projects for name in _named_roots(project))
    return [folder for folder in dict.fromkeys(folders) if _is_inside(folder, root)]


def _named_roots(project: Path) -> Iterator[str]:
    tool, config = table(from_toml(project / "pyproject.toml"), "tool"), from_ini(project / "setup.cfg")
    for key in _ROOT_KEYS:
        yield from strings(tool, *key)
    for key in _PACKAGE_KEYS:
        yield from (str(PurePath(package).parent) for package in strings(tool, *key))
    for package in table(tool, "setuptools", "package-dir"):
        folders = map(PurePath, strings(tool, "setuptools", "package-dir", package))
        yield from (str(folder.parent) for folder in folders if folder.name == package)
    yield from _SETUP_CFG_ROOT.findall("".join(strings(config, "options", "package_dir")))
    yield from "".join(strings(config, "options.packages.find", "where")).split()
    yield from _SETUP_PY_ROOT.findall(text(project / "setup.py"))
    # if `src` is itself a package, its modules could shadow the standard library's
    if not has(project, "src/__init__.py"):
        yield "src"
    yield "."


def _members(root: Path) -> Iterator[Path]:
    tool = table(from_toml(root / "pyproject.toml"), "tool")
    excluded = set(_expand(root, strings(tool, "uv", "workspace", "exclude")))
    patterns = [*strings(tool, "uv", "workspace", "members"), *strings(tool, "rye", "workspace", "members")]
    for member in _expand(root, [*patterns, *_path_dependencies(tool)]):
        if member not in excluded and has(member, "pyproject.toml", "setup.py"):
            yield member


def _path_dependencies(tool: dict[str, Any]) -> list[str]:
    sources = [*table(tool, "uv", "sources").values(), *table(tool, "poetry", "dependencies").values()]
    return strings(sources, "path")


def _expand(root: Path, patterns: list[str]) -> Iterator[Path]:
    for pattern in patterns:
        # `**` would walk the whole tree, node_modules and all.
        for bounded in dict.fromkeys(pattern.replace("**", stars) for stars in ("*", "*/*")):
            try:
                yield from sorted(root.glob(bounded))
            except (ValueError, IndexError, NotImplementedError, OSError):  # an empty or absolute pattern
                continue


def _is_inside(folder: Path, root: Path) -> bool:
    try:
        return folder.is_dir() and folder.resolve().is_relative_to(root.resolve())
    except OSError:
        return False
