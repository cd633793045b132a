"""The check of the final commit and, if it fails, whose fault that is."""

from plait.agent.context import clip
from plait.merger.blame import Blame, Guilty, Trial
from plait.merger.lane import Lane, Move, built, checked
from plait.merger.ledger import Ledger
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.messages import Charter

MAX_REPAIRS = 20  # a check that keeps finding new failures must not loop for ever


def final_check(charter: Charter, ledger: Ledger) -> Lane[e.MergerFinished]:
    command, tip, base = charter.settings.check, ledger.tip, ledger.base
    if not command:
        return e.MergerFinished(tip, "not_run")
    for run in (1, 2):  # the second run is for a flaky check
        if (failure := (yield from checked(ledger, command, tip, run))).passed:
            return e.MergerFinished(tip, "passed")
    output = clip(failure.output, 8000)
    if base is None or sum(step.startswith("repair/") for step in ledger.works) >= MAX_REPAIRS:
        return e.MergerFinished(tip, "failed", "check_failed", output)
    if not (on_base := (yield from checked(ledger, command, base))).passed:
        both = f"On the base:\n{clip(on_base.output, 8000)}\n\nOn the result:\n{output}"
        return e.MergerFinished(tip, "failed", "check_failed_on_base", both)
    guilty = yield from _blame(ledger, command, base, failure.output)
    yield from _open_case(charter, ledger, guilty, failure)
    raise AssertionError("a lane ends at its first yield")


def _blame(ledger: Ledger, command: str, base: str, output: str) -> Lane[Guilty]:
    order = [landed.step for landed in ledger.landed]

    def run(steps: tuple[str, ...]) -> Lane[Trial]:
        kept = next((n for n, step in enumerate(steps) if step != order[n]), len(steps))
        commit = ledger.landed[kept - 1].commit if kept else base
        if rest := tuple(ledger.works[step].step for step in steps[kept:]):
            if not (commits := (yield from built(ledger, fx.Compose(commit, rest))).commits):
                return Trial(None)
            commit = commits[0]
        result = yield from checked(ledger, command, commit)
        return Trial(result.passed, result.output)

    return Blame[Move](order, {step: ledger.works[step].deps for step in order}, output, run).guilty()


def _open_case(charter: Charter, ledger: Ledger, guilty: Guilty, failure: e.CheckFinished) -> Lane[None]:
    plan_order = list(ledger.specs)
    steps = {ledger.works[step].subtask: step for step in reversed(guilty) if step}
    ids = sorted(steps, key=plan_order.index)
    tips = [ledger.base or "", *(landed.commit for landed in ledger.landed)]
    places = [[landed.step for landed in ledger.landed].index(steps[id]) for id in ids]
    diffs = (yield from built(ledger, fx.Compare(tuple((tips[n], tips[n + 1]) for n in places)))).diffs
    touched = [path for n in places for path in ledger.landed[n].paths]
    file = next((path for path in failure.files if path in touched), None) or [*failure.files, *touched, ""][0]
    number = ledger.case_count + 1
    yield [
        e.CaseOpened(number, None, tips[-1], tips[-1], failure.command, failure.output),
        e.AiConflictDetected(
            conflict_id=f"{charter.plan_id}-c{ledger.conflict_count + 1}",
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
