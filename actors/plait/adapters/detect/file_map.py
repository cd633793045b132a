"""An outline of a project's files that fits a given size, for the planner."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from heapq import heappop, heappush
from itertools import islice
from pathlib import Path
from posixpath import basename

_MAX_NAMES = 40  # in one folder's line
_MAX_FOLDERS = 2000
_INSTALLED = ("node_modules", "venv", "__pycache__", "target")
_MATERIAL = re.compile(
    r"(?i)_*(fixtures?|examples?|samples?|snapshots?|test_?data|vendor(ed)?|third_?party|locales?|images|img|icons)_*"
)
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}|[^\W\x00-\x7f]{2,}")
_COMMON_WORDS = {"add", "and", "are", "for", "from", "into", "not", "that", "the", "thi", "when", "with"}


def files_in(root: Path) -> Iterator[str]:
    """Lists a project's files where there is no git to ask. Skips hidden folders and installed dependencies."""
    for folder, subfolders, names in islice(os.walk(root), _MAX_FOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not (name.startswith(".") or name in _INSTALLED))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in names)


def file_map(paths: Iterable[str], max_chars: int, first: str = "", request: str = "") -> str:
    """One line for each folder that fits.

    Room goes to `first` and its subfolders, then to the folders on the way to a name that shares a word with the
    request, and then to shallow folders before deep ones. Fixtures and examples that it does not name are only counted.
    """
    files: defaultdict[str, list[str]] = defaultdict(list)
    subfolders: defaultdict[str, set[str]] = defaultdict(set)
    sizes: Counter[str] = Counter()
    for path in paths:
        folder = path.rpartition("/")[0]
        files[folder].append(path)
        while folder:
            sizes[folder] += 1
            subfolders[parent := folder.rpartition("/")[0]].add(folder)
            folder = parent
    relevance = _relevance([*sizes, *(path for inside in files.values() for path in inside)], request)

    def line(folder: str) -> str:
        folders = _shortened(subfolders[folder], relevance, lambda sub: f"{basename(sub)}/ ({sizes[sub]})")
        return f"{folder or '.'}/: {', '.join([*folders, *_shortened(files[folder], relevance, basename)])}"

    lines: dict[str, str] = {}
    for start in dict.fromkeys((first, "")):
        queue = [(0.0, 0, start)]
        while queue:
            if (folder := heappop(queue)[-1]) not in lines and len(text := line(folder)) < max_chars:
                lines[folder], max_chars = text, max_chars - len(text) - 1
                for sub in (sub for sub in subfolders[folder] if relevance[sub] or not _is_material(sub)):
                    heappush(queue, (-relevance[sub], sub.count("/"), sub))
    return "\n".join(lines[folder] for folder in sorted(lines)) if sizes or files[""] else ""


def _relevance(paths: list[str], request: str) -> defaultdict[str, float]:
    """A word counts for less, the more names have it. A folder counts as the best of what it holds."""
    wanted, named = _words(request), {path: _words(basename(path)) for path in paths}
    counts = Counter(word for words in named.values() for word in words & wanted)
    relevance = defaultdict[str, float](float)
    for path, words in named.items():
        score = sum(1 / counts[word] for word in words & wanted if counts[word] <= _MAX_NAMES)
        material = [folder for folder in path.split("/")[:-1] if _is_material(folder)]
        while score and path and all(_words(folder) & wanted for folder in material):
            relevance[path], path = max(relevance[path], score), path.rpartition("/")[0]
    return relevance


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _COMMON_WORDS


def _is_material(folder: str) -> bool:
    return bool(_MATERIAL.fullmatch(basename(folder)))


def _shortened(paths: Collection[str], relevance: Mapping[str, float], shown: Callable[[str], str]) -> list[str]:
    kept = sorted(sorted(paths, key=lambda path: (-relevance[path], path))[:_MAX_NAMES])
    return [*map(shown, kept), *[f"… {len(paths) - len(kept)} more"] * (len(paths) > len(kept))]
