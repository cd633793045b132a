"""The tools that show a file or a folder."""

import os
import re
import struct
from base64 import b64encode
from bisect import bisect_right
from collections.abc import Iterable
from hashlib import sha256
from itertools import accumulate

from plait.adapters.files.access import Root, ToolError, check_text, is_git, missing
from plait.adapters.files.text import TextFile, lines
from plait.core.effects import ToolAnswered
from plait_protocol.values import Excerpt, Image

_NOTE_CHARS = 140

MAX_IMAGE_BYTES = 3_500_000  # in base64 that is just under the 5 MB which providers take
MAX_PIXELS = 8000  # on either side

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n.{16})|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a.{4})|(?P<webp>RIFF.{4}WEBP)", re.DOTALL
)
_DIMENSIONS = {"png": struct.Struct(">16xII"), "gif": struct.Struct("<6xHH")}  # JPEG and WebP have no fixed offset


def read_file(root: Root, path: str, start_line: int | None, end_line: int | None, max_chars: int) -> ToolAnswered:
    data = root.load_any(root.locate(path), path)
    if image := _as_image(data, path):
        return ToolAnswered(f"[{path} is an image: {image.media_type}, {len(data)} bytes.]", images=(image,))
    check_text(data, path)
    every, digest = lines(TextFile(data).view), sha256(data).hexdigest()
    if not every:
        return ToolAnswered("[The file is empty.]", excerpt=Excerpt(digest, 0, ()))
    first = max(start_line or 1, 1)
    last = end_line if end_line and end_line > 0 else len(every)
    if first > len(every):
        raise ToolError(f"{path} has only {len(every)} lines. Give a start_line from 1 to {len(every)}.")
    if last < first:
        raise ToolError(f"end_line ({last}) is before start_line ({first}). Give the smaller number as start_line.")
    numbered = [f"{number}\t{line}" for number, line in enumerate(every[first - 1 : last], first)]
    text, ranges = _shown(numbered, first, max_chars)
    return ToolAnswered(text, excerpt=Excerpt(digest, len(every), ranges))


def list_directory(root: Root, path: str) -> str:
    folder = root.locate(path)
    if not folder.exists():
        raise missing(path)
    if not folder.is_dir():
        raise ToolError(f"{path} is a file, not a folder. Use read_file to see it.")
    with root.opened(folder) as parent:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=parent)
    try:
        with os.scandir(descriptor) as entries:
            names = [entry.name + _mark(entry) for entry in entries if not is_git(entry.name)]
    finally:
        os.close(descriptor)
    return "\n".join(sorted(names)) or "[The folder is empty.]"


def _mark(entry: os.DirEntry[str]) -> str:
    if entry.is_symlink():
        return " (link)"
    return "/" if entry.is_dir() else ""


def _shown(wanted: list[str], first: int, max_chars: int) -> tuple[str, tuple[tuple[int, int], ...]]:
    """Fits numbered lines into `max_chars`. Returns the text, and the ranges of the lines that are shown whole.

    What does not fit is cut from the middle. Most of the room goes to the front, so that reading on takes few calls.
    """
    last = first + len(wanted) - 1
    if sum(map(len, wanted)) <= max_chars:
        return "".join(wanted), ((first, last),)
    if len(wanted) == 1:
        return wanted[0], ()
    room = max_chars - _NOTE_CHARS
    tail = _fitting(reversed(wanted), room // 5)
    if not (head := _fitting(wanted, room - room // 5)):
        text = f"{wanted[0]}[… line {first} is very long. To read on, call read_file with start_line={first + 1} …]"
        return text, ((first, first),) if len(text) <= max_chars else ()
    start, end = first + head, last - tail
    note = f"[… lines {start}-{end} left out. To read on, call read_file with start_line={start}, end_line={end} …]\n"
    ranges = ((first, start - 1), (end + 1, last)) if tail else ((first, start - 1),)
    return "".join([*wanted[:head], note, *wanted[len(wanted) - tail :]]), ranges


def _fitting(candidates: Iterable[str], room: int) -> int:
    return bisect_right(list(accumulate(map(len, candidates))), room)


def _as_image(data: bytes, path: str) -> Image | None:
    # Text can start with `GIF89a` too, but holds no NUL.
    if not (found := _SIGNATURE.match(data)) or b"\0" not in data:
        return None
    kind, advice = str(found.lastgroup), "Make a smaller copy, and read that."
    if len(data) > MAX_IMAGE_BYTES:
        raise ToolError(f"{path} is too large: images are shown up to {MAX_IMAGE_BYTES / 1e6:g} MB. {advice}")
    if kind in _DIMENSIONS:
        width, height = _DIMENSIONS[kind].unpack_from(data)
        if max(width, height) > MAX_PIXELS:
            raise ToolError(f"{path} is {width}x{height} pixels: images are shown up to {MAX_PIXELS} a side. {advice}")
    return Image(f"image/{kind}", b64encode(data).decode())
