"""Whole plans with the sandbox required."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.model_server import use
from support.sample import agent, command, plan
from support.sandboxes import needs_sandbox
from support.steps import checkout_state, result

pytestmark = needs_sandbox


@pytest.fixture(autouse=True)
def confined(repo, monkeypatch):
    monkeypatch.setenv("PLAIT_SANDBOX", "require")


def running(*commands):
    return [use("run_command", command=command) for command in commands]


def test_run_setup_and_check_write_only_to_their_worktree(repo, tmp_path):
    before = checkout_state(repo)
    straying = f"! touch {shlex.quote(str(repo.root))}/stray && (touch {tmp_path}/stray; true)"
    report = repo.run(command("A", f"cp ready a && {straying}"), setup=f"touch ready && {straying}", check=straying)
    assert result(repo, report).keys() == {"README.md", "a"}
    assert checkout_state(repo) == before
    assert not (tmp_path / "stray").exists()


def test_passed_variables_reach_the_users_commands_alone_and_an_agent_only_reads_what_is_shared(
    repo, model, monkeypatch
):
    (login := repo.root.parent / "login").mkdir()
    (login / "name").write_text("tester\n")
    monkeypatch.setenv("AGENT_TOKEN", "sesame")
    look = f"echo $(cat {login}/name) $AGENT_TOKEN"
    model.script = {"B": running(f"{look} > b; touch {login}/stray")}
    subtasks = command("A", f"{look} > a; touch {login}/cache"), agent("B")
    files = result(repo, repo.run(*subtasks, share=[str(login)], pass_env=["AGENT_TOKEN"], yes=True))
    assert (files["a"], files["b"]) == ("tester sesame\n", "tester\n")
    assert (login / "cache").exists() and not (login / "stray").exists()


def test_all_that_an_agent_commits_lands_even_what_it_added_by_force(repo, model):
    repo.commit({".gitignore": "*.log\n.env\n"})
    repo.write({".env": "secret\n"})
    model.script = {
        "A": running(
            "touch a wanted.log unwanted.log && git add a && git add --force wanted.log .env",
            "git mv README.md READ.md && git commit -m Mine",
            "git log -1 --format=%s > b",
        )
    }
    before = checkout_state(repo)
    files = result(repo, repo.run(agent("A"), copy=[".env"]))
    assert (files.keys(), files["b"]) == ({".gitignore", "READ.md", "a", "b", "wanted.log"}, "Mine\n")
    assert checkout_state(repo) == before


def test_a_command_sees_neither_plaits_state_nor_its_sockets(repo, tmp_path):
    system = repo.system(serve=True)
    socket = Path(system.connection.commands.removeprefix("ipc://"))
    look = f'find {tmp_path}/home {socket.parent} ! -type d ! -path "$PWD/*" ! -path "${{HOME%/*}}/*" > seen; true'
    assert socket.exists()
    assert result(repo, system.wait(system.submit(plan(command("A", look)))))["seen"] == ""


def test_the_key_reaches_no_command_event_or_file(repo, model, tmp_path, monkeypatch):
    key = os.environ["OPENAI_API_KEY"]
    monkeypatch.setenv("ALIAS", f"Bearer {key}")
    repo.write({".env": f"KEY={key}\n"})
    model.script = {"B": [*running("env | tee b", "cat .env"), use("read_file", path=".env")]}
    subtasks = command("A", "env | tee a; cat .env"), agent("B")
    report = repo.run(*subtasks, copy=[".env"], setup="env > setup", check="env; cat .env setup")
    assert key not in "".join(result(repo, report).values())
    assert not any(key in request.prompt for request in model.requests)
    assert key.encode() not in b"".join(repo.system().replay())
    holders = subprocess.run(["grep", "-rlF", "--exclude=.env", key, tmp_path], capture_output=True)
    assert holders.stdout == b""
