"""Runs plans on a real Dask scheduler and workers, all on this machine. The workers cannot see the project.

    bin/bench cluster [scale] [steps] [kills] [--workers N...] [--subtasks N] [--seconds S] [--seed N]

scale   `run` subtasks that only wait, on clusters of several sizes. Clusters of up to 4 workers, which leave the
        processor almost idle, are timed side by side. A larger one is timed alone.
steps   What a cluster adds to an agent's command on a repository of 7,000 files, and the bytes that it is sent.
kills   Kills workers at random, and compares the result with the tree that the plan must give.

Starting the workers and a first round of subtasks is not timed, and Dask's own profiler is off.
"""

import argparse
import itertools
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil

from bench.scratch import repository, scratch
from bench.speed import django
from plait import System
from plait_protocol.events import decode_event
from support.cluster import Cluster
from support.model_server import answer, together, use
from support.sample import agent, command, plan

SIDE_BY_SIDE = 4  # workers
STEPS = 20


@contextmanager
def cluster_of(size, folder, name):
    (own := folder / f"cluster-{name}").mkdir()
    with Cluster(own, hidden=folder) as cluster:
        for number in range(size):
            cluster.start_worker(f"w{number}")
        cluster.wait()
        yield cluster


def system_on(cluster, sample, **settings):
    return System(sample.root, settings={"cluster": cluster.address if cluster else "", "setup": "", **settings})


def finish(system, *subtasks):
    """The plan's report and its events."""
    before = system.last_seq()
    report = system.wait(system.submit(plan(*subtasks)))
    assert report.plan.status == "done" and not report.shortfall, (report.plan.detail, report.shortfall)
    events = []
    while page := system.replay(events[-1].seq if events else before):
        events += map(decode_event, page)
    return report, events


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def cpu_seconds(cluster):
    """The CPU time of each part and, separately, of the child processes that the part has waited for."""
    home = psutil.Process().cpu_times()
    workers = [child.cpu_times() for jail in cluster.workers.values() for child in psutil.Process(jail.pid).children()]
    return {
        "home": sum(home[:2]),
        "home's git": sum(home[2:4]),
        "scheduler": sum(psutil.Process(cluster.scheduler.pid).cpu_times()[:2]),
        "workers": sum(sum(times[:2]) for times in workers),
        "workers' git, sandbox and commands": sum(sum(times[2:4]) for times in workers),
    }


