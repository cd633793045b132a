"""Finds the processes that an agent's commands have left running."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

import psutil

from plait.core.text import one_line

_MAX_JOBS = 20
_ADOPTERS = ("bwrap", "apply-seccomp")  # a sandbox's first process, which adopts orphans as the reaper does


class Jobs:
    """Tells the jobs that an agent's commands left running from the agent's own helpers, such as language servers.

    A process is a job if it or an ancestor was orphaned, or matches one of the agent's commands.
    """

    def __init__(self, reaper: int) -> None:
        self._reaper = reaper
        self._own = set(self._descendants())
        self._commands: list[str] = []

    def running(self, commands: Iterable[str]) -> tuple[str, ...]:
        """The command lines of the running jobs, without the shells that only wait for them.

        `commands` are the shell commands that the agent has run since the last call.
        """
        self._commands += commands
        jobs = []
        for process in self._descendants():
            with suppress(psutil.Error):
                if process not in self._own and not process.children() and self._is_job(process):
                    jobs.append(one_line(shlex.join(process.cmdline()), 300))
        return tuple(filter(None, dict.fromkeys(jobs)))[:_MAX_JOBS]  # a zombie has no command line

    def _is_job(self, process: psutil.Process) -> bool:
        if (parent := process.parent()) is None or _is_named(process.cmdline(), self._commands):
            return True
        if parent not in self._own and parent.pid != self._reaper:
            return self._is_job(parent)
        return parent.pid == self._reaper or parent.name() in _ADOPTERS

    def _descendants(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return psutil.Process(self._reaper).children(recursive=True)
        return []


def _is_named(argv: list[str], commands: list[str]) -> bool:
    """Whether `argv` looks like the shell that runs one of `commands`, or like the program that the shell exec'd."""
    line, named = " ".join(argv), {PurePath(word).name for word in argv[:3]}
    for command in commands:
        words = [PurePath(word).name for word in re.findall(r"[\w./-]+", command)]
        shares_words = words and len(named.intersection(words)) >= min(2, len(words))
        if shares_words or (" " in command and _plain(command) in _plain(line)):
            return True
    return False


def _plain(text: str) -> str:
    """Strips quotes and backslashes, which an agent adds when it wraps a command."""
    return re.sub(r"""['"\\]""", "", text)
