"""Work that the user drops, or has done again, leaves the plan branch, and takes its conflicts with it."""

import pytest

from plait import PlaitError
from plait.core import effects as fx
from plait.core.messages import Done, ResolveConflict
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.merging import Merging, broken, conflicted, file_conflict, together


def drop(*ids):
    return e.PlanAmended("user", dropped=ids)


def result(merger):
    merger.hear(e.CheckRequested())
    merger.work()
    return merger.last(e.MergerFinished).commit


def withdrawn(number):
    return e.AiConflictResolved(f"p-c{number}", "manual", "merger")


def test_what_landed_after_a_dropped_subtask_lands_again_without_it():
    (merger := Merging(*"abc")).land(*"abc")
    merger.hear(drop("b"))
    assert result(merger) == "base+a+c"


def test_a_subtask_that_is_done_again_lands_with_only_its_new_work():
    (merger := Merging("a", "b")).land("a", "b")
    merger.hear(e.PlanAmended("user", restarted=("a",)))
    merger.work()
    merger.hear(e.MergeRequested(Delta("anew", "base+b"), "Do a", subtask_id="a"))
    assert result(merger) == "base+b+anew"


def test_restarting_a_subtask_that_brought_no_work_leaves_the_branch_alone():
    (merger := Merging("a", "failed")).land("a")
    merger.hear(e.PlanAmended("user", restarted=("failed",)))
    assert merger.effects == []


def test_dropping_a_held_subtask_withdraws_its_conflicts_and_merges_nothing_again():
    (merger := conflicted("f", "g", review="off")).work()
    assert merger.hear(drop("b"))[:2] == [withdrawn(1), withdrawn(2)]
    merger.publish()
    assert merger.receive(Done(merger.owed(fx.ReleaseWorktree), fx.Finished()))[-1] == e.CaseClosed(1)
    assert (result(merger), len(merger.all(e.WorkLanded))) == ("base+a", 1)


def test_a_conflict_stays_open_when_other_work_is_dropped():
    (merger := conflicted("f", review="off")).work()
    merger.land("c")
    merger.hear(drop("c"))
    merger.work()
    assert (merger.all(e.AiConflictResolved), merger.last(e.MergerWaiting).waiting_for) == ([], ("conflict",))


def test_a_held_subtask_lands_once_the_one_that_it_conflicts_with_is_dropped():
    (merger := conflicted("f", review="off")).work()
    merger.hear(drop("a"))
    merger.work(conflicting=lambda held: "marked" in held)
    assert (merger.latest(e.AiConflictResolved), result(merger)) == (withdrawn(1), "base+b")


def test_two_drops_in_a_row_withdraw_the_conflicts_of_both():
    (merger := conflicted("f", review="off")).collide("c", file_conflict("g"))
    merger.work()
    merger.hear(drop("b"), drop("c"))
    assert (result(merger), len(merger.all(e.CaseClosed))) == ("base+a", 2)


@pytest.mark.parametrize(("dropped", "tip"), [("a", "base+b+c"), ("b", "base+a+c")])
def test_dropping_either_of_a_pair_that_fails_the_check_closes_their_case_at_once(dropped, tip):
    merger = broken(*"abc", red=together("a", "b"), review="off")
    assert withdrawn(1) in merger.hear(e.PlanReopened("merging"), drop(dropped))
    assert (result(merger), merger.last(e.MergerFinished).check) == (tip, "passed")


@pytest.mark.parametrize("choice", ["a", "b", "manual"])
def test_a_conflict_that_a_drop_at_rest_has_made_obsolete_takes_no_decision(choice):
    merger = broken(*"abc", red=together("a", "b"), review="off")
    merger.core.apply(drop("a"))  # at rest, the Merger gets no turn to withdraw it
    with pytest.raises(PlaitError, match="no longer applies"):
        merger.core.decide(ResolveConflict("p-c1", choice), 0)
