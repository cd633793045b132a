"""`plait mcp` as a process, with the official client."""

import asyncio
import json
import os
import re
import shlex
import sys
import threading
from contextlib import asynccontextmanager
from functools import wraps

from mcp import ClientSession, StdioServerParameters, stdio_client

from support.launching import PLAIT
from support.model_server import answer, use
from support.sample import wait_for
from support.steps import branch
from support.tokens import TOKEN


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


def on_a_loop(test):
    return wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@on_a_loop
async def test_a_caller_can_give_no_command_no_setting_and_no_decision(repo):
    async with connected(repo) as call:
        tools = {tool.name: tool for tool in (await call.session.list_tools()).tools}
        assert list(tools) == ["run", "merge", "wait", "status", "diff", "tell", "cancel", "tickets", "cost"]
        assert "$ref" not in str(tools["run"].input_schema)
        assert "no tool 'approve'" in await call.refusal("approve")
        for field in ("run", "verify", "check", "setup"):
            command = {field: "touch a"}
            for given in ({"plan": plan_of("A", **command)}, {"plan": plan_of("A") | command}, command):
                assert f"cannot have `{field}`" in await call.refusal("run", request="Count", **given)
        assert "cannot have `check`" in await call.refusal("merge", branches=["main"], check="")
        assert "cannot set settings" in await call.refusal("run", request="Count", settings={"yes": True})
        assert "unknown field `yes`" in await call.refusal("merge", branches=["main"], yes=True)
        for field in ("agent", "commit"):
            assert f"unknown field `{field}`" in await call.refusal("run", plan=plan_of("A", **{field: "main"}))
    assert repo.system().plans() == []


@on_a_loop
async def test_a_bad_call_is_a_tool_error_that_names_its_cause(repo):
    async with connected(repo) as call:
        assert "Say what to do" in await call.refusal("run", request=" ")
        assert "UnknownDep" in await call.refusal("run", plan=plan_of("A", deps=["Z"], run=None))
        assert "no commit '--all'" in await call.refusal("run", request="Count", base="--all")
        assert "no branch 'nowhere'" in await call.refusal("merge", branches=["nowhere"])
        assert "$.timeout" in await call.refusal("wait", plan_id="nothing", timeout=-1)
        for tool in ("wait", "status", "diff", "cancel"):
            assert "no plan" in await call.refusal(tool, plan_id="nothing")
    assert repo.system().plans() == []


@on_a_loop
async def test_the_user_approves_and_applies_from_a_terminal_while_the_caller_waits(repo, model):
    gate = threading.Event()
    model.script = {
        "planner": [use("submit_plan", **plan_of("A"))],
        "A": [use("run_command", command="seq 3 > a.txt").but(gate=gate), answer("Counted.")],
    }
    async with connected(repo) as call:
        plan_id = (await call("run", request="Count"))["plan_id"]
        assert (await call("wait", plan_id=plan_id, timeout=0.01))["state"] == "running"
        await asyncio.to_thread(wait_for, repo.system(), plan_id, "AiSubFlowStarted")
        await call("tell", plan_id=plan_id, subtask_id="A", text="Start at one.")
        gate.set()
        paused = await call("wait", plan_id=plan_id)
        assert paused["state"] == "paused"

        heard = asyncio.Queue()
        waiting = asyncio.create_task(
            call("wait", lambda _done, _total, message: heard.put(message), plan_id=plan_id, through_pause=True)
        )
        assert await heard.get() == "Waiting for the user: approval"
        await asyncio.to_thread(repo.plait, *suggested(paused, "approve"))
        done = await waiting

        assert done["state"] == "done" and "UNCHECKED" in done["next"]
        assert "Start at one." in str(repo.system().show(plan_id, subtask_id="A"))
        assert not (repo.root / "a.txt").exists()
        repo.plait(*suggested(done, "apply"))
        assert (repo.root / "a.txt").read_text() == "1\n2\n3\n"


