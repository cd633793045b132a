"""Writes to the terminal. All text from a user, a model or a command must pass through `harmless` or `visible`."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import click
import msgspec

# Every control character but the tab and the newline, and the marks that reorder text.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_HARMFUL = re.compile(f"{_SEQUENCE}|{_CONTROL}")
_UNSAFE_IN_STRINGS = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class ReaderGone(Exception):
    """The output is a pipe whose reader has exited, as after `| head`, or a terminal that has closed."""


def harmless(text: str) -> str:
    """Removes the escape sequences and control characters that a terminal would act on."""
    return _HARMFUL.sub("", text)


def visible(text: str) -> str:
    """Shows control characters as escapes. Use it for text that the user must judge, where nothing may be hidden."""
    return re.sub(_CONTROL, lambda found: found[0].encode("unicode_escape").decode(), text)


def escaped(document: str) -> str:
    """Escapes the control characters that a JSON or TOML writer leaves raw. The document means the same."""
    return _UNSAFE_IN_STRINGS.sub(lambda found: f"\\u{ord(found[0]):04x}", document)


def diff_colour(line: str) -> str | None:
    return None if line.startswith(("+++ ", "--- ")) else _DIFF_COLOURS.get(line[:1])


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def person_is_there() -> bool:
    return is_terminal(sys.stdin) and is_terminal(sys.stdout)


def say(text: str) -> None:
    with _flushed(sys.stdout):
        print(harmless(text))


def say_diff(diff: str) -> None:
    """Prints a diff with its line ends unchanged, so that `git apply` accepts the output."""
    coloured = is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")
    with _flushed(sys.stdout):
        for line, end in re.findall(r"([^\n]*?)(\r?\n)", diff):
            colour = diff_colour(line) if coloured else None
            print(click.style(visible(line), fg=colour) if colour else visible(line), end=end)


def warn(text: str) -> None:
    with suppress(ReaderGone), _flushed(sys.stderr):
        print(harmless(text), file=sys.stderr)


def emit(value: object) -> None:
    """Prints `value` as one line of JSON, in UTF-8 whatever the locale."""
    line = escaped(msgspec.json.encode(value).decode())
    with _flushed(sys.stdout):
        sys.stdout.buffer.write(line.encode() + b"\n")


@contextmanager
def _flushed(stream: TextIO) -> Iterator[None]:
    try:
        yield
        stream.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())  # so that flushing the buffer cannot fail again
        raise ReaderGone from None
