"""The tools that show a file or a folder."""

import os
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

from plait.workspace.files.access import Refusal, is_git, load, locate, missing
from plait.workspace.files.text import Text, lines

_NOTE_CHARS = 140


def read_file(root: Path, path: str, start_line: int | None, end_line: int | None, max_chars: int) -> str:
    every = lines(Text(load(locate(root, path), path)).view)
    if not every:
        return "[The file is empty.]"
    first = max(start_line or 1, 1)
    last = end_line if end_line and end_line > 0 else len(every)
    if first > len(every):
        raise Refusal(f"{path} has only {len(every)} lines. Give a start_line from 1 to {len(every)}.")
    if last < first:
        raise Refusal(f"end_line ({last}) is before start_line ({first}). Give the smaller number as start_line.")
    return _excerpt(every[first - 1 : last], first, max_chars)


def list_directory(root: Path, path: str) -> str:
    folder = locate(root, path)
    if not folder.exists():
        raise missing(path)
    if not folder.is_dir():
        raise Refusal(f"{path} is a file, not a folder. Use read_file to see it.")
    with os.scandir(folder) as entries:
        names = [entry.name + _mark(entry) for entry in entries if not is_git(entry.name)]
    return "\n".join(sorted(names)) or "[The folder is empty.]"


def _mark(entry: os.DirEntry[str]) -> str:
    return " (link)" if entry.is_symlink() else "/" if entry.is_dir() else ""


def _excerpt(wanted: list[str], first: int, max_chars: int) -> str:
    """Whole lines from both ends, mostly the front, so that reading on takes few calls."""
    if len(wanted) == 1 or sum(map(len, wanted)) <= max_chars:
        return "".join(wanted)
    room = max_chars - _NOTE_CHARS
    tail = _fitting(reversed(wanted), room // 5)
    head = _fitting(wanted, room - room // 5)
    start, end = first + head, first + len(wanted) - tail - 1
    if head:
        note = (
            f"[… lines {start}-{end} left out. To read on, call read_file with start_line={start}, end_line={end} …]\n"
        )
        return "".join([*wanted[:head], note, *wanted[len(wanted) - tail :]])
    return f"{wanted[0]}[… line {first} is very long. To read on, call read_file with start_line={first + 1} …]"


def _fitting(candidates: Iterable[str], room: int) -> int:
    return bisect_right(list(accumulate(map(len, candidates))), room)
