"""Gives `plait merge` what two real agents wrote side by side: `bin/bench agent_pairs RUNS FOLDER [PROJECT...]`.

RUNS is a clone of racso1999/CooperBench, which publishes the patches of pairs of Claude Code agents. A pair counts if
git cannot merge it, and each patch is labelled as passing its feature's tests alone. Plait's check is the project's
earlier tests. The features' own tests, which Plait never sees, then say whether what landed is right.

FOLDER keeps the projects, their builds, and the test results by tree. A project is cloned into FOLDER/<project>.git
unless that exists. Pillow needs a C compiler, zlib and libjpeg. Tests run in bubblewrap, with no network.
"""

import json
import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from bench.pairs import Task
from bench.published_runs import parse_and_prepare, parser_for
from bench.relay import Relay
from bench.scratch import scratch
from support.launching import PLAIT

OUTCOMES = ("right", "wrong", "left")


@dataclass(frozen=True)
class Pair:
    project: str
    task: Task
    run: str
    features: tuple[str, ...]
    commits: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.project, self.task.folder.name, *self.features, self.run])


def pairs_of(project: str, task: Task) -> Iterator[Pair]:
    for file in sorted(task.folder.glob("runs/**/eval.json")):
        labels = json.loads(file.read_text())
        if not all((labels.get(f"feature{n}_independent") or {}).get("passed") for n in (1, 2)):
            continue
        features = tuple(f"feature{n}" for n in labels["features"])
        trees = [task.patched(task.base, file.with_name(f"agent{n}.patch")) for n in labels["features"]]
        if all(trees):
            intents = ((task.folder / feature / "feature.md").read_text() for feature in features)
            commits = tuple(task.repository.commit(t, [task.base], i, 1) for t, i in zip(trees, intents, strict=True))
            if task.git.attempt("merge-tree", "--write-tree", *commits).returncode:
                yield Pair(project, task, file.relative_to(task.folder).parts[1], features, commits)


def outcome(pair: Pair, *options: str) -> str:
    task = pair.task
    for branch, commit in zip(("one", "two"), pair.commits, strict=True):
        task.git.line("branch", "--force", branch, commit)
    before = task.repository.refs("refs/heads/plan/")
    check = ["--check", f"sh {task.folder}/check.sh", "--check-timeout", "300", "--setup", "true", "--sandbox", "off"]
    done = subprocess.run(
        [*PLAIT, "merge", "one", "two", *check, *options], cwd=task.clone, stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode not in (0, 3):
        sys.exit(f"{pair}: plait merge exited with {done.returncode}\n{done.stderr.decode()}")
    (tip,) = (commit for ref, commit in task.repository.refs("refs/heads/plan/").items() if ref not in before)
    subprocess.run([*PLAIT, "cancel"] if done.returncode else ["true"], cwd=task.clone, capture_output=True)
    return "left" if done.returncode else "right" if task.passes(tip, *pair.features) else "wrong"


def spread(pairs: list[Pair]) -> list[Pair]:
    """A fixed shuffle, in which no two features come up again until all the others have."""
    groups = defaultdict(list)
    for pair in random.Random(0).sample(pairs, len(pairs)):
        groups[pair.task, pair.features].append(pair)
    return [pair for round in zip_longest(*groups.values()) for pair in round if pair]


def replay(pairs: list[Pair], relay: Relay | None, count: int) -> Iterator[tuple[Pair, str]]:
    """With no relay, every pair's outcome. With one, those of the first `count` pairs that reach the Reviewer."""
    with scratch() as (_, model):
        if not relay:
            del os.environ["PLAIT_MODEL"], os.environ["OPENAI_API_KEY"], os.environ["OPENAI_BASE_URL"]
            yield from ((pair, outcome(pair)) for pair in pairs)
            return
        model.script["reviewer"] = relay
        for pair in spread(pairs):
            asked = len(model.asked("reviewer"))
            found = outcome(pair, "--review", "auto", "--timeout", "3600", "--context-window", "200000")
            if len(model.asked("reviewer")) > asked:
                yield pair, found
                if not (count := count - 1):
                    break
        relay.close()


def table(results: list[tuple[Pair, str]]) -> Iterator[str]:
    yield "| Project | Pairs | Distinct pairs of features | Right | Wrong | Left |"
    yield "|---" * 6 + "|"
    for title in (*dict.fromkeys(pair.project for pair, _ in results), "All"):
        rows = [(pair, found) for pair, found in results if title in (pair.project, "All")]
        counts, distinct = Counter(found for _, found in rows), {(pair.task, pair.features) for pair, _ in rows}
        yield f"| {title} | {len(rows)} | {len(distinct)} | {' | '.join(str(counts[each]) for each in OUTCOMES)} |"


def main() -> None:
    parser = parser_for("agent_pairs", __doc__, "Reviewer")
    parser.add_argument("--count", type=int, default=30, help="how many pairs the stand-in gets")
    arguments, tasks = parse_and_prepare(parser, ("click", "tiktoken", "pillow"))
    pairs, results = [pair for each in tasks for pair in pairs_of(*each)], []
    for pair, found in replay(pairs, arguments.relay and Relay(arguments.relay), arguments.count):
        results.append((pair, found))
        print(f"{pair}: {found}", flush=True)
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
