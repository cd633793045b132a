"""A real Dask scheduler and workers on loopback. The workers cannot see the `hidden` folder."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client

_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
# Dask's watch on itself takes a twentieth of a core for each worker, and here they all share one machine.
_QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
}


def until(condition, seconds=60):
    """For what no event tells, such as a process on a worker."""
    deadline, pause = time.monotonic() + seconds, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(pause := min(pause * 1.2, 0.25))  # a condition may ask the scheduler, or list every process
    return value


class Cluster:
    """Each worker has its name in WORKER, and a home of its own in `folder`, which the tests can see too."""

    def __init__(self, folder: Path, hidden: Path, scheme="tcp", **env):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"{scheme}://127.0.0.1:{probe.getsockname()[1]}"
        self.folder, self._hidden, self.workers, self._client = folder, hidden, {}, None
        inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        self._env = {**inherited, **_QUIET, "HOME": str(folder), "DASK_TEMPORARY_DIRECTORY": str(folder), **env}
        self.start_scheduler()

    @property
    def client(self):
        self._client = self._client or Client(self.address, set_as_default=False, timeout=60)
        return self._client

    def start_scheduler(self):
        command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", self.address, *_NO_DASHBOARD]
        self.scheduler = self._start("scheduler", command, {})

    def start_worker(self, name, threads=1, **env):
        jail = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", self._hidden, "--bind", self.folder, self.folder]
        jail += ["--cap-drop", "CAP_DAC_OVERRIDE"]  # so that files' modes hold for root too
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--host", "127.0.0.1"]
        worker += ["--name", name, "--nthreads", str(threads), "--no-nanny", *_NO_DASHBOARD]
        env = {"WORKER": name, "PLAIT_HOME": str(self.folder / name), **env}
        self.workers[name] = self._start(name, [*jail, "--die-with-parent", *worker], env)

    def wait(self):
        """Until the scheduler knows just the workers that run."""
        until(lambda: {w["name"] for w in self.client.scheduler_info(-1)["workers"].values()} == set(self.workers), 150)

    def kill_worker(self, name):
        _kill(self.workers.pop(name))

    def kill_scheduler(self):
        """Its workers end too, as they would by themselves."""
        if self._client:
            self._client.close()
            self._client = None
        _kill(self.scheduler)
        for name in list(self.workers):
            self.kill_worker(name)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_scheduler()

    def _start(self, name, command, env):
        with (self.folder / f"{name}.log").open("ab") as log:
            return subprocess.Popen(command, env=self._env | env, cwd=self.folder, stdout=log, stderr=log)


def _kill(process):
    process.kill()
    process.wait()
