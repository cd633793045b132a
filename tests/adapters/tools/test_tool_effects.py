"""An agent's tools as a core asks for them: folders' instructions, and commands that stay in the background."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from plait.adapters.files import search
from plait.adapters.project import Project, default_home
from plait.adapters.sandbox import background
from plait.adapters.tools.sources import FileTools
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.core.addresses import Address
from plait.system.clusters import Clusters
from plait.system.executor import RealEffects
from plait.system.runners import runners_of
from plait_protocol.settings import Settings
from support.sandboxes import BUBBLEWRAP, needs_sandbox

KEY = "sk-only-for-these-tests"
A = Address.subtask("a")
SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
text = open("greeting", "rb").read()
print("listening", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(text)
"""
CLIENT = """
import socket, sys
print(socket.create_connection(("127.0.0.1", int(sys.argv[-1].rpartition(":")[2]))).recv(99).decode(), end="")
"""

both_ways = pytest.mark.parametrize("holders", [False, pytest.param(True, marks=needs_sandbox)], indirect=True)
confined = pytest.mark.parametrize("holders", [pytest.param(True, marks=needs_sandbox)], indirect=True)


class Holders:
    """One plan's real effects, with a worktree for the holder `a`."""

    def __init__(self, root, runner, is_confined):
        project = Project.find(root, default_home())
        pool = WorktreePool(project.repository, project.prepare_state())
        workspace = Workspace(
            project, pool, "p", Settings(setup="", check=""), BUBBLEWRAP if is_confined else None, [KEY]
        )
        runners = runners_of(workspace, Clusters())
        plan = SimpleNamespace(id="p", conversation_id="c")
        self.effects = RealEffects(plan, runners, None, [FileTools(runners.local.sandbox_prefix)], print)
        self.runner, self.base = runner, project.repository.git.line("rev-parse", "HEAD")
        self.seconds = f"300.{uuid.uuid4().int % 10**9}"  # a sleep that can be told from every other process
        self.path = self.open("a")

    def do(self, effect):
        result = self.runner.run(self.effects.execute(effect))
        assert not isinstance(result, fx.Failed), result
        return result

    def open(self, holder):
        return Path(self.do(fx.OpenWorktree(Address.subtask(holder), self.base, usable=False)).path)

    def use(self, tool, **arguments):
        return self.do(fx.UseTool(A, "call", tool, json.dumps(arguments), 2000, 60))

    def run(self, command, holder="a", **options):
        return self.do(fx.RunCommand(Address.subtask(holder), "call", command, 2000, 60, **options))

    def start(self, command, holder="a", wait=0, until="", **options):
        started = self.do(
            fx.RunCommand(Address.subtask(holder), "call", command, 2000, wait, background=True, **options)
        )
        if until:
            assert self.run(f"until grep -q '{until}' '{started.log}'; do sleep 0.01; done", holder).code == 0
        return started

    def start_sleepers(self):
        detached = f"trap '' TERM; echo ready; exec sleep {self.seconds}"
        return self.start(f'(setsid sh -c "{detached}" &); sleep {self.seconds} &', until="ready")

    def sleepers(self):
        return [found for found in psutil.process_iter(["cmdline"]) if self.seconds in (found.info["cmdline"] or ())]


