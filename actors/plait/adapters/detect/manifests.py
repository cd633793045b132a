"""Reads a project's manifests. A missing or malformed manifest reads as empty."""

import configparser
import json
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_MAX_CHARS = 2**20


def matching(folder: Path, *patterns: str) -> Iterator[Path]:
    """The regular files that the names or glob patterns give."""
    for pattern in patterns:
        files = sorted(folder.glob(pattern)) if "*" in pattern else [folder / pattern]
        yield from filter(os.path.isfile, files)  # Path.is_file can raise


def has(folder: Path, *patterns: str) -> bool:
    return any(matching(folder, *patterns))


def text(file: Path, limit: int = _MAX_CHARS) -> str:
    try:
        if not file.is_file():
            return ""
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(limit)
    except OSError:
        return ""


def from_toml(file: Path) -> dict[str, Any]:
    return _parsed(file, tomllib.loads)


def from_json(file: Path) -> dict[str, Any]:
    return _parsed(file, json.loads)


def from_ini(file: Path) -> dict[str, Any]:
    def parse(content: str) -> dict[str, Any]:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(content)
        return {name: dict(section) for name, section in parser.items()}

    return _parsed(file, parse)


def table(value: Any, *path: str) -> dict[str, Any]:
    for key in path:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def strings(value: Any, *path: str) -> list[str]:
    """The strings at `path`, which leads through lists as well as tables."""
    if isinstance(value, list):
        return [string for item in value for string in strings(item, *path)]
    if path:
        return strings(table(value).get(path[0]), *path[1:])
    return [value] if isinstance(value, str) else []


def _parsed(file: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    try:
        return table(parse(text(file)))
    except (ValueError, RecursionError, configparser.Error):
        return {}
