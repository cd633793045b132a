"""Starts the checks that run side by side as one round, and keeps each of them running to its end.

A shell cancels any effect that its core no longer owes, and the Merger often stops needing a check: the first result of
a round can make the other trials pointless. But a check that is killed may leave a database or a container behind. So
a round is stored as `CheckRoundStarted`, and the Merger owes each check of the round until that check has finished.
The next round waits until then, so no more than `check-parallel` checks run at once.
"""

from plait.core import effects as fx
from plait.core.merger.workflow import Action
from plait_protocol import events as e


class CheckRounds:
    """The checks of the present round. A round from before `epoch` died with its process, and is ignored."""

    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self.running: list[fx.Check] = []

    def apply(self, event: e.Event) -> None:
        match event:
            case e.CheckRoundStarted(command, runs, only) if event.seq > self._epoch:
                self.running = [fx.Check(commit, command, run, parallel=True, only=only) for commit, run in runs]
            case e.CheckFinished(commit, parallel=True):
                self.running = [check for check in self.running if check.commit != commit]
            case e.PlanStopping() | e.MergeFailed():
                self.running = []

    def admitted(self, action: Action) -> list[Action]:
        """The part of a workflow's action that may start now.

        Side-by-side checks start as a round, once the last round has ended and all of their commits are built.
        """
        wanted: list[Action] = list(action) if isinstance(action, tuple) else [action]
        checks = [each for each in wanted if isinstance(each, fx.Check) and each.parallel]
        others = [each for each in wanted if each not in checks]
        if others or self.running:
            return others
        runs = tuple({check.commit: check.run for check in checks}.items())
        return [[e.CheckRoundStarted(checks[0].command, runs, checks[0].only)]]
