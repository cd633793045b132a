"""One case of `bench.agents`: a new home, project and scripted model, and the `plait` commands that run in them."""

import json
import os
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from bench.agent_dialects import DIALECTS, KEY
from bench.agent_model import WORKTREE, AgentModel
from plait.adapters.sandbox.bubblewrap import Bubblewrap
from support.launching import PLAIT
from support.model_server import use
from support.sample import Sample, agent

PATIENCE = 240  # seconds


class Miss(Exception):
    """A case has failed. The message says what happened instead."""


def expect(condition, otherwise):
    if not condition:
        raise Miss(otherwise)


def gist(printed):
    return " ".join(printed.partition("\nPlan ")[0].split())[-700:]


def processes():
    """The command line of each live process, by id. The namespace holds only the benchmark's."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found[int(folder.name)] = (folder / "cmdline").read_text().replace("\0", " ").strip()
    return {id: command for id, command in found.items() if command}


def until(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return met


class Trial(ExitStack):
    def __init__(self, name, folder):
        super().__init__()
        self.name, self.dialect, self.folder, self.home = name, DIALECTS[name], folder, folder / "home"
        self.model = self.enter_context(AgentModel(self.dialect.is_main, KEY))
        self.callback(lambda: (folder / "requests.jsonl").write_text("\n".join(self.model.requests)))
        (self.home / ".config/plait").mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        self.add_to_home(self.dialect.home)
        self.callback(os.environ.pop, self.dialect.key, None)
        os.environ.update({"HOME": str(self.home), self.dialect.key: KEY})
        self.project = Sample(folder / "project", self)
        self.project.commit({"README.md": "A project\n"})
        self.configure()
        self._before = set(processes())

    def add_to_home(self, files):
        for name, content in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def configure(self, settings="", endpoint=None):
        env = (endpoint or self.dialect.endpoint)(self.model.url)
        self.add_to_home({name[2:]: env.pop(name) for name in list(env) if name.startswith("~/")})
        lines = [settings, f"[agents.{self.name}.env]", *(f"{key} = {json.dumps(value)}" for key, value in env.items())]
        (self.home / ".config/plait/config.toml").write_text("\n".join(lines))

    def script(self, *turns):
        """Sets the model's next turns. After them, the model gives its answer."""
        self.model.turns.clear()
        self.model.turns.extend(turns)

    def write(self, name, text="text"):
        return self.dialect.write(f"{WORKTREE}/{name}", text)

    def shell(self, command):
        """The call for a command that writes. An agent with no sandbox of its own refuses a request to leave one."""
        (call,) = self.dialect.run(command).calls
        return use(call.tool, **call.arguments, **self.dialect.writing if Bubblewrap().nests() else {})

    def arguments(self, *flags, request=None, subtasks=(), sandbox="require", **fields):
        work = [request] if request else ["--plan", self.project.plan_file(*subtasks or [agent("A", **fields)])]
        return "run", *work, "--agent", self.name, "--sandbox", sandbox, *flags

    def start(self, *args):
        log = self.enter_context((self.folder / "plait.log").open("a"))
        return self.project.start(*args, stdout=log, stderr=log)

    def plait(self, *args, status=0):
        """Runs `plait`, and returns all that it printed."""
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run([*PLAIT, *args], cwd=self.project.root, timeout=PATIENCE, **options)
        with (self.folder / "plait.log").open("a") as log:
            log.write(done.stdout)
        expect(status in (None, done.returncode), f"`{args[0]}` exits {done.returncode}: {gist(done.stdout)}")
        expect("Traceback" not in done.stdout, f"`{args[0]}` prints a traceback")
        return done.stdout

    def events(self, kind):
        events = map(json.loads, self.project.plait("events", "--json").stdout.splitlines())
        return [event for event in events if event["type"] == kind]

    def expect_files(self, *names):
        """The plan branch must have gained these files, and none of the agent's own."""
        files = set(self.project.files(self.project.status()["plan"]["branch"])) - {"README.md"}
        expect(files == set(names), f"the plan branch gains {sorted(files)}")

    def expect_no_process(self):
        def left():
            return [command for id, command in processes().items() if id not in self._before]

        expect(until(lambda: not left(), 5), f"processes are left: {left()}")
