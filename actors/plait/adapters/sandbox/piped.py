"""A program that Plait talks to on standard input and output. No process that it starts outlives it, or Plait."""

import asyncio
import os
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from plait.adapters.sandbox.limits import UNLIMITED, CommandLimits
from plait.adapters.sandbox.policy import Confinement
from plait.adapters.sandbox.process import REAPER, launched

MAX_ERROR_OUTPUT = 2000  # bytes, of its end


def find_program(command: Sequence[str], env: Mapping[str, str], root: Path) -> list[str] | None:
    """`command` with its program as an absolute path, or None if the program is not found.

    A bare name is looked up on the PATH, which `env` may give. A relative path starts at the project's `root`.
    """
    program, *arguments = command
    expanded = os.path.expanduser(program)  # noqa: PTH111 - pathlib raises for an unknown user
    path = shutil.which(root / expanded if "/" in expanded else expanded, path=env.get("PATH"))
    return [str(Path(path).absolute()), *arguments] if path else None


def reaped(argv: Sequence[str], limits: CommandLimits = UNLIMITED) -> list[str]:
    """The command line that runs `argv` under the reaper. `argv[0]` must be a path."""
    return [*REAPER, "--piped", *map(str, limits), *argv]


class PipedProcess:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path,
        env: Mapping[str, str],
        limits: CommandLimits,
        confinement: Confinement | None,
    ) -> None:
        # asyncio's own subprocesses need a child watcher, which belongs to the host.
        (self._input, stdin), (self._output, stdout), (self._errors, stderr) = (socket.socketpair() for _ in range(3))
        with stdin, stdout, stderr, ExitStack() as held:
            launch = held.enter_context(launched(argv, cwd, env, confinement))
            self._reaper = subprocess.Popen(
                reaped(launch.argv, limits),
                cwd=cwd,
                env=launch.env,
                pass_fds=launch.descriptors,
                stdin=stdin.fileno(),
                stdout=stdout.fileno(),
                stderr=stderr.fileno(),
                start_new_session=True,
            )
            self.held = held.pop_all()  # closed by `end`
        self.pid = self._reaper.pid  # every process of the program descends from it
        self._writers: list[asyncio.StreamWriter] = []
        self._tail = b""
        self._exited = asyncio.create_task(self._keep_error_output())

    async def connect(self) -> Self:
        _, self.writer = await self._streams(self._input)
        self.reader, _ = await self._streams(self._output)
        return self

    @property
    def has_ended(self) -> bool:
        return self._exited.done()

    @property
    def error_output(self) -> str:
        return self._tail.decode(errors="replace").strip()

    async def end(self, grace: float = 0.0) -> int:
        """Gives the program `grace` seconds to exit. Returns its exit code, once every process is gone."""
        try:
            await asyncio.wait([self._exited], timeout=grace)
        finally:
            self._reaper.terminate()
        code = await asyncio.to_thread(self._reaper.wait)
        self.held.close()
        await asyncio.wait([self._exited], timeout=1)  # a process that cannot be killed may hold its error output
        self._exited.cancel()
        for writer in self._writers:
            writer.transport.abort()
        return code

    async def _streams(self, end: socket.socket) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_unix_connection(sock=end)
        self._writers.append(writer)
        return reader, writer

    async def _keep_error_output(self) -> None:
        reader, _ = await self._streams(self._errors)
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                self._tail = (self._tail + chunk)[-MAX_ERROR_OUTPUT:]
