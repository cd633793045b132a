"""Reading a line from the terminal without blocking and without echo, so that only the dashboard draws."""

import codecs
import os
import re
import select
import sys
import termios
import time
from collections.abc import Container
from contextlib import suppress
from typing import Any

from plait.cli.output import harmless

ESCAPE = "\x1b"
_END_OF_INPUT, _ERASE, _ERASE_WORD, _ERASE_LINE = "\x04", ("\x7f", "\b"), "\x17", "\x15"
_MARK_PASTES, _STOP_MARKING_PASTES = "\x1b[?2004h", "\x1b[?2004l"
_PASTE_START, _PASTE_END = "\x1b[200~", "\x1b[201~"
_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|[^\x1b])?|\r\n|.", re.DOTALL)
_HALF_A_KEY = re.compile(r"\x1b\[[0-?]*\Z")


def discard_typed_ahead() -> None:
    """Drops pending keys, before a prompt that reads the terminal by itself."""
    with suppress(termios.error):
        termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)


class Keyboard:
    """Ctrl-C and Ctrl-Z keep their meaning. A background job leaves the terminal alone."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._usual: list[Any] | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        self._unread = ""  # the first part of an escape sequence that is still arriving
        self._pasting = False
        self._last_key = float("-inf")
        self.typed = ""
        self.closed = False

    def release(self) -> None:
        """Restores the terminal's usual mode, until the next read."""
        self._pasting = False  # the end of a paste may be among the keys that this drops
        if self._usual and self.in_foreground:
            with suppress(termios.error, OSError):  # the terminal is gone
                termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._usual)
                os.write(sys.stdout.fileno(), _STOP_MARKING_PASTES.encode())

    @property
    def in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._descriptor) == os.getpgrp()
        except OSError:  # not this process's controlling terminal, so no job control applies
            return True

    @property
    def is_listening(self) -> bool:
        return self.in_foreground and not self.closed

    @property
    def idle_seconds(self) -> float:
        """How long ago a key was last pressed, not counting one that finished a line."""
        return time.monotonic() - self._last_key

    def line(self, timeout: float, single_keys: Container[str] = ()) -> str | None:
        """Waits for keys. Returns the line, if the user finishes one, and drops what is typed after that line.

        `ESCAPE` is a line by itself, and so is one of `single_keys` on an empty line. A paste never ends a line.
        """
        line = None
        for key in self._keys(timeout):
            if key in (_PASTE_START, _PASTE_END):
                self._pasting = key == _PASTE_START
            elif line is None:
                line = self._press(key, single_keys)
                self._last_key = time.monotonic() if line is None else float("-inf")
        return line

    def forget(self) -> None:
        """Discards the keys pressed so far, so that they cannot answer a prompt that appears after them."""
        while self._is_ready(0):
            self.line(0)
        self.typed = ""

    def _press(self, key: str, single_keys: Container[str]) -> str | None:
        if key in ("\r", "\n", "\r\n") and self._pasting:
            self.typed += "\n"
        elif self._pasting:
            self.typed += harmless(key)
        elif key in ("\r", "\n", "\r\n"):
            line, self.typed = self.typed, ""
            return line
        elif key == ESCAPE or (key in single_keys and not self.typed):
            self.typed = ""
            return key
        elif key == _END_OF_INPUT:
            self.closed = self.closed or not self.typed
        elif key in _ERASE:
            self.typed = self.typed[:-1]
        elif key == _ERASE_WORD:
            self.typed = self.typed.rstrip()[: self.typed.rstrip().rfind(" ") + 1]
        elif key == _ERASE_LINE:
            self.typed = ""
        elif len(key) == 1:
            self.typed += harmless(key)
        return None

    def _keys(self, timeout: float) -> list[str]:
        if not self._is_ready(timeout):
            return []
        try:
            data = os.read(self._descriptor, 4096)
        except OSError:
            data = b""
        self.closed = not data
        text = self._unread + self._decoder.decode(data)
        half = _HALF_A_KEY.search(text) or (self._pasting and re.search(r"\x1b\Z", text))
        self._unread = half[0] if half else ""
        return _KEY.findall(text.removesuffix(self._unread))

    def _is_ready(self, timeout: float) -> bool:
        listening = [self._descriptor] if self.is_listening else []
        try:
            if listening:
                self._take_over()
            return bool(select.select(listening, [], [], timeout)[0])
        except (OSError, termios.error):
            self.closed = True
            return False

    def _take_over(self) -> None:
        """Turns off echo and line buffering. Each read does this, since a shell resets the mode on Ctrl-Z."""
        mode, cooked = termios.tcgetattr(self._descriptor), termios.ICANON | termios.ECHO
        if mode[3] & cooked:
            self._usual = self._usual or termios.tcgetattr(self._descriptor)
            mode[3] &= ~cooked
            mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
            termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)
            os.write(sys.stdout.fileno(), _MARK_PASTES.encode())
