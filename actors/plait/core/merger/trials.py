"""Runs blame on the plan branch: each trial is some of its steps, replayed on the base and checked."""

from collections.abc import Generator
from functools import cache, cached_property

from plait.core import effects as fx
from plait.core.merger.blame import Blame, BlameResult
from plait.core.merger.check_output import files_suspected
from plait.core.merger.lookahead import Run, Trial, next_trials
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Action, Workflow, built, checked, outcome
from plait_protocol import events as e


class Trials:
    """It lasts for one turn. `failure` is the check's first on the tip."""

    def __init__(self, state: MergeQueueState, failure: e.CheckFinished, at_once: int) -> None:
        self._state, self._failure, self._command, self._at_once = state, failure, failure.command, at_once
        self._order = [landed.step for landed in state.landed if not state.changes[landed.step].is_repair]
        self._deps = {step: state.changes[step].deps for step in self._order}
        self._on_record = cache(lambda trial: outcome(self._result(trial), otherwise=trial))

    def verdict(self) -> Workflow[BlameResult]:
        verdict = yield from Blame[Action](self._order, self._deps, self._run, self._likely).verdict()
        if verdict.culprits or self._at_once == 1:
            return verdict
        # The trials may have failed only because they ran side by side. A serial search believes none of those.
        return (yield from Trials(self._state, self._failure, at_once=1).verdict())

    def ahead(self, count: int) -> tuple[fx.Effect, ...]:
        """What the next `count` trials need."""
        needs = (next(self._result(trial), None) for trial in next_trials(self._search, self._recorded, count))
        return tuple(need for need in needs if isinstance(need, fx.Effect))

    def replayed(self, subtask_steps: tuple[str, ...]) -> Workflow[str | None]:
        """The commit of just these steps and their repairs, or None if they do not merge without the others."""
        state = self._state
        steps = state.with_repairs(subtask_steps)
        kept = next((n for n, step in enumerate(steps) if step != state.landed[n].step), len(steps))
        commit = state.landed[kept - 1].commit if kept else state.base or ""
        if rest := tuple(state.changes[step].step for step in steps[kept:]):
            return next(iter((yield from built(state, fx.ReplaySteps(commit, rest))).commits), None)
        return commit

    @cached_property
    def _likely(self) -> frozenset[str]:
        """The steps that failed alone in an earlier search, or else those that wrote a file which the failure names."""
        if failed_alone := frozenset(filter(self._failed_alone_before, self._order)):
            return failed_alone
        landed = [each for each in self._state.landed if each.step in self._deps]
        named = set(files_suspected(self._failure.output, [path for each in landed for path in each.paths]))
        return frozenset(each.step for each in landed if not named.isdisjoint(each.paths))

    def _failed_alone_before(self, step: str) -> bool:
        """Later results do not count, or the search would change its course as they came in."""
        commit = self._commit_on_record((step,))
        result = self._state.checks.result(self._command, commit, 1, parallel=True) if commit else None
        return bool(result and not result.passed and result.seq < self._failure.seq)

    def _commit_on_record(self, steps: tuple[str, ...]) -> str | None:
        return outcome(self.replayed(steps), otherwise=None)

    def _run(self, steps: tuple[str, ...], confirm: bool) -> Workflow[bool | None]:
        if not isinstance(trial := self._on_record(Trial(steps, confirm)), Trial):
            return trial
        if (commit := self._commit_on_record(steps)) and commit != self._state.trial:
            yield [e.BlameTrialStarted(commit, len(steps), len(self._order))]
        if self._at_once > 1 and not confirm:
            yield self.ahead(self._at_once)
        return (yield from self._result(trial))

    def _result(self, trial: Trial) -> Workflow[bool | None]:
        if (commit := (yield from self.replayed(trial.steps))) is None:
            return None
        runs = 1 if not trial.confirm else 3 if commit == self._state.tip else 2
        parallel = self._at_once > 1 and not trial.confirm
        return (yield from checked(self._state, self._command, commit, runs, parallel=parallel)).passed

    def _recorded(self, steps: tuple[str, ...], confirm: bool) -> Generator[Trial, None, bool | None]:
        while isinstance(result := self._on_record(Trial(steps, confirm)), Trial):
            yield result
        return result

    def _search(self, run: Run) -> Generator[Trial, None, BlameResult]:
        return Blame[Trial](self._order, self._deps, run, self._likely).verdict()
