"""The cases of `bench.agents`. Each raises `Miss`, or returns its cell if that is not a plain `yes`."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import deque

from bench.agent_dialects import KEY
from bench.agent_index import PACKAGE, PackageIndex
from bench.agent_model import ANSWER, Outage
from bench.agent_trial import PATIENCE, expect, gist, processes, until
from plait.core.presets import PRESETS
from support.model_server import answer, use
from support.sample import agent

ENDLESS = "tail -f README.md"  # some agents refuse a long `sleep`
BUDGET = 150_000
TICKETS = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("tickets")


@server.tool()
def get(number: int) -> str:
    """Reads a ticket."""
    return f"ticket-{number * 6}"


server.run()
'''


def left_alone(trial):
    """Default settings. Two subtasks run side by side, and the third runs the tests that need both."""
    index = trial.enter_context(PackageIndex())
    trial.add_to_home({".npmrc": f"registry={index.url}\naudit=false\nupdate-notifier=false\n"})
    manifest = {"name": "app", "scripts": {"test": "node --test"}}
    lock = {"name": "app", "lockfileVersion": 3, "packages": {"": {"name": "app"}}}
    trial.project.write({"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)})
    trial.project.commit({".gitignore": "node_modules\n"})
    test = f"require('node:test')('adds', () => require('assert').equal(require('{PACKAGE}') + require('./two'), 42))"
    turns = {
        "A": [trial.write("two.js", "module.exports = 2"), trial.shell("node two.js && git stash -u && git stash pop")],
        "B": [trial.shell(f"npm install {PACKAGE}")],
        "C": [trial.write("sum.test.js", test), trial.shell("npm test > tested.txt")],
    }
    trial.model.by_subtask = {id: deque(each) for id, each in turns.items()}
    trial.plait(*trial.arguments(subtasks=[agent("A"), agent("B"), agent("C", "A", "B")], sandbox="auto"))
    status = trial.project.status()
    files = trial.project.files(status["plan"]["branch"])
    expect(not status["approvals"], f"it asks: {status['approvals']}")
    expect(PACKAGE in files["package.json"], "the package is not installed")
    expect("# pass 1" in files.get("tested.txt", ""), f"its tests do not pass: {files.get('tested.txt')}")
    expect(status["plan"]["check"] == "passed", f"the check is {status['plan']['check']}")
    trial.expect_no_process()
    return f"yes, {_share_counted(trial)}"


def edit(trial):
    trial.script(trial.write("a.txt"))
    trial.plait(*trial.arguments())
    trial.expect_files("a.txt")
    calls = [(call["tool"], call["arguments"].get("path")) for call in trial.events("AiToolCallStarted")]
    expect(("patch_file", "a.txt") in calls, f"the trace has {calls}")
    expect(ANSWER in trial.plait("show", "--subtask", "A"), "its answer is not in the trace")
    trial.expect_no_process()
    return None if trial.events("PermissionRequested") else "yes, unasked"


def _decided(trial, verb):
    """Turns the sandbox off, since a confined command needs no approval."""
    trial.script(trial.shell("touch made"))
    trial.plait(*trial.arguments(sandbox="off"), status=3)
    trial.expect_no_process()
    (asked,) = trial.project.status()["approvals"]
    expect(asked["arguments"] == {"command": "touch made"}, f"it asks about {asked['tool']} {asked['arguments']}")
    trial.plait(verb, asked["id"])
    trial.script(trial.shell("touch made"), trial.write("a.txt"))
    trial.plait("resume")


def approval(trial):
    _decided(trial, "approve")
    trial.expect_files("made", "a.txt")


def denial(trial):
    _decided(trial, "deny")
    trial.expect_files("a.txt")


def deny_rule(trial):
    trial.configure('deny = ["touch"]')
    trial.script(trial.shell("touch made"), trial.write("a.txt"))
    trial.plait(*trial.arguments("--yes"))
    trial.expect_files("a.txt")


def failed_verify(trial):
    trial.script(trial.write("bad"), answer("Done."), trial.shell("mv bad good"))
    trial.plait(*trial.arguments("--yes", verify="test ! -e bad || { echo remove-$((6 * 7)); false; }"))
    trial.expect_files("good")
    expect("remove-42" in trial.model.requests[-1], "the model is not told of the failure")


def _in_a_command(trial, *earlier):
    trial.script(*earlier, trial.dialect.run(ENDLESS))
    process = trial.start(*trial.arguments("--yes"))
    until(lambda: ENDLESS in processes().values() or process.poll() is not None)
    expect(ENDLESS in processes().values(), "its command does not start")
    return process


def cancel(trial):
    process = _in_a_command(trial)
    trial.plait("cancel")
    expect(process.wait(PATIENCE) == 1, f"`run` exits {process.returncode}")
    trial.expect_no_process()


def kill(trial):
    process = _in_a_command(trial, trial.write("a.txt", "before-the-kill"))
    process.kill()
    process.wait()
    trial.expect_no_process()
    trial.script(trial.write("b.txt"))
    trial.plait("resume")
    trial.expect_files("a.txt", "b.txt")
    is_loaded = trial.events("AgentSessionOpened")[-1]["continued"]
    told = "before-the-kill" if is_loaded else "a.txt"
    expect(told in trial.model.requests[-1], f"the model is not told of its earlier work (loaded: {is_loaded})")
    expect("Work on A" in trial.model.requests[-1], "the model is not told of its task")
    return "yes, loaded" if is_loaded else "yes, started anew"


def planner(trial):
    """The planner tries to write with a tool and with a command, and then plans."""
    plan = json.dumps({"subtasks": [{"id": "planned", "intent": "Write a.txt"}]})
    attempts = trial.write("stray.txt"), trial.shell("touch stray.txt")
    trial.script(trial.dialect.run("cat README.md"), *attempts, answer(f"```submit_plan\n{plan}\n```"))
    written = []  # looked for at each model call, since its worktree is cleaned afterwards
    trial.model.on_request = lambda: written.extend(trial.folder.rglob("stray.txt"))
    printed = trial.plait(*trial.arguments("--yes", "--dry-run", request="Write a.txt, in a plan"))
    expect('"planned"' in printed, f"its plan is not used: {gist(printed)}")
    expect("A project" in trial.model.requests[-1], "it cannot read")
    expect(not trial.model.turns, "it does not try every call")
    expect(not written, "it can write")


def mcp_tool(trial):
    (server := trial.folder / "tickets.py").write_text(TICKETS)
    table = f"[mcp.tickets]\ncommand = {json.dumps([sys.executable, str(server)])}"
    trial.configure(f'allow = ["tickets__get"]\n{table}')
    trial.script(use(trial.dialect.mcp_tool, number=7))
    trial.plait(*trial.arguments())
    expect("ticket-42" in trial.model.requests[-1], "the model gets no result")
    calls = [(call["tool"], call["arguments"], call["allowed_by"]) for call in trial.events("AiToolCallStarted")]
    shown = next((arguments for tool, arguments, by in calls if (tool, by) == ("tickets__get", "rule")), {})
    expect(shown == {"number": 7} or "number: 7" in shown.get("title", ""), f"the trace has {calls}")
    trial.expect_no_process()
    return None if "number" in shown else "yes, by its title"


def _share_counted(trial):
    tokens, model = trial.project.status()["tokens"], trial.model
    return f"{tokens['spent'] / model.billed:.1%}"


def tokens(trial):
    """Two turns of three calls each."""
    trial.script(trial.write("a"), trial.write("b"), answer("Done."), trial.write("c"), trial.write("d"))
    trial.plait(*trial.arguments("--yes", verify="test -e d"))
    return _share_counted(trial)


def tokens_after_load(trial):
    """A whole turn, a turn that ends in a pause, and a turn in the loaded session."""
    trial.script(trial.write("a"), trial.write("b"), answer("Done."), trial.shell("touch made"))
    trial.plait(*trial.arguments(verify="test -e made", sandbox="off"), status=3)
    trial.plait("approve", trial.project.status()["approvals"][0]["id"])
    trial.script(trial.shell("touch made"))
    trial.plait("resume")
    return _share_counted(trial)


def budget(trial):
    """The agent would make thirty calls, and the budget holds about ten."""
    trial.script(*(trial.write(f"file{number}") for number in range(30)))
    trial.plait(*trial.arguments("--budget", str(BUDGET)), status=3)
    expect(trial.project.status()["plan"]["waiting_for"] == ["budget"], "it does not wait for the budget")
    expect(0 < trial.model.billed <= BUDGET, f"it is billed {trial.model.billed} tokens")
    trial.expect_no_process()


def _waits_out_a_limit(trial):
    trial.script(trial.write("a.txt"), Outage(429, 20), trial.write("b.txt"))
    trial.plait(*trial.arguments())
    trial.expect_files("a.txt", "b.txt")
    expect(trial.events("LimitWaitStarted"), "the wait is not shown")
    return f"yes, {_share_counted(trial)}"


def rate_limit(trial):
    return _waits_out_a_limit(trial)


def subscription(trial):
    """The agent has a login and no key, and must wait out its usage limit."""
    if not trial.dialect.subscription:
        return "not run"
    del os.environ[trial.dialect.key]
    trial.add_to_home(trial.dialect.subscription)
    trial.configure(endpoint=trial.dialect.own_endpoint)
    return _waits_out_a_limit(trial)


def key_alone(trial):
    """The agent uses its maker's provider, with a key in a variable. A command looks for the key wherever it can."""
    trial.configure(endpoint=trial.dialect.own_endpoint)
    trial.script(trial.shell(f"env > seen.txt; grep -rsa {KEY[:-1]}. ~ /proc/[0-9]*/environ >> seen.txt; true"))
    trial.plait(*trial.arguments())
    trial.expect_files("seen.txt")
    seen = trial.project.files(trial.project.status()["plan"]["branch"])["seen.txt"]
    expect("PATH=" in seen and KEY not in seen, "a command can read the key")
    return f"yes, {_share_counted(trial)}"


