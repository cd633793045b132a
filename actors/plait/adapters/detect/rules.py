"""The kinds of rule with which the table of ecosystems gives its commands."""

import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path

from plait.adapters.detect.manifests import from_json, from_toml, has, matching, table, text

Rule = Callable[[Path], str]  # gives the command for a project's root, or "" if the rule does not fit


def when(command: str, *patterns: str, contains: str = "") -> Rule:
    """A rule that fits if a pattern names a file that matches `contains`. `{file}` in `command` is the file's name."""

    def rule(root: Path) -> str:
        files = matching(root, *patterns)
        found = next((file for file in files if not contains or re.search(contains, text(file), re.MULTILINE)), None)
        return command.replace("{file}", shlex.quote(f"./{found.name}")) if found else ""

    return rule


def when_keys(command: str, manifest: str, *keys: str) -> Rule:
    """A rule that fits if a JSON or TOML manifest has all of `keys`. A dot in a key leads into a table."""

    def rule(root: Path) -> str:
        content = (from_json if manifest.endswith(".json") else from_toml)(root / manifest)
        paths = (key.split(".") for key in keys)
        return command if all(last in table(content, *path) for *path, last in paths) else ""

    return rule


def wrapped(program: str, wrapper: str, arguments: str) -> Rule:
    """A rule that runs the project's wrapper script, which picks the program's version, or else `program`."""

    def rule(root: Path) -> str:
        if not has(root, wrapper):
            return f"{program} {arguments}"
        # A wrapper that was committed on Windows is not executable.
        return f"{'' if os.access(root / wrapper, os.X_OK) else 'bash '}./{wrapper} {arguments}"

    return rule
