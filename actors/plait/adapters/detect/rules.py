"""The forms that a row of the table of ecosystems gives its commands in."""

import os
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from plait.adapters.detect.manifests import from_json, from_toml, has, table, text

Rule = Callable[[Path], str]  # a project's command, or "" if this rule does not fit it


def matching(folder: Path, *patterns: str) -> Iterator[Path]:
    """The regular files that the glob patterns name."""
    for pattern in patterns:
        files = sorted(folder.glob(pattern)) if "*" in pattern else [folder / pattern]
        yield from (file for file in files if has(file.parent, file.name))


def when(command: str, *patterns: str, contains: str = "") -> Rule:
    """Fits if a pattern names a file, in which `contains` is found. `{file}` in the command stands for its name."""

    def rule(root: Path) -> str:
        files = matching(root, *patterns)
        found = next((file for file in files if not contains or re.search(contains, text(file), re.MULTILINE)), None)
        return command.replace("{file}", shlex.quote(f"./{found.name}")) if found else ""

    return rule


def when_keys(command: str, manifest: str, *keys: str) -> Rule:
    """Fits if a JSON or TOML manifest has all these keys. A dot leads into a table."""

    def rule(root: Path) -> str:
        content = (from_json if manifest.endswith(".json") else from_toml)(root / manifest)
        paths = (key.split(".") for key in keys)
        return command if all(last in table(content, *path) for *path, last in paths) else ""

    return rule


def wrapped(program: str, wrapper: str, arguments: str) -> Rule:
    """The project's wrapper script if it has one, since that picks the program's version."""

    def rule(root: Path) -> str:
        if not has(root, wrapper):
            return f"{program} {arguments}"
        # A wrapper that was committed on Windows is not executable.
        return f"{'' if os.access(root / wrapper, os.X_OK) else 'bash '}./{wrapper} {arguments}"

    return rule
