"""A scratch project, and the two ways to run Plait in it: as a process and embedded."""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import msgspec

from plait import Plan, SubtaskSpec, System
from support.launching import PLAIT, fresh


def agent(id, *deps, **fields):
    return SubtaskSpec(id, **{"intent": f"Work on {id}", **fields}, deps=deps)


def command(id, run, *deps):
    return SubtaskSpec(id, run=run, deps=deps)


def plan(*subtasks, **fields):
    return Plan(subtasks=subtasks, **fields)


def wait_for(system, plan_id, kind, **fields):
    """Blocks until the plan has an event of this type with these fields, and returns it."""
    with system.events(plan_id) as events:
        while event := events.get(60):
            if event.type == kind and all(getattr(event, name) == value for name, value in fields.items()):
                return event
    raise TimeoutError(f"no {kind} with {fields}")


class Sample:
    def __init__(self, root: Path, cleanup: ExitStack, launch=fresh):
        self.root, self._cleanup, self.launch = root, cleanup, launch
        root.mkdir(exist_ok=True)

    def git(self, *args, cwd=None):
        done = subprocess.run(["git", *args], cwd=cwd or self.root, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return os.fsdecode(done.stdout).strip()

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files=None, message="Change files"):
        if not (self.root / ".git").exists():
            self.git("init", "--quiet", "--initial-branch=main")
        self.write(files or {})
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def files(self, revision):
        """The text of every file in a commit."""
        rows = (row.split("\t", 1) for row in self.git("ls-tree", "-rz", revision).split("\0") if " blob " in row)
        read = ["git", "cat-file", "blob"]
        return {
            name: subprocess.check_output([*read, info.split()[2]], cwd=self.root).decode(errors="replace")
            for info, name in rows
        }

    def system(self, **options):
        """An embedded system, closed when the test ends."""
        return self._cleanup.enter_context(System(self.root, **options))

    def run(self, *subtasks, **settings):
        """Runs a plan in a system of its own, and returns the report at its end or its pause."""
        with System(self.root) as system:
            return system.wait(system.submit(plan(*subtasks), settings=settings), timeout=120)

    def plan_file(self, *subtasks):
        file = self.root.parent / "plan.json"
        file.write_bytes(msgspec.json.encode(plan(*subtasks)))
        return str(file)

    def plait(self, *args, status=0):
        done = self.launch(args, self.root)
        assert done.returncode == status, f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
        assert "Traceback" not in done.stderr
        return done

    def start(self, *args, **options):
        """A `plait` process with its output on a pipe, killed when the test ends."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True, **options}
        process = self._cleanup.enter_context(subprocess.Popen([*PLAIT, *args], cwd=self.root, **options))
        self._cleanup.callback(process.kill)
        return process

    def status(self):
        return json.loads(self.plait("status", "--json").stdout)
