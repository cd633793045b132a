"""Kills the real process at random moments, on real git and LMDB, and checks that every run resumes to the right tree.

    bin/bench kills [KILLS] [SEED]

Each run has a planner, approvals, a command that its agent asks for again if it is interrupted,
a conflict for the Merger, one for the Reviewer, a failed check to blame and repair, a summary, `apply` and `clean`.
`apply` is also killed between the renames that change the checkout.
"""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from subprocess import DEVNULL, PIPE

from bench.scratch import repository, scratch
from plait import System
from support.launching import PLAIT
from support.model_server import answer, rewrite, use
from support.steps import KILLED_AT_A_RENAME

LIBRARY = "def zero():\n    return 0\n"
FILES = {"lib.py": LIBRARY, "old.py": "NAME = 1\n", "colour.txt": "colour = red\n", "log.txt": "start\n"}
CHECK = f'for f in *.py; do "{sys.executable}" -S "$f" || exit 1; done'
EXPECTED = {
    "lib.py": LIBRARY + "\n\ndef one():\n    return 1\n\n\ndef two():\n    return 2\n",
    "old.py": "TITLE = 1\n",
    "app.py": "from old import TITLE\n",
    "colour.txt": "colour = green, blue\n",
    "log.txt": "start\n" + "again\n" * 3,
    "made.txt": "made\n",
}
SUBTASKS = [{"id": id, "intent": f"Do {id}"} for id in ("one", "two", "green", "blue", "rename", "caller")]
SUBTASKS += [{"id": "last", "intent": "Do the rest", "deps": ["one", "green"]}]


def adds(name, value):
    return [rewrite("lib.py", f"{LIBRARY}\n\ndef {name}():\n    return {value}\n")]


def last(request):
    """This agent's patch would apply twice if it were repeated."""
    results = request.tool_results
    if not any("exit status 0" in result for result in results):
        return use("run_command", command="sleep 0.1; echo made > made.txt")
    patched = len(results) - 1 - next(n for n, result in enumerate(results) if "exit status 0" in result)
    return use("patch_file", path="log.txt", old="start\n", new="start\nagain\n") if patched < 3 else answer("done")


def reviewer(request):
    if request.turn:
        return answer("Both are wanted.")
    path = "app.py" if "Repair that" in request.prompt else "colour.txt"
    return rewrite(path, EXPECTED[path])


SCRIPT = {
    "planner": [use("list_directory", path="."), use("submit_plan", subtasks=SUBTASKS)],
    "one": adds("one", 1),
    "two": adds("two", 2),
    "green": [use("patch_file", path="colour.txt", old="red", new="green").but(delay=0.05)],
    "blue": [use("patch_file", path="colour.txt", old="red", new="blue")],
    "rename": [
        use("run_command", command="echo 'TITLE = 1' > old.py"),
        rewrite("old.py", "TITLE = 1\n"),
    ],
    "caller": [use("write_file", path="app.py", content="from old import NAME\n")],
    "last": last,
    "reviewer": reviewer,
}


def maybe_kill(sample, chance, *args):
    """Runs a command, and kills it a moment after a random one of its events. After a kill, names the last event."""
    with subprocess.Popen(
        [*PLAIT, *args, "--json"], cwd=sample.root, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
    ) as process:
        last_seen = args[0]
        if args[0] in ("apply", "clean"):
            time.sleep(chance.uniform(0.15, 0.6))
        else:
            for _, line in zip(range(chance.randint(1, 45)), process.stdout, strict=False):
                event = json.loads(line)
                last_seen = f"{event.get('agent', '').partition('/')[0]} {event['type']}".strip()
            time.sleep(chance.uniform(0, 0.04))
        process.kill()
        if process.wait() not in (-9, 0, 3):
            raise SystemExit(f"plait {args[0]} exited {process.returncode}: {process.stderr.read().decode()}")
    return last_seen if process.returncode == -9 else None


def kill_inside_apply(sample, chance):
    """The next command must leave the checkout as it was."""
    rename = chance.randint(1, len(FILES) + len(EXPECTED) + 1)  # the old files, the new ones, and the index
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(rename), "apply"], cwd=sample.root)
    assert killed.returncode == -9 and "Nothing was applied" in sample.plait("status").stderr
    assert sample.files("HEAD") == FILES and not sample.git("status", "--porcelain"), "apply was left half done"
    return "a write of apply"


def one_run(folder, model, chance):
    sample, billed_before, asked_before = repository(folder, FILES), model.billed, len(model.requests)
    kills = [maybe_kill(sample, chance, "run", "Do it all", "--check", CHECK, "--sandbox", "off")]
    with System(folder) as system:
        while not (report := system.status()).ended:
            for approval in report.approvals:
                if approval.status == "pending":
                    system.approve(approval.id)
            for conflict in report.conflicts:
                if conflict.escalated and conflict.resolution == "pending":
                    system.resolve(conflict.id, "merged")
            kills.append(maybe_kill(sample, chance, "resume"))
        events = list(system.events(report.plan.id))
    types = Counter(event.type for event in events)
    landed = Counter(event.step for event in events if event.type == "WorkLanded")
    assert (report.plan.status, report.plan.check, report.shortfall) == ("done", "passed", []), report
    assert sample.files(report.plan.branch) == EXPECTED, sample.files(report.plan.branch)
    assert set(landed.values()) == {1} and types["AiCompleted"] == 1, landed
    assert sample.git("rev-list", "--count", f"main..{report.plan.branch}") == str(len(landed))
    assert len(model.requests) - asked_before <= types["ModelCallStarted"], "a recorded call was repeated"
    assert report.tokens.spent >= model.billed - billed_before, "fewer tokens were counted than billed"
    assert sample.files("HEAD") == FILES and not sample.git("status", "--porcelain"), "the checkout changed"
    kills += [kill_inside_apply(sample, chance) for _ in range(3)]
    for command in ("apply", "clean"):
        kills.append(maybe_kill(sample, chance, command))
        sample.plait(command)
    assert sample.files("HEAD") == EXPECTED and not sample.git("status", "--porcelain")
    sample.git("fsck", "--no-dangling")
    return [kill for kill in kills if kill]


def main(wanted=200, seed=0):
    chance, kills, runs = random.Random(seed), Counter(), 0
    with scratch() as (folder, model):
        model.script = SCRIPT
        while kills.total() < wanted:
            runs += 1
            kills.update(one_run(folder / f"run{runs}", model, chance))
            print(f"run {runs}: the right tree; {kills.total()} kills so far", flush=True)
    print("Killed just after:", *(f"{count:5}  {what}" for what, count in kills.most_common()), sep="\n")
    print(f"{kills.total()} kills in {runs} runs, and every run resumed to the right tree.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
