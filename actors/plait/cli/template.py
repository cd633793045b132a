"""The text of a new plait.toml: each setting that has an example, commented out, and the detected commands."""

import textwrap
from collections.abc import Mapping
from pathlib import Path

import tomlkit

from plait_protocol.about import Setting
from plait_protocol.settings import SETTINGS

_HEADER = """\
# Plait's settings for this project. A flag or a PLAIT_<NAME> variable beats them.
# This file can only tighten your own limits and prices. Agents, endpoints and keys belong in your own settings."""


def project_file(root: Path, detected: Mapping[str, str]) -> str:
    """`detected` has the commands that Plait looked for, by setting, with "" for one that it did not find."""
    shown = [setting for setting in SETTINGS.values() if setting.about.example]
    shown.sort(key=lambda setting: setting.is_table)  # a key below a table would belong to that table
    return "\n\n".join([_HEADER, *(_section(setting, root, detected.get(setting.key)) for setting in shown)]) + "\n"


def _section(setting: Setting, root: Path, command: str | None) -> str:
    about = setting.about
    lines = [about.help, *textwrap.wrap(about.detail, 110)]
    if command is None:
        return _commented(*lines, about.example)
    if not command:
        return _commented(*lines, "None was detected.", about.example)
    assignment = tomlkit.dumps({setting.key: command}).rstrip()
    if str(root) in command:
        note = "This is detected on each run. It names a local path, so it is not fixed here."
        return _commented(*lines, note, assignment)
    return f"{_commented(*lines)}\n{assignment}"


def _commented(*lines: str) -> str:
    return textwrap.indent("\n".join(lines), "# ")
