"""Replays a project's commits through `Inspect`, and prints how often each kind fires: `bin/bench findings REPO`.

With `--run`, the check really runs on each commit that adds tests along with code, and on those tests without the code.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from plait.adapters.checks.inspection import inspect
from plait.adapters.git.repository import Repository
from plait.core.addresses import CHECK
from plait.core.effects import Check, Checked, Inspect
from plait.core.subtask.new_tests import NewTestRuns, ran

CHECK_SECONDS = 60  # a test without its code may never end


def run(repository, check):
    repository.git.run("checkout", "--quiet", "--force", "--detach", check.commit)
    command = ["timeout", "--kill-after=5", str(CHECK_SECONDS), "sh", "-c", check.command]
    done = subprocess.run(command, cwd=repository.root, stdin=subprocess.DEVNULL, capture_output=True)
    return Checked(not done.returncode, (done.stdout + done.stderr).decode(errors="replace"))


def doubts(repository, new, command):
    runs = NewTestRuns([command])
    while isinstance(step := runs.next_step(new, only_first=False), Check):
        runs.record(ran(new, step, run(repository, step), ""))
    return (step,) if step else ()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--check", required=True, help="the project's check, such as `npm test`")
    parser.add_argument("--run", action="store_true", help="try new tests without their code; the check must be set up")
    parser.add_argument("--commits", type=int, default=300, help="how many, newest first, with no merges")
    parser.add_argument("--skip", type=int, default=0, help="how many of the newest to pass over")
    parser.add_argument("--show", action="store_true", help="print each finding")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", options.repo, scratch], check=True)
        repository = Repository.find(Path(scratch))
        log = ("log", "--no-merges", "--min-parents=1", f"-{options.commits}", f"--skip={options.skip}")
        kinds, seconds = Counter(), []
        for row in repository.git.line(*log, "--format=%H %P %s").split("\n"):
            commit, parent, subject = row.split(" ", 2)
            started = time.perf_counter()
            inspected = inspect(repository, Inspect(parent, commit, options.check, holder=CHECK, intent=subject))
            seconds.append(time.perf_counter() - started)
            findings, new = inspected.findings, inspected.new_tests
            if new and new.without_code and options.run and run(repository, Check(commit, options.check)).passed:
                kinds["(new tests were tried)"] += 1
                findings += doubts(repository, new, options.check)
            kinds["(blocks)"] += any(finding.blocks for finding in findings)
            kinds.update({finding.kind for finding in findings} | ({"any"} if findings else set()))
            for finding in findings if options.show else ():
                print(f"{commit[:8]} {subject[:70]}\n    {finding.kind}: {finding.detail}")
    print(f"{len(seconds)} commits; median {statistics.median(seconds) * 1e3:.0f} ms, slowest {max(seconds):.2f} s")
    for kind, count in kinds.most_common():
        print(f"{kind:24} {count:5} {count / len(seconds):6.1%}")


if __name__ == "__main__":
    main()
