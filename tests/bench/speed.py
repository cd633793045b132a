"""Times whole processes against a scripted model on loopback, beside two baselines, interleaved.

    bin/bench speed [--rounds N] [--against COMMIT]... [WORKLOAD...]

The limit is the longest chain of model latency and checks. The baselines are not charged for removing their worktrees.
With --against, an earlier Plait takes their place.
"""

import argparse
import compileall
import io
import random
import shutil
import statistics
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from bench.scratch import repository, scratch
from plait import System
from support.launching import PLAIT
from support.model_server import answer, use
from support.sample import agent, plan

DJANGO = "Django==5.2"


@dataclass
class Workload:
    subtasks: list
    turns: int
    latency: dict  # seconds a turn, by subtask
    limit: float
    flags: tuple = ("--parallel", "8")
    large: bool = False
    check: str = ""

    def arguments(self, file):
        return ["run", "--plan", file, "--check", self.check, "--setup", "", *self.flags]

    def script(self):
        def turns(id):
            writes = [use("write_file", path=f"{id}-{n}.txt", content=f"{id} {n}\n") for n in range(self.turns - 1)]
            return [turn.but(delay=self.latency[id]) for turn in (*writes, answer("done"))]

        return {subtask.id: turns(subtask.id) for subtask in self.subtasks}


def workloads():
    eight = [f"s{n}" for n in range(8)]
    wide = [*map(agent, eight), agent("x", *eight), agent("y", *eight)]
    links = [(chain, link) for link in range(3) for chain in range(3)]
    chains = [agent(f"c{c}l{n}", *[f"c{c}l{n - 1}"] * bool(n), files=(f"c{c}l{n}-0.txt",)) for c, n in links]
    slow = {f"c{chain}l{link}": 2 if chain == link else 0.5 for chain, link in links}
    return {
        "wide": Workload(wide, 5, defaultdict(lambda: 1), limit=10, large=True),
        "checked": Workload(wide, 5, defaultdict(lambda: 1), limit=10 + 3 * 3, large=True, check="sleep 3"),
        "uneven": Workload(chains, 2, slow, limit=6, flags=()),
        "turns": Workload(list(map(agent, eight)), 25, defaultdict(int), limit=0),
    }


@cache
def django(folder):
    download = ["download", "--quiet", "--no-deps", "--no-binary", "Django", "--dest", folder, DJANGO]
    subprocess.run([sys.executable, "-m", "pip", *download], check=True, capture_output=True)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as store:
        store.extractall(folder / "django", filter="data")
    return repository(next((folder / "django").iterdir()), {})


@cache
def plait_at(commit, folder):
    """The command that runs this repository's Plait as it was at that commit, with a home of its own."""
    archive = ["git", "-C", Path(__file__).parents[2], "archive", commit, "actors", "protocol"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive))) as store:
        store.extractall(source := folder / f"plait-{commit}", filter="data")
    compileall.compile_dir(source, quiet=1)
    return ["env", f"PYTHONPATH={source}/actors:{source}/protocol", f"PLAIT_HOME={source}/home", *PLAIT]


def timed(command, cwd):
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - started


def project(name, workload, folder):
    return django(folder) if workload.large else repository(folder / name, {"README.md": "# Small\n"})


def measure(name, workload, folder, model, rounds):
    sample = project(name, workload, folder)
    model.script, file, spare = workload.script(), sample.plan_file(*workload.subtasks), folder / "baselines"
    baselines = () if workload.check else ("bare", "langgraph")  # they run no check
    commands = {
        "import": [sys.executable, "-c", "import openai"],
        "plait": [*PLAIT, *workload.arguments(file)],
        **{kind: [sys.executable, "-m", "bench.baselines", kind, file, spare] for kind in baselines},
    }
    times = defaultdict(list, {"plait, cold": [timed(commands["plait"], sample.root)]})
    for _ in range(rounds):
        for kind, command in commands.items():
            asked = len(model.requests)
            times[kind].append(timed(command, sample.root))
            assert len(model.requests) - asked == (kind != "import") * workload.turns * len(workload.subtasks)
            shutil.rmtree(spare, ignore_errors=True)
            sample.git("worktree", "prune")
            subprocess.run(["sync"], check=True)  # or the next contender would pay for this one's writes
    if workload.large and not workload.check:
        times["plait, running"] = on_a_running_system(sample, workload, rounds)
    return times


def on_a_running_system(sample, workload, rounds):
    times = []
    with System(sample.root, settings={"check": "", "setup": "", "parallel": 8}) as system:
        for _ in range(rounds + 1):
            started = time.perf_counter()
            assert system.wait(system.submit(plan(*workload.subtasks))).plan.status == "done"
            times.append(time.perf_counter() - started)
    return times[1:]


def report(name, workload, times):
    median = {kind: statistics.median(values) for kind, values in times.items()}
    targets = {"plait, running": 1.08 * workload.limit}
    targets["plait"] = 1.15 * workload.limit + median["import"] if workload.limit else 0.6 * median["langgraph"]
    print(f"\n{name}: the limit is {workload.limit} s")
    for kind, values in times.items():
        verdict = (
            f"target {targets[kind]:.2f}: {'holds' if median[kind] <= targets[kind] else 'MISSED'}"
            if kind in targets
            else ""
        )
        print(f"  {kind:15} {spread(values)}  {verdict}", flush=True)


def compare(name, workload, folder, model, rounds, commits):
    """HEAD against earlier commits. The machine's speed drifts, so each ratio is of two runs in one round."""
    sample = project(name, workload, folder)
    model.script, arguments = workload.script(), workload.arguments(sample.plan_file(*workload.subtasks))
    times = {commit: [] for commit in ("HEAD", *commits)}
    for _ in range(rounds + 1):  # the first fills the pools of worktrees
        for commit in random.sample([*times], len(times)):
            times[commit].append(timed([*plait_at(commit, folder), *arguments], sample.root))
            model.requests.clear()
            subprocess.run(["sync"], check=True)
    print(f"\n{name}:")
    for commit, (_, *seconds) in times.items():
        ratios = [ours / theirs for ours, theirs in zip(times["HEAD"][1:], seconds, strict=True)]
        verdict = f"HEAD takes {statistics.median(ratios):.3f} x, and less in {sum(r < 1 for r in ratios)} of {rounds}"
        print(f"  {commit:10} {spread(seconds)}  {verdict * (commit != 'HEAD')}", flush=True)


def spread(seconds):
    return f"{statistics.median(seconds):6.2f} s  ({min(seconds):.2f} to {max(seconds):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--against", metavar="COMMIT", action="append")
    parser.add_argument("names", metavar="WORKLOAD", nargs="*", help=", ".join(workloads()))
    options = parser.parse_args()
    with scratch() as (folder, model):
        for name in options.names or workloads():
            trial = name, workloads()[name], folder, model, options.rounds
            if options.against:
                compare(*trial, options.against)
            else:
                report(name, workloads()[name], measure(*trial))


if __name__ == "__main__":
    main()
