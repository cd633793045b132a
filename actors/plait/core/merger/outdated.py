"""Tells whether a file conflict is still about the tip, or whether the lines that conflict have changed there since.

A case is opened against the tip of that moment, and other steps keep landing while it waits. If one of them changes the
lines that conflict, a decision on the case is about text that is gone. Git alone would not notice: "keep our side" is
an empty change to those lines, so it merges cleanly onto anything.

So the test is whether the conflict itself still applies to the tip. An outdated open case is withdrawn, an outdated
resolution is discarded, and the step is merged again. No decision may land on lines that its maker never saw.
"""

from plait.core import effects as fx
from plait.core.merger.state import Case, Change, MergeQueueState, overlap
from plait.core.merger.workflow import Workflow, built
from plait_protocol.values import Delta

_TEXT_CONFLICTS = ("contents", "add/add")


def is_outdated(state: MergeQueueState, case: Case) -> Workflow[bool]:
    onto, tip, step = case.opened.onto, state.tip, case.step
    if onto == tip or not (tip and step):
        return False
    if (written := state.written_since(onto)) is not None:
        touched = [c for c in case.conflicts.values() if overlap((c.file_path, *c.aliases), written)]
        if not touched:
            return False
        if any(kind not in _TEXT_CONFLICTS for conflict in touched for kind in conflict.kind.split(", ")):
            return True
    # Ask git. Both the markers and the incoming side change the lines that conflict, so both must still apply.
    if not (yield from _applies(state, tip, Delta(case.opened.start, onto))):
        return True
    picks = tuple((conflict.file_path, "theirs") for conflict in case.conflicts.values())
    incoming = (yield from built(state, fx.BuildResolution(onto, step, picks))).commits[0]
    return not (yield from _applies(state, tip, Delta(incoming, onto)))


def withdraw_first_outdated(state: MergeQueueState) -> Workflow[None]:
    """Withdraws the oldest outdated case, so that the steps are merged again in the order in which they conflicted."""
    for case in state.cases.values():
        if case.pending and (yield from is_outdated(state, case)):
            yield case.withdrawal()


def current_step(state: MergeQueueState, change: Change) -> Workflow[fx.Step]:
    """The step to merge for `change`, without its first outdated resolution or any later one."""
    if change.cases and change.cases[-1].opened.onto != state.tip:
        for number, case in enumerate(change.cases, 1):
            if (yield from is_outdated(state, case)):
                return fx.Step(change.deltas[:number], change.message)
    return change.step


def _applies(state: MergeQueueState, tip: str, delta: Delta) -> Workflow[bool]:
    return bool((yield from built(state, fx.ReplaySteps(tip, (fx.Step((delta,), "Trial\n"),)))).commits)
