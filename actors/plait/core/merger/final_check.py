"""The check of the final commit and, if it fails, whose fault that is."""

from plait.core import effects as fx
from plait.core.merger.blame import Blame, BlameResult
from plait.core.merger.check_output import file_at_fault
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Action, Workflow, built, checked
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e

MAX_REPAIRS = 20  # a check that keeps finding new failures must not loop for ever


def final_check(context: PlanContext, state: MergeQueueState) -> Workflow[e.MergerFinished]:
    command, tip, base = context.settings.check, state.tip, state.base
    if not command:
        return e.MergerFinished(tip, "not_run")
    if (failure := (yield from checked(state, command, tip, runs=2))).passed:  # the second run is for a flaky check
        return e.MergerFinished(tip, "passed")
    output = clip(failure.output, 8000)
    if base is None or sum(change.is_repair for change in state.changes.values()) >= MAX_REPAIRS:
        return e.MergerFinished(tip, "failed", "check_failed", output)
    verdict = yield from _blame(state, command)
    if not verdict.failing:
        on_base = yield from checked(state, command, base)
        both = f"On the base:\n{clip(on_base.output, 8000)}\n\nOn the result:\n{output}"
        return e.MergerFinished(tip, "failed", "check_failed_on_base", both)
    if verdict.culprits:
        proof = yield from checked(state, command, (yield from _replayed(state, verdict.failing)), runs=2)
        # If the tip failed in another way, that may have been by chance, with their break mended by a later subtask.
        if proof.output == failure.output or not (yield from checked(state, command, tip, runs=3)).passed:
            yield from _open_case(context, state, verdict.culprits, proof)
    if (yield from checked(state, command, tip, runs=3)).passed:
        return e.MergerFinished(tip, "passed")
    names = clip(", ".join(state.changes[step].subtask for step in verdict.failing), 1000)
    unknown = (
        "Plait does not know whose fault this is: it could not show that one subtask, or one pair, fails by itself. "
        f"The smallest set that it saw fail is: {names}."
    )
    return e.MergerFinished(tip, "failed", "check_failed", f"{unknown}\n\n{output}")


def _blame(state: MergeQueueState, command: str) -> Workflow[BlameResult]:
    def run(steps: tuple[str, ...], confirm: bool) -> Workflow[bool | None]:
        if (commit := (yield from _replayed(state, steps))) is None:
            return None
        runs = 1 if not confirm else 3 if commit == state.tip else 2
        if commit != state.trial and not state.checks.result(command, commit, runs):
            yield [e.BlameTrialStarted(commit, len(steps), len(order))]
        return (yield from checked(state, command, commit, runs)).passed

    order = [landed.step for landed in state.landed if not state.changes[landed.step].is_repair]
    return Blame[Action](order, {step: state.changes[step].deps for step in order}, run).verdict()


def _replayed(state: MergeQueueState, subtask_steps: tuple[str, ...]) -> Workflow[str | None]:
    """The commit of just these steps and their repairs, or None if they do not merge without the others."""
    steps = state.with_repairs(subtask_steps)
    kept = next((n for n, step in enumerate(steps) if step != state.landed[n].step), len(steps))
    commit = state.landed[kept - 1].commit if kept else state.base or ""
    if rest := tuple(state.changes[step].step for step in steps[kept:]):
        return next(iter((yield from built(state, fx.ReplaySteps(commit, rest))).commits), None)
    return commit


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
