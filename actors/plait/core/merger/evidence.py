"""Finds the Merger's best candidate for a conflict, and the evidence that would let it land with nobody asked.

A passing check says little about a merge, since the check may never run the lines in question. That is enough only
where the two changes are independent. Elsewhere the check must be seen to care about both: in each such file, it must
fail when either side's part is taken out.

Such a failure counts only if the files caused it. So each must come twice, from a run that reached a verdict. The
candidate must then pass once more, which shows that the check has not simply begun to fail. A check that has ever both
passed and failed on the same files proves nothing.
"""

from typing import NamedTuple

from plait.core import effects as fx
from plait.core.merger.state import Case, MergeQueueState
from plait.core.merger.workflow import Workflow, built, checked, first_to_pass, next_run
from plait_protocol.settings import Settings
from plait_protocol.values import Evidence

MAX_DEPENDENT = 4  # files of one merge; each costs up to four runs of the check


class Candidate(NamedTuple):
    commit: str
    dependent: tuple[str, ...] = ()
    doubt: str = ""  # why it may not land by itself

    def evidence_for(self, path: str) -> Evidence:
        return "tested" if path in self.dependent else "independent"


def best_candidate(state: MergeQueueState, settings: Settings, case: Case) -> Workflow[Candidate | None]:
    """The first candidate that passes the check, or with no check the likeliest."""
    assert case.step
    drafts = yield from built(state, build := fx.BuildCandidates(case.opened.onto, case.step))
    if not (command := settings.check):
        doubt = "It keeps both changes, but there is no check to try it."
        return Candidate(drafts.commits[0], doubt=doubt) if drafts.commits else None
    if not (commit := (yield from first_to_pass(state, command, drafts.commits, settings.check_parallel or 1))):
        return None
    if drafts.dependent is None:  # an earlier release built them
        yield build
    if not drafts.dependent:
        return Candidate(commit)
    probe = fx.TakeOutEachSide(case.opened.onto, case.step, commit, drafts.dependent)
    if gap := (yield from _gap_in_the_check(state, command, case, probe)):
        doubt = f"It keeps both changes and passes the check. But the changes may affect each other, and {gap}."
        return Candidate(commit, doubt=doubt)
    return Candidate(commit, drafts.dependent)


def _gap_in_the_check(state: MergeQueueState, command: str, case: Case, probe: fx.TakeOutEachSide) -> Workflow[str]:
    """Why the check cannot vouch for the candidate, or "" if it can."""
    if len(probe.paths) > MAX_DEPENDENT:
        return f"{len(probe.paths)} such files are too many to try one by one"
    if state.checks.chance_failure(command):  # every turn passes here, so this judges the runs below too
        return "the check has both passed and failed on the same files"
    parts = [f"the part of {side} in {path}" for path in probe.paths for side in case.sides_in(path)]
    commits, last_failure = (yield from built(state, probe)).commits, 0
    for runs in (1, 2):  # one pass ends the search, so try them all once before any twice
        for part, commit in zip(parts, commits, strict=True):
            if (result := (yield from checked(state, command, commit, runs))).passed:
                return f"the check also passes without {part}"
            if result.error:
                return f"the check did not run to its end without {part}"
            last_failure = max(last_failure, result.seq)
    if state.checks.last_seq(command, probe.candidate) < last_failure:
        yield next_run(state, command, probe.candidate, parallel=False)
    return ""
