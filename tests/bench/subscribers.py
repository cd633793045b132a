"""Many subscribers, some stalled and some reconnecting, on a fast log. Each must end with the whole of it.

The server is a `plait serve` process, which is killed and restarted halfway. This process writes the events.
"""

import argparse
import hashlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from plait.runtime.journal import Journal
from plait_protocol import Client, Connection
from plait_protocol.events import AiToolCallCompleted

HABITS = ("steady", "steady", "steady", "stalled", "reconnecting")
BATCH = 100  # events in a commit, and in a subscriber's turn
RECONNECTIONS = 20
PATIENCE = 60  # seconds without an event, after which a subscriber has failed


class Outcome(NamedTuple):
    habit: str
    digest: str
    ended_at: float


class Subscriber:
    def __init__(self, connection: Connection, habit: str, total: int) -> None:
        self.habit, self.total, self.digest = habit, total, hashlib.sha256()
        self.client = Client(connection)
        self.feed = self.client.subscribe()

    def read(self) -> bool:
        """Takes a turn, and says whether there was anything to read."""
        before = self.feed.seq
        for event in islice(iter(lambda: self.feed.get(0), None), BATCH):
            self.digest.update(msgspec.json.encode(event))
        stride = max(1, self.total // RECONNECTIONS)
        if self.habit == "reconnecting" and self.feed.seq // stride > before // stride:
            self.feed.close()
            self.feed = self.client.subscribe(after=self.feed.seq)
        return self.feed.seq > before


def follow(connection: Connection, habits: list[str], total: int, written: Path) -> list[Outcome]:
    """Runs several subscribers by turns. A stalled one reads nothing until the whole log is `written`."""
    waiting, outcomes = [Subscriber(connection, habit, total) for habit in habits], []
    written.with_name(f"ready-{os.getpid()}").touch()
    deadline = time.monotonic() + PATIENCE
    while waiting and time.monotonic() < deadline:
        awake = [s for s in waiting if s.habit != "stalled" or written.exists()]
        if sum(subscriber.read() for subscriber in awake):
            deadline = time.monotonic() + PATIENCE
        else:
            time.sleep(0.005)
        for subscriber in (s for s in awake if s.feed.seq == total):
            outcomes.append(Outcome(subscriber.habit, subscriber.digest.hexdigest(), time.time()))
            subscriber.feed.close()
            waiting.remove(subscriber)
    for subscriber in waiting:
        subscriber.feed.close()
    return outcomes


@contextmanager
def serving(project: Path, home: Path) -> Iterator[Connection]:
    argv = [sys.executable, "-m", "plait", "serve", "--json", "-C", str(project)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, env=os.environ | {"PLAIT_HOME": str(home)}) as server:
        try:
            assert server.stdout
            yield msgspec.json.decode(server.stdout.readline(), type=Connection)
        finally:
            server.terminate()


def write(journal: Journal, count: int) -> Iterator[bytes]:
    event = AiToolCallCompleted("call", "read_file", "x" * 150, agent="subtask/A", conversation_id="c", plan_id="p")
    for start in range(0, count, BATCH):
        yield from map(msgspec.json.encode, journal.append([event] * min(BATCH, count - start)))


def measure(scratch: Path, subscribers: int, total: int, processes: int) -> bool:
    (project := scratch / "project").mkdir()
    habits, written = list(islice(cycle(HABITS), subscribers)), scratch / "written"
    with ExitStack() as stack:
        connection = stack.enter_context(serving(project, scratch / "home"))
        journal = stack.enter_context(closing(Journal.open(Path(connection.file).with_name("journal"))))
        pool = stack.enter_context(ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")))
        groups = [pool.submit(follow, connection, habits[n::processes], total, written) for n in range(processes)]
        while len(list(scratch.glob("ready-*"))) < processes and not any(group.done() for group in groups):
            time.sleep(0.01)

        began, log = time.time(), list(write(journal, total // 2))
        writing = time.time() - began
        (first := psutil.Process(connection.pid)).kill()
        first.wait()
        server = psutil.Process(stack.enter_context(serving(project, scratch / "home")).pid)
        resumed = time.time()
        log += write(journal, total - total // 2)
        writing += time.time() - resumed
        written.touch()
        outcomes = [outcome for group in groups for outcome in group.result()]
        memory = server.memory_info().rss

    digest = hashlib.sha256(b"".join(log)).hexdigest()
    whole = [outcome for outcome in outcomes if outcome.digest == digest]
    print(f"{total:,} events of {len(log[-1])} bytes, stored at {total / writing:,.0f} a second; one server killed")
    for habit in dict.fromkeys(habits):
        ends = [outcome.ended_at - began for outcome in whole if outcome.habit == habit]
        print(f"{habit:13} {len(ends)} of {habits.count(habit)} have the whole log, by {max(ends, default=0):.1f} s")
    elapsed = max((outcome.ended_at for outcome in whole), default=time.time()) - began
    print(f"{len(whole) * total / elapsed:,.0f} events delivered a second; the server ends at {memory >> 20} MiB")
    return len(whole) == subscribers


def main() -> int:
    parser = argparse.ArgumentParser(prog="bin/bench subscribers", description=__doc__)
    parser.add_argument("--subscribers", type=int, default=50)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--processes", type=int, default=2, help="that the subscribers are spread over")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(Path(scratch), options.subscribers, options.events, options.processes) else 1


if __name__ == "__main__":
    sys.exit(main())
