"""Running real commands, with and without the sandbox."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from plait.adapters.sandbox import process, reaper
from plait.adapters.sandbox.folder_locks import lock_folders
from plait.adapters.sandbox.limits import UNLIMITED, CommandLimits
from plait.adapters.sandbox.policy import Confinement, Policy
from plait.adapters.sandbox.process import environment
from plait.core.effects import Exited
from support.sandboxes import EACH


@dataclass
class Shell:
    root: Path
    confinement: Confinement | None
    limits: CommandLimits = UNLIMITED

    def __post_init__(self) -> None:
        self.cwd, self.locks = self.root / "work", self.root / "locks"
        self.env = {"PATH": f"{self.cwd}:{os.defpath}", "HOME": str(self.root / "home")}
        self.cwd.mkdir()
        # A sleep that can be told from every other process.
        self.seconds = f"300.{uuid.uuid4().int % 10**9}"

    def start(self, command: str, timeout: float = 60, max_output: int = 30000) -> Coroutine[None, None, Exited]:
        return process.run(
            command,
            cwd=self.cwd,
            env=self.env,
            timeout=timeout,
            confinement=self.confinement,
            locks=self.locks,
            max_output=max_output,
            limits=self.limits,
        )

    def run(self, command: str, timeout: float = 60, max_output: int = 30000) -> Exited:
        return asyncio.run(self.start(command, timeout, max_output))

    def stubborn_children(self) -> str:
        """A command that leaves two sleeps running: a plain one, and an orphan in its own session, deaf to SIGTERM."""
        detached = f"trap '' TERM; touch detached; exec sleep {self.seconds}"
        wait = "until [ -e detached ]; do sleep 0.01; done"
        return f'sleep {self.seconds} & (setsid sh -c "{detached}" &); {wait}'

    def sleepers(self) -> list[psutil.Process]:
        return [found for found in psutil.process_iter(["cmdline"]) if found.info["cmdline"] == ["sleep", self.seconds]]

    def install(self, name: str, script: str) -> None:
        (self.cwd / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.cwd / name).chmod(0o755)


@pytest.fixture(params=[pytest.param(None, id="unconfined"), *EACH])
def shell(request: pytest.FixtureRequest, tmp_path: Path) -> Iterator[Shell]:
    policy = Policy(
        tmp_path / "work", tmp_path / "scratch", (tmp_path / "work",), (Path(sys.prefix), Path(sys.base_prefix))
    )
    shell = Shell(tmp_path, request.param and Confinement(request.param, policy))
    yield shell
    for survivor in shell.sleepers():
        survivor.kill()


unconfined = pytest.mark.parametrize("shell", [None], indirect=True)  # for what happens before a sandbox starts


async def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


def test_a_command_gives_its_exit_code_and_both_streams_in_order(shell: Shell) -> None:
    finished = shell.run("pwd; echo 错误 >&2; printf '\\377'; exit 3")
    assert finished == Exited(3, f"{shell.cwd}\n错误\n\ufffd", timed_out=False)


def test_a_command_has_no_input_and_no_descriptor_of_ours(shell: Shell) -> None:
    assert shell.run("cat; [ -e /dev/fd/3 ] || [ -e /dev/fd/4 ] || echo none").output == "none\n"


def test_signals_work_as_in_any_shell(shell: Shell) -> None:
    assert shell.run("yes | head -n 1; kill -TERM $$") == Exited(143, "y\n", timed_out=False)


def test_long_output_keeps_its_head_and_tail_and_says_how_much_is_missing(shell: Shell) -> None:
    finished = shell.run("echo first; head -c 5000000 /dev/zero; echo final", max_output=12)
    assert finished.output == "first\n\n[... 5000000 bytes cut ...]\nfinal\n"


@pytest.mark.parametrize("command", ["echo \0", "echo \0" + "x" * 3_000_000], ids=["nul", "long"])
def test_a_command_that_cannot_start_says_so(shell: Shell, command: str) -> None:
    finished = shell.run(command)
    assert finished.code == 126 and "cannot start" in finished.output


def test_detached_children_end_with_the_command(shell: Shell) -> None:
    assert shell.run(shell.stubborn_children()) == Exited(0, "", timed_out=False)
    assert not shell.sleepers()


def test_a_command_that_runs_too_long_is_ended_and_has_failed(shell: Shell) -> None:
    finished = shell.run(f"trap 'exit 0' TERM; {shell.stubborn_children()}; yes", timeout=1)
    assert finished.timed_out and finished.code != 0
    assert not shell.sleepers()


@pytest.mark.parametrize("cancels", [1, 3])
def test_cancelling_ends_every_process_before_it_returns(shell: Shell, cancels: int) -> None:
    async def scenario() -> None:
        task = asyncio.create_task(shell.start(f"{shell.stubborn_children()}; wait"))
        await until(lambda: len(shell.sleepers()) == 2)
        for _ in range(cancels):
            task.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not shell.sleepers()

    asyncio.run(scenario())


def test_killing_the_host_ends_every_process(shell: Shell) -> None:
    program = f"""
import asyncio, pickle
from pathlib import PosixPath
from plait.adapters.sandbox.process import run
asyncio.run(run({shell.stubborn_children() + "; wait"!r}, cwd={shell.cwd!r}, env={shell.env!r}, timeout=300,
                confinement=pickle.loads({pickle.dumps(shell.confinement)!r}), locks={shell.locks!r}))
