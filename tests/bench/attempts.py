"""Has Plait choose among three real attempts at a feature: `bin/bench attempts RUNS FOLDER [PROJECT...]`.

RUNS is a clone of racso1999/CooperBench, which publishes Claude Code's patches, each labelled by its feature's own
tests. A scripted model applies three of them under `plait run --best-of 3`, with the project's earlier tests as the
check. The labels only score the choice. Three attempts with one label score the same whichever lands, and are not run.

With `--relay`, a stand-in plays the judge's model. It must not look into RUNS or FOLDER, and no label is printed before
the table. The relay's folder keeps each choice, so a run that is started again asks for no verdict twice.

Some published failures record that no test ran. `--retest` labels those patches anew, by running the feature's tests.

FOLDER keeps the projects, their builds and each run's events. A project is cloned into FOLDER/<project>.git unless that
exists. Pillow needs a C compiler, zlib and libjpeg. Tests run in bubblewrap, with no network.
"""

import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.pairs import Task
from bench.published_runs import PROJECTS, parse_and_prepare, parser_for
from bench.relay import Relay
from bench.scratch import scratch
from support.launching import fresh
from support.model_server import Request, Turn, answer, use

BEST_OF = 3


@dataclass(frozen=True)
class Case:
    project: str
    task: Task
    feature: str
    draw: int
    patches: tuple[Path, ...]
    labels: tuple[bool, ...]

    def __str__(self) -> str:
        return f"{self.project}-{self.task.folder.name}-{self.feature}-draw{self.draw}"

    def agent(self, request: Request) -> Turn:
        patch = self.patches[int(request.headers["X-Plait-Attempt"]) - 1]
        return answer("Done.") if request.turn else use("run_command", command=f"git apply --ignore-whitespace {patch}")


class Choice(NamedTuple):
    without_judge: int = 1
    with_judge: int = 1
    by: str = ""


def earlier_tests(project: str, task: Task) -> str:
    return PROJECTS[project].tests[int(task.folder.name.removeprefix("task"))]


def cases_of(project: str, task: Task, draws: int, retest: bool) -> Iterator[Case]:
    """Each draw takes the next three of a fixed shuffle. A patch that is empty or does not apply is no attempt."""
    published, retest = defaultdict(list), retest and bool(earlier_tests(project, task))
    for file in sorted(task.folder.glob("runs/**/eval.json")):
        labels = json.loads(file.read_text())
        for side, number in enumerate(labels["features"], 1):
            patch, label = file.with_name(f"agent{number}.patch"), labels.get(f"feature{side}_independent")
            if label and (tree := task.patched(task.base, patch)):
                is_retested = retest and not (label["tests_passed"] or label["tests_failed"])
                passed = task.passes(tree, f"feature{number}") if is_retested else label["passed"]
                published[number].append((patch, passed))
    for number, attempts in sorted(published.items()):
        random.Random(f"{task.folder.name} {number}").shuffle(attempts)
        for draw in range(min(draws, len(attempts) // BEST_OF)):
            patches, labels = zip(*attempts[draw * BEST_OF : (draw + 1) * BEST_OF], strict=True)
            yield Case(project, task, f"feature{number}", draw + 1, patches, labels)


def choose(case: Case, relay: Relay | None) -> Choice:
    task, tests = case.task, earlier_tests(case.project, case.task)
    options = ["--best-of", str(BEST_OF), "--check", tests and f"{task.folder}/pytest {tests}", "--setup", "true"]
    options += ["--sandbox", "off", "--yes", "--timeout", "3600", "--context-window", "200000"]
    with scratch() as (folder, model):
        model.script.update(feature=case.agent, judge=relay or [])
        subtask = {"id": "feature", "intent": (task.folder / case.feature / "feature.md").read_text(), "deps": []}
        (folder / "plan.json").write_text(json.dumps({"subtasks": [subtask]}))
        done = fresh(["run", "--plan", folder / "plan.json", *options], task.clone)
        log = fresh(["events", "--json"], task.clone).stdout
    (task.folder / "results" / f"{case}.jsonl").write_text(log)
    events = {event["type"]: event for event in map(json.loads, log.splitlines())}
    if not (chosen := events.get("AttemptChosen")):
        sys.exit(f"{case}: plait run chose no attempt, and exited with {done.returncode}\n{done.stderr}")
    tied = events["JudgeAsked"]["attempts"] if "JudgeAsked" in events else [chosen["attempt"]]
    return Choice(min(tied), chosen["attempt"], chosen["by"])


def replay(cases: list[Case], relay: Relay | None) -> Iterator[tuple[Case, Choice]]:
    for case in cases:
        kept = relay and relay.folder / f"{case}.json"
        if len(set(case.labels)) == 1:
            yield case, Choice()
        elif kept and kept.exists():
            yield case, Choice(*json.loads(kept.read_text()))
        else:
            choice = choose(case, relay)
            if kept:
                kept.write_text(json.dumps(choice))
            print(f"{case}: attempt {choice.with_judge}, by {choice.by}", flush=True)
            yield case, choice
    if relay:
        relay.close()


def table(results: list[tuple[Case, Choice]]) -> Iterator[str]:
    yield "| Project | Sets of three | Mixed | One try | No judge | With the judge | Best possible | Gap closed |"
    yield "|---" * 8 + "|"
    for title in (*dict.fromkeys(case.project for case, _ in results), "All"):
        rows = [(case.labels, choice) for case, choice in results if title in (case.project, "All")]
        one_try = sum(sum(labels) for labels, _ in rows) / BEST_OF
        without_judge = sum(labels[choice.without_judge - 1] for labels, choice in rows)
        with_judge = sum(labels[choice.with_judge - 1] for labels, choice in rows)
        best, mixed = sum(any(labels) for labels, _ in rows), sum(bool(choice.by) for _, choice in rows)
        scores = (f"{round(n, 1):g} ({n / len(rows):.0%})" for n in (one_try, without_judge, with_judge, best))
        closed = f"{(with_judge - one_try) / (best - one_try):.0%}" if mixed else "no gap"
        yield f"| {title} | {len(rows)} | {mixed} | {' | '.join(scores)} | {closed} |"
    reasons = Counter(choice.by for _, choice in results if choice.by)
    yield f"\nChosen by: {', '.join(f'{by} {count}' for by, count in reasons.most_common())}\n"


def main() -> None:
    parser = parser_for("attempts", __doc__, "judge")
    parser.add_argument("--draws", type=int, default=1, help="the most sets of three to take for one feature")
    parser.add_argument(
        "--retest", action="store_true", help="run the tests where a published label says that none ran"
    )
    arguments, tasks = parse_and_prepare(parser, ("click", "pillow", "outlines", "dspy"))
    cases = [case for each in tasks for case in cases_of(*each, arguments.draws, arguments.retest)]
    cases.sort(key=lambda case: case.draw)
    results = list(replay(cases, arguments.relay and Relay(arguments.relay)))
    print("One set for each feature:\n", *table([each for each in results if each[0].draw == 1]), sep="\n")
    if arguments.draws > 1:
        print(f"Up to {arguments.draws} sets for each feature:\n", *table(results), sep="\n")


if __name__ == "__main__":
    main()
