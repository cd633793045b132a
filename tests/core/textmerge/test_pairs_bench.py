"""The benchmark of pairs counts what it says it counts."""

import subprocess
from pathlib import Path

from bench.pairs import measure, prepared

# Each feature adds a line to one file, and its test is a command.
FEATURES = [
    ("one", "grep -q one list"),
    ("two", "grep -q two list"),
    ("three", "grep -q three list && ! grep -q one list"),
    ("untested", "true"),
]


def test_a_merge_that_only_the_earlier_tests_accept_counts_as_wrong(tmp_path: Path) -> None:
    def git(*arguments: str) -> bytes:
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=repo)

    (repo := tmp_path / "repo").mkdir()
    (tmp_path / "test.sh").write_text(". ./tests\n")
    files = {"list": "zero\n", "tests": "grep -q zero list\n"}
    for name, text in files.items():
        (repo / name).write_text(text)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Base")
    for number, lines in enumerate(FEATURES, 1):
        (folder := tmp_path / f"feature{number}").mkdir()
        for patch, (name, text), line in zip(("feature.patch", "tests.patch"), files.items(), lines, strict=True):
            (folder / patch).write_text(f"--- a/{name}\n+++ b/{name}\n@@ -1 +1,2 @@\n {text}+{line}\n")

    counts = measure(prepared(str(tmp_path)), show_misses=False)
    assert counts == {"pairs": 3, "offered": 3, "merged": 2, "accepted": 3, "wrong": 1}
    assert not git("status", "--porcelain")
