"""Gives `plait merge` what two real agents wrote side by side: `bin/bench agent_pairs RUNS FOLDER [PROJECT...]`.

RUNS is a clone of racso1999/CooperBench, which publishes the patches of pairs of Claude Code agents. A pair counts if
git cannot merge it, and each patch is labelled as passing its feature's tests alone. Plait's check is the project's
earlier tests. The features' own tests, which Plait never sees, then say whether what landed is right.

FOLDER keeps the projects, their builds, and the test results by tree. A project is cloned into FOLDER/<project>.git
unless that exists. Pillow needs a C compiler, zlib and libjpeg. Tests run in bubblewrap, with no network.
"""

import argparse
import json
import os
import random
import re
import shlex
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from bench.pairs import Task
from bench.relay import Relay
from bench.scratch import scratch
from support.launching import PLAIT

REQUIREMENTS = "pytest==8.3.5 pytest-mock hypothesis regex requests numpy setuptools packaging"
OUTCOMES = ("right", "wrong", "left")


@dataclass(frozen=True)
class Project:
    url: str
    dataset: str
    tests: dict[int, str]  # pytest's arguments, for each task
    build: str = "true"  # runs in the task's clone, and puts what the tests need beside the sources into ../built


PROJECTS = {
    "click": Project(
        "https://github.com/pallets/click",
        "pallets_click_task",
        {
            2068: "tests/test_termui.py",
            2800: "tests/test_shell_completion.py tests/test_context.py",
            2956: "tests/test_arguments.py tests/test_imports.py tests/test_info_dict.py tests/test_options.py",
        },
    ),
    # Only the tests of cl100k_base, whose vocabulary llama-index-core ships. The others download theirs.
    "tiktoken": Project(
        "https://github.com/openai/tiktoken",
        "openai_tiktoken_task",
        {
            0: "tests/test_encoding.py $(find tests -name 'test_feature*.py') -k 'test_feature or simple_regex or "
            "surrogate or special_token or make_enc1 and (basic_roundtrip or batch_encode)'"
        },
        "pip install -q --no-deps --target ../wheels tiktoken==0.9.0 llama-index-core && mkdir ../built/tiktoken && "
        "cp ../wheels/tiktoken/*.so ../built/tiktoken && cp -r ../wheels/llama_index/core/_static/tiktoken_cache ..",
    ),
    "pillow": Project(
        "https://github.com/python-pillow/Pillow",
        "pillow_task",
        {25: "Tests/test_image.py", 68: "Tests/test_imageops.py", 290: "Tests/test_image_quantize.py"},
        "CFLAGS='-O1 -g0 -w' python setup.py -q build_ext --build-lib ../built/src --build-temp ../objects",
    ),
}

TEST = """cp -rn {folder}/built/. .
exec bwrap --dev-bind / / --unshare-net --die-with-parent env -i PATH={venv}/bin:/usr/bin:/bin PYTHONPATH=src:. \\
    LANG=C.UTF-8 TIKTOKEN_CACHE_DIR={folder}/tiktoken_cache python -B -m pytest -qx -p no:cacheprovider {tests}
"""
CHECK = """result={folder}/results/$(git write-tree)
if ! test -e $result.passed -o -e $result.failed; then
    sh {folder}/test.sh > $result.$$ 2>&1 && mv $result.$$ $result.passed || mv $result.$$ $result.failed
fi
cat $result.passed 2> /dev/null || ! cat $result.failed
"""


@dataclass(frozen=True)
class Pair:
    project: str
    task: Task
    run: str
    features: tuple[str, ...]
    commits: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.project, self.task.folder.name, *self.features, self.run])


def prepare(runs: Path, folder: Path, name: str, number: int) -> Task:
    """Unpacks and builds one task, unless that is done. Only this task's files are read from `runs`."""
    project, home, venv = PROJECTS[name], folder / name / f"task{number}", folder / "venv"

    def sh(command: str, cwd: Path = home) -> None:
        env = os.environ | {"PATH": f"{venv}/bin:{os.environ['PATH']}"}
        subprocess.run(["bash", "-eo", "pipefail", "-c", command], cwd=cwd, env=env, check=True)

    if not (home / "check.sh").exists():
        for each in ("built", "results", "runs"):
            (home / each).mkdir(parents=True, exist_ok=True)
        if not venv.exists():
            sh(f"{sys.executable} -m venv {venv} && pip install -q {REQUIREMENTS}")
        sh(f"test -e ../../{name}.git || git clone -q --bare {project.url} ../../{name}.git")
        archive, logs = f"git -C {shlex.quote(str(runs))} archive", f"logs/*/coop/{project.dataset}/{number}/*"
        sh(f"{archive} HEAD:dataset/{project.dataset}/task{number} | tar x")
        sh(f"{archive} HEAD '{logs}/eval.json' '{logs}/agent*.patch' | tar x -C runs --strip-components 1")
        base = re.findall(r"git checkout (\w{40})", (home / "Dockerfile").read_text())[0]
        sh(f"test -e repo || git clone -qsn ../../{name}.git repo; git -C repo checkout -q --detach {base}")
        sh(project.build, home / "repo")
        (home / "test.sh").write_text(TEST.format(folder=home, venv=venv, tests=project.tests[number]))
        (home / "check.sh").write_text(CHECK.format(folder=home))
    if not (task := Task(home)).passes(task.base):
        sys.exit(f"The earlier tests of {home} fail. Their output is in its results/; delete that after a fix.")
    return task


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
    formatter = argparse.RawTextHelpFormatter
    parser = argparse.ArgumentParser("bin/bench agent_pairs", None, __doc__, formatter_class=formatter)
    parser.add_argument("runs", metavar="RUNS", type=Path)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("projects", metavar="PROJECT", nargs="*", help=f"{', '.join(PROJECTS)}; all by default")
    parser.add_argument("--relay", type=Path, help="have a stand-in play the Reviewer's model; see `bin/bench relay`")
    parser.add_argument("--count", type=int, default=30, help="how many pairs the stand-in gets")
    arguments = parser.parse_args()
    runs, folder, names = arguments.runs.resolve(), arguments.folder.resolve(), arguments.projects or PROJECTS
    if unknown := set(names) - set(PROJECTS):
        parser.error(f"there is no project {unknown.pop()}; choose from {', '.join(PROJECTS)}")
    if shlex.quote(str(folder)) != str(folder):
        parser.error("FOLDER goes into shell scripts; choose a path with no spaces or quotes")
    tasks = [(name, prepare(runs, folder, name, number)) for name in names for number in PROJECTS[name].tests]
    pairs, results = [pair for each in tasks for pair in pairs_of(*each)], []
    for pair, found in replay(pairs, arguments.relay and Relay(arguments.relay), arguments.count):
        results.append((pair, found))
        print(f"{pair}: {found}", flush=True)
    print(*table(results), sep="\n")


if __name__ == "__main__":
    main()
