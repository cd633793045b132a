"""Merges the pairs of CooperBench's features that git cannot merge, with no model: `bin/bench pairs TASK...`.

Each TASK is a folder that you have prepared:

    feature1/, feature2/...   as in CooperBench, each with its feature.patch and tests.patch
    repo/                     a clone of the project, built, and clean at the task's commit
    test.sh                   runs the task's tests in the current folder, and exits with 0 if they pass

The tests run in repo/, whose files are put back afterwards. Their results are kept by tree in results/, so delete that
when you change test.sh or the build.
"""

import argparse
import itertools
import os
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from plait.adapters.git.merge_tree import merge_trees
from plait.adapters.git.merging import Merges
from plait.adapters.git.repository import Repository
from plait.core.effects import Step
from plait_protocol.values import Delta

TIMEOUT = 300  # seconds; a wrong merge may loop for ever

COLUMNS = {
    "pairs": "Pairs",
    "offered": "With a candidate",
    "merged": "Merged",
    "accepted": "Accepted by the earlier tests",
    "wrong": "Of those, fail a feature's tests",
}


class Task:
    def __init__(self, folder: Path) -> None:
        self.folder, self.clone = folder, folder / "repo"
        self.repository = Repository(self.clone, self.clone / ".git")
        self.git = self.repository.git
        self.base = self.git.line("rev-parse", "HEAD")

    def patched(self, commit: str, patch: Path) -> str | None:
        """The tree of `commit` with the patch, or None if that does not apply."""
        git = self.git.with_env(GIT_INDEX_FILE=str(self.clone / ".git" / "patched-index"))
        git.line("read-tree", commit)
        failed = git.attempt("apply", "--cached", "--ignore-whitespace", str(patch)).returncode
        return None if failed else git.line("write-tree")

    def passes(self, commit: str, *features: str) -> bool:
        """Whether the tree passes the tests of each feature, or the project's earlier tests if none is named."""
        trees = (self._with_tests_of(commit, feature) for feature in features)
        return all(self._tested(tree) for tree in (trees if features else [self.repository.tree(commit)]))

    def _with_tests_of(self, commit: str, feature: str) -> str:
        """The feature's test files replace the commit's, to which an agent may have added tests of its own."""
        repository, tests = self.repository, self.patched(self.base, self.folder / feature / "tests.patch")
        return repository.edited(
            self.git.line("rev-parse", f"{commit}^{{tree}}"),
            {each.path: each.new for each in repository.changes(self.base, tests)},
        )

    def _tested(self, tree: str) -> bool:
        passed, failed = (self.folder / "results" / f"{tree}.{end}" for end in ("passed", "failed"))
        if not (passed.exists() or failed.exists()):
            self.git.line("read-tree", "--reset", "-u", tree)
            try:
                status, output = _run(self.folder / "test.sh", self.clone)
            finally:
                self.git.line("read-tree", "--reset", "-u", self.base)
            passed.parent.mkdir(exist_ok=True)
            (failed if status else passed).write_bytes(output)
        return passed.exists()

    def features(self) -> dict[str, str]:
        """The commit of each feature whose tests fail without it and pass with it."""
        usable = {}
        for patch in sorted(self.folder.glob("feature*/feature.patch")):
            name, tree = patch.parent.name, self.patched(self.base, patch)
            if tree and self.passes(tree, name) and not self.passes(self.base, name):
                usable[name] = self.repository.commit(tree, [self.base], f"{name}\n", at=1)
            else:
                print(f"{self.folder.name} {name}: left out, since its tests do not tell it from the base", flush=True)
        return usable

    def candidates(self, ours: str, theirs: str) -> list[str] | None:
        """What the Merger would check, in its order. None if git merges the two."""
        delta = Delta(theirs, self.base)
        if not merge_trees(self.repository, ours, delta).conflicts:
            return None
        return Merges(self.repository).candidates(ours, Step((delta,), "A candidate\n")).commits


def _run(script: Path, folder: Path) -> tuple[int, bytes]:
    with subprocess.Popen(
        ["sh", script],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=TIMEOUT)[0]
        except subprocess.TimeoutExpired:
            return 1, b"The tests timed out."
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, output


def outcomes(task: Task, candidates: list[str], pair: tuple[str, str]) -> list[str]:
    """The columns that a pair counts in. The Merger lands the first candidate that passes its check."""
    accepted = next((commit for commit in candidates if task.passes(commit)), None)
    counts = {
        "pairs": True,
        "offered": bool(candidates),
        "merged": any(task.passes(commit, *pair) for commit in candidates),
        "accepted": accepted is not None,
        "wrong": accepted is not None and not task.passes(accepted, *pair),
    }
    return [column for column in COLUMNS if counts[column]]


def measure(task: Task, *, show_misses: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    commits = task.features()
    for a, b in itertools.combinations(commits, 2):
        if (candidates := task.candidates(commits[a], commits[b])) is not None:
            counts.update(columns := outcomes(task, candidates, (a, b)))
            if show_misses and ("merged" not in columns or "wrong" in columns):
                print(task.folder.name, a, b, *columns[1:] or ["no candidate"], flush=True)
    return counts


def table(rows: dict[str, Counter[str]]) -> Iterator[str]:
    yield f"| Task | {' | '.join(COLUMNS.values())} |"
    yield "|---" * (len(COLUMNS) + 1) + "|"
    for title, counts in (*rows.items(), ("All", sum(rows.values(), Counter()))):
        yield f"| {title} | {' | '.join(str(counts[column]) for column in COLUMNS)} |"


def prepared(argument: str) -> Task:
    folder = Path(argument).resolve()
    if missing := [name for name in ("feature1", "repo/.git", "test.sh") if not (folder / name).exists()]:
        raise argparse.ArgumentTypeError(f"{argument} has no {missing[0]}; --help says how to prepare a task")
    task = Task(folder)
    if task.git.line("status", "--porcelain"):
        raise argparse.ArgumentTypeError(f"{task.clone} has changes, which the tests would overwrite; commit them")
    return task


def main() -> None:
    parser = argparse.ArgumentParser("bin/bench pairs", None, __doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", metavar="TASK", type=prepared, nargs="+")
    parser.add_argument("--misses", action="store_true", help="list each pair that was not merged, or merged wrongly")
    arguments = parser.parse_args()
    rows = {
        f"{task.folder.parent.name}/{task.folder.name}": measure(task, show_misses=arguments.misses)
        for task in arguments.tasks
    }
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    main()
