"""A power cut is played by emptying each file that was written, and that no traced call has synced."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.launching import PLAIT
from support.model_server import use
from support.sample import agent, command
from support.steps import branch

pytestmark = pytest.mark.needs("strace")

# Losing these harms nothing: logs, locks, the journal, which LMDB syncs, and what only a live process reads.
SPARED = re.compile(r"/logs/|/owners/|/scratch/|\.mdb$|lock$")


def cut_after(repo, *args):
    scratch = repo.root.parent

    def files():
        found = (file for top in (repo.root, scratch / "home") for file in top.rglob("*") if file.is_file())
        return {str(file): (file.stat().st_ino, file.stat().st_size) for file in found}

    before, synced = files(), set()
    trace = ["strace", "-fy", "-qq", "-s999", "-o", scratch / "calls", "-e", "trace=/sync,/^link,/^rename"]
    done = subprocess.run([*trace, *PLAIT, *args], cwd=repo.root, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode in (0, 3), done.stderr
    for call in (scratch / "calls").read_text().splitlines():
        names = [tail(name) for name in re.findall(r'"([^"]+)"', call)]
        if found := re.search(r"sync\w*\(\d+<([^>]+)>", call):
            synced.add(tail(found[1]))
        elif len(names) == 2 and names[0] in synced:
            synced.add(names[1])
    for name, version in files().items():
        if before.get(name) != version and tail(name) not in synced and not SPARED.search(name):
            status = Path(name).stat()
            Path(name).chmod(status.st_mode | 0o200)
            os.truncate(name, 0)
            os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


def tail(name):
    """Calls spell one path in several ways."""
    return Path(name).name


def assert_whole(repo):
    repo.git("fsck", "--strict")
    repo.git("gc", "--quiet")
    assert not repo.git("status", "--porcelain")


def test_a_plan_resumes_and_is_applied(repo, model):
    repo.commit({"kept": "kept\n"})
    model.script = {"B": [use("run_command", command="touch b")]}
    cut_after(repo, "run", "--plan", repo.plan_file(command("A", "echo a > a; git add a"), agent("B", "A")))
    cut_after(repo, "resume", "--yes")
    cut_after(repo, "apply")
    assert repo.files("HEAD") == {"README.md": "# Sample\n", "kept": "kept\n", "a": "a\n", "b": ""}
    assert_whole(repo)


def test_branches_are_merged_and_squashed(repo):
    for name in "ab":
        branch(repo, name, {f"folder/{name}": name})
    cut_after(repo, "merge", "a", "b")
    cut_after(repo, "apply", "--squash")
    assert [(repo.root / "folder" / name).read_text() for name in "ab"] == ["a", "b"]
    assert_whole(repo)
