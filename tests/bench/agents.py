"""Runs real outside agents through plans, with their presets, in the sandbox, against a scripted model.

    bin/bench agents [--packages FOLDER] [--agent NAME]... [--case NAME]... [--keep FOLDER] [--as-root]

The agents call other hosts unasked. So all but their download happens in a network namespace with only loopback, with
an empty environment and a home of their own.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.agent_cases import CASES
from bench.agent_dialects import DIALECTS
from bench.agent_trial import Miss, Trial
from plait.adapters.sandbox.bubblewrap import Bubblewrap
from plait.core.presets import PRESETS

ROOT = Path(__file__).resolve().parents[2]
NODE_NEEDED = 22


def node_folder():
    node = shutil.which("node")
    version = subprocess.check_output([node, "--version"], text=True).strip() if node else "none"
    if not node or int(version[1:].partition(".")[0]) < NODE_NEEDED:
        raise SystemExit(f"The agents need Node {NODE_NEEDED} or later on PATH, and it has {version}.")
    return Path(node).resolve().parent


def installed_version(packages, name):
    file = packages / "node_modules" / DIALECTS[name].package / "package.json"
    return json.loads(file.read_text())["version"] if file.exists() else None


def install(packages, names):
    """Only downloads the agents. Their install scripts start them, so the scripts run later, in the namespace."""
    missing = [DIALECTS[name] for name in names if not installed_version(packages, name)]
    if wanted := [f"{dialect.package}@{dialect.version}" for dialect in missing]:
        subprocess.run(["npm", "install", "--prefix", packages, "--ignore-scripts", *wanted], check=True)


def isolated(packages, programs, runs, user):
    """The prefix that runs a command in the namespace. `user` is the command's user id inside."""
    readable = (ROOT, sys.prefix, sys.base_prefix, node_folder().parent)
    env = {
        "PATH": os.pathsep.join(map(str, [programs, node_folder(), "/usr/bin", "/bin"])),
        "PYTHONPATH": os.pathsep.join(str(ROOT / name) for name in ("actors", "protocol", "tests")),
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
    }
    return [
        # Plait's sandbox could not mount its /proc inside one that bubblewrap has mounted.
        *("unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child"),
        *("bwrap", "--unshare-net", "--unshare-user", "--uid", user, "--gid", user, "--die-with-parent"),
        *("--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run"),
        *("--tmpfs", Path.home()),
        *(word for path in readable for word in ("--ro-bind", path, path)),
        *("--bind", packages, packages, "--bind", runs, runs, "--chdir", runs, "--clearenv"),
        *(word for pair in env.items() for word in ("--setenv", *pair)),
    ]


def link_programs(packages, names, runs):
    """As after `npm install -g`, only each agent's own program is on PATH."""
    shutil.rmtree(runs / "bin", ignore_errors=True)
    (runs / "bin").mkdir()
    for program in (PRESETS[name].command[0] for name in names):
        (runs / "bin" / program).symlink_to((packages / "node_modules/.bin" / program).resolve())
    return runs / "bin"


def outcome(name, case):
    """The table's cell, and the cause of a miss."""
    shutil.rmtree(folder := Path.cwd() / f"{name}-{case.__name__}", ignore_errors=True)
    try:
        with Trial(name, folder) as trial:
            return case(trial) or "yes", ""
    except (Miss, subprocess.TimeoutExpired) as miss:
        return "**miss**", str(miss)


def measure(packages, names, cases):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("This has a network beside loopback, so no agent is started.")
    if "opencode" in names:
        subprocess.run(["npm", "rebuild", "--prefix", packages, DIALECTS["opencode"].package], check=True)
    cells = {}
    for name in names:
        for case in cases:
            started = time.monotonic()
            cells[name, case], cause = outcome(name, case)
            print(f"{name} {case.__name__} ({time.monotonic() - started:.0f} s):", cells[name, case], cause, flush=True)
    rows = [["", *(f"{name} {installed_version(packages, name)}" for name in names)], ["---"] * (len(names) + 1)]
    rows += [[case.__name__.replace("_", " "), *(cells[name, case] for name in names)] for case in cases]
    print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def main():
    parser = argparse.ArgumentParser("bin/bench agents", description=__doc__.partition("\n")[0])
    parser.add_argument("--packages", type=Path, help="where npm has put the agents, or is to; default: a new folder")
    parser.add_argument("--agent", action="append", choices=DIALECTS, help="default: all")
    parser.add_argument("--case", action="append", choices=[case.__name__ for case in CASES], help="default: all")
    parser.add_argument("--keep", type=Path, help="a folder in which to leave each case's home, project and logs")
    parser.add_argument("--as-root", action="store_true", help="so that no sandbox can start inside Plait's")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = options.agent or list(DIALECTS)
    if options.inside:
        return measure(options.packages, names, [c for c in CASES if c.__name__ in (options.case or [c.__name__])])
    if problem := Bubblewrap().problem():
        raise SystemExit(f"This needs bubblewrap: {problem}")
    node_folder()
    with tempfile.TemporaryDirectory(prefix="plait-bench-", dir="/var/tmp") as scratch:
        packages = (options.packages or Path(scratch, "packages")).resolve()
        (runs := (options.keep or Path(scratch, "runs")).resolve()).mkdir(parents=True, exist_ok=True)
        install(packages, names)
        prefix = isolated(packages, link_programs(packages, names, runs), runs, "0" if options.as_root else "1000")
        again = [sys.executable, "-m", "bench.agents", *sys.argv[1:], "--packages", packages, "--inside"]
        return subprocess.run([*prefix, *again], stdin=subprocess.DEVNULL).returncode


if __name__ == "__main__":
    sys.exit(main())
