"""The tools of a real MCP server, in whole plans."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import tomlkit

from plait import UsageError
from plait.system import config
from support.model_server import use
from support.sample import agent
from support.steps import resume

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support" / "mcp_tools.py")]


def configure(server, **settings):
    config.user_file().parent.mkdir(parents=True, exist_ok=True)
    config.user_file().write_text(tomlkit.dumps({**settings, "mcp": {"tickets": server}}))


def results(repo):
    return [(call.result, call.error) for call in repo.system().show(subtask_id="A").tool_executions]


def servers(tmp_path):
    return [each for each in psutil.process_iter(["cmdline"]) if str(tmp_path) in (each.info["cmdline"] or ())]


def test_a_tool_needs_approval_and_a_persona_gets_only_those_that_it_lists(repo, model, tmp_path):
    configure(
        {"command": [*SERVER, str(tmp_path)], "env": {"TEAM": "blue"}}, personas={"clerk": {"tools": ["tickets__read"]}}
    )
    model.script = {"A": [use("tickets__read", number=7), use("tickets__die")]}
    (approval,) = repo.run(agent("A", persona="clerk")).approvals
    assert (approval.tool, servers(tmp_path)) == ("tickets__read", [])
    repo.system().approve(approval.id)
    assert resume(repo).plan.status == "done"
    read, (refusal, _) = results(repo)
    assert read == ("Ticket 7 of blue, and the key is None", False) and "there is no tool" in refusal


def test_a_flood_is_cut_and_a_server_that_hangs_or_dies_gives_a_tool_error(repo, model):
    configure({"command": SERVER}, allow=["tickets__*"])
    calls = [use(f"tickets__{name}") for name in ("flood", "picture", "hang", "die")]
    model.script = {
        "A": [*calls[:2], calls[3], use("tickets__read", number=1)],
        "B": [calls[2], use("search", pattern="a")],
    }
    assert repo.run(agent("A")).plan.status == "done"
    flood, picture, died, again = results(repo)
    assert len(flood[0]) < 31_000 and picture == ("[An image]", False) and again[0].startswith("Ticket 1")
    assert died[1] and "the database is gone" in died[0]
    assert repo.run(agent("B"), command_timeout=2).plan.status == "done"
    assert "gave no answer in 2 seconds" in repo.plait("show", "--subtask", "B").stdout


def test_a_server_at_a_url_gets_its_headers(repo, model):
    model.script = {"A": [use("tickets__who_am_i")]}
    with subprocess.Popen([*SERVER, "--http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            configure(
                {"url": f"http://127.0.0.1:{process.stdout.readline().strip()}/mcp", "headers": {"X-Team": "red"}}
            )
            repo.run(agent("A"), yes=True)
        finally:
            process.kill()
    assert results(repo) == [("red", False)]
    assert "failed  mcp tickets" in repo.plait("doctor", status=1).stdout


def test_a_server_that_cannot_start_is_a_warning_unless_the_plan_names_its_tool(repo, model):
    configure({"command": [sys.executable, "-c", "raise SystemExit('no token')"]})
    report = repo.run(agent("A"))
    assert report.plan.status == "done" and "no token" in report.plan.warnings[0]
    with pytest.raises(UsageError, match=r"(?s)UnknownTool.*could not be started.*no token"):
        repo.run(agent("A", tools=("tickets__read",)))


def test_a_killed_plait_leaves_no_server(repo, model, tmp_path):
    configure({"command": [*SERVER, str(tmp_path)]})
    model.script = {"A": [use("tickets__hang")]}
    process = repo.start("run", "--plan", repo.plan_file(agent("A")), "--json", "--yes")
    next(line for line in process.stdout if "AiToolCallStarted" in line)
    started = servers(tmp_path)
    process.kill()
    assert started and psutil.wait_procs(started, timeout=60)[1] == []


def test_a_server_that_is_frozen_is_started_again(repo, model):
    configure({"command": SERVER})
    model.script = {"A": [use("tickets__freeze"), use("tickets__read", number=1)]}
    repo.plait("run", "--plan", repo.plan_file(agent("A")), "--yes", "--command-timeout", "3")
    assert [error for _, error in results(repo)] == [True, False]
