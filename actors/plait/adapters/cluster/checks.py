"""Runs checks on a cluster. A worker runs each as home would, under the locks of its own machine."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.checks.results import CheckResults
from plait.adapters.checks.runner import LocalCheckRunner
from plait.adapters.cluster import messages as m
from plait.adapters.cluster.remote import Outcome
from plait.adapters.cluster.runner import ClusterCommandRunner
from plait.adapters.worktrees.setup import SetupFailed
from plait.core import cluster
from plait.core import effects as fx
from plait_protocol.events import Event


class ClusterCheckRunner:
    def __init__(self, runner: ClusterCommandRunner, history: Iterable[Event] = ()) -> None:
        """`history` is the plan's stored events, whose passes still count."""
        self._runner, self._workspace, self._results = runner, runner.local.workspace, CheckResults(history)
        self._failed_on: dict[tuple[str, str], str] = {}  # the worker's address, by tree and command
        self._at_home = LocalCheckRunner(runner.local)

    async def check(self, effect: fx.Check) -> fx.Checked:
        assert self._workspace.repository and effect.commit
        tree = await run_to_completion(self._workspace.repository.tree, effect.commit)
        if effect.holder is None:
            return await self._results.known_or_run(tree, effect, partial(self._run_afresh, effect, tree))
        prepare = await self._runner.describe(effect.holder, thorough=True)
        run = partial(self._run_as_it_is, effect, prepare)
        if prepare.tree != tree or self._runner.has_background(effect.holder):
            return replace(await run(), tree="")
        checked = await self._results.known_or_run(tree, effect, run)
        return replace(checked, tree="") if checked.changed else checked  # as in `LocalCheckRunner`

    async def relock(self, commit: str, locks: list[str]) -> str:
        """Lock files are regenerated at home, which has the user's access to package registries."""
        return await self._at_home.relock(commit, locks)

    async def _run_as_it_is(self, effect: fx.Check, prepare: m.Prepare) -> fx.Checked:
        return self._checked(await self._runner.run_step(effect, prepare))

    async def _run_afresh(self, effect: fx.Check, tree: str) -> fx.Checked:
        """A check that failed before goes to another worker, since the first worker may have been at fault."""
        key = tree, effect.command
        try:
            outcome = await self._runner.run_in_fresh_worktree(effect, (self._failed_on.get(key, ""),))
        except SetupFailed as failed:
            return fx.Checked(False, self._workspace.redacted(str(failed)), refused=failed.refused, error=True)
        if not (checked := self._checked(outcome)).passed:
            self._failed_on[key] = outcome.worker.address
        return checked

    def _checked(self, outcome: Outcome) -> fx.Checked:
        checked = outcome.ran.result
        assert isinstance(checked, fx.Checked)
        note = f"\n{cluster.MOVED}" if outcome.moved and not checked.passed else ""  # the move may be the cause
        return replace(checked, output=self._workspace.redacted(checked.output) + note)
