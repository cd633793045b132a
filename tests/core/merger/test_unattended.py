"""With nobody to ask, the Merger sets the later subtask aside, and the rest lands."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from support.merging import REVIEWER, Merging, broken, built, conflicted, file_conflict, together
from support.sample import agent


def ending(merger):
    """The subtasks that were set aside, and the last word."""
    assert (merger.all(e.CaseEscalated), merger.all(e.MergerWaiting)) == ([], [])
    return [id for closed in merger.all(e.CaseClosed) for id in closed.dropped], merger.latest(e.MergerFinished)


@pytest.mark.parametrize(("landed", "incoming"), ["ab", "ba"])
def test_of_two_whose_files_conflict_the_one_that_has_landed_stays(landed, incoming):
    (merger := Merging("a", "b", "c", unattended=True, review="off")).land("c", landed)
    merger.collide(incoming, file_conflict("f"), file_conflict("g"))
    merger.hear(e.CheckRequested())
    merger.work()
    decisions = [(each.conflict_id, each.resolution, each.resolved_by) for each in merger.all(e.AiConflictResolved)]
    assert decisions == [("p-c1", landed, "merger"), ("p-c2", landed, "merger")]
    assert ending(merger) == ([incoming], e.MergerFinished(f"base+c+{landed}", "not_run"))


@pytest.mark.parametrize("culprits", ["ab", "b"], ids=["the later of a pair", "one that fails alone"])
def test_a_subtask_that_breaks_the_check_is_set_aside_with_its_dependents(culprits):
    merger = broken("a", "b", "c", agent("on-b", "b"), red=together(*culprits), unattended=True, review="off")
    assert ending(merger) == (["b", "on-b"], e.MergerFinished("base+a+c", "passed"))


def test_nothing_is_set_aside_until_the_reviewer_has_failed():
    (merger := conflicted(unattended=True)).finish(fx.BuildCandidates, built())
    merger.hear(e.CheckRequested())
    assert merger.all(e.AiConflictResolved) == []
    merger.hear(e.ReviewEnded("gave_up", "Only you can choose.", agent=REVIEWER))
    merger.work()
    assert ending(merger) == (["b"], e.MergerFinished("base+a", "not_run"))


def test_a_side_that_the_reviewer_keeps_in_one_file_sets_no_subtask_aside():
    (merger := conflicted(unattended=True)).finish(fx.BuildCandidates, built())
    merger.propose("a")
    merger.finish(fx.BuildResolution, built("settled"))
    merger.work()
    merger.hear(e.ReviewEnded(agent=REVIEWER), e.CheckRequested())
    merger.work()
    assert ending(merger) == ([], e.MergerFinished("base+a+settled", "not_run"))
