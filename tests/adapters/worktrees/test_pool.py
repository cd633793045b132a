"""What a command does to a worktree's permissions does not keep the pool from using it again or removing it."""

import os
import subprocess
import sys

# Permissions do not bind root until it gives up these capabilities.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
PROGRAM = """
import pathlib, subprocess, sys
from plait.adapters.git.repository import Repository
from plait.adapters.worktrees.pool import WorktreeLease, WorktreePool
from plait.adapters.worktrees.read_only import despite_read_only

root, state = map(pathlib.Path, sys.argv[1:])
pool, lease = WorktreePool(Repository.find(root), state), WorktreeLease("plan", "a")
for _ in range(2):
    worktree = pool.acquire(lease)
    despite_read_only(worktree.path, lambda: worktree.fill("main"))
    subprocess.run("mkdir cache && touch cache/file && chmod -R a-w .", shell=True, cwd=worktree.path, check=True)
    pool.release(lease)
pool.trim(keep=0)
"""


def test_a_worktree_that_is_read_only_from_its_root_down_is_filled_again_and_removed(repo, tmp_path):
    (state := tmp_path / "pool").mkdir()
    subprocess.run([*AS_A_USER, sys.executable, "-c", PROGRAM, repo.root, state], check=True)
    assert [path.name for path in state.glob("*/*")] == []
