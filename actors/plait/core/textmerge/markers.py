"""Reads git's conflict markers."""

import re

DIVIDER = b"======="

# A row of `=` alone also underlines a heading, so only the markers around it count.
OPENING = re.compile(rb"^(?:\xef\xbb\xbf)?<{7,}(?: |\r?$)", re.MULTILINE)
CLOSING = re.compile(rb"^>{7,}(?: |\r?$)", re.MULTILINE)
MARKER = re.compile(rb"^(?:\xef\xbb\xbf)?(?:<{7,}|>{7,}|\|{7}) \S|^(?:<{7}|>{7}) ?\r?$", re.MULTILINE)


def has_markers(text: bytes) -> bool:
    return MARKER.search(text) is not None


def marker_lines(text: bytes) -> list[bytes]:
    return [line for line in text.splitlines() if has_markers(line)]


def dividers(text: bytes) -> int:
    """Counts the lines that look like the `=======` between the two sides of a conflict."""
    return text.splitlines().count(DIVIDER)


def clean_lines(marked: bytes) -> list[bytes]:
    """The lines of git's output that lie outside every conflict."""
    lines = []
    depth = 0
    for line in marked.splitlines():
        if OPENING.match(line):
            depth += 1
        elif depth and CLOSING.match(line):
            depth -= 1
        elif not depth:
            lines.append(line)
    return lines
