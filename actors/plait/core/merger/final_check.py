"""Checks the final commit and, if the check fails, finds out whose fault that is."""

from functools import partial

from plait.core import effects as fx
from plait.core.merger.check_output import file_at_fault
from plait.core.merger.state import MergeQueueState
from plait.core.merger.trials import Trials
from plait.core.merger.workflow import Workflow, built, checked, next_run
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Test

MAX_REPAIRS = 20  # a check that keeps finding new failures must not loop for ever


def final_check(context: PlanContext, state: MergeQueueState) -> Workflow[e.MergerFinished]:
    """Returns the Merger's verdict on the tip, or opens a case against the subtasks that broke the check.

    A failure is run again in case the check is flaky. If any run passes, the next turn returns at the first `checked`.
    """
    command, tip = context.settings.check, state.tip
    if not command:
        return e.MergerFinished(tip, "not_run")
    if (first := (yield from checked(state, command, tip))).passed:
        return e.MergerFinished(tip, "passed")
    if state.base is None or sum(change.is_repair for change in state.changes.values()) >= MAX_REPAIRS:
        return _failed(state, Reason.CHECK_FAILED, clip((yield from checked(state, command, tip, 2)).output, 8000))
    # The tests that failed are tried by themselves first. If that shows nothing, they may need the other tests to fail.
    quick = (yield from _blame(context, state, first, first.failed)) if first.failed else None
    verdict = quick or (yield from _blame(context, state, first, ()))
    assert verdict, "the whole check always gives one"
    return verdict


def _blame(
    context: PlanContext, state: MergeQueueState, first: e.CheckFinished, only: tuple[Test, ...]
) -> Workflow[e.MergerFinished | None]:
    """Finds whose fault the `first` failure is. With `only`, it runs just those tests, and may then give no verdict."""
    command, tip, at_once = first.command, state.tip, context.settings.check_parallel or 1
    trials, run = Trials(state, first, at_once, only), partial(checked, state, command, only=only)
    if at_once > 1 and not state.checks.of(only).result(command, tip, 1 if only else 2, parallel=bool(only)):
        yield (next_run(state, command, tip, parallel=True, only=only), *trials.ahead(at_once - 1))
    if (failure := (yield from run(tip, runs=2))).passed:
        return None
    verdict, output = (yield from trials.verdict()), clip((first if only else failure).output, 8000)
    if not verdict.failing:
        if (on_base := (yield from checked(state, command, state.base))).passed:
            return None
        both = f"On the base:\n{clip(on_base.output, 8000)}\n\nOn the result:\n{output}"
        return _failed(state, Reason.CHECK_FAILED_ON_BASE, both)
    if verdict.culprits:
        proof = yield from run((yield from trials.replayed(verdict.failing)), runs=2)
        # If the tip's failure differs, it may be flaky, and a later subtask may have fixed the culprits' failure.
        if proof.output != failure.output:
            yield from run(tip, runs=3)
        if missed := _missed_by_its_verify(state, verdict.culprits):
            return _failed(state, Reason.CHECK_FAILED, clip(proof.output, 8000), missed)
        yield from _open_case(context, state, verdict.culprits, proof)
    if only:
        return None
    yield from run(tip, runs=3)
    names = clip(", ".join(state.changes[step].subtask for step in verdict.failing), 1000)
    unknown = (
        "Plait does not know whose fault this is: it could not show that one subtask, or one pair, fails by itself. "
        f"The smallest set that it saw fail is: {names}."
    )
    return _failed(state, Reason.CHECK_FAILED, f"{unknown}\n\n{output}")


def _failed(state: MergeQueueState, reason: Reason, detail: str, missed: str | None = None) -> e.MergerFinished:
    return e.MergerFinished(state.tip, "failed", reason, detail, missed)


def _missed_by_its_verify(state: MergeQueueState, culprits: tuple[str, ...]) -> str | None:
    """The one culprit, if its agent would have been told of the failure had its `verify` run every test."""
    change = state.changes[culprits[0]]
    verified = state.checks.last_verify(change.subtask, change.deltas[0].fork)
    is_missed = len(culprits) == 1 and verified and verified.passed and verified.partial
    return change.subtask if is_missed and change.subtask not in state.sent_back else None


def _open_case(
    context: PlanContext, state: MergeQueueState, culprits: tuple[str, ...], failure: e.CheckFinished
) -> Workflow[None]:
    steps = {state.changes[step].subtask: step for step in culprits}
    ids = sorted(steps, key=state.graph.position)
    tips = [state.base or "", *(landed.commit for landed in state.landed)]
    places = [[landed.step for landed in state.landed].index(steps[id]) for id in ids]
    diffs = (yield from built(state, fx.DiffCommits(tuple((tips[n], tips[n + 1]) for n in places)))).diffs
    file = file_at_fault(failure.output, [path for n in places for path in state.landed[n].paths])
    number = state.case_count + 1
    yield [
        e.CaseOpened(number, None, tips[-1], tips[-1], failure.command, failure.output),
        e.AiConflictDetected(
            conflict_id=f"{context.plan_id}-c{state.conflict_count + 1}",
            case=number,
            file_path=file,
            conflict_type="semantic",
            subtask_a=ids[0],
            subtask_b=ids[1] if ids[1:] else None,
            diff_a=diffs[0],
            diff_b=diffs[1] if ids[1:] else "",
            kind="check",
        ),
    ]
