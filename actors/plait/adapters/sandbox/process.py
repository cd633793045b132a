"""Running a shell command: with no input, bounded output, time and memory, and leaving no process behind."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from plait.adapters.credentials import SHORTEST_KEY
from plait.adapters.sandbox.folder_locks import lock_folders
from plait.adapters.sandbox.limits import UNLIMITED, CommandLimits
from plait.adapters.sandbox.policy import Confinement, Launch
from plait.core.effects import Exited
from plait.core.permissions.shell_words import package_manager_folders

REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")))
_CANNOT_START = 126  # as a shell reports it
# Linux takes 128 KiB in one argument, and srt's layers of quoting can make a command a hundred times as long.
_MAX_ARGUMENT = 1024
_PIPE_BYTES = 1 << 20  # the most that a pipe holds

_CREDENTIAL_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|WEBHOOK|(TOKEN|APIKEY)(_|$)"
    r"|(^|_)(KEYS?|AUTH|PASS|PAT|COOKIE|DSN)(_|$)|_PWD$",
    re.IGNORECASE,
)
# Set when Plait is started by a git hook or alias. They would point a worktree's commands at the user's checkout.
_REPOSITORY_NAME = re.compile(
    r"GIT_(DIR|WORK_TREE|IMPLICIT_WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES"
    r"|NAMESPACE|PREFIX|GRAFT_FILE|SHALLOW_FILE|QUARANTINE_PATH|CONFIG(_PARAMETERS|_COUNT|_KEY_\d+|_VALUE_\d+)?)"
)
_NON_INTERACTIVE = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PIP_NO_INPUT": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONDONTWRITEBYTECODE": "1",
}


class HeadAndTail:
    """The first and the last bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._head_limit, self._tail_limit = limit // 2, limit - limit // 2
        self._head, self._tail = bytearray(), bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        excess = max(0, len(self._tail) - self._tail_limit)
        del self._tail[:excess]
        self._cut += excess

    def text(self) -> str:
        note = f"\n[... {self._cut} bytes cut ...]\n" if self._cut else ""
        return (self._head + note.encode() + self._tail).decode(errors="replace")


def environment(base: Mapping[str, str], *, secrets: Collection[str], passed: Collection[str]) -> dict[str, str]:
    """`base` without credentials, and set up so that nothing prompts. The variables in `passed` stay as they are."""

    def is_withheld(name: str, value: str) -> bool:
        leaks = any(key in value if len(key) >= SHORTEST_KEY else key == value for key in secrets if key)
        return leaks or bool(_CREDENTIAL_NAME.search(name) or _REPOSITORY_NAME.fullmatch(name))

    kept = {name: value for name, value in base.items() if not is_withheld(name, value)}
    return kept | _NON_INTERACTIVE | {name: base[name] for name in passed if name in base}


async def run(
    command: str,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    confinement: Confinement | None,
    max_output: int = 30000,
    *,
    locks: Path,
    limits: CommandLimits = UNLIMITED,
) -> Exited:
    """Run `command` to its end. When this returns or is cancelled, every process that it started is gone.

    A package manager first waits for its folder's lock, and `timeout` starts after that. The exit code is 128 + N if
    signal N ended the command, and never 0 after a timeout.
    """
    async with lock_folders(package_manager_folders(command, str(cwd)), locks):
        return await execute(command, cwd, env, timeout, confinement, HeadAndTail(max_output), limits)


async def execute(
    command: str,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float | None,
    confinement: Confinement | None,
    output: HeadAndTail,
    limits: CommandLimits = UNLIMITED,
) -> Exited:
    """Like `run`, but the caller takes the package manager's folder lock."""
    try:
        with ExitStack() as held:
            if len(os.fsencode(command)) > _MAX_ARGUMENT and "\0" not in command:
                command, confinement = held.enter_context(_in_a_file(command, confinement))
            argv = [shutil.which("bash") or "/bin/sh", "-c", "--", command]
            launch = held.enter_context(launched(argv, cwd, env, confinement))
            return await _supervise(launch, limits, cwd, timeout, output)
    except (OSError, ValueError) as error:  # a missing folder, or a NUL byte
        return cannot_start(str(error))


@contextmanager
def _in_a_file(command: str, confinement: Confinement | None) -> Iterator[tuple[str, Confinement | None]]:
    """A short command that runs `command` from a file, and a confinement in which that file can be read."""
    if scratch := confinement and confinement.policy.scratch:
        scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="plait-", dir=scratch) as folder:
        (script := Path(folder, "command").resolve()).write_bytes(os.fsencode(command))
        if confinement:
            readable = (*confinement.policy.readable, script.parent)
            confinement = confinement._replace(policy=replace(confinement.policy, readable=readable))
        yield f". {shlex.quote(str(script))}", confinement


def launched(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], confinement: Confinement | None
) -> AbstractContextManager[Launch]:
    env = {**env, "PWD": str(cwd.absolute())}
    if confinement is None:
        return nullcontext(Launch([*argv], env))
    return confinement.sandbox.confine(argv, env, confinement.policy)


def cannot_start(why: str) -> Exited:
    return Exited(_CANNOT_START, f"cannot start the command: {why}")


async def _supervise(
    launch: Launch, limits: CommandLimits, cwd: Path, timeout: float | None, output: HeadAndTail
) -> Exited:
    # asyncio's own subprocesses need a child watcher, which belongs to the host. The lifeline does that job here.
    lifeline, far_end = socket.socketpair()
    with lifeline, far_end:
        reaper = subprocess.Popen(
            [*REAPER, *map(str, limits), *launch.argv],
            cwd=cwd,
            env=launch.env,
            pass_fds=launch.descriptors,
            stdin=far_end.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        far_end.close()
        with reaper:
            assert reaper.stdout
            timed_out = await _follow(lifeline, reaper.stdout.fileno(), timeout, output)
            reported = lifeline.recv(1)
    exit_code = reported[0] if reported else 128 + signal.SIGKILL
    return Exited(exit_code or (128 + signal.SIGTERM if timed_out else 0), output.text(), timed_out)


async def _follow(lifeline: socket.socket, pipe: int, timeout: float | None, output: HeadAndTail) -> bool:
    """Collect output until the reaper is done, and say whether time ran out first."""
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def read() -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(pipe, _PIPE_BYTES):
                output.add(chunk)
            else:
                loop.remove_reader(pipe)

    os.set_blocking(pipe, False)
    loop.add_reader(pipe, read)
    loop.add_reader(lifeline, done.set)
    try:
        async with asyncio.timeout(timeout):
            await done.wait()
        return False
    except TimeoutError:
        return True
    finally:
        with suppress(OSError):  # macOS objects if the reaper has already gone
            lifeline.shutdown(socket.SHUT_WR)
        try:
            await done.wait()
            read()
        finally:
            loop.remove_reader(lifeline)
            loop.remove_reader(pipe)
