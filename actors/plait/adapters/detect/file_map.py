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
_SAMPLES = re.compile(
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
            parent = folder.rpartition("/")[0]
            subfolders[parent].add(folder)
            folder = parent
    relevance = _relevance([*sizes, *(path for inside in files.values() for path in inside)], request)

    def line(folder: str) -> str:
        folders = _shortened(subfolders[folder], relevance, lambda sub: f"{basename(sub)}/ ({sizes[sub]})")
        return f"{folder or '.'}/: {', '.join([*folders, *_shortened(files[folder], relevance, basename)])}"

    lines: dict[str, str] = {}
    for start in dict.fromkeys((first, "")):
        queue = [(0.0, 0, start)]
        while queue:
            folder = heappop(queue)[-1]
            if folder in lines or len(text := line(folder)) >= max_chars:
                continue
            lines[folder] = text
            max_chars -= len(text) + 1
            for sub in subfolders[folder]:
                if relevance[sub] or not _is_sample(sub):
                    heappush(queue, (-relevance[sub], sub.count("/"), sub))
    return "\n".join(lines[folder] for folder in sorted(lines)) if sizes or files[""] else ""


def _relevance(paths: list[str], request: str) -> defaultdict[str, float]:
    """Scores each path by the request's words in its name. A rare word counts more. A folder gets its best score."""
    wanted, named = _words(request), {path: _words(basename(path)) for path in paths}
    counts = Counter(word for words in named.values() for word in words & wanted)
    relevance = defaultdict[str, float](float)
    for path, words in named.items():
        score = sum(1 / counts[word] for word in words & wanted if counts[word] <= _MAX_NAMES)
        samples = [folder for folder in path.split("/")[:-1] if _is_sample(folder)]
        while score and path and all(_words(folder) & wanted for folder in samples):
            relevance[path], path = max(relevance[path], score), path.rpartition("/")[0]
    return relevance


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in _WORD.findall(text)} - _COMMON_WORDS


def _is_sample(folder: str) -> bool:
    return bool(_SAMPLES.fullmatch(basename(folder)))


def _shortened(paths: Collection[str], relevance: Mapping[str, float], shown: Callable[[str], str]) -> list[str]:
    kept = sorted(sorted(paths, key=lambda path: (-relevance[path], path))[:_MAX_NAMES])
    names = list(map(shown, kept))
    if left_out := len(paths) - len(kept):
        names.append(f"… {left_out} more")
    return names
