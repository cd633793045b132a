"""Counts how often a narrow verify misses a failure: `bin/bench narrowing REPO --check COMMAND`.

It replays the project's newest commits that change its code and pass its check, and plants faults in the lines that
each added. A fault counts if a test sees it, and is missed if only the whole check does. The check must be set up.
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from plait.adapters.checks.narrowing import CommitSnapshot, python_imports
from plait.adapters.git.repository import Repository
from plait.core.findings.suites import belongs_to_tests
from plait.core.selection import NOTHING, Change

CODE = re.compile(r"\.(py|go|rs|java|[cm]?[jt]sx?)$")
SWAPS = [(" == ", " != "), (" === ", " !== "), (" and ", " or "), (" && ", " || "), (" < ", " >= "), (" + ", " - ")]
SWAPS += [("True", "False"), ("true", "false"), (" is None", " is not None"), ("if not ", "if "), ("if (!", "if (")]
TIMEOUT = 60  # seconds; a fault may loop for ever


def faults(repository, parent, commit):
    """Each is a path, the number of a line that the commit added, and that line with one mistake."""
    for path in repository.changed_paths(parent, commit):
        if CODE.search(path) and not belongs_to_tests(path):
            old, new = ((repository.read(each, path) or b"").decode().split("\n") for each in (parent, commit))
            for number, line in enumerate(new):
                swaps = (swap for pair in SWAPS for swap in (pair, pair[::-1]) if swap[0] in line)
                if line not in old and not re.match(r"\s*(#|//|/?\*|>>>)", line) and (swap := next(swaps, None)):
                    yield path, number, line.replace(*swap, 1)


def passes(command, root, seconds):
    started, timed = time.perf_counter(), ["timeout", str(TIMEOUT), "bash", "-c", command]
    status = subprocess.run(timed, cwd=root, stdin=subprocess.DEVNULL, capture_output=True).returncode
    seconds.append(time.perf_counter() - started)
    return not status


def replay(repository, parent, commit, check, planted):
    root, whole, part = repository.root, [], []
    repository.git.run("checkout", "--quiet", "--force", "--detach", commit)
    if not passes(check, root, whole):
        return Counter()
    files = CommitSnapshot(repository, commit, check)
    change = Change(parent, files.changed_since(parent), lambda: python_imports(root, root, files.paths))
    if (narrow := files.suite.to_change(change)) is None:
        return Counter({"commits": 1, "seconds, whole": whole[0], "seconds, narrow": whole[0]})
    passes(narrow, root, part)
    counts = Counter({"commits": 1, "narrowed": 1, "seconds, whole": whole[0], "seconds, narrow": part[0]})
    for path, number, line in planted:
        lines = (root / path).read_text().split("\n")
        (root / path).write_text("\n".join([*lines[:number], line, *lines[number + 1 :]]))
        if narrow != NOTHING and not passes(narrow, root, []):
            counts["faults"] += 1
        elif not passes(check, root, []):
            counts.update(["faults", "missed"])
            print(f"missed in {commit[:8]} {path}:{number + 1}: {line.strip()}", flush=True)
        repository.git.run("checkout", "--quiet", "--force")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--check", required=True)
    parser.add_argument("--commits", type=int, default=20)
    parser.add_argument("--faults", type=int, default=3, help="at most, in each commit")
    options, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", options.repo, scratch], check=True)
        repository = Repository.find(Path(scratch))
        for row in repository.git.line("log", "--no-merges", "--min-parents=1", "-500", "--format=%P %H").split("\n"):
            if counts["commits"] < options.commits and (possible := list(faults(repository, *row.split()))):
                planted = random.Random(row).sample(possible, min(options.faults, len(possible)))
                counts += replay(repository, *row.split(), options.check, planted)
    for name in ("commits", "narrowed", "faults", "missed", "seconds, whole", "seconds, narrow"):
        print(f"{name:16} {counts[name]:.0f}")


if __name__ == "__main__":
    main()
