"""A plan's checks share a worktree, and perhaps a port or a database, so they take turns."""

import asyncio

from plait.adapters.checks.runner import LocalCheckRunner
from plait.adapters.project import Project
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait_protocol.settings import Settings


def test_checks_asked_for_together_run_one_after_the_other_each_on_its_own_commit(repo, tmp_path):
    commits = [repo.commit({"name": name}) for name in "abc"]
    project, log = Project.find(repo.root, tmp_path / "home"), tmp_path / "log"
    workspace = Workspace(
        project, WorktreePool(project.repository, project.prepare_state()), "p", Settings(), False, ()
    )
    check = f"cat name >> '{log}'; git status; cat name >> '{log}'"

    async def all_at_once():
        runner = LocalCheckRunner(workspace)
        return await asyncio.gather(*(runner.check(commit, check) for commit in commits))

    assert [checked.passed for checked in asyncio.run(all_at_once())] == [True] * 3
    assert log.read_text() == "aabbcc"