@pytest.fixture
def holders(request, repo, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    repo.commit({"server.py": SERVER, "client.py": CLIENT, "greeting": "hello", ".gitignore": "vendor/\n"})
    with asyncio.Runner() as runner:
        yield (holders := Holders(repo.root, runner, getattr(request, "param", False)))
        runner.run(holders.effects.close())


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_call_brings_the_instructions_of_the_folders_that_it_touches(holders):
    for path, text in {
        "AGENTS.md": "Root.",
        "web/AGENTS.md": f"Web {KEY}.",
        "web/CLAUDE.md": "Second.",
        "web/src/ui/CLAUDE.md": "UI.",
        "web/src/ui/a.js": "a",
        "vendor/x/AGENTS.md": "Theirs.",
    }.items():
        holders.use("write_file", path=path, content=text)
    web, ui = ("web/AGENTS.md", "Web [the API key]."), ("web/src/ui/CLAUDE.md", "UI.")
    assert holders.use("read_file", path="web/src/ui/a.js").guides == (web, ui)
    assert holders.use("list_directory", path="web").guides == (web,)
    assert holders.use("write_file", path="web/new/b.js", content="").guides == (web,)
    for path in (".", "vendor/x", "..", "a\0b", "x" * 5000):
        assert holders.use("search", pattern="a", path=path).guides == ()
    assert holders.run("cd web/src && echo --file=ui/a.js::test").guides == (web, ui)
    assert holders.run(f"echo web/missing / .. {'x' * 5000}").guides == ()
    assert holders.run("ls web", by_user=True).guides == ()


@both_ways
def test_a_background_command_that_ends_in_time_is_answered_as_any_other(holders):
    assert holders.start(f"echo {KEY}; exit 3", wait=60) == fx.Exited(3, "[the API key]\n")


@both_ways
def test_later_commands_reach_a_server_until_it_is_replaced_or_stopped(holders, port):
    serve, ask = f"python server.py {port}", f"python client.py {port}"
    started = holders.start(serve, until="listening")
    assert (started.code, started.timed_out, holders.run(ask).output) == (0, False, "hello")
    assert holders.run("git status --short").output == ""
    holders.use("write_file", path="greeting", content="changed")
    holders.start(serve, until="listening")
    assert holders.run(ask).output == "changed"
    assert serve in holders.start("").output
    assert "refused" in holders.run(ask).output


@confined
def test_each_holder_has_a_network_of_its_own_and_not_the_real_one(holders):
    with socket.create_server(("127.0.0.1", 0)) as real:
        port = real.getsockname()[1]
        (holders.open("b") / "greeting").write_text("from b")
        holders.start(f"python server.py {port}", until="listening")
        assert "refused" in holders.run(f"python client.py {port}", "b").output
        holders.start(f"python server.py {port}", "b", until="listening")
        assert [holders.run(f"python client.py {port}", holder).output for holder in "ab"] == ["hello", "from b"]
    assert holders.run("grep -c : /proc/net/dev; grep CapEff /proc/self/status").output == f"1\nCapEff:\t{0:016}\n"
    assert holders.run("ls /proc/self/fd").output.split() == ["0", "1", "2", "3"]


@confined
def test_without_nsenter_a_background_command_runs_and_says_that_it_is_out_of_reach(holders, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **more: None if name == "nsenter" else which(name, **more))
    assert "nsenter" in holders.start("echo ready; sleep 300", until="ready").output


@confined
def test_a_later_command_shares_tmp_and_leaves_a_running_gits_lock_alone(holders):
    lock = '"$(git rev-parse --git-path index.lock)"'
    started = holders.start(f"touch /tmp/note {lock}; echo ready; sleep 300", until="ready")
    assert holders.run(f"test -e /tmp/note -a -e {lock} -a ! -w '{started.log}'").code == 0
    holders.start("")
    assert holders.run("git commit --allow-empty -m Again").code == 0


@both_ways
def test_the_log_keeps_the_latest_output_and_how_the_command_ended(holders):
    started = holders.start("until [ -e go ]; do sleep 0.01; done; seq 900000; exit 4")
    holders.run(f"touch go; until grep -q 'exit status' '{started.log}'; do sleep 0.01; done")
    log = Path(started.log).read_text()
    assert len(log) <= background.MAX_LOG_BYTES and log.endswith("\n900000\n\n[exit status 4]\n")


def test_a_package_manager_in_the_background_holds_up_no_later_one(holders):
    holders.use("write_file", path="npm", content='#!/bin/sh\n[ "$1" = test ] || sleep 300\n')
    (holders.path / "npm").chmod(0o755)
    assert holders.start("./npm run dev").log
    assert holders.run("./npm test").code == 0


def test_a_holder_has_only_so_many_background_commands(holders):
    assert all(holders.start(f"sleep {300 + n}").log for n in range(background.MAX_COMMANDS))
    refused = holders.start("sleep 400")
    assert refused.code and not refused.log and "sleep 300" in refused.output
    assert holders.start("sleep 300").log


@both_ways
@pytest.mark.parametrize("ending", ["commit", "open", "release", "close"])
def test_background_commands_end_with_the_holders_work_and_leave_nothing(holders, ending):
    log = holders.start_sleepers().log
    assert holders.sleepers()
    if ending == "close":
        holders.runner.run(holders.effects.close())
    elif ending == "open":
        holders.open("a")
    else:
        holders.do(fx.CommitWorktree(A, holders.base, "Work") if ending == "commit" else fx.ReleaseWorktree(A))
    assert not holders.sleepers() and not Path(log).exists()
    assert not any(str(link.readlink()).startswith("net:") for link in Path("/proc/self/fd").glob("*") if link.exists())


def test_cancelling_the_wait_ends_the_command(holders):
    async def scenario():
        effect = fx.RunCommand(A, "call", f"sleep {holders.seconds}", 2000, 60, background=True)
        task = asyncio.create_task(holders.effects.execute(effect))
        while not holders.sleepers():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    holders.runner.run(scenario())
    assert not holders.sleepers()


@both_ways
def test_killing_the_host_ends_background_commands(holders, repo, request):
    program = f"""
import asyncio, pathlib, runpy, sys
sys.path[:] = {sys.path!r}
holders = runpy.run_path({__file__!r})["Holders"](pathlib.Path.cwd(), asyncio.Runner(), {request.node.callspec.id})
holders.seconds = {holders.seconds!r}
print(holders.start_sleepers().log, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=repo.root, **pipes) as host:
        assert host.stdout.readline() and holders.sleepers()
        host.kill()
    while holders.sleepers():
        time.sleep(0.01)


@confined
def test_a_search_beside_a_background_command_sees_nothing_that_the_sandbox_hides(holders, monkeypatch):
    hidden = default_home() / "hidden"
    hidden.mkdir()
    (hidden / "note").write_text("hello from outside")
    holders.start("sleep 300")
    assert holders.use("search", pattern="^hello$").text == "greeting:1:hello"
    assert "greeting" in holders.use("find_files", pattern="greet*").text
    # The instant of a swap cannot be hit at will, so git is handed the link to read through.
    (holders.path / "swapped").symlink_to(hidden)
    monkeypatch.setattr(search, "_GREP", ("sh", "-c", "cat swapped/note >&2; exit 2"))
    assert "No such file" in holders.use("search", pattern="hello").text
