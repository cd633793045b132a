"""A real pseudo-terminal with `plait` in it, and the screen that a person would see."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
from contextlib import ExitStack

import pyte
import pytest

PATIENCE = 60

# A new session has no controlling terminal, and without one Ctrl-C is only a byte.
_TAKE_THE_TERMINAL = (
    "import fcntl, runpy, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0); runpy.run_module('plait', run_name='__main__')"
)


class Window:
    def __init__(self, folder, arguments, columns, rows, env, cleanup):
        self._master, self._slave = pty.openpty()
        cleanup.callback(os.close, self._master)
        cleanup.callback(os.close, self._slave)
        fcntl.ioctl(self._slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        self.screen = pyte.HistoryScreen(columns, rows, history=10_000)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._mode = termios.tcgetattr(self._slave)
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.process = cleanup.enter_context(
            subprocess.Popen(
                [sys.executable, "-c", _TAKE_THE_TERMINAL, *arguments],
                cwd=folder,
                env={**inherited, "TERM": "xterm-256color", "PYTHONUTF8": "1", **env},
                stdin=self._slave,
                stdout=self._slave,
                stderr=self._slave,
                start_new_session=True,
            )
        )
        cleanup.callback(self.process.kill)

    @property
    def visible(self):
        return "\n".join(self._text(self.screen.buffer[row]) for row in range(self.screen.lines)).rstrip()

    @property
    def everything(self):
        """With what has scrolled away."""
        return "\n".join([*map(self._text, self.screen.history.top), self.visible])

    @property
    def is_restored(self):
        return termios.tcgetattr(self._slave) == self._mode and not self.screen.cursor.hidden

    def until(self, condition):
        for _ in range(PATIENCE * 20):
            exited = self.process.poll() is not None
            if self._read(0.05):
                while self._read(0.02):  # the rest of the frame
                    pass
            if condition():
                return
            if exited:
                break
        raise AssertionError(f"It never came. The screen:\n{self.everything}")

    def shows(self, text):
        self.until(lambda: text in self.visible)

    def asks(self, title):
        """Waits for a prompt on the last line."""
        self.until(lambda: self.visible.endswith(f"{title}?"))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def exits(self, status):
        self.until(lambda: self.process.poll() is not None)
        while self._read(0):
            pass
        assert self.process.returncode == status, self.everything
        assert self.is_restored

    def _read(self, timeout):
        if not select.select([self._master], [], [], timeout)[0]:
            return False
        data = os.read(self._master, 65536)
        self.raw += data
        self._stream.feed(data)
        return True

    def _text(self, line):
        return "".join(line[column].data for column in range(self.screen.columns)).rstrip()


@pytest.fixture
def window(repo):
    """Starts `plait` with these arguments."""
    with ExitStack() as cleanup:
        yield lambda *arguments, columns=120, rows=40, **env: Window(repo.root, arguments, columns, rows, env, cleanup)