"""
    with subprocess.Popen([sys.executable, "-c", program]) as host:
        try:
            asyncio.run(until(lambda: len(shell.sleepers()) == 2))
            sessions = {os.getsid(child.pid) for child in psutil.Process(host.pid).children()}
        finally:
            host.kill()
    assert os.getsid(0) not in sessions, "the terminal's Ctrl-C would reach the command"
    asyncio.run(until(lambda: not shell.sleepers()))


@pytest.mark.needs("ps")
def test_without_a_subreaper_as_on_macos_children_in_other_sessions_still_end(tmp_path: Path) -> None:
    shell = Shell(tmp_path, None)
    program = f"""
import sys
sys.platform = "darwin"
exec(open({reaper.__file__!r}).read())
"""
    command = f"(sleep {shell.seconds} &); setsid sleep {shell.seconds} & wait"
    argv = [sys.executable, "-c", program, "inf", "inf", "/bin/sh", "-c", command]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
        asyncio.run(until(lambda: len(shell.sleepers()) == 2))
    assert not shell.sleepers()


def test_memory_is_summed_over_the_whole_tree_and_the_note_outlasts_a_cut(shell: Shell) -> None:
    shell.limits = CommandLimits(memory=50 << 20)
    hog = "perl -e 'vec($held, 30 << 20, 8) = 1; sleep 60'"
    finished = shell.run(f"seq 1000; (setsid {hog} &); {hog} & sleep {shell.seconds}", max_output=400)
    assert (finished.code, finished.timed_out) == (137, False) and not shell.sleepers()
    assert finished.output.endswith("more than 50M of memory. The setting command-memory raises that limit.]\n")


def test_too_many_processes_are_all_ended(shell: Shell) -> None:
    shell.limits = CommandLimits(processes=10)
    finished = shell.run(f"for n in $(seq 12); do (setsid sleep {shell.seconds} &); done; sleep {shell.seconds}")
    assert finished.code == 137 and "more than 10 processes" in finished.output and not shell.sleepers()


def test_shared_pages_reserved_space_and_threads_do_not_count(tmp_path: Path) -> None:
    shell = Shell(tmp_path, None, CommandLimits(memory=60 << 20, processes=8))
    (shell.cwd / "modest.py").write_text(
        """
import mmap, os, threading, time
held, reserved = b"x" * (30 << 20), mmap.mmap(-1, 500 << 20)
os.fork(), os.fork()
for _ in range(5):
    threading.Thread(target=time.sleep, args=[0.35]).start()
"""
    )
    finished = shell.run(f"{sys.executable} -S modest.py; cat /proc/self/oom_score_adj")
    assert finished == Exited(0, "500\n", timed_out=False)


@pytest.mark.needs("ps")
def test_without_proc_as_on_macos_memory_is_still_limited() -> None:
    program = f"import sys; sys.platform = 'darwin'; exec(open({reaper.__file__!r}).read())"
    hog = ["/usr/bin/perl", "-e", "vec($held, 30 << 20, 8) = 1; sleep 60"]
    argv = [sys.executable, "-c", program, "--piped", str(20 << 20), "inf", *hog]
    finished = subprocess.run(argv, capture_output=True, text=True)
    assert finished.returncode == 137 and "command-memory" in finished.stderr


def test_a_run_on_another_thread_leaves_no_thread_descriptor_or_child(shell: Shell) -> None:
    def holdings() -> tuple[int, int, list[psutil.Process]]:
        return threading.active_count(), psutil.Process().num_fds(), psutil.Process().children()

    async def scenario() -> None:
        before = holdings()
        assert (await shell.start("npm install")).code == 0
        assert all(now <= then for now, then in zip(holdings()[:2], before[:2], strict=True))
        assert set(holdings()[2]) <= set(before[2])

    shell.install("npm", "true")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, scenario()).result()


@unconfined
def test_package_managers_in_one_folder_never_overlap(shell: Shell) -> None:
    async def scenario() -> None:
        await asyncio.gather(*(shell.start("npm install") for _ in range(3)))

    shell.install("npm", "echo in >> log; sleep 0.1; echo out >> log")
    asyncio.run(scenario())
    assert (shell.cwd / "log").read_text().split() == ["in", "out"] * 3


@unconfined
def test_only_that_folders_package_managers_wait_and_no_timeout_ends_the_wait(shell: Shell) -> None:
    async def scenario() -> None:
        async with lock_folders([str(shell.cwd)], shell.locks):
            waiting = asyncio.create_task(shell.start("npm install", timeout=0))
            assert (await shell.start("mkdir web && cd web && npm install")).code == 0
            assert (await shell.start("true")).code == 0
            assert not waiting.done()
        await waiting

    shell.install("npm", "true")
    asyncio.run(scenario())


def test_credentials_and_repository_variables_are_withheld() -> None:
    kept = {"PATH": "/opt/ollama/bin", "GIT_AUTHOR_NAME": "Me", "KEYBOARD": "us", "TOKENIZERS_PARALLELISM": "0"}
    names = ["OPENAI_API_KEY", "GITHUB_TOKEN", "PGPASSWORD", "AWS_ACCESS_KEY_ID", "SSH_AUTH_SOCK", "GIT_INDEX_FILE"]
    withheld = dict.fromkeys(names, "x") | {"HEADER": "Bearer sk-0123456789", "COPY": "ollama"}
    env = environment(kept | withheld, secrets=["sk-0123456789", "ollama", ""], passed=[])
    assert kept.items() <= env.items() and not withheld.keys() & env.keys()


def test_passed_variables_stay_and_nothing_prompts() -> None:
    base = {"OPENAI_API_KEY": "sk-0123456789", "PAGER": "less"}
    env = environment(base, secrets=["sk-0123456789"], passed=["OPENAI_API_KEY", "UNSET"])
    assert (env["OPENAI_API_KEY"], env["PAGER"], env["GIT_TERMINAL_PROMPT"]) == ("sk-0123456789", "cat", "0")
    assert "UNSET" not in env
