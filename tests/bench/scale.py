"""Measures each kind of job at a usual size and at ten times that.

bin/bench scale [plans] [subtasks] [at-once] [turns] [journal]
"""

import statistics
import subprocess
import sys
import threading
import time

import psutil
from msgspec.structs import replace

from bench.scratch import repository, scratch
from plait import System
from plait.adapters.project import Project, default_home
from plait.runtime.journal import Journal
from plait_protocol.events import decode_event
from support.launching import PLAIT
from support.model_server import answer, use
from support.sample import agent, plan

MB = 1 << 20


def measured(sample, *command):
    """Seconds, and the peak resident megabytes of that process."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=sample.root, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / MB


def run(sample, model, count, turns, *flags, delay=0.0):
    ids = [f"s{n}" for n in range(count)]
    writes = {id: [use("write_file", path=f"{id}.txt", content=f"{n} " * 40) for n in range(turns - 1)] for id in ids}
    model.script = {id: [turn.but(delay=delay) for turn in (*writes[id], answer("done"))] for id in ids}
    model.requests.clear()
    limits = "--budget", "1000000000", "--max-rounds", "1000"
    return measured(sample, *PLAIT, "run", "--plan", sample.plan_file(*map(agent, ids)), *limits, *flags)


def fresh(folder, name):
    return repository(folder / name, {"README.md": "# Small\n"})


def journal_of(sample):
    return Project.find(sample.root, default_home()).state / "journal"


def subtasks(folder, model):
    for count in (20, 200):
        seconds, memory = run(fresh(folder, f"subtasks{count}"), model, count, 3, "--parallel", "6")
        yield f"{count} subtasks of 3 turns: {seconds:.1f} s, {memory:.0f} MB"


def at_once(folder, model):
    for count in (6, 60):
        seconds, memory = run(fresh(folder, f"once{count}"), model, count, 3, "--parallel", str(count), delay=2)
        yield f"{count} at once, 3 turns of 2 s: {seconds:.1f} s, {memory:.0f} MB"


def turns(folder, model):
    for count in (50, 500):
        seconds, memory = run(sample := fresh(folder, f"turns{count}"), model, 1, count)
        stored = (journal_of(sample) / "data.mdb").stat().st_blocks * 512
        yield f"{count} turns: {seconds:.1f} s, {memory:.0f} MB, a journal of {stored / MB:.2f} MB"


def journal(folder, model):
    sample = fresh(folder, "journal")
    run(sample, model, 5, 3)
    log = Journal.open(journal_of(sample))
    one_plan = [decode_event(raw) for raw in log.page(None, 0)]

    def median(*command):
        return statistics.median(measured(sample, *command)[0] for _ in range(7))

    for size in (100_000, 1_000_000):
        while (seq := log.last_seq()) < size:
            copies = (f"{seq + n:08x}" for n in range(100))
            log.append([replace(event, plan_id=id, conversation_id=id) for id in copies for event in one_plan])
        quick = sample.plan_file(replace(agent("a"), run="true"))
        commands = {
            "status": ["status"],
            "list": ["list"],
            "--help": ["--help"],
            "a whole tiny run": ["run", "--plan", quick],
        }
        times = {name: median(*PLAIT, *args) for name, args in commands.items()}
        times["import"] = median(sys.executable, "-c", "import openai")
        yield f"{size:,} events: " + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in times.items())
    log.close()


def plans(folder, model):
    sample, me = fresh(folder, "plans"), psutil.Process()
    model.script = {id: [use("write_file", path=f"{id}.txt", content=id)] for id in "ab"}
    with System(sample.root) as system:
        started = time.perf_counter()
        for number in range(1, 1001):
            assert system.wait(system.submit(plan(agent("a"), agent("b")))).plan.status == "done"
            model.requests.clear()
            if number in (100, 1000):
                memory = me.memory_info()
                worktrees = len(list((journal_of(sample).parent / "worktrees").iterdir()))
                seconds, unshared = time.perf_counter() - started, (memory.rss - memory.shared) / MB
                yield (
                    f"{number} plans in one system: {seconds:.0f} s, {threading.active_count()} threads, "
                    f"{me.num_fds()} descriptors, {unshared:.0f} MB unshared, {worktrees} worktrees"
                )


def main(names):
    with scratch() as (folder, model):
        for measure in (plans, subtasks, at_once, turns, journal):  # `plans` measures this process's own memory
            if not names or measure.__name__.replace("_", "-") in names:
                for line in measure(folder, model):
                    print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
