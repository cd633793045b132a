"""The instructions that a project keeps for coding agents, with the files that they import as `@path`."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PurePath

from plait.adapters.files.access import Root, ToolError
from plait.adapters.files.text import TextFile, legible
from plait.adapters.git.program import Git
from plait_protocol.values import Guides

MAX_CHARS = 16_000
MAX_GUIDES = 8
MAX_DEPTH, MAX_IMPORTS, MAX_IMPORTED_CHARS = 5, 50, 32_000  # for one guide

_IMPORT = re.compile(r"""(?<![^\s(*_"'>])@((?:\\ |[^\s<])+)""")
_COMMENT = re.compile(r"<!--.*?(-->|\Z)|<(pre|code)\b.*?(</\2>|\Z)", re.DOTALL)
_CLOSING = ".,;:!?)*_\"'"
_PRIVATE = re.compile(
    r"(?i)(^|/)(\.env(\.(?!example$|sample$|template$)[^/]*|rc)?|\.(npmrc|netrc|pgpass|pypirc)|id_[a-z0-9]+"
    r"|[^/]*(secret|credential)s?(\.(json|ya?ml|toml|ini|txt))?|[^/]+\.(pem|key|env))$"
)


def guide(root: Path) -> str:
    """The text of the root's AGENTS.md, or else of its CLAUDE.md, if the file tools would let an agent read it."""
    found = _guide_in(Root(root), PurePath())
    return found[1] if found else ""


def guides(root: Root, *paths: str | PurePath) -> Guides:
    """The guides of the folders from below the root down to each of `paths`, outermost first."""
    folders = {folder for path in paths for folder in _folders_down_to(root, str(path))}
    ordered = sorted(folders, key=lambda folder: (len(folder.parts), folder))
    # An ignored folder, such as node_modules, holds other people's instructions.
    in_folders = ((folder, _guide_in(root, folder)) for folder in ordered)
    found = (own for folder, own in in_folders if own and not root.ignores(root.path / folder))
    return tuple(islice(found, MAX_GUIDES))


def _folders_down_to(root: Root, path: str) -> Iterator[PurePath]:
    with suppress(ToolError, OSError, ValueError):
        target = root.locate(path)
        names = root.names_down_to(target)
        folders = names if target.is_dir() else names[:-1]
        yield from (PurePath(*folders[: depth + 1]) for depth in range(len(folders)))


def _guide_in(root: Root, folder: PurePath) -> tuple[str, str] | None:
    for path in (str(folder / "AGENTS.md"), str(folder / "CLAUDE.md")):
        file = root.path / path
        if not os.path.lexists(file) or (file.is_symlink() and not _importable(root, path, file.name)):
            continue
        if content := text_of(root, path):
            return legible(path), _cut(content, MAX_CHARS, path) + "".join(_imported(root, path, content))
    return None


def _imported(root: Root, path: str, content: str) -> Iterator[str]:
    """The text of each file that a guide imports, once, and the nearest first."""
    seen, room = {root.locate(path)}, MAX_IMPORTED_CHARS
    queue = deque([(path, content, 0)])
    while queue:
        importer, content, depth = queue.popleft()
        for word in islice(_imports(content) if depth < MAX_DEPTH else (), MAX_IMPORTS):
            if not (file := _importable(root, importer, word)) or file in seen or len(seen) > MAX_IMPORTS:
                continue
            seen.add(file)
            name = root.name_of(file)
            if text := text_of(root, name):
                shown = _cut(text, room, name)
                room -= len(shown)
                queue.append((name, text[: len(shown)], depth + 1))
                yield f"\n\nFrom {legible(name)}, which {legible(importer)} imports:\n{shown}"


def _imports(markdown: str) -> Iterator[str]:
    """Each word after an `@` that begins it, except in code and in comments."""
    if "@" not in markdown:
        return
    from markdown_it import MarkdownIt

    # Without these rules a path keeps its underscores and its escaped spaces.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(markdown[:MAX_IMPORTED_CHARS]):
        if block.type == "html_block":
            texts = [_COMMENT.sub("", block.content)]
        else:
            texts = [child.content for child in block.children or () if child.type == "text"]
        yield from (word.replace("\\ ", " ") for text in texts for word in _IMPORT.findall(text))


def _importable(root: Root, importer: str, word: str) -> Path | None:
    """The file that an import names, unless it lies outside the project or may be private."""
    for spelling in (word, word.partition("#")[0].rstrip(_CLOSING)):
        with suppress(ToolError, OSError, ValueError):
            # The file may be a link, and then means paths beside itself or beside its target.
            for folder in (root.path / PurePath(importer).parent, root.locate(importer).parent):
                if (file := root.locate(str(folder / spelling))).is_file():
                    is_private = _PRIVATE.search(root.name_of(file)) or _is_ignored(root, file)
                    return None if is_private else file
    return None


def _is_ignored(root: Root, file: Path) -> bool:
    """Asks git itself, since `Root.ignores` says no when in doubt."""
    return Git(root.path).maybe("check-ignore", "--", f"./{root.name_of(file)}") is not None


def text_of(root: Root, path: str) -> str:
    try:
        return TextFile(root.load(root.locate(path), path)).view.strip()
    except (ToolError, OSError):
        return ""


def _cut(text: str, room: int, path: str) -> str:
    note = f"\n[… cut short; the rest is in {legible(path)}]"
    return text if len(text) <= room else text[: max(room - len(note), 0)] + note
