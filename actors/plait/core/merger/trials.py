"""Runs blame on the plan branch: turns each trial that the search asks for into the Merger's effects.

A trial takes two effects. `ReplaySteps` builds a commit with only the trial's steps on the base, and `Check` runs on
that commit. Both results go on record, and every turn replays the search over that record until it needs a new result.

Under `check-parallel`, the trials that `lookahead` finds run beside the needed trial. Checks that run side by side can
fail because they share a port or a database. So a failure that convicts is confirmed by a run alone, and a search that
convicts nobody is repeated one check at a time.
"""

from functools import cache, cached_property

from plait.core import effects as fx
from plait.core.merger.blame import Blame, BlameResult, Passed, Trial
from plait.core.merger.check_output import files_suspected
from plait.core.merger.lookahead import next_trials
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Workflow, built, checked, outcome
from plait_protocol import events as e
from plait_protocol.values import Test


class Trials:
    """Made anew for each turn of the Merger. `failure` is the first failure of the check on the tip.

    With `only`, each trial runs just those tests.
    """

    def __init__(self, state: MergeQueueState, failure: e.CheckFinished, at_once: int, only: tuple[Test, ...]) -> None:
        self._only = only
        self._state, self._failure, self._command, self._at_once = state, failure, failure.command, at_once
        self._order = [landed.step for landed in state.landed if not state.changes[landed.step].is_repair]
        self._deps = {step: state.changes[step].deps for step in self._order}
        self._on_record = cache(lambda trial: outcome(self._result(trial), otherwise=trial))

    def verdict(self) -> Workflow[BlameResult]:
        while isinstance(reached := self._blame.advance(self._on_record), Trial):
            yield from self._start(reached)
        if reached.culprits or self._at_once == 1:
            return reached
        return (yield from Trials(self._state, self._failure, 1, self._only).verdict())

    def ahead(self, count: int) -> tuple[fx.Effect, ...]:
        """The effects that the next `count` trials need."""
        needs = (next(self._result(trial), None) for trial in next_trials(self._blame, self._on_record, count))
        return tuple(need for need in needs if isinstance(need, fx.Effect))

    def replayed(self, subtask_steps: tuple[str, ...]) -> Workflow[str | None]:
        """The commit of just these steps and their repairs, or None if they do not merge without the other steps."""
        state = self._state
        steps = state.with_repairs(subtask_steps)
        kept = next((n for n, step in enumerate(steps) if step != state.landed[n].step), len(steps))
        commit = state.landed[kept - 1].commit if kept else state.base or ""
        if rest := tuple(state.changes[step].step for step in steps[kept:]):
            return next(iter((yield from built(state, fx.ReplaySteps(commit, rest))).commits), None)
        return commit

    @cached_property
    def _blame(self) -> Blame:
        return Blame(self._order, self._deps, self._likely())

    def _likely(self) -> frozenset[str]:
        """The steps that failed alone in an earlier search, or else the steps that wrote a file in the failure."""
        if failed_alone := frozenset(filter(self._failed_alone_before, self._order)):
            return failed_alone
        landed = [each for each in self._state.landed if each.step in self._deps]
        named = set(files_suspected(self._failure.output, [path for each in landed for path in each.paths]))
        return frozenset(each.step for each in landed if not named.isdisjoint(each.paths))

    def _failed_alone_before(self, step: str) -> bool:
        """Only results from before this search count, or each new result could change the course of the search."""
        commit = self._commit_on_record((step,))
        results = self._state.checks.of(self._only)
        result = results.result(self._command, commit, 1, parallel=True) if commit else None
        return bool(result and not result.passed and result.seq < self._failure.seq)

    def _commit_on_record(self, steps: tuple[str, ...]) -> str | None:
        return outcome(self.replayed(steps), otherwise=None)

    def _start(self, trial: Trial) -> Workflow[None]:
        if (commit := self._commit_on_record(trial.steps)) and commit != self._state.trial:
            yield [e.BlameTrialStarted(commit, len(trial.steps), len(self._order))]
        if self._at_once > 1 and not trial.confirm:
            yield self.ahead(self._at_once)
        yield from self._result(trial)

    def _result(self, trial: Trial) -> Workflow[Passed]:
        if (commit := (yield from self.replayed(trial.steps))) is None:
            return None
        runs = 1
        if trial.confirm:
            runs = 3 if commit == self._state.tip else 2  # the tip has already failed twice
        parallel = self._at_once > 1 and not trial.confirm
        return (yield from checked(self._state, self._command, commit, runs, parallel=parallel, only=self._only)).passed
