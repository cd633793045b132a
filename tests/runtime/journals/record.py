"""Stores the stories of `support.released` that have no archive yet, with the real code of a release.

    PYTHONPATH=tests .venv/bin/python tests/runtime/journals/record.py RELEASE/.venv/bin/python format-2

An archive holds `project/`, a repository; `home/`, the PLAIT_HOME with its journal, worktrees and leases; `agent/`, an
outside agent's sessions; and `report.json`, what the release's `status` said.
"""

import json
import shlex
import shutil
import subprocess
import sys
import tarfile
from itertools import takewhile
from pathlib import Path

from support.model_server import ModelServer
from support.released import BASE, STORIES, At, command_line, configure

FOLDER = Path("/tmp/plait-release")

# Runs `plait`, and disturbs it at the moments that its first argument lists.
DISTURBED = """
import asyncio, json, os, runpy, shlex, signal, sys
import msgspec
from plait.system.executor import RealEffects

moments, execute = json.loads(sys.argv.pop(1)), RealEffects.execute
seen = [0] * len(moments)

async def disturbed(self, effect):
    for n, (when, kind, text, nth, gets) in enumerate(moments):
        if type(effect).__name__ == kind and text in msgspec.json.encode(effect).decode():
            seen[n] += 1
            if seen[n] == nth:
                if when == "after":
                    await execute(self, effect)
                await asyncio.sleep(1.5)  # all else comes to rest, so that each recording is the same
                if gets.startswith("SIG"):
                    os.kill(os.getpid(), signal.Signals[gets])
                else:
                    await asyncio.create_subprocess_exec(sys.executable, "-m", "plait", *shlex.split(gets))
                await asyncio.Future()
    return await execute(self, effect)

RealEffects.execute = disturbed
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("plait", run_name="__main__")
"""


def record(python, story, archive):
    shutil.rmtree(FOLDER, ignore_errors=True)
    for name in ("project", "bin"):
        (FOLDER / name).mkdir(parents=True)
    for name, text in BASE.items():
        (FOLDER / "project" / name).write_text(text)
    (FOLDER / "plan.json").write_text(json.dumps({"subtasks": story.subtasks}))
    (FOLDER / "bin/note").write_text('#!/bin/sh\ntest "$1" != broken\n')
    (FOLDER / "bin/note").chmod(0o755)
    (FOLDER / ".gitconfig").write_text("[user]\nname = Tester\nemail = tester@example.com\n")
    configure(story, FOLDER)
    with ModelServer(story.script) as model:
        env = {
            "PATH": f"{FOLDER}/bin:/usr/bin:/bin",
            "HOME": str(FOLDER),
            "XDG_CONFIG_HOME": f"{FOLDER}/config",
            "PLAIT_HOME": f"{FOLDER}/home",
            "PLAIT_MODEL": "scripted",
            "PLAIT_SANDBOX": "off",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "sk-only-for-these-tests",
        }

        def run(*words):
            pipes = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
            return subprocess.run(words, cwd=FOLDER / "project", env=env, timeout=120, **pipes)

        def status():
            return run(python, "-m", "plait", "status", "--json").stdout

        run("sh", "-c", "git init --template= -b main && git add . && git commit -m Start").check_returncode()
        for n, line in enumerate(story.past):
            if isinstance(line, str):
                moments = list(takewhile(lambda each: isinstance(each, At), story.past[n + 1 :]))
                report = json.loads(status()) if "ID" in shlex.split(line) else {}
                words = command_line(line.replace("PLAN", f"{FOLDER}/plan.json"), report)
                ended = run(python, "-c", DISTURBED, json.dumps(moments), *words)
                is_killed = bool(moments) and moments[-1].gets == "SIGKILL"
                assert ended.returncode != 2 and (ended.returncode == -9) == is_killed, ended
        (FOLDER / "report.json").write_text(status())
    (FOLDER / "agent/heard").unlink(missing_ok=True)
    with tarfile.open(archive, "w:xz") as store:
        for name in ("project", "home", "agent", "report.json"):
            store.add(FOLDER / name, name, filter=anonymous)
    shutil.rmtree(FOLDER)


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", 0
    return None if member.name.endswith("lock.mdb") else member


if __name__ == "__main__":
    (folder := Path(__file__).parent / sys.argv[2]).mkdir(exist_ok=True)
    for name, story in STORIES.items():
        if not (archive := folder / f"{name}.tar.xz").exists():
            print(name, flush=True)
            record(sys.argv[1], story, archive)
