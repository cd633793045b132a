"""Checks the final commit and, if the check fails, finds out whose fault that is."""

from plait.core import effects as fx
from plait.core.merger.check_output import file_at_fault
from plait.core.merger.state import MergeQueueState
from plait.core.merger.trials import Trials
from plait.core.merger.workflow import Workflow, built, checked, next_run
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import Reason

MAX_REPAIRS = 20  # a check that keeps finding new failures must not loop for ever


def final_check(context: PlanContext, state: MergeQueueState) -> Workflow[e.MergerFinished]:
    """Returns the Merger's verdict on the tip, or opens a case against the subtasks that broke the check.

    A failure is run again in case the check is flaky. If any run passes, the next turn returns at the first `checked`.
    """
    command, tip, base = context.settings.check, state.tip, state.base
    if not command:
        return e.MergerFinished(tip, "not_run")
    if (first := (yield from checked(state, command, tip))).passed:
        return e.MergerFinished(tip, "passed")
    at_once = context.settings.check_parallel or 1
    trials = Trials(state, first, at_once)
    may_blame = base is not None and sum(change.is_repair for change in state.changes.values()) < MAX_REPAIRS
    if may_blame and at_once > 1 and not state.checks.result(command, tip, 2):
        yield (next_run(state, command, tip, parallel=True), *trials.ahead(at_once - 1))
    failure = yield from checked(state, command, tip, runs=2)
    output = clip(failure.output, 8000)
    if not may_blame:
        return e.MergerFinished(tip, "failed", Reason.CHECK_FAILED, output)
    verdict = yield from trials.verdict()
    if not verdict.failing:
        on_base = yield from checked(state, command, base)
        both = f"On the base:\n{clip(on_base.output, 8000)}\n\nOn the result:\n{output}"
        return e.MergerFinished(tip, "failed", Reason.CHECK_FAILED_ON_BASE, both)
    if verdict.culprits:
        proof = yield from checked(state, command, (yield from trials.replayed(verdict.failing)), runs=2)
        # If the tip's failure differs, it may be flaky, and a later subtask may have fixed the culprits' failure.
        if proof.output != failure.output:
            yield from checked(state, command, tip, runs=3)
        yield from _open_case(context, state, verdict.culprits, proof)
    yield from checked(state, command, tip, runs=3)
    names = clip(", ".join(state.changes[step].subtask for step in verdict.failing), 1000)
    unknown = (
        "Plait does not know whose fault this is: it could not show that one subtask, or one pair, fails by itself. "
        f"The smallest set that it saw fail is: {names}."
    )
    return e.MergerFinished(tip, "failed", Reason.CHECK_FAILED, f"{unknown}\n\n{output}")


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
