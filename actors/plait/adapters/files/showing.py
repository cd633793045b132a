"""Reads the files that an agent is shown before its first turn, which saves it a round of reading."""

from collections.abc import Callable, Iterator, Sequence

from plait.core.effects import ToolAnswered

Read = Callable[[str, int | None, int | None], ToolAnswered]  # the tool `read_file`: a path, a first and a last line

_CONTEXT = 8  # lines around a conflict


def shown(paths: Sequence[str], read: Read, room: int) -> Iterator[tuple[str, ToolAnswered]]:
    """Yields a title and the text of each file that fits in `room`. Of a longer file, yields only the conflicts."""
    for path in paths:
        if (whole := read(path, None, None)).error or whole.images:
            continue
        parts = [whole] if len(whole.text) <= room else [read(path, *lines) for lines in _conflicts(whole.text)]
        for part in parts:
            if len(part.text) <= room:
                room -= len(part.text)
                yield path if part is whole else f"{path}, in part", part


def _conflicts(numbered: str) -> Iterator[tuple[int, int]]:
    start = 0
    for number, _, line in (row.partition("\t") for row in numbered.split("\n")):
        if line.startswith("<<<<<<<"):
            start = int(number)
        elif line.startswith(">>>>>>>") and start:
            yield max(start - _CONTEXT, 1), int(number) + _CONTEXT
