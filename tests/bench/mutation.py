"""Shows that the cores' table tests can fail: mutmut changes a copy of each core, one small thing at a time.

bin/bench mutation [CORE...] [--workers N]
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import chdir
from pathlib import Path

import tomlkit

ROOT = Path(__file__).parents[2]
CORES = {  # each core's source under actors/, and its tests
    "Coordinator": ("plait/core/coordinator", "tests/core/coordinator"),
    "Subtask": ("plait/core/subtask", "tests/core/subtask"),
    "Merger": ("plait/core/merger", "tests/core/merger"),
    "Reviewer": ("plait/core/reviewer", "tests/core/reviewer"),
    "BudgetPool": ("plait/core/budget_pool", "tests/core/budget_pool"),
}
TARGET = 0.9
KILLED = ("killed", "timeout")  # a mutant that never comes to rest would fail its test too


def with_plain_properties(source):
    """mutmut skips decorated functions, so each `@property` becomes a call after its method."""
    lines = source.splitlines(keepends=True)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef) and list(map(ast.unparse, node.decorator_list)) == ["property"]:
            lines[node.decorator_list[0].lineno - 1] = ""
            lines[node.end_lineno - 1] += f"\n{' ' * node.col_offset}{node.name} = property({node.name})\n"
    return "".join(lines)


def prepare(folder, source, tests):
    for part, place in (("actors", "src"), ("protocol", "src"), ("tests/support", "tests/support"), (tests, tests)):
        shutil.copytree(ROOT / part, folder / place, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in (folder / "src" / source).rglob("*.py"):
        file.write_text(with_plain_properties(file.read_text()))
    mutmut = {
        "source_paths": ["src"],
        "only_mutate": [f"src/{source}/*"],
        "pytest_add_cli_args_test_selection": [tests],
        "timeout_multiplier": 3.0,
    }
    pytest = {
        "addopts": "--import-mode=importlib --assert=plain -p no:cacheprovider -p tables_only",
        "pythonpath": ["tests"],
    }
    (folder / "pyproject.toml").write_text(
        tomlkit.dumps({"tool": {"mutmut": mutmut, "pytest": {"ini_options": pytest}}})
    )
    (folder / "tests/tables_only.py").write_text(
        "def pytest_collection_modifyitems(items):\n"
        "    items[:] = [item for item in items if not getattr(item.obj, 'is_hypothesis_test', False)]\n"
    )


def measure(source, tests, workers):
    """Gives the count of each outcome, and the survivors' diffs."""
    with tempfile.TemporaryDirectory(prefix="plait-mutation-") as folder, chdir(folder):
        prepare(Path(folder), source, tests)
        env = {**os.environ, "PYTHONPATH": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}

        def mutmut(*arguments):
            done = subprocess.run([sys.executable, "-m", "mutmut", *arguments], env=env, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"mutmut failed. Does `bin/test {tests}` pass?\n{done.stdout[-3000:]}{done.stderr}")
            return done.stdout

        mutmut("run", "--max-children", str(workers))
        outcomes = dict(line.strip().split(": ") for line in mutmut("results", "--all", "true").splitlines())

        from mutmut.mutation.diff_apply import get_diff_for_mutant  # `mutmut show` takes a process for each

        def diff(name):
            path = Path("src", *name.split(".")[:-1]).with_suffix(".py")
            lines = get_diff_for_mutant(name, path=path).splitlines()[2:]
            return "\n".join([f"{name}: {outcomes[name]}", *(line for line in lines if line.startswith(("-", "+")))])

        return Counter(outcomes.values()), [diff(name) for name in outcomes if outcomes[name] not in KILLED]


def main():
    parser = argparse.ArgumentParser(prog="bin/bench mutation")
    parser.add_argument("cores", nargs="*", metavar="CORE", help=f"any of {', '.join(CORES)}; all by default")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if unknown := set(options.cores) - set(CORES):
        parser.error(f"There is no core {unknown.pop()}. Choose from {', '.join(CORES)}.")
    summary, missed = [], False
    for core in options.cores or CORES:
        counts, survivors = measure(*CORES[core], options.workers)
        print(*survivors, sep="\n\n", end="\n\n", flush=True)
        killed, total = counts.total() - len(survivors), counts.total()
        summary.append(
            f"{core:12}{killed:5} of {total:4} killed, {killed / total:.1%} ({counts['timeout']} by timeout)"
        )
        missed |= killed < TARGET * total
    print(*summary, sep="\n")
    return missed


if __name__ == "__main__":
    sys.exit(main())
