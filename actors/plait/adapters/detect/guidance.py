"""The instructions that a project keeps for coding agents."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from plait.adapters.files.access import Root, ToolError
from plait.adapters.files.text import TextFile, legible
from plait_protocol.values import Guides

MAX_CHARS = 16_000
MAX_GUIDES = 8


def guide(root: Path) -> str:
    """The text of the root's AGENTS.md, or else of its CLAUDE.md, if the file tools would let an agent read it."""
    found = _guide_in(Root(root), PurePath())
    return found[1] if found else ""


def guides(root: Root, *paths: str | PurePath) -> Guides:
    """The guides of the folders from below the root down to each of `paths`, outermost first."""
    folders = {folder for path in paths for folder in _folders_down_to(root, str(path))}
    ordered = sorted(folders, key=lambda folder: (len(folder.parts), folder))
    # An ignored folder, such as node_modules, holds other people's instructions.
    found = (own for folder in ordered if (own := _guide_in(root, folder)) and not root.ignores(root.path / folder))
    return tuple(islice(found, MAX_GUIDES))


def _folders_down_to(root: Root, path: str) -> Iterator[PurePath]:
    with suppress(ToolError, OSError, ValueError):
        names = root.names_down_to(target := root.locate(path))
        folders = names if target.is_dir() else names[:-1]
        yield from (PurePath(*folders[: depth + 1]) for depth in range(len(folders)))


def _guide_in(root: Root, folder: PurePath) -> tuple[str, str] | None:
    for path in (str(folder / "AGENTS.md"), str(folder / "CLAUDE.md")):
        if not os.path.lexists(root.path / path):
            continue
        try:
            content = TextFile(root.load(root.locate(path), path)).view.strip()
        except (ToolError, OSError):
            continue
        if len(content) > MAX_CHARS:
            note = f"\n[… cut short; the rest is in {legible(path)}]"
            content = content[: MAX_CHARS - len(note)] + note
        if content:
            return legible(path), content
    return None
