"""Landing work, moving the plan branch, waiting and stopping."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.merging import CHECK, REVIEWER, Merging, built, conflicted, file_conflict, step
from support.sample import agent, plan
from support.table import Table, context


def test_merges_that_wait_together_land_in_turn_and_move_the_branch_once():
    merger = Merging("a", "b")
    merger.request("a", "b")
    landed = merger.answer(fx.Merge("base", step("a")), fx.Merged("with a", ("a.py",)))
    assert landed == [e.WorkLanded("subtask/a", "with a", ("a.py",), subtask_id="a")]
    merger.answer(fx.Merge("with a", step("b")), fx.Merged("with b", ()))
    moved = merger.answer(fx.MoveBranch("with b", ("base", "with a", "with b")), fx.Finished())
    assert (moved, merger.effects) == ([e.BranchMoved("with b")], [])


@pytest.mark.parametrize(
    ("base", "dry_run", "owed"),
    [("base", False, [fx.MoveBranch("base", ("base",))]), ("base", True, []), (None, False, [])],
    ids=["with git", "not in a dry run", "not without git"],
)
def test_the_plan_branch_is_made_once_there_is_a_plan(base, dry_run, owed):
    merger = Table("merger", replace(context(base=base), dry_run=dry_run))
    assert merger.core.owed() == []
    merger.hear(e.AiPlanCreated(((e.LayerItem("a", "coder", ""),),), plan(agent("a")), "given"))
    assert merger.core.owed() == owed


def test_a_proposed_plan_gets_its_branch_only_once_it_is_accepted():
    merger = Table("merger", context())
    merger.hear(e.AiPlanCreated(((e.LayerItem("a", "coder", ""),),), plan(agent("a")), "given"), e.PlanProposed())
    assert merger.core.owed() == []
    merger.hear(e.PlanAccepted())
    assert merger.core.owed() == [fx.MoveBranch("base", ("base",))]


def test_a_subtask_that_changed_nothing_does_not_move_the_branch():
    (merger := Merging("a")).request("a")
    merger.answer(fx.Merge("base", step("a")), fx.Merged("base", ()))
    assert merger.effects == []


def test_a_subtask_that_changed_nothing_does_not_hide_an_earlier_merge_from_the_branch():
    (merger := Merging("a", "b")).request("a", "b")
    for _ in "ab":
        merger.finish(fx.Merge, fx.Merged("with a", ()))
    assert merger.effects == [fx.MoveBranch("with a", ("base", "with a"))]


def test_a_new_owner_moves_the_branch_again_in_case_it_was_deleted():
    (merger := Merging("a")).land("a")
    merger.restart()
    assert merger.effects == []
    merger.restart(replace(merger.context, epoch=len(merger.events)))
    assert merger.effects == [fx.MoveBranch("base+a", ("base", "base+a"))]


def test_the_verdict_waits_for_the_last_merge_and_for_the_branch():
    (merger := Merging("a")).request("a")
    assert merger.hear(e.CheckRequested()) == []
    assert len(merger.answer(fx.Merge("base", step("a")), fx.Merged("tip", ()))) == 1
    merger.finish(fx.Inspect, fx.Inspected())
    assert merger.publish() == [e.BranchMoved("tip"), e.MergerFinished("tip", "not_run")]
    assert merger.core.finished


def test_a_finished_merger_does_nothing_until_its_plan_is_reopened():
    (merger := Merging("a", "b")).hear(e.CheckRequested())
    assert (merger.request("a"), merger.effects) == ([], [])
    merger.hear(e.PlanReopened("executing", crashed=True))
    assert merger.effects == []
    merger.hear(e.PlanReopened("executing"))
    merger.merge()
    assert not merger.core.finished
    merger.hear(e.CheckRequested())
    merger.work()
    assert merger.latest(e.MergerFinished) == e.MergerFinished("base+a", "not_run")


def test_a_git_step_that_fails_ends_the_merging_and_is_tried_again_on_reopening():
    (merger := Merging("a", "b")).request("a", "b")
    merger.answer(fx.Merge("base", step("a")), fx.Merged("tip", ()))
    ending = merger.answer(fx.Merge("tip", step("b")), fx.Failed("workspace_error", "disk full"))
    assert ending == [e.MergeFailed("workspace_error", "disk full"), e.MergerFinished("tip", "not_run")]
    merger.hear(e.PlanReopened("merging"))
    assert merger.effects == [fx.Merge("tip", step("b"))]


def test_a_stop_lands_nothing_more_but_puts_what_has_landed_on_the_branch():
    (merger := Merging("a", "b")).request("a", "b")
    merger.answer(fx.Merge("base", step("a")), fx.Merged("tip", ()))
    assert merger.hear(e.PlanStopping("cancelled")) == []
    ending = merger.answer(fx.MoveBranch("tip", ("base", "tip")), fx.Finished())
    assert ending == [e.BranchMoved("tip"), e.MergerFinished("tip", "not_run")]
    merger.hear(e.PlanReopened("merging"))
    assert merger.effects == [fx.Merge("tip", step("b"))]


def test_a_stop_closes_the_review_and_waits_for_the_reviewer_to_leave():
    (merger := conflicted()).work()
    merger.finish(fx.BuildCandidates, built())
    assert merger.hear(e.PlanStopping("cancelled")) == [e.ReviewClosed(agent=REVIEWER)]
    assert merger.hear(e.ReviewEnded(agent=REVIEWER)) == [e.MergerFinished("base+a", "not_run")]


def test_a_step_keeps_its_place_in_the_queue_while_candidates_are_tried():
    (merger := conflicted(check=CHECK)).request("c")
    assert merger.effects == [fx.BuildCandidates("base+a", step("b"))]


def test_a_held_subtask_lets_the_others_land_but_holds_up_the_verdict():
    (merger := conflicted(review="off")).work()
    merger.land("c")
    merger.hear(e.CheckRequested())
    assert [landed.subtask_id for landed in merger.all(e.WorkLanded)] == ["a", "c"]
    assert (merger.effects, merger.all(e.MergerFinished)) == ([], [])


def test_a_held_subtask_that_conflicts_anew_is_a_new_conflict():
    (merger := conflicted(review="off")).work()
    merger.land("c")
    merger.decide(1, "b")
    merger.finish(fx.BuildResolution, built("settled"))
    merger.finish(fx.ReleaseWorktree, fx.Finished())
    again = fx.Merge("base+a+c", step("b", Delta("settled", "base+a")))
    opened, conflict, *_ = merger.answer(again, fx.Conflicted("marked anew", (file_conflict("c.py"),)))
    assert opened == e.CaseOpened(2, "subtask/b", "base+a+c", "marked anew")
    assert (conflict.conflict_id, conflict.case, conflict.subtask_a, conflict.subtask_b) == ("p-c2", 2, "b", "c")


class TestWaiting:
    def said(self, merger):
        return [(event.waiting_for, event.budget) for event in merger.all(e.MergerWaiting)]

    def in_review(self):
        (merger := conflicted()).finish(fx.BuildCandidates, built())
        return merger

    def test_the_merger_says_once_that_it_waits_and_again_when_it_has_work(self):
        merger = conflicted(review="off")
        assert self.said(merger) == []
        merger.work()
        assert merger.latest(e.MergerWaiting) == e.MergerWaiting(("conflict",), merger.last(e.MergeRequested).seq)
        assert merger.decide(1, "a")[1:] == [e.MergerWaiting((), merger.last(e.AiConflictResolved).seq)]
        merger.finish(fx.BuildResolution, built("settled"))
        merger.work()
        assert self.said(merger) == [(("conflict",), None), ((), None)]

    def test_it_says_so_again_after_each_word_that_the_coordinator_may_wait_on(self):
        (merger := conflicted("one", "two", review="off")).work()
        assert merger.hear(e.CheckRequested()) == [e.MergerWaiting(("conflict",), merger.last(e.CheckRequested).seq)]
        assert merger.decide(1, "a")[1:] == [e.MergerWaiting(("conflict",), merger.last(e.AiConflictResolved).seq)]

    def test_it_says_so_again_to_a_new_owner_but_not_after_its_own_crash(self):
        (merger := conflicted(review="off")).work()
        merger.restart()
        assert len(self.said(merger)) == 1
        merger.resume()
        assert self.said(merger)[1:] == [((), None), (("conflict",), None)]

    def test_a_stop_ends_the_wait(self):
        merger = self.in_review()
        merger.hear(e.AgentSuspended("budget", 500, agent=REVIEWER))
        merger.hear(e.PlanStopping("cancelled"))
        assert self.said(merger) == [(("budget",), 500), ((), None)]

    def test_a_reviewer_at_work_is_no_wait_but_one_short_of_tokens_is(self):
        merger = self.in_review()
        merger.hear(e.AgentSuspended("restart", agent=REVIEWER))
        assert self.said(merger) == []
        merger.hear(e.AgentSuspended("budget", 0, agent=REVIEWER))
        merger.hear(e.AgentSuspended("budget", 500, budget_version=9, agent=REVIEWER))
        merger.hear(e.AgentResumed(agent=REVIEWER))
        assert self.said(merger) == [(("budget",), 0), (("budget",), 500), ((), None)]

    def test_a_shortage_under_an_earlier_owner_is_no_wait(self):
        merger = self.in_review()
        merger.hear(e.AgentSuspended("budget", 500, agent=REVIEWER))
        merger.resume()
        assert self.said(merger)[-1] == ((), None)

    def test_it_waits_only_when_every_case_does_and_names_all_that_they_wait_for(self):
        merger = self.in_review()
        merger.collide("c")
        merger.finish(fx.BuildCandidates, built())
        merger.hear(e.ReviewEnded("max_rounds", agent=REVIEWER))
        merger.work()
        assert self.said(merger) == []
        merger.hear(e.AgentSuspended("budget", 500, agent="reviewer/2"))
        assert self.said(merger) == [(("budget", "conflict"), 500)]
