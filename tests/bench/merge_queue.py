"""Times `plait merge` on many existing branches, with no model.

    bin/bench merge_queue [--rounds N] [WORKLOAD...]

The contenders of a workload take turns in one run. Each starts from a new repository, with no worktree in its pool.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bench.scratch import repository, scratch

MERGETRAIN = str(Path(sys.executable).with_name("mergetrain"))
SHAPES = "def area(r):\n    return 3.14 * r * r\n"
_numbers = count()


class Run(NamedTuple):
    seconds: float
    cpu: float  # of Plait and of all that it started
    checks: int
    outcome: str


class Project:
    """A repository with one branch for each dict of files, and a check that counts its runs."""

    def __init__(self, folder, branches, check="true", seconds=0):
        root = folder / f"project-{next(_numbers)}"
        self.log = root.with_suffix(".log")
        self.log.touch()
        self.check = f"echo >> {self.log}; sleep {seconds}; {check}"
        gates = {"version": 2, "project": {"name": "bench"}, "gates": [{"name": "check", "run": self.check}]}
        files = {"shapes.py": SHAPES, ".gitignore": ".mergetrain/\n", ".mergetrain.yaml": json.dumps(gates)}
        self.sample = repository(root, files)
        self.names = [f"b{n}" for n in range(len(branches))]
        for name, files in zip(self.names, branches, strict=True):
            self.sample.git("switch", "--quiet", "--create", name, "main")
            self.sample.commit(files, f"Work on {name}")
        self.sample.git("switch", "--quiet", "main")

    def timed(self, work, outcome):
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        work()
        seconds, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return Run(seconds, cpu, len(self.log.read_text()), outcome())

    def plait(self, *flags, status, outcome):
        arguments = ("merge", *self.names, "--check", self.check, "--sandbox", "off", "--model", "", *flags)
        return self.timed(lambda: self.sample.plait(*arguments, status=status), lambda: outcome(self))

    def mergetrain(self):
        """Only `validate` is timed, which leaves a checked result and pushes nothing, as `plait merge` does."""
        sample, remote = self.sample, self.sample.root.with_suffix(".git")
        sample.git("clone", "--quiet", "--bare", ".", str(remote))
        sample.git("remote", "add", "origin", str(remote))
        sample.git("fetch", "--quiet", "origin")

        def run(*arguments):
            return subprocess.run([MERGETRAIN, *arguments, "--json"], cwd=sample.root, capture_output=True).stdout

        for name in self.names:
            sample.git("worktree", "add", "--quiet", worktree := f"{sample.root}-{name}", name)
            assert json.loads(run("enqueue", "--task", name, "--branch", name, "--worktree", worktree))["ok"]
        jobs = []
        return self.timed(
            lambda: jobs.extend(json.loads(run("validate"))["jobs"]),
            lambda: f"{sum(job['status'] == 'validated' for job in jobs)} landed",
        )


def landed(project):
    branch = project.sample.status()["plan"]["branch"]
    return f"{len(project.sample.git('branch', '--merged', branch, '--list', 'b*').split())} landed"


def blamed(project):
    conflicts = project.sample.status()["conflicts"]
    return "blamed " + ", ".join(sorted("+".join(filter(None, (c["subtask_a"], c["subtask_b"]))) for c in conflicts))


def left_open(project):
    conflicts = project.sample.status()["conflicts"]
    return f"{len(conflicts)} conflicts, {sum(bool(conflict['worktree']) for conflict in conflicts)} worktrees"


def own_files(branches):
    return [{f"t{n}": ""} for n in range(branches)]


def clean(folder):
    for size in (1000, 100):
        yield f"{size} branches", Project(folder, own_files(size)).plait(status=0, outcome=landed)


def clashing(folder):
    for size in (100, 10):
        branches = [{"shapes.py": SHAPES.replace("3.14", f"3.14{n}")} for n in range(size)]
        yield f"{size} branches", Project(folder, branches).plait(status=3, outcome=left_open)


def pair(folder):
    for at_once in ("8", "1"):
        project = Project(folder, own_files(32), "! { test -e t9 && test -e t22; }", seconds=3)
        yield f"{at_once} at once", project.plait("--check-parallel", at_once, status=3, outcome=blamed)


def breaks(folder):
    project = Project(folder, own_files(100), "test ! -e t17 && test ! -e t52 && test ! -e t88")
    yield "plait", project.plait("--unattended", status=4, outcome=blamed)


def train(folder):
    def project():
        branches = own_files(12)
        for n in (2, 6):
            branches[n]["shapes.py"] = f"{SHAPES}\n\ndef sides_{n}():\n    return {n}\n"
        return Project(folder, branches, "! { test -e t4 && test -e t9; }", seconds=1)

    yield "plait", project().plait("--unattended", status=4, outcome=landed)
    yield "mergetrain", project().mergetrain()


# Each workload is judged by the first contender's figure, divided by the second's if there is one.
WORKLOADS = {
    "clean": (clean, "cpu", 11),
    "clashing": (clashing, "cpu", 10),
    "pair": (pair, "seconds", 0.5),
    "breaks": (breaks, "checks", 45),
    "train": (train, "seconds", 1),
}


def report(name, runs):
    _, figure, target = WORKLOADS[name]
    medians = []
    print(f"\n{name}")
    for contender, each in runs.items():
        seconds, cpu, checks = (statistics.median(run[n] for run in each) for n in range(3))
        outcomes = " or ".join(sorted({run.outcome for run in each}))
        print(f"  {contender:13} {seconds:6.2f} s  {cpu:6.2f} s of CPU  {checks:3.0f} checks  {outcomes}")
        medians.append(getattr(Run(seconds, cpu, checks, outcomes), figure))
    found = medians[0] / medians[1] if medians[1:] else medians[0]
    print(f"  {figure}: {found:.2f}, target {target}: {'holds' if found <= target else 'MISSED'}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("names", metavar="WORKLOAD", nargs="*", help=", ".join(WORKLOADS))
    options = parser.parse_args()
    with scratch() as (folder, _):
        for name in options.names or WORKLOADS:
            runs = defaultdict(list)
            for _ in range(options.rounds):
                for contender, run in WORKLOADS[name][0](folder):
                    runs[contender].append(run)
            report(name, runs)


if __name__ == "__main__":
    main()
