"""The commands that one holder keeps running, such as servers, and how its other commands reach them."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from plait.adapters.blocking import run_to_completion
from plait.adapters.network.route import Route
from plait.adapters.sandbox import process
from plait.adapters.sandbox.folder_locks import lock_folders
from plait.adapters.sandbox.limits import CommandLimits
from plait.adapters.sandbox.loopback import Loopback
from plait.adapters.sandbox.policy import Confinement, Sandbox
from plait.core.effects import Exited
from plait.core.permissions.shell_words import package_manager_folders

MAX_COMMANDS = 4
MAX_LOG_BYTES = 1 << 20


class _Log(process.HeadAndTail):
    """Keeps a command's latest output in a file, beside the head and tail that its agent is answered with."""

    def __init__(self, path: Path, max_output: int) -> None:
        super().__init__(max_output)
        self._path = path
        path.write_bytes(b"")

    def add(self, chunk: bytes) -> None:
        super().add(chunk)
        with suppress(OSError), self._path.open("a+b") as file:  # a full disk is no reason to stop a server
            file.write(chunk)
            if (size := file.tell()) > MAX_LOG_BYTES:
                file.seek(size - MAX_LOG_BYTES // 2)
                latest = file.read()
                file.truncate(0)
                file.write(b"[... earlier output cut ...]\n" + latest)


class Background:
    """Once a holder has a `Background`, all of its commands share one private network, and the `route` out of it."""

    def __init__(self, logs: Path, locks: Path, limits: CommandLimits, route: Route | None) -> None:
        self.route = route
        self._logs, self._locks, self._limits = logs, locks, limits
        self._jobs: dict[str, asyncio.Task[Exited]] = {}  # by command, also those that have ended by themselves
        self._loopback: Loopback | None = None

    async def start(
        self,
        command: str,
        cwd: Path,
        env: Mapping[str, str],
        wait: float,
        confinement: Confinement | None,
        max_output: int,
    ) -> Exited:
        """The command's result. If it still runs after `wait` seconds, its output so far and the path of its `log`.

        An earlier run of the same command is ended first. An empty command only ends all the others.
        """
        if not (command := command.strip()):
            running = self._running()
            await self._end(list(self._jobs))
            return Exited(0, "\n".join(f"Stopped: {name}" for name in running))
        await self._end([command])
        if len(running := self._running()) >= MAX_COMMANDS:
            why = f"{MAX_COMMANDS} already run in the background. An empty background command stops them all:"
            return process.cannot_start("\n".join([why, *running]))

        self._logs.mkdir(parents=True, exist_ok=True)
        note = await run_to_completion(self._make_loopback, confinement.sandbox) if confinement and self.route else ""
        confinement = self.beside(confinement)

        path = self._log_file(command)
        # A server never ends, so a package manager holds its folder's lock only for the wait.
        async with lock_folders(package_manager_folders(command, str(cwd)), self._locks):
            log = _Log(path, max_output)
            task = self._jobs[command] = asyncio.create_task(_run(command, cwd, env, confinement, log, self._limits))
            try:
                await asyncio.wait([task], timeout=wait)
            except asyncio.CancelledError:
                await self._end([command])
                raise
        if not task.done():
            return Exited(0, "\n".join(filter(None, [log.text(), note])), log=str(path))
        await self._end([command])
        return task.result()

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

    def _running(self) -> list[str]:
        return [command for command, task in self._jobs.items() if not task.done()]

    def _log_file(self, command: str) -> Path:
        return self._logs / f"{sha256(command.encode()).hexdigest()[:8]}.log"

    def _make_loopback(self, sandbox: Sandbox) -> str:
        """Returns a note for the agent if no shared loopback can be made."""
        try:
            self._loopback = self._loopback or sandbox.loopback()
        except OSError as error:
            return f"[Later commands cannot connect to it ({error}). Start a server and its client in one command.]"
        return ""

    async def _end(self, commands: Collection[str]) -> None:
        tasks = {command: self._jobs[command] for command in commands if command in self._jobs}
        for task in tasks.values():
            task.cancel()
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for command in tasks:
            self._jobs.pop(command, None)
            with suppress(OSError):
                self._log_file(command).unlink()


async def _run(
    command: str, cwd: Path, env: Mapping[str, str], confinement: Confinement | None, log: _Log, limits: CommandLimits
) -> Exited:
    # With a trailing `&` the shell would exit at once, and so end the server.
    done = await process.execute(f"trap wait EXIT; {command}", cwd, env, None, confinement, log, limits)
    log.add(f"\n[exit status {done.code}]\n".encode())
    return done
