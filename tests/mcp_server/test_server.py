"""`plait mcp` as a process, with the official client, and with a bare pipe where the wire itself matters."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import psutil
from mcp import ClientSession, StdioServerParameters, stdio_client

from plait.mcp_server import limits
from support.model_server import answer, use
from support.sample import PLAIT, wait_for
from support.steps import branch


class Caller:
    def __init__(self, session):
        self.session = session

    async def __call__(self, tool, progress=None, **arguments):
        result = await self.session.call_tool(tool, arguments, progress_callback=progress)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.session.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text


@asynccontextmanager
async def connected(repo, *flags):
    arguments = [*PLAIT[1:], "mcp", "-C", str(repo.root), *flags]
    server = StdioServerParameters(command=PLAIT[0], args=arguments, env=dict(os.environ), cwd=repo.root.parent)
    async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield Caller(session)


def plan_of(id, **fields):
    return {"subtasks": [{"id": id, "intent": f"Work on {id}", **fields}]}


def suggested(record, verb):
    """The arguments of the first such command that the caller is told to show its user."""
    return shlex.split(re.search(rf"^ +plait ({verb} .*)", record["next"], re.MULTILINE)[1], comments=True)


def test_an_agent_hands_over_work_and_the_user_decides(repo, model):
    gate, long_text = threading.Event(), "".join(f"line {number}\n" for number in range(5000))
    model.script = {
        "planner": [use("submit_plan", **plan_of("A"))],
        "A": [use("run_command", command="seq 9000 > long.txt").but(gate=gate), answer("Counted.")],
        "B": [answer("Never.", gate=threading.Event())],
    }
    branch(repo, "one", {"same.txt": "one\n"})
    branch(repo, "two", {"same.txt": long_text})

    async def refusals(call):
        tools = {tool.name: tool for tool in (await call.session.list_tools()).tools}
        assert list(tools) == ["run", "merge", "wait", "status", "diff", "tell", "cancel"]
        assert "$ref" not in str(tools["run"].input_schema)
        assert "no tool 'approve'" in await call.refusal("approve")
        assert "cannot have `run`" in await call.refusal("run", plan=plan_of("A", run="touch a"))
        assert "cannot have `verify`" in await call.refusal("run", plan=plan_of("A", verify=""))
        assert "cannot set settings" in await call.refusal("run", request="Count", settings={"yes": True})
        assert "unknown field `yes`" in await call.refusal("merge", branches=["one"], yes=True)
        assert "UnknownDep" in await call.refusal("run", plan=plan_of("A", deps=["Z"], run=None))
        assert "no commit 'nowhere'" in await call.refusal("run", request="Count", base="nowhere")
        assert repo.system().plans() == []

    async def an_approval(call):
        plan_id = (await call("run", request="Count"))["plan_id"]
        assert "still running" in (await call("wait", plan_id=plan_id, timeout=0.01))["next"]
        await asyncio.to_thread(wait_for, repo.system(), plan_id, "AiSubFlowStarted")
        await call("tell", plan_id=plan_id, subtask_id="A", text="Start at one.")
        gate.set()
        paused = await call("wait", plan_id=plan_id)
        assert (paused["state"], paused["tokens"]["budget"]) == ("paused", 654321)

        heard = asyncio.Queue()
        waiting = asyncio.create_task(
            call("wait", lambda _done, _total, message: heard.put(message), plan_id=plan_id, through_pause=True)
        )
        assert await heard.get() == "Waiting for the user: approval"
        await asyncio.to_thread(repo.plait, *suggested(paused, "approve"))
        done = await waiting
        assert (done["state"], suggested(done, "apply")) == ("done", ["apply", plan_id])
        assert "UNCHECKED" in done["next"] and not (repo.root / "long.txt").exists()
        assert "Start at one." in str(repo.system().show(plan_id, subtask_id="A"))

        first = await call("diff", plan_id=plan_id)
        rest = await call("diff", plan_id=plan_id, offset=first["next_offset"])
        assert (first["diff"] + rest["diff"], rest["next_offset"]) == (repo.system().diff(plan_id), None)
        assert (await call("diff", plan_id=plan_id, paths=["README.md"]))["diff"] == ""
        return done["plan"]

    async def a_cancelled_follow_up(call, earlier):
        plan_id = (await call("run", plan=plan_of("B"), follow_up=earlier["id"]))["plan_id"]
        await call("cancel", plan_id=plan_id)
        ended = await call("wait", plan_id=plan_id)
        assert (ended["state"], ended["plan"]["base"]) == ("error", earlier["commit"])
        assert "It was cancelled." in ended["next"]

    async def a_conflict(call):
        plan_id = (await call("merge", branches=["one", "two"]))["plan_id"]
        paused = await call("wait", plan_id=plan_id)
        assert suggested(paused, "resolve") == ["resolve", paused["conflicts"][0]["id"], "a"]
        assert (await call("status", part="conflicts/0/file_path"))["text"] == "same.txt"

    async def delegate():
        async with connected(repo, "--budget", "654321", "--review", "off") as call:
            await refusals(call)
            await a_cancelled_follow_up(call, await an_approval(call))
            await a_conflict(call)

    asyncio.run(delegate())


class Wire:
    """Every line that it reads must be a protocol message."""

    def __init__(self, process):
        self.process = process
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        self.send("initialize", hello, id="hello")
        self.read(id="hello")
        self.send("notifications/initialized", {})

    def send(self, method, params, **id):
        print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}), file=self.process.stdin)
        self.process.stdin.flush()

    def read(self, **fields):
        return next(message for message in map(json.loads, self.process.stdout) if fields.items() <= message.items())

    def call(self, tool, **arguments):
        self.send("tools/call", {"name": tool, "arguments": arguments}, id=tool)
        return self.read(id=tool)["result"]["structuredContent"]


def test_a_server_that_is_left_or_stopped_leaves_no_process_and_a_plan_to_resume(repo, model, tmp_path):
    os.mkfifo(started := tmp_path / "started")
    model.script = {"A": [use("run_command", command=f"echo > {started}; sleep 600"), answer("Interrupted.")]}
    servers = [repo.start("mcp", "--yes", stdin=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    plan_ids = []

    for wire, stop in zip(map(Wire, servers), (servers[0].stdin.close, servers[1].terminate), strict=True):
        for plan_id in plan_ids:
            record = wire.call("wait", plan_id=plan_id)
            assert (record["state"], suggested(record, "resume")) == ("interrupted", ["resume", plan_id])
        plan_ids.append(wire.call("run", plan=plan_of("A"))["plan_id"])
        started.read_text()
        waiting = {"name": "wait", "arguments": {"plan_id": plan_ids[-1]}, "_meta": {"progressToken": 1}}
        for id in ("cancelled", "under way"):
            wire.send("tools/call", waiting, id=id)
            assert "0 of 1" in wire.read(method="notifications/progress")["params"]["message"]
            wire.send("notifications/cancelled", {"requestId": "cancelled"})
        assert wire.call("status")["state"] == "running"
        children = psutil.Process(wire.process.pid).children(recursive=True)

        stop()

        assert (wire.process.wait(20), wire.process.stderr.read()) == (0, "")
        assert children and psutil.wait_procs(children, timeout=5)[1] == []
        assert "cancelled" not in [json.loads(line).get("id") for line in wire.process.stdout]

    system = repo.system()
    assert [system.wait(system.resume(id), timeout=60).plan.status for id in plan_ids] == ["done", "done"]


def test_a_huge_record_is_shortened_and_can_be_read_whole():
    subtasks = [{"id": str(number), "output": "word " * 20_000} for number in range(300)]
    record = {"next": "plait approve 1\n" * 100, "subtasks": subtasks}

    short = limits.shortened(record)

    assert len(limits.encoded(short)) <= limits.MAX_CHARACTERS and short["next"] == record["next"]
    assert short["cut"][:2] == ["subtasks", "subtasks/0/output"]
    text, offset = "", 0
    while offset is not None:
        page = limits.page("text", limits.part(record, "subtasks/299/output"), offset)
        text, offset = text + page["text"], page["next_offset"]
    assert text == subtasks[299]["output"]


def test_other_commands_do_not_load_the_sdk():
    probe = "import sys, plait.cli.program, plait.system.control; print({'mcp', 'plait.mcp_server'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
