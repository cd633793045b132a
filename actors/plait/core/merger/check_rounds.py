"""Checks that run side by side start together, and each runs to its end.

The Merger may turn out not to need one. It is not stopped for that, since it may have a database or a container to
take down.
"""

from plait.core import effects as fx
from plait.core.merger.workflow import Action
from plait_protocol import events as e


class CheckRounds:
    """A round of an earlier `epoch` ended with its process."""

    def __init__(self, epoch: int) -> None:
        self._epoch = epoch
        self.running: list[fx.Check] = []

    def apply(self, event: e.Event) -> None:
        match event:
            case e.CheckRoundStarted(command, runs) if event.seq > self._epoch:
                self.running = [fx.Check(commit, command, run, parallel=True) for commit, run in runs]
            case e.CheckFinished(commit, parallel=True):
                self.running = [check for check in self.running if check.commit != commit]
            case e.PlanStopping() | e.MergeFailed():
                self.running = []

    def admitted(self, action: Action) -> list[Action]:
        """What a workflow's action comes to now. A round waits for the last one, and for all of its own commits."""
        wanted: list[Action] = list(action) if isinstance(action, tuple) else [action]
        checks = [each for each in wanted if isinstance(each, fx.Check) and each.parallel]
        others = [each for each in wanted if each not in checks]
        if others or self.running:
            return others
        return [[e.CheckRoundStarted(checks[0].command, tuple({check.commit: check.run for check in checks}.items()))]]
