"""The tools of a real MCP server, in whole plans."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest
import tomlkit

from plait import UsageError
from plait.system import config
from support.model_server import answer, use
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


def listing(tmp_path, *tools, **settings):
    """Configures a server with these tools: each is a name, or a whole definition."""
    listed = [{"name": tool, "inputSchema": {"type": "object"}} if isinstance(tool, str) else tool for tool in tools]
    (tmp_path / "tools.json").write_text(json.dumps(listed))
    configure(
        {"command": [sys.executable, SERVER[1].replace("mcp_tools", "odd_mcp_server"), f"{tmp_path}/tools.json"]},
        **settings,
    )


def test_rules_and_personas_take_the_servers_own_names(repo, model, tmp_path):
    long = "delete_" + "very_" * 12
    own = ["a.b", "a_b", f"{long}old", f"{long}new"]
    rules = {"allow": ["tickets__*"], "deny": ["tickets__a.b", f"tickets__{long}old"]}
    listing(tmp_path, *own, "unlisted", **rules, personas={"clerk": {"tools": [f"tickets__{name}" for name in own]}})
    model.script = {"A": lambda request: use(request.tools[request.turn]) if request.turn < 4 else answer("done")}
    report = repo.run(agent("A", persona="clerk"))
    assert [error or text for text, error in results(repo)] == [True, "a_b", True, f"{long}new"]
    assert model.requests[0].tools[1] == "tickets__a_b" and len(model.requests[0].tools) == 5
    assert not [warning for warning in report.plan.warnings if "rule" in warning]


def test_a_rule_that_matches_no_tool_is_warned_of(repo, model, tmp_path):
    idle = ["tickets__delet", "mcp__tickets__delete", "tickets.delete", "delete", "tickets__drop_*"]
    listing(tmp_path, "delete", deny=[*idle, "npm publish", "docker", "rm -r __pycache__", "tickets__del*"])
    warnings = [warning for warning in repo.run(agent("A")).plan.warnings if "matches no MCP tool" in warning]
    assert [warning.split("'")[1] for warning in warnings] == idle
    assert all("Did you mean 'tickets__delete'" in warning for warning in warnings[:4])
    assert warnings[0] in repo.plait("doctor").stdout


def test_odd_definitions_are_fixed_and_a_structured_result_reaches_the_model(repo, model, tmp_path):
    arms = [{"properties": {"id": {"type": "string"}}, "required": ["id"]}, {"$ref": "#/$defs/named"}]
    either = {"anyOf": arms, "$defs": {"named": {"properties": {"name": {"type": "string"}}}}}
    odd = [{"name": "find", "inputSchema": either, "outputSchema": []}, {"name": "bare", "title": 7}, {"name": None}]
    listing(tmp_path, *odd)
    structured = [{"stock": 3}, {"result": "bare"}]
    model.script = {"A": [use("tickets__bare", structuredContent=each) for each in structured]}
    repo.run(agent("A"), yes=True)
    assert results(repo) == [('bare\n{"stock":3}', False), ("bare", False)]
    find = next(tool["function"] for tool in model.requests[0].body["tools"] if "__find" in tool["function"]["name"])
    assert list(find["parameters"]) == ["$defs", "type", "properties"]
    assert list(find["parameters"]["properties"]) == ["id", "name"]


@pytest.mark.parametrize(("settings", "said"), [({}, "it takes 128 tools"), ({"context_window": 8000}, "no room")])
def test_of_too_many_tools_the_last_are_left_out_and_named(repo, model, tmp_path, settings, said):
    def speaker(request):
        error = (400, "Invalid 'tools': array too long. Expected an array with maximum length 128, but got more.")
        return answer("done", faults=(error,) * 9 * (len(request.tools) > 128))

    listing(tmp_path, *(f"tool{n:03}" for n in range(205)))
    model.script = {"A": speaker}
    report = repo.run(agent("A"), **settings)
    assert report.subtasks[0].status == "done" and {"give_up", "tickets__tool000"} <= set(model.requests[-1].tools)
    assert "It leaves out tool200" in report.plan.warnings[0]
    assert "tickets__tool199" in report.plan.warnings[-1] and said in report.plan.warnings[-1]


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (401, {}, "wants an OAuth login"),
        (401, {"Authorization": "Bearer x"}, "refuses the token"),
        (500, {}, "not be started"),
    ],
)
def test_a_server_that_wants_a_login_is_told_from_a_broken_one(repo, model, status, headers, said):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Bearer resource_metadata="/.well-known/oauth-protected-resource"')
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            configure({"url": f"http://127.0.0.1:{server.server_port}/mcp", "headers": headers})
            assert said in repo.run(agent("A")).plan.warnings[0]
            assert said in repo.plait("doctor", status=1).stdout
        finally:
            server.shutdown()


def test_a_relative_program_is_the_projects(repo, model):
    repo.write({"serve": f"#!/bin/sh\nexec {' '.join(SERVER)}\n"})
    (repo.root / "serve").chmod(0o755)
    configure({"command": ["./serve"]})
    assert "Its tools: tickets__die" in repo.plait("doctor").stdout
