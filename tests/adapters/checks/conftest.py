"""A plan's real effects on a real repository, with no cores."""

import asyncio
from pathlib import Path
from types import SimpleNamespace

import pytest

from plait.adapters.project import Project, default_home
from plait.adapters.worktrees.pool import WorktreePool
from plait.adapters.worktrees.workspace import Workspace
from plait.core import effects as fx
from plait.system.clusters import Clusters
from plait.system.executor import RealEffects
from plait.system.runners import runners_of
from plait_protocol.settings import Settings
from support.sandboxes import BUBBLEWRAP


class Effects:
    def __init__(self, root, runner, id="p", history=(), confined=False, **settings):
        self.project, self._runner = Project.find(root, default_home()), runner
        pool = WorktreePool(self.project.repository, self.project.prepare_state())
        workspace = Workspace(self.project, pool, id, Settings(**settings), BUBBLEWRAP if confined else None, ())
        plan = SimpleNamespace(id=id, conversation_id="c")
        self.execute = RealEffects(plan, runners_of(workspace, Clusters(), history=history), None, (), print).execute

    def do(self, effect):
        result = self._runner.run(self.execute(effect))
        assert not isinstance(result, fx.Failed), result
        return result

    def together(self, *effects):
        async def all_at_once():
            return await asyncio.gather(*map(self.execute, effects))

        return self._runner.run(all_at_once())

    def open(self, holder, commit):
        return Path(self.do(fx.OpenWorktree(holder, commit, usable=True)).path)


@pytest.fixture
def effects(repo):
    """Call it with a plan's settings."""
    with asyncio.Runner() as runner:
        yield lambda **options: Effects(repo.root, runner, **options)
