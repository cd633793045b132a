"""The benchmark counts what it says it counts."""

import subprocess
from pathlib import Path

import pytest

from bench.merges import History, measure


def test_a_replay_counts_matches_and_misses(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    def git(*arguments: str) -> None:
        identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        History(tmp_path).git(*identity, *arguments)

    def commit(log: str, colour: str) -> None:
        (tmp_path / "log.txt").write_text(log)
        (tmp_path / "colour.txt").write_text(colour)
        git("add", ".")
        git("commit", "-m", colour)

    subprocess.run(["git", "init", "-qb", "main", tmp_path], check=True)
    commit("zero\n", "red\n")
    git("switch", "-c", "side")
    commit("zero\ntwo\n", "blue\n")
    git("switch", "main")
    commit("zero\none\n", "green\n")
    git("merge", "side")
    commit("zero\ntwo\none\n", "teal\n")

    measure(History(tmp_path), show_misses=True)
    report = capsys.readouterr().out
    assert "colour.txt no candidate" in report
    assert "| Files | 2 | 1 | 1 | 0 | 1 | 0 |\n| Merges | 1 | 1 | 0 | 0 | 0 | 0 |" in report
