"""The sandbox's back ends, and a made-up user whose commands run in one."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from plait.adapters.commands.local import LocalCommandRunner
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol.settings import Settings

BUBBLEWRAP, SRT = (backends.chosen(Settings(sandbox_backend=name)) for name in ("bubblewrap", "srt"))
needs_sandbox = pytest.mark.skipif(bool(BUBBLEWRAP.problem()), reason="needs a bubblewrap that works")
needs_srt = pytest.mark.needs("srt", "bwrap", "socat", "rg")
EACH = [pytest.param(BUBBLEWRAP, marks=needs_sandbox, id="bubblewrap"), pytest.param(SRT, marks=needs_srt, id="srt")]
A = Address.subtask("a")


class Machine:
    """A home with a project in it, and a worktree of that project. Change them before the first command."""

    def __init__(self, root: Path, sandbox, monkeypatch, runner: asyncio.Runner):
        self.root, self.sandbox, self.setenv, self._runner = root, sandbox, monkeypatch.setenv, runner
        self.home, self.state = root / "a home", root / "state"
        self.project = self.home / "code" / "my 项目"
        own = (Path(sys.executable).parent, *(Path(shutil.which(name) or "/").parent for name in ("node", "srt")))
        for name in os.environ.keys() - {"LANG"}:
            monkeypatch.delenv(name)
        self.setenv("PATH", os.pathsep.join([*map(str, own), os.defpath]))
        self.setenv("HOME", str(self.home))
        self.setenv("GIT_CONFIG_NOSYSTEM", "1")
        self.put(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
        self.put(self.project / "README.md", "# Sample\n")
        self.outside("git init -qb main && git add -A && git commit -qm First")
        self.settings, self.commands = {}, None

    def put(self, path, content, *, program=False) -> Path:
        (path := self.home / path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{content}\n" if program else content)
        path.chmod(0o755 if program else 0o644)
        return path

    def commit(self, files):
        for name, content in files.items():
            self.put(self.project / name, content)
        self.outside("git add -A && git commit -qm More")

    def on_path(self, folder):
        self.setenv("PATH", str(self.home / folder), prepend=os.pathsep)

    def outside(self, command, cwd=None) -> str:
        return subprocess.check_output(command, shell=True, cwd=cwd or self.project, text=True)

    def new_plan(self, *, in_place=False, trusted=False):
        self.close()
        project = Project.find(self.project, self.state)
        state, head = project.prepare_state(), project.repository and project.repository.resolve("HEAD")
        pool = None if in_place or not head else WorktreePool(project.repository, state)
        settings = Settings(**self.settings)
        workspace = Workspace(project, pool, "p", settings, self.sandbox, (), trusted=head if trusted else None)
        self.commands = LocalCommandRunner(workspace)
        self.folder = self.wait(self.commands.open(A, head, usable=True))
        self.cwd = self.folder.path

    def wait(self, work):
        return self._runner.run(work)

    def run(self, command, seconds=60, **options) -> fx.Exited:
        """As an agent's, or with `by_user` as a `run` subtask."""
        if self.commands is None:
            self.new_plan()
        return self.wait(self.commands.run_command(fx.RunCommand(A, "call", command, 30_000, seconds, **options)))

    def check(self, command) -> fx.Exited:
        if self.commands is None:
            self.new_plan()
        return self.wait(self.commands.run_for_user(self.folder, command, 60))

    def inside(self, command, **options) -> str:
        exited = self.run(command, **options)
        assert exited.code == 0, exited.output
        return exited.output

    def close(self):
        if self.commands:
            self.wait(self.commands.release(A))
            self.wait(self.commands.close())
