"""How a Python project is set up and checked."""

import os
import re
import shlex
import shutil
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from plait.adapters.detect.manifests import from_toml, has, strings, table, text

_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini", "pytest.ini")
_REQUIREMENTS = ("requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt")
_TEST_FOLDERS = ("tests", "test")
_FOREIGN_FOLDERS = frozenset({"node_modules", "venv", "site-packages", "build", "dist", "target", "__pycache__"})
_TEST_FILE = re.compile(r"(test_.*|.*_test|tests?)\.py")
_PYTEST_STYLE = re.compile(r"^(async )?def test|^(import|from) pytest\b", re.MULTILINE)
_MAX_FOLDERS = 500
_SAMPLED_TESTS = 20


def is_project(root: Path) -> bool:
    return has(root, *_MANIFESTS) or any(
        any(folder.glob("*.py")) for folder in (root, *(root / name for name in _TEST_FOLDERS))
    )


def setup(root: Path) -> str:
    match _manager(root):
        case "uv":
            selection = _uv_selection(from_toml(root / "pyproject.toml"))
            # Plait's commands write no bytecode, so without this option each test run would compile every import.
            return shlex.join(["uv", "sync", "--frozen", *selection, "--compile-bytecode"])
        case "poetry":
            return "poetry install --no-interaction"
        case _:
            return ""


def check(root: Path) -> str:
    tests = list(islice(_test_files(root), _SAMPLED_TESTS)) if is_project(root) else []
    if not tests:  # pytest fails if it finds no tests
        return ""
    sources = [text(test) for test in tests]
    if _names_pytest(root) or any(map(_PYTEST_STYLE.search, sources)):
        return f"{_interpreter(root)} -m pytest"
    cases = [test for test, source in zip(tests, sources, strict=True) if "unittest" in source]
    if cases:
        return f"{_interpreter(root)} -m unittest {shlex.join(['discover', *_discovery(root, cases[0])])}"
    return f"{_interpreter(root)} -m pytest" if any("\nclass Test" in f"\n{source}" for source in sources) else ""


def _manager(root: Path) -> str:
    locked = (name for name in ("uv", "poetry") if has(root, f"{name}.lock") and has(root, "pyproject.toml"))
    return next(filter(shutil.which, locked), "")


def _interpreter(root: Path) -> str:
    if manager := _manager(root):
        return "uv run --frozen python" if manager == "uv" else "poetry run python"
    for environment in (".venv", "venv"):
        if has(root, program := f"{environment}/bin/python"):
            # Absolute, since worktrees have no virtualenv. Not resolved, since the link is what selects the virtualenv.
            return shlex.quote(str(root.absolute() / program))
    return "python" if shutil.which("python") and not shutil.which("python3") else "python3"


def _uv_selection(project: dict[str, Any]) -> list[str]:
    """The `uv sync` options that install pytest, if it is in a group or an extra that uv skips by default."""
    choices = [
        (option, name)
        for option, path in (("--group", ["dependency-groups"]), ("--extra", ["project", "optional-dependencies"]))
        for name, requirements in table(project, *path).items()
        if any(requirement.startswith("pytest") for requirement in strings(requirements))
    ]
    return list(choices[0]) if choices and ("--group", "dev") not in choices else []


def _names_pytest(root: Path) -> bool:
    if has(root, "pytest.ini", "conftest.py", *(f"{name}/conftest.py" for name in _TEST_FOLDERS)):
        return True
    return any("pytest" in text(root / name) for name in (*_MANIFESTS, *_REQUIREMENTS))


def _discovery(root: Path, test: Path) -> list[str]:
    """The arguments with which `unittest discover` finds `test`.

    Discovery descends only into packages, so it must start at the nearest folder above `test` that is not a package.
    """
    start = test.parent
    while start != root and has(start, "__init__.py"):
        start = start.parent
    folder = [] if start == root else ["-s", str(start.relative_to(root))]
    return folder if test.name.startswith("test") else [*folder, "-p", "*_test.py"]


def _test_files(root: Path) -> Iterator[Path]:
    """Yields test files from a bounded number of folders: test folders first, then shallow before deep."""
    folders = deque([root])
    for _ in range(_MAX_FOLDERS):
        if not folders:
            return
        folder = folders.popleft()
        _, inner, files = next(os.walk(folder), ("", [], []))
        yield from (folder / name for name in sorted(files) if _TEST_FILE.fullmatch(name))
        for name in sorted(inner):
            if name in _TEST_FOLDERS:
                folders.appendleft(folder / name)
            elif not (name.startswith(".") or name in _FOREIGN_FOLDERS or (folder / name).is_symlink()):
                folders.append(folder / name)