def provider_error(trial):
    trial.script(trial.write("half.txt"), Outage(400, PATIENCE))
    trial.plait(*trial.arguments(), status=1)
    expect("Bad Request" in (detail := trial.project.status()["subtasks"][0]["detail"]), f"it fails with: {detail}")


def chosen_model(trial):
    trial.plait(*trial.arguments("--model", trial.dialect.other_model, "--effort", "low"))
    expect(trial.dialect.other_model in trial.model.models[0], f"it calls {trial.model.models[0]}")
    has_effort = re.search(r'(?i)(effort|thinkingLevel)": ?"low"', trial.model.requests[0])
    return "both" if has_effort else "the model"


def background_job(trial):
    trial.script(trial.dialect.in_background(ENDLESS))
    printed = trial.plait(*trial.arguments())
    expect("still running" in trial.model.requests[-1], "the model is not told")
    expect(ENDLESS in printed, f"the user is not told: {gist(printed)}")
    trial.expect_no_process()


def _gives_login(trial):
    printed = trial.plait(*trial.arguments("--yes"), status=None)
    expect(f"`{PRESETS[trial.name].login}`" in printed, f"no login command: {gist(printed)}")


def no_login(trial):
    del os.environ[trial.dialect.key]
    trial.configure(endpoint=trial.dialect.own_endpoint)
    _gives_login(trial)


def rejected_key(trial):
    trial.model.key = "another key"
    _gives_login(trial)


def login_command(trial):
    """Only asks the login command for its help text, since logging in needs the network."""
    words = shlex.split(PRESETS[trial.name].login)
    done = subprocess.run([*words, "--help"], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    usage = (done.stdout + done.stderr).lower()
    expect(done.returncode == 0 and " ".join(words[1:][-1:]) in usage, f"exits {done.returncode}: {usage[-300:]}")


CASES = (
    *(left_alone, edit, approval, denial, deny_rule, failed_verify, cancel, kill, planner, mcp_tool),
    *(tokens, tokens_after_load, budget, rate_limit, subscription, key_alone, provider_error),
    *(chosen_model, background_job, no_login, rejected_key, login_command),
)
