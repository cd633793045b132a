"""Judges the tool calls of real Claude Code runs, and runs none of them: `bin/bench approvals RUNS_GIT`.

RUNS_GIT is a clone of racso1999/CooperBench, which publishes the runs under logs/.
"""

import argparse
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

from plait.core.addresses import Address
from plait.core.permissions.approvals import Approvals
from plait.core.permissions.hosts import parse as parse_host
from plait.core.permissions.shell_words import parse
from plait_protocol import events as e
from plait_protocol.values import ToolSpec
from support.table import context

HELD_OUT = ("jinja", "dirty_equals", "dirty-equals")  # for measuring merges on unseen projects
WORKTREE = "/workspace/repo"
FILE_TOOLS = {"Read": "read_file", "Grep": "search", "Glob": "search", "Edit": "patch_file", "Write": "patch_file"}
FETCHERS = ("curl", "wget", "git", "pip", "pip3", "uv", "npm")
KINDS = {"Plait's loop": (True, ""), "outside agent": (True, "claude"), "outside agent, no sandbox": (False, "claude")}


def runs(repository):
    """Each run's calls, as Plait's tools and their arguments."""
    git = ["git", "-C", repository]
    names = subprocess.check_output([*git, "ls-tree", "-r", "--name-only", "HEAD", "logs"], text=True).splitlines()
    for name in names:
        if name.endswith("_stream.jsonl") and not any(project in name for project in HELD_OUT):
            log = subprocess.run(
                [*git, "show", f"HEAD:{name}"], capture_output=True
            ).stdout  # a large one may be absent
            said = (json.loads(line) for line in log.splitlines() if line.startswith(b'{"type":"assistant"'))
            uses = (part for each in said for part in each["message"]["content"] if part["type"] == "tool_use")
            if calls := [call for use in uses if (call := as_call(use["name"], use["input"]))]:
                yield calls


def as_call(name, given):
    """None for a tool that Claude Code never asks about, such as its list of things to do."""
    if name == "Bash" and "command" in given:
        return "run_command", {"command": given["command"].replace(f"{WORKTREE}/", "./").replace(WORKTREE, ".")}
    if name == "WebFetch":
        return "fetch", given
    path = str(given.get("file_path") or given.get("path") or ".")
    is_outside = path.startswith("/") and not path.startswith(WORKTREE)
    return (FILE_TOOLS[name], {"path": path, "outside": True}) if name in FILE_TOOLS and is_outside else None


def hosts_named(arguments):
    """The proxy would ask about any of these that is not the project's index, so each counts as a question."""
    parts = parse(arguments.get("command", "")).commands
    words = [word for part in parts if part.program in FETCHERS for word in part.arguments]
    urls = (re.match(r"(?:git\+)?(https?://[\w.-]+)", word) for word in [*words, arguments.get("url", "")])
    return {host.name for url in urls if url and not (host := parse_host(url[1])).is_private}


def outcomes(calls, confined, outside_agent):
    approvals = Approvals(context(confined=confined), Address.subtask("A"))
    approvals.apply(e.AgentStarted("", "", (), outside_agent=outside_agent, agent="subtask/A"))
    for tool, arguments in calls:
        if outside_agent or tool == "run_command":
            ruling = approvals.rule(ToolSpec(tool, "", "{}", "medium"), arguments)
            if ruling.verdict == "deny":
                yield "denied a stash" if "git stash" in ruling.why else "denied something else", ruling.why
            elif ruling.verdict == "ask":
                yield "asks", ruling.why
            elif confined:
                yield from (("asks", f"for {host}") for host in hosts_named(arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--why", action="store_true", help="print the commonest causes")
    options = parser.parse_args()
    found = list(runs(options.runs))
    print(f"{len(found)} runs, with {sum(tool == 'run_command' for calls in found for tool, _ in calls)} commands")
    for kind, how in KINDS.items():
        each = [set(outcomes(calls, *how)) for calls in found]
        counts = Counter(outcome for run in each for outcome in {outcome for outcome, _ in run})
        cells = (
            f"{name}: {counts[name]} ({counts[name] / len(found):.1%})"
            for name in ("asks", "denied a stash", "denied something else")
        )
        print(f"{kind:26}", *cells, sep="   ")
        for (outcome, why), count in Counter(pair for run in each for pair in run).most_common(10 * options.why):
            print(f"    {count:5} {outcome}: {why[:100]}")


if __name__ == "__main__":
    main()
