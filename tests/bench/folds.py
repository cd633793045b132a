"""Holds a refactoring to an earlier commit: what every fold and core gives, after each event of many logs.

    bin/bench folds COMMIT [--plans N] [--seed N]

COMMIT's simulator plays the plans, and the stored journals of tests/runtime/journals/ are added to their logs. Each
version then folds every log, and is asked after each event for the report, for what each actor would decide and owes,
and for the Coordinator's answer to each resume, stop, drop and redo. Today's code may have gained fields, and nothing
else may differ. Last, today's simulator plays the same seed, and must write the same logs.
"""

import argparse
import gzip
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import msgspec

from plait.core.actor_factory import create_core
from plait.core.addresses import COORDINATOR
from plait.core.messages import Amend, Reopen, Tick
from plait.core.overlap.siblings import Siblings
from plait.core.plan_context import PlanContext
from plait.core.routing import recipients
from plait.runtime.journal import Journal
from plait.simulation import simulate
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold, fold_plan, fold_trace

ROOT = Path(__file__).parents[2]
MOVED = ("explicit", "attended")  # from the settings to PlanTakenUp
SHOWN = 3  # differences of each kind


def simulated_logs(plans, seed):
    logs, by_plan = [], {}

    def record(event, report):
        if isinstance(event, e.PlanOpened):
            by_plan[event.plan_id] = []
            logs.append(by_plan[event.plan_id])
        by_plan[event.plan_id].append(msgspec.json.encode(event))

    simulate(plans, seed, invariants=[record], shrink=False)
    return logs


def stored_logs():
    for archive in sorted((ROOT / "tests/runtime/journals").rglob("*.tar.xz")):
        with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as store:
            store.extractall(folder, filter="tar")
            for data in sorted(Path(folder).rglob("data.mdb")):
                journal, by_plan, count = Journal.open(data.parent), defaultdict(list), 0
                while page := journal.page(None, count):
                    count += len(page)
                    for raw in page:
                        by_plan[json.loads(raw)["plan_id"]].append(raw)
                journal.close()
                yield from (log for plan_id, log in by_plan.items() if plan_id)


def answer(question, *arguments):
    try:
        return question(*arguments)
    except PlaitError as refusal:
        return str(refusal)


def observations(events):
    """Only at the end of a commit, whose events share their time: no actor takes a turn in the middle of one."""
    events = events[[event.type for event in events].index("PlanOpened") :]
    fold, siblings, cores, context, changed = PlanFold(events[0]), Siblings(), {}, None, {}
    for count, event in enumerate(events[1:], 2):
        fold.apply(event)
        siblings.apply(event)
        if isinstance(event, e.PlanTakenUp):
            cores, context = {}, PlanContext.of(fold_plan(events[:count]))
        for actor in recipients(event):
            changed[actor] = None
            if actor in cores:
                cores[actor].apply(event)
        if count < len(events) and events[count].at == event.at:
            continue
        yield event, "report", fold.report
        yield event, "siblings", {id: siblings.of(id) for id in fold.graph.specs}
        for actor in changed if context else ():
            if actor not in cores:
                cores[actor] = create_core(actor, context)
                for heard in (each for each in events[:count] if actor in recipients(each)):
                    cores[actor].apply(heard)
            decided = cores[actor].decide(Tick(), event.at)
            yield event, f"{actor.kind} decides", decided
            yield event, f"{actor.kind} owes", None if decided else cores[actor].owed()
        if context and COORDINATOR in changed:
            ids = list(fold.graph.specs)[:6]
            probes = [Reopen(False), Reopen(True), Reopen(True, skip_stopped=True), Reopen(False, only=(*ids[:1],))]
            probes += [c.Cancel(subtask_id=id) for id in ids]
            probes += [Amend(change(id), False) for id in ids for change in (c.Drop, c.Redo)]
            yield event, "commands", [answer(cores[COORDINATOR].decide, probe, event.at) for probe in probes]
        changed = {}
    yield events[-1], "trace", fold_trace(events)


def play(folder, name, plans, seed):
    (folder / name).write_bytes(msgspec.msgpack.encode(simulated_logs(int(plans), int(seed))))


def observe(folder, name):
    with gzip.open(folder / name, "wb", 1) as out:
        for number, log in enumerate(read_logs(folder / "logs") + list(stored_logs())):
            for event, what, value in observations([e.decode_event(raw) for raw in log]):
                out.write(msgspec.json.encode([f"log {number}, seq {event.seq}", what, value], order="sorted") + b"\n")


def read_logs(path):
    return msgspec.msgpack.decode(path.read_bytes())


def difference(new, old, path=""):
    """The first place where `new` lacks what `old` had. It may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = (difference(new.get(key, "nothing"), old[key], f"{path}.{key}") for key in old if key not in MOVED)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        found = (difference(*pair, path) for pair in zip(new, old, strict=True))
    else:
        return None if new == old else (path, f"{old!r:.400} became {new!r:.400}")
    return next(filter(None, found), None)


def compare(folder):
    kinds, count = Counter(), 0

    def differs(where, what, new, old):
        if found := difference(new, old, what):
            kinds[found[0]] += 1
            if kinds[found[0]] <= SHOWN:
                print(f"{where}: {found[0]}: {found[1]}")
        return found

    with gzip.open(folder / "old") as old, gzip.open(folder / "new") as new:
        for before, after in zip(old, new, strict=True):
            count += 1
            if before != after:
                where, what, value = json.loads(before)
                differs(where, what, json.loads(after)[2], value)
    for number, logs in enumerate(zip(read_logs(folder / "new logs"), read_logs(folder / "logs"), strict=False)):
        pairs = (map(json.loads, pair) for pair in zip(*logs, strict=False))
        any(differs(f"log {number}, seq {old['seq']}", f"played {old['type']}", new, old) for new, old in pairs)
    print(f"{count} observations. Differences: {dict(kinds) or 'none'}")
    return bool(kinds)


def run(source, *arguments):
    """Takes one step in a process of its own, on the Plait in `source`."""
    path = [str(source / "actors"), str(source / "protocol"), str(ROOT / "tests")]
    script = "import sys; sys.path[:0] = {}; from bench.folds import *; {}(Path({!r}), *{})"
    subprocess.run(
        [sys.executable, "-c", script.format(path, arguments[0], str(arguments[1]), arguments[2:])], check=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--plans", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="plait-folds-") as scratch:
        folder = Path(scratch)
        archive = subprocess.check_output(["git", "archive", options.commit, "actors", "protocol"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as source:
            source.extractall(folder, filter="data")
        for source, logs, observed in ((folder, "logs", "old"), (ROOT, "new logs", "new")):
            run(source, "play", folder, logs, options.plans, options.seed)
            run(source, "observe", folder, observed)
        return compare(folder)


if __name__ == "__main__":
    sys.exit(main())
