import json
import os
import re
import shlex
import subprocess
import sys
import threading

from support.model_server import answer, use
from support.sample import agent, command, plan


def test_status_gives_commands_that_work_as_they_stand(repo, model):
    model.script = {"A": [use("run_command", command="touch a\x1b[2K")]}
    report = repo.run(command("one", "echo 1 > x"), command("two", "echo 2 > x"), agent("A"), review="off")
    text = repo.plait("status").stdout
    assert "no process is running it" in text
    assert r"touch a\x1b[2K" in text
    assert "UNCHECKED" in text

    offered = [shlex.split(line, comments=True)[1:] for line in re.findall(r"^  plait .*", text, re.MULTILINE)]
    chosen = [["deny", report.approvals[0].id], ["resolve", report.conflicts[0].id, "b"], ["resume", report.plan.id]]
    assert all(words in offered for words in chosen)
    assert "1 more to decide" in repo.plait(*chosen[0]).stdout
    assert f"plait resume {report.plan.id}" in repo.plait(*chosen[1]).stdout


def test_a_finished_plan_can_be_read_in_every_way(repo, model):
    model.script = {"界面": [use("write_file", path="ui.txt", content="ui\r\n"), answer("drew \x1b]0;title\x07it")]}
    prices = {"scripted": {"prompt": 1000, "completion": 1000}}
    report = repo.run(agent("界面"), command("B", "touch b", "界面"), prices=prices)

    status = repo.plait("status").stdout
    assert re.search(r"layer 1 +界面 +coder +merged.*\n +layer 2 +B", status)
    assert re.search(rf"subtask 界面 .* {model.billed:,}\n", status)
    assert f"costing ${model.billed / 1000:.2f}" in status
    assert re.search(rf"{report.plan.id} .* done +UNCHECKED +2", repo.plait("list").stdout)

    assert re.search(r"write_file.*path: ui.txt.*drew it", repo.plait("show", "--subtask", "界面").stdout, re.DOTALL)
    trace = json.loads(repo.plait("show", "--subtask", "界面", "--json").stdout)
    owners = {(entry["conversation_id"], entry["subtask_id"]) for entry in trace["messages"] + trace["tool_executions"]}
    assert owners == {(report.plan.conversation_id, "界面")}

    assert "ui.txt" not in repo.plait("diff", "--subtask", "B").stdout
    subprocess.run(["git", "apply"], cwd=repo.root, stdin=repo.start("diff").stdout, capture_output=True, check=True)
    assert (repo.root / "ui.txt").read_bytes() == b"ui\r\n"

    assert len(repo.plait("events").stdout.splitlines()) == report.seq


def test_events_are_followed_to_the_end_only_when_asked(repo, model):
    gate = threading.Event()
    model.script = {"A": [answer("done", gate=gate)]}
    repo.system().submit(plan(agent("A")))
    model.wait_for("A")
    follower = repo.start("events", "--follow", "--json")
    assert "AiCompleted" not in repo.plait("events", "--json").stdout

    follower.stdout.readline()
    gate.set()
    assert json.loads(follower.stdout.readlines()[-1])["type"] == "AiCompleted"
    assert follower.wait() == 0


def test_a_closed_pipe_ends_a_reader_quietly(repo):
    repo.run(command("A", "touch a"))
    process = repo.start("events", stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)


def test_a_project_without_plans_says_how_to_start(repo):
    assert "plait run" in repo.plait("status", status=1).stderr
    assert json.loads(repo.plait("list", "--json").stdout) == []
    assert json.loads(repo.plait("status", "--all", "--json").stdout) == []


def test_reading_and_piping_leave_the_heavy_libraries_unloaded(repo):
    def imports(*arguments):
        program = [sys.executable, "-X", "importtime", "-m", "plait", *arguments]
        done = subprocess.run(program, cwd=repo.root, capture_output=True, text=True, check=True)
        return set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))

    assert not imports("run", "--plan", repo.plan_file(command("A", "touch a"))) & {
        "rich",
        "prompt_toolkit",
        "acp",
        "mcp",
    }
    assert not (imports("status") | imports("--help")) & {
        "rich",
        "openai",
        "pykka",
        "zmq",
        "prompt_toolkit",
        "acp",
        "mcp",
    }


def test_the_shell_completes_ids(repo):
    report = repo.run(command("one", "echo 1 > x"), command("two", "echo 2 > x"), review="off")
    script = repo.plait("completion", "bash").stdout
    env = {**os.environ, "PATH": f"{sys.exec_prefix}/bin{os.pathsep}{os.environ['PATH']}"}

    def completions(*words):
        press_tab = f"COMP_WORDS=(plait {shlex.join(words)}); COMP_CWORD={len(words)}; _plait_completion plait"
        program = f'{script}\n{press_tab}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", program], cwd=repo.root, env=env, text=True).split()

    assert completions("status", report.plan.id[:2]) == [report.plan.id]
    assert completions("resolve", report.plan.id[:2]) == [report.conflicts[0].id]
    assert completions("show", "--subtask", "t") == ["two"]
    assert completions("drop", "") == ["one"]
