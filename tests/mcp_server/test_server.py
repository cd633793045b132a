"""`plait mcp` as a process on bare pipes: what it writes, and how it ends."""

import json
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from support.mcp_wire import start
from support.model_server import answer, use

PLAN = {"subtasks": [{"id": "A", "intent": "Work on A"}]}


ENDINGS = {
    "its input closes": (lambda server: server.stdin.close(), 0),
    "both pipes close": (lambda server: (server.stdout.close(), server.stdin.close()), 0),
    "its output closes": (lambda server: server.stdout.close(), 0),
    "SIGTERM": (lambda server: server.terminate(), 0),
    "SIGKILL": (lambda server: server.kill(), -signal.SIGKILL),
}


@pytest.mark.parametrize(("end", "status"), ENDINGS.values(), ids=ENDINGS)
def test_a_server_that_ends_leaves_no_process_and_a_plan_to_resume(repo, model, tmp_path, end, status):
    os.mkfifo(started := tmp_path / "started")
    model.script = {"A": [use("run_command", command=f"echo > {started}; sleep 600"), answer("Interrupted.")]}
    wire = start(repo, "--yes")
    plan_id = wire.call("run", plan=PLAN)["plan_id"]
    started.read_text()
    assert "0 of 1" in wire.start_waiting(plan_id, "under way")
    children = psutil.Process(wire.process.pid).children(recursive=True)

    end(wire.process)

    assert (wire.process.wait(20), wire.process.stderr.read()) == (status, "")
    assert children and psutil.wait_procs(children, timeout=10)[1] == []
    system = repo.system()
    assert system.wait(system.resume(plan_id), timeout=60).plan.status == "done"


def test_a_cancelled_wait_stops_no_plan_and_the_next_server_finds_it_interrupted(repo, model):
    model.script = {"A": [answer("Never.", gate=threading.Event())]}
    wire = start(repo)
    plan_id = wire.call("run", plan=PLAN)["plan_id"]
    wire.start_waiting(plan_id, "cancelled")

    wire.send("notifications/cancelled", {"requestId": "cancelled"})

    assert wire.call("status")["state"] == "running"
    wire.process.stdin.close()
    assert "cancelled" not in [json.loads(line).get("id") for line in wire.process.stdout]
    assert wire.process.wait(20) == 0
    record = start(repo).call("wait", plan_id=plan_id)
    assert record["state"] == "interrupted" and f"plait resume {plan_id}" in record["next"]


def test_a_commands_output_and_input_never_touch_the_protocol(repo, model):
    model.script = {"A": [use("write_file", path="a.txt", content="a\n"), answer("Written.")]}
    noisy = "echo noise; echo noise >&2; cat"
    wire = start(repo, "--setup", noisy, "--check", noisy)

    record = wire.call("wait", plan_id=wire.call("run", plan=PLAN)["plan_id"])

    assert record["plan"]["check"] == "passed"
    assert wire.process.communicate(timeout=20) == ("", "")


def test_faulty_settings_stop_the_server_before_it_serves(repo):
    repo.write({"plait.toml": "budget = 'lots'\n"})
    refused = repo.plait("mcp", status=2)
    assert refused.stdout == "" and "budget" in refused.stderr


def test_other_commands_do_not_load_the_sdk():
    probe = "import sys, plait.cli.program, plait.system.control; print({'mcp', 'plait.mcp_server'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