@on_a_loop
async def test_the_servers_budget_holds_until_the_user_raises_it(repo, model):
    model.script = {"A": [answer("Nothing to change.")]}
    async with connected(repo, "--budget", "10") as call:
        plan_id = (await call("run", plan=plan_of("A")))["plan_id"]
        paused = await call("wait", plan_id=plan_id)
        assert (paused["state"], paused["tokens"]["budget"]) == ("paused", 10)

        repo.plait(*suggested(paused, "resume"))

        assert (await call("wait", plan_id=plan_id, through_pause=True))["state"] == "done"


@on_a_loop
async def test_the_user_resolves_a_conflict_and_a_long_diff_comes_in_pages(repo):
    branch(repo, "one", {"same.txt": "one\n", "latin.txt": b"caf\xe9\n"})
    branch(repo, "two", {"same.txt": "".join(f"line {number}\n" for number in range(4000))})
    async with connected(repo, "--review", "off") as call:
        plan_id = (await call("merge", branches=["two", "one"]))["plan_id"]
        paused = await call("wait", plan_id=plan_id)
        assert (await call("status", part="conflicts/0/file_path"))["text"] == "same.txt"
        repo.plait(*suggested(paused, "resolve"))
        assert (await call("wait", plan_id=plan_id, through_pause=True))["state"] == "done"

        first = await call("diff", plan_id=plan_id)
        rest = await call("diff", plan_id=plan_id, offset=first["next_offset"])

        assert (first["diff"] + rest["diff"], rest["next_offset"]) == (repo.system().diff(plan_id), None)
        assert "line 1" not in (await call("diff", plan_id=plan_id, stat=True))["diff"]
        narrowed = (await call("diff", plan_id=plan_id, subtask_id="one", paths=["latin.txt"]))["diff"]
        assert "+caf" in narrowed and "same.txt" not in narrowed


@on_a_loop
async def test_a_caller_cancels_a_subtask_and_then_a_follow_up(repo, model):
    model.script = {
        "A": [use("write_file", path="a.txt", content="a\n"), answer("Written.")],
        "B": [answer("Never.", gate=threading.Event())],
    }
    async with connected(repo) as call:
        plan_id = (await call("run", plan={"subtasks": plan_of("A")["subtasks"] + plan_of("B")["subtasks"]}))["plan_id"]
        await call("cancel", plan_id=plan_id, subtask_id="B")
        first = await call("wait", plan_id=plan_id)
        assert [subtask["reason"] for subtask in first["subtasks"]] == [None, "cancelled"]
        assert "Some subtasks failed" in first["next"]

        plan_id = (await call("run", plan=plan_of("B"), follow_up=plan_id))["plan_id"]
        await call("cancel", plan_id=plan_id)
        ended = await call("wait", plan_id=plan_id)
        assert (ended["state"], ended["plan"]["base"]) == ("error", first["plan"]["commit"])
        assert "it was stopped." in ended["next"]


@on_a_loop
async def test_a_caller_that_says_what_it_saw_cannot_steer_a_later_run(repo, model):
    model.script = {"A": [answer("Never.", gate=threading.Event())]}
    async with connected(repo) as call:
        plan_id = (await call("run", plan=plan_of("A")))["plan_id"]
        await call("cancel", plan_id=plan_id, seen=(await call("status"))["seq"])
        seen = (await call("wait", plan_id=plan_id))["seq"]
        repo.system().resume(plan_id)
        for tool, arguments in (("cancel", {}), ("tell", {"subtask_id": "A", "text": "Hurry"})):
            assert "has changed" in await call.refusal(tool, plan_id=plan_id, seen=seen, **arguments)


@on_a_loop
async def test_a_caller_is_told_what_blocks_but_not_the_code_that_overrules_it(repo):
    branch(repo, "leaky", {"conf.py": TOKEN})
    async with connected(repo) as call:
        record = await call("wait", plan_id=(await call("merge", branches=["leaky"]))["plan_id"])
    assert record["findings"][0]["blocks"] and "Only the user may overrule" in record["next"]
    repo.plait(*suggested(record, "apply"), status=1)
