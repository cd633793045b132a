"""A plan's checks share a worktree, and perhaps a port or a database, so they take turns."""

import asyncio

from plait.workspace.pool import Pool
from plait.workspace.project import Project
from plait.workspace.workshop import Workshop
from plait_protocol.settings import Settings


def test_checks_asked_for_together_run_one_after_the_other_each_on_its_own_commit(repo, tmp_path):
    commits = [repo.commit({"name": name}) for name in "abc"]
    project, log = Project.find(repo.root, tmp_path / "home"), tmp_path / "log"
    workshop = Workshop(project, Pool(project.repository, project.settle()), "p", Settings(), False, ())
    check = f"cat name >> '{log}'; git status; cat name >> '{log}'"

    async def all_at_once():
        return await asyncio.gather(*(workshop.check(commit, check) for commit in commits))

    assert [checked.passed for checked in asyncio.run(all_at_once())] == [True] * 3
    assert log.read_text() == "aabbcc"