def scale(folder, model, options):
    def timed(size, cluster):
        sample = repository(folder / f"scale-{size}", {"README.md": "# Small\n"})
        waiting = [command(f"s{n}", f"sleep {options.seconds}") for n in range(options.subtasks)]
        # With more subtasks under way than threads, a thread never waits while home commits one and opens the next.
        with system_on(cluster, sample, check="", parallel=3 * size) as system:
            finish(system, *waiting[:size])
            before, started = cpu_seconds(cluster), time.perf_counter()
            finish(system, *waiting)
            seconds = time.perf_counter() - started
            return seconds, {part: spent - before[part] for part, spent in cpu_seconds(cluster).items()}

    small, results = [size for size in options.workers if size <= SIDE_BY_SIDE], {}
    for sizes in filter(None, [small, *([size] for size in options.workers if size not in small)]):
        with ExitStack() as stack, ThreadPoolExecutor() as threads:
            clusters = [stack.enter_context(cluster_of(size, folder, size)) for size in sizes]
            for size, (seconds, cpu) in zip(sizes, threads.map(timed, sizes, clusters), strict=True):
                results[size] = seconds, {part: cpu[part] for part in cpu if len(sizes) == 1 or "home" not in part}
    print(f"\n{options.subtasks} subtasks that wait {options.seconds:g} s each, on {psutil.cpu_count()} cores")
    for size, (seconds, cpu) in results.items():
        limit = -(-options.subtasks // size) * options.seconds
        faster = f", {results[1][0] / seconds:.1f} times as fast as one" if 1 in results and size > 1 else ""
        profile = ", ".join(f"{part} {spent:.1f} s" for part, spent in cpu.items())
        print(f"  {size:3} workers {seconds:6.1f} s (the limit is {limit:g} s){faster}. CPU: {profile}", flush=True)


def steps(folder, model, options):
    def turn(n):
        edit = use("write_file", path=f"edits/{n}.txt", content=f"edit {n}\n")
        return together(edit, use("run_command", command=f"cat edits/{n}.txt >> django/shortcuts.py"))

    def durations(events):
        started, ended = (of_type(events, kind) for kind in ("AiToolCallStarted", "AiToolCallCompleted"))
        return [end.at - start.at for start, end in zip(started, ended, strict=True) if start.tool == "run_command"]

    sample, model.script = django(folder), {"a": [*map(turn, range(STEPS + 1)), answer("Done")]}
    with cluster_of(1, folder, "steps") as cluster:
        with system_on(None, sample, check="", yes=True) as system:
            at_home = durations(finish(system, agent("a"))[1])
        with system_on(cluster, sample, check="", yes=True) as system:
            _, events = finish(system, agent("a"))
            _, later = finish(system, command("b", "echo b >> django/shortcuts.py"))
    (first, *warm), (sent, *sent_later) = durations(events), (e.sent_bytes for e in of_type(events, "CommandPlaced"))
    added = statistics.median(warm) - statistics.median(at_home[1:])
    print(f"\nAn edit and then a command that changes a file, on {len(sample.git('ls-files').splitlines()):,} files")
    print(f"  at home          {statistics.median(at_home[1:]):.3f} s")
    print(f"  the first step   {first:.3f} s, {sent:,} bytes sent")
    print(f"  a warm step      {statistics.median(warm):.3f} s ({min(warm):.3f} to {max(warm):.3f}), ", end="")
    print(f"{statistics.median(sent_later):,.0f} bytes sent")
    print(
        f"  a later subtask  {durations(later)[0]:.3f} s, {of_type(later, 'CommandPlaced')[0].sent_bytes:,} bytes sent"
    )
    print(f"  A warm step adds {added:.3f} s.", flush=True)


def kills(folder, model, options):
    """Each link of a chain adds a line to its chain's file, so a link that is lost or doubled shows."""
    chains, links, draw = range(6), range(10), random.Random(options.seed)
    subtasks = [
        command(f"c{c}l{n}", f"echo {n} >> c{c}; sleep 1; echo {n} >> c{c}", *([f"c{c}l{n - 1}"] if n else []))
        for c in chains
        for n in links
    ]
    expected = {"README.md": "# Small\n"} | {f"c{c}": "".join(f"{n}\n{n}\n" for n in links) for c in chains}
    sample, killed = repository(folder / "kills", {"README.md": expected["README.md"]}), itertools.count(1)
    settings = {"check": "sleep 1", "parallel": len(chains), "schedule": "eager"}
    with cluster_of(4, folder, "kills") as cluster, system_on(cluster, sample, **settings) as system:
        with ThreadPoolExecutor() as threads:
            run = threads.submit(finish, system, *subtasks)
            while time.sleep(draw.uniform(0, 1)) or not run.done():
                cluster.kill_worker(victim := draw.choice(sorted(cluster.workers)))
                cluster.start_worker(f"new{next(killed)}", PLAIT_HOME=str(cluster.folder / victim))
                cluster.wait()
        report, events = run.result()
    assert sample.files(report.plan.branch) == expected and report.plan.check == "passed" and not report.findings
    print(f"\n{len(subtasks)} subtasks on 4 workers, of which {next(killed) - 1} were killed and replaced")
    print(f"  {len(of_type(events, 'WorkerLost'))} steps lost their worker. The tree is right.", flush=True)


def main():
    parts = {part.__name__: part for part in (scale, steps, kills)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", metavar="PART", nargs="*", help=", ".join(parts))
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--subtasks", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with scratch() as (folder, model):
        for name in options.names or parts:
            parts[name](folder, model, options)


if __name__ == "__main__":
    main()
