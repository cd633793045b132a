"""An outline of a project's files that fits a given size, for the planner."""

import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

_MAX_NAMES = 40  # in one folder's line
_MAX_FOLDERS = 2000
_INSTALLED = ("node_modules", "venv", "__pycache__", "target")


def files_in(root: Path) -> Iterator[str]:
    """Lists a project's files where there is no git to ask. Skips hidden folders and installed dependencies."""
    for folder, subfolders, names in islice(os.walk(root), _MAX_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not (name.startswith(".") or name in _INSTALLED))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in names)


def file_map(paths: Iterable[str], max_chars: int, first: str = "") -> str:
    """One line for each folder that fits. `first` and its subfolders get room first, then shallow before deep."""
    files: defaultdict[str, list[str]] = defaultdict(list)
    subfolders: defaultdict[str, set[str]] = defaultdict(set)
    sizes: Counter[str] = Counter()
    for path in paths:
        folder, _, name = path.rpartition("/")
        files[folder].append(name)
        while folder:
            sizes[folder] += 1
            subfolders[parent := folder.rpartition("/")[0]].add(folder)
            folder = parent

    def line(folder: str) -> str:
        inside = [f"{PurePosixPath(sub).name}/ ({sizes[sub]})" for sub in sorted(subfolders[folder])]
        return f"{folder or '.'}/: {', '.join([*_shortened(inside), *_shortened(sorted(files[folder]))])}"

    lines: dict[str, str] = {}
    for start in dict.fromkeys((first, "")):
        queue = deque([start])
        while queue:
            if (folder := queue.popleft()) not in lines and len(text := line(folder)) < max_chars:
                lines[folder], max_chars = text, max_chars - len(text) - 1
                queue += sorted(subfolders[folder])
    return "\n".join(lines[folder] for folder in sorted(lines)) if sizes or files[""] else ""


def _shortened(names: list[str]) -> list[str]:
    return names if len(names) <= _MAX_NAMES else [*names[:_MAX_NAMES], f"… {len(names) - _MAX_NAMES} more"]
