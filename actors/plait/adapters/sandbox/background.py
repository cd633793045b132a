"""The commands that one holder keeps running, such as servers, and how its other commands reach them."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from plait.adapters.blocking import run_to_completion
from plait.adapters.network.route import Route
from plait.adapters.sandbox import process
from plait.adapters.sandbox.folder_locks import lock_folders
from plait.adapters.sandbox.limits import CommandLimits
from plait.adapters.sandbox.loopback import Loopback
from plait.adapters.sandbox.policy import Confinement, Sandbox
from plait.adapters.sandbox.process import ProcessResult
from plait.core.permissions.shell_words import package_manager_folders

MAX_COMMANDS = 4
MAX_LOG_BYTES = 1 << 20


class _Log:
    """Keeps a command's latest output in a file, beside the head and tail that its agent is answered with."""

    def __init__(self, path: Path, max_output: int) -> None:
        self._answer, self._path = process.HeadAndTail(max_output), path
        path.write_bytes(b"")

    def add(self, chunk: bytes) -> None:
        self._answer.add(chunk)
        with suppress(OSError), self._path.open("a+b") as file:  # a full disk is no reason to stop a server
            file.write(chunk)
            if (size := file.tell()) > MAX_LOG_BYTES:
                file.seek(size - MAX_LOG_BYTES // 2)
                latest = file.read()
                file.truncate(0)
                file.write(b"[... earlier output cut ...]\n" + latest)

    def text(self) -> str:
        return self._answer.text()


class _Job(NamedTuple):
    task: asyncio.Task[ProcessResult]
    log: Path


class Background:
    """Once a holder has a `Background`, all of its commands share one private network, and the `route` out of it."""

    def __init__(self, logs: Path, locks: Path, limits: CommandLimits, route: Route | None) -> None:
        self.route = route
        self._logs, self._locks, self._limits = logs, locks, limits
        self._jobs: dict[str, _Job] = {}  # by command, also those that have ended by themselves
        self._loopback: Loopback | None = None

    async def start(
        self,
        command: str,
        cwd: Path,
        env: Mapping[str, str],
        wait: float,
        confinement: Confinement | None,
        max_output: int,
    ) -> tuple[ProcessResult, Path | None]:
        """The command's result. If it still runs after `wait` seconds, its output so far and the path of its log.

        An earlier run of the same command is ended first. An empty command only ends all the others.
        """
        if not (command := command.strip()):
            running = self._running()
            await self._end(list(self._jobs))
            return ProcessResult(0, "\n".join(f"Stopped: {name}" for name in running), timed_out=False), None
        await self._end([command])
        if len(running := self._running()) >= MAX_COMMANDS:
            why = f"{MAX_COMMANDS} already run in the background. An empty background command stops them all:"
            return process.cannot_start("\n".join([why, *running])), None

        self._logs.mkdir(parents=True, exist_ok=True)
        note = await run_to_completion(self._make_loopback, confinement.sandbox) if confinement and self.route else ""
        confinement = self.beside(confinement)

        path = self._logs / f"{sha256(command.encode()).hexdigest()[:8]}.log"
        # A server never ends, so a package manager holds its folder's lock only for the wait.
        async with lock_folders(package_manager_folders(command, str(cwd)), self._locks):
            log = _Log(path, max_output)
            task = asyncio.create_task(_run(command, cwd, env, confinement, log, self._limits))
            self._jobs[command] = _Job(task, path)
            try:
                await asyncio.wait([task], timeout=wait)
            except asyncio.CancelledError:
                await self._end([command])
                raise
        if not task.done():
            return ProcessResult(0, "\n".join(filter(None, [log.text(), note])), timed_out=False), path
        await self._end([command])
        return task.result(), None

    @property
    def is_running(self) -> bool:
        return bool(self._running())

    def beside(self, confinement: Confinement | None) -> Confinement | None:
        """`confinement`, changed so that its command can reach these commands and read their logs."""
        if confinement is None:
            return None
        sandbox, policy = confinement
        return Confinement(sandbox, replace(policy, readable=(*policy.readable, self._logs), loopback=self._loopback))

    async def close(self) -> None:
        """When this returns, every process is gone."""
        await self._end(list(self._jobs))
        if self.route:
            self.route.close()
        if self._loopback:
            self._loopback.close()
            self._loopback = None

    def _running(self) -> dict[str, _Job]:
        return {command: job for command, job in self._jobs.items() if not job.task.done()}

    def _make_loopback(self, sandbox: Sandbox) -> str:
        """Returns a note for the agent if no shared loopback can be made."""
        try:
            self._loopback = self._loopback or sandbox.loopback()
        except OSError as error:
            return f"[Later commands cannot connect to it ({error}). Start a server and its client in one command.]"
        return ""

    async def _end(self, commands: Collection[str]) -> None:
        jobs = {command: self._jobs[command] for command in commands if command in self._jobs}
        for job in jobs.values():
            job.task.cancel()
        await asyncio.gather(*(job.task for job in jobs.values()), return_exceptions=True)
        for command, job in jobs.items():
            self._jobs.pop(command, None)
            with suppress(OSError):
                job.log.unlink()


async def _run(
    command: str, cwd: Path, env: Mapping[str, str], confinement: Confinement | None, log: _Log, limits: CommandLimits
) -> ProcessResult:
    # With a trailing `&` the shell would exit at once, and so end the server.
    done = await process.execute(f"trap wait EXIT; {command}", cwd, env, None, confinement, log, limits)
    log.add(f"\n[exit status {done.exit_code}]\n".encode())
    return done
