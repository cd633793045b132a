"""Reading a line from the terminal without blocking and without echo, so that the display stays in one hand."""

import os
import re
import select
import termios
from contextlib import suppress
from typing import Any, Self

_END_OF_INPUT, _ERASE, _ERASE_LINE = "\x04", "\x7f\b", "\x15"
_SPECIAL_KEY = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O.)?")
_LONGEST = 20  # characters, which is room for any answer


class Keyboard:
    """Ctrl-C and Ctrl-Z keep their meaning. In the background it leaves the terminal alone."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._usual: list[Any] | None = None
        self.typed = ""
        self.closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._usual and self.in_foreground:
            with suppress(termios.error):  # the terminal is gone
                termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._usual)

    @property
    def in_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._descriptor) == os.getpgrp()
        except OSError:  # not this process's controlling terminal, so no job control applies
            return True

    def line(self, timeout: float) -> str | None:
        """Waits for keys. Returns the line that they finish, if they do; whatever was typed after it is dropped."""
        for key in _SPECIAL_KEY.sub("", self._keys(timeout)):
            if key in "\r\n":
                line, self.typed = self.typed, ""
                return line
            if key == _END_OF_INPUT:
                self.closed = True
            elif key in _ERASE:
                self.typed = self.typed[:-1]
            elif key == _ERASE_LINE:
                self.typed = ""
            elif key.isascii() and key.isprintable():
                self.typed = (self.typed + key)[:_LONGEST]
        return None

    def forget(self) -> None:
        """Keys that were pressed before a question was shown are no answer to it."""
        self.line(0)
        self.typed = ""

    def _keys(self, timeout: float) -> str:
        listening = [self._descriptor] if self.in_foreground and not self.closed else []
        try:
            if listening:
                self._take_over()
            if not select.select(listening, [], [], timeout)[0]:
                return ""
            return os.read(self._descriptor, 4096).decode(errors="ignore") or _END_OF_INPUT
        except (OSError, termios.error):
            return _END_OF_INPUT

    def _take_over(self) -> None:
        """Again and again, since a shell sets its own mode whenever the job is stopped."""
        mode, cooked = termios.tcgetattr(self._descriptor), termios.ICANON | termios.ECHO
        if mode[3] & cooked:
            self._usual = self._usual or termios.tcgetattr(self._descriptor)
            mode[3] &= ~cooked
            mode[6][termios.VMIN], mode[6][termios.VTIME] = 1, 0
            termios.tcsetattr(self._descriptor, termios.TCSANOW, mode)
