"""Times a plan through each interface, a call through the gateway and a command in the sandbox.

    bin/bench interfaces [SUBTASKS...]

Each subtask writes a file, with an instant model. The clock runs from the request to the news of the plan's end. Only
the command line starts a process in that time.
"""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack, closing, contextmanager
from urllib.request import Request, urlopen

import msgspec

from bench.scratch import repository, scratch
from plait_protocol import Client, commands
from support import mcp_wire
from support.model_server import answer, use
from support.outside import Outside
from support.sample import agent, plan

ROUNDS, CALLS, COMMANDS = 3, 200, 30
THINK = ["think", "word " * 4000, {"max_tokens": 100}]


@contextmanager
def serving(sample, *args):
    process = sample.start(*args, "--json", stderr=subprocess.DEVNULL)
    with process, ExitStack() as cleanup:
        cleanup.callback(process.terminate)
        yield json.loads(process.stdout.readline())


@contextmanager
def command_line(sample):
    yield lambda given: sample.plait("run", "--plan", sample.plan_file(*given.subtasks))


@contextmanager
def python(sample):
    with closing(sample.system()) as system:
        yield lambda given: system.wait(system.submit(given))


@contextmanager
def sockets(sample):
    with serving(sample, "serve") as printed, (client := Client(printed["file"])).subscribe() as feed:

        def run(given):
            client.send(commands.Submit(plan=given))
            next(event for event in feed if event.type == "AiCompleted")

        yield run


@contextmanager
def page(sample):
    """The page's feed is read as a browser would read it, but nothing is drawn."""
    with serving(sample, "web", "--no-open") as printed, closing(sample.system()) as watcher:
        url, origin = printed["url"], {"Origin": printed["url"].rsplit("/", 2)[0]}

        def run(given):
            body = msgspec.json.encode(commands.Submit(plan=given))
            with urlopen(Request(f"{url}commands", body, origin)) as reply:
                plan_id = json.load(reply)["plan_id"]
            feed = urlopen(f"{url}events?conversation={watcher.status(plan_id).plan.conversation_id}")
            threading.Thread(target=deque, args=(feed, 0), daemon=True).start()
            watcher.wait(plan_id)

        yield run


@contextmanager
def mcp(sample):
    wire = mcp_wire.start(sample)

    def run(given):
        subtasks = [{"id": each.id, "intent": each.intent} for each in given.subtasks]
        wire.call("wait", plan_id=wire.call("run", plan={"subtasks": subtasks})["plan_id"])

    yield run
    wire.process.stdin.close()
    wire.process.wait()


def median_seconds(sample, run, given):
    """The first round only warms the process and the worktrees."""
    times = []
    for _ in range(1 + ROUNDS):
        started = time.perf_counter()
        run(given)
        times.append(time.perf_counter() - started)
        assert sample.status()["plan"]["status"] == "done"
    return statistics.median(times[1:])


def milliseconds_a_call(folder, model, own, sandbox):
    """The median time between the calls of an outside agent that does nothing else."""
    times = []
    model.script = {"": lambda request: times.append(time.perf_counter()) or answer("Hm.")}
    Outside(folder.with_suffix(".agent")).script({"": [[*[THINK] * CALLS, ["edit", "a"]]]}, own=own, sandbox=sandbox)
    repository(folder, {"README.md": ""}).plait("run", "Think", "--planning", "off", "--max-rounds", "1000", "--yes")
    return statistics.median(map(float.__sub__, times[1:], times)) * 1000


def milliseconds_a_command(folder, model, sandbox):
    """The median time from the start of an agent's `true` to its end, by the journal."""
    model.script = {"main": [use("run_command", command=f"true {n}") for n in range(COMMANDS)]}
    sample = repository(folder, {"README.md": ""})
    printed = sample.plait("run", "Idle", "--planning", "off", "--sandbox", sandbox, "--yes", "--json").stdout
    times = [event["at"] for event in map(json.loads, printed.splitlines()) if event.get("tool") == "run_command"]
    assert len(times) == 2 * COMMANDS
    return statistics.median(map(float.__sub__, times[1::2], times[::2])) * 1000


def main():
    with scratch() as (folder, model):
        os.environ["PLAIT_CHECK"] = "true"
        for count in map(int, sys.argv[1:] or (1, 50)):
            given = plan(*(agent(f"s{n}") for n in range(count)))
            model.script = {each.id: [use("write_file", path=each.id, content="new\n")] for each in given.subtasks}
            for interface in (command_line, python, sockets, page, mcp):
                sample = repository(folder / f"{interface.__name__}-{count}", {"README.md": ""})
                with interface(sample) as run:
                    print(f"{count:4} subtasks  {interface.__name__:13}{median_seconds(sample, run, given):6.2f} s")
        for sandbox in ("off", "require"):
            print(f"a command      {sandbox:13}{milliseconds_a_command(folder / sandbox, model, sandbox):6.1f} ms")
        direct = {"env": {name: os.environ[name] for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY")}}
        for name, *how in (("direct", direct, "off"), ("gateway", {"api": "chat"}, "require")):
            print(f"a model call   {name:13}{milliseconds_a_call(folder / name, model, *how):6.1f} ms")


if __name__ == "__main__":
    main()
