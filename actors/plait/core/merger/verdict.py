"""The check of the final commit and, if it fails, whose fault that is."""

from plait.core import effects as fx
from plait.core.merger.blame import Blame, Culprits, Trial
from plait.core.merger.state import MergeQueueState
from plait.core.merger.workflow import Action, Workflow, built, checked
from plait.core.plan.context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e

MAX_REPAIRS = 20  # a check that keeps finding new failures must not loop for ever


def final_check(context: PlanContext, state: MergeQueueState) -> Workflow[e.MergerFinished]:
    command, tip, base = context.settings.check, state.tip, state.base
    if not command:
        return e.MergerFinished(tip, "not_run")
    for run in (1, 2):  # the second run is for a flaky check
        if (failure := (yield from checked(state, command, tip, run))).passed:
            return e.MergerFinished(tip, "passed")
    output = clip(failure.output, 8000)
    if base is None or sum(change.is_repair for change in state.changes.values()) >= MAX_REPAIRS:
        return e.MergerFinished(tip, "failed", "check_failed", output)
    if not (on_base := (yield from checked(state, command, base))).passed:
        both = f"On the base:\n{clip(on_base.output, 8000)}\n\nOn the result:\n{output}"
        return e.MergerFinished(tip, "failed", "check_failed_on_base", both)
    culprits = yield from _blame(state, command, base, failure.output)
    yield from _open_case(context, state, culprits, failure)
    raise AssertionError("a workflow ends at its first yield")


def _blame(state: MergeQueueState, command: str, base: str, output: str) -> Workflow[Culprits]:
    order = [landed.step for landed in state.landed]

    def run(steps: tuple[str, ...]) -> Workflow[Trial]:
        kept = next((n for n, step in enumerate(steps) if step != order[n]), len(steps))
        commit = state.landed[kept - 1].commit if kept else base
        if rest := tuple(state.changes[step].step for step in steps[kept:]):
            if not (commits := (yield from built(state, fx.ReplaySteps(commit, rest))).commits):
                return Trial(None)
            commit = commits[0]
        result = yield from checked(state, command, commit)
        return Trial(result.passed, result.output)

    return Blame[Action](order, {step: state.changes[step].deps for step in order}, output, run).culprits()


def _open_case(
    context: PlanContext, state: MergeQueueState, culprits: Culprits, failure: e.CheckFinished
) -> Workflow[None]:
    steps = {state.changes[step].subtask: step for step in reversed(culprits) if step}
    ids = sorted(steps, key=state.graph.position)
    tips = [state.base or "", *(landed.commit for landed in state.landed)]
    places = [[landed.step for landed in state.landed].index(steps[id]) for id in ids]
    diffs = (yield from built(state, fx.DiffCommits(tuple((tips[n], tips[n + 1]) for n in places)))).diffs
    touched = [path for n in places for path in state.landed[n].paths]
    file = next((path for path in failure.files if path in touched), None) or [*failure.files, *touched, ""][0]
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
