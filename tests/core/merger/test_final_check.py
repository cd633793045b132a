"""The check of the final commit and, when it fails, blame, repair and dropping."""

from itertools import count

import pytest
from msgspec.structs import replace

from plait import PlaitError
from plait.core import effects as fx
from plait.core.addresses import Address
from plait_protocol import events as e
from plait_protocol.values import Delta
from support.merging import CHECK, FAILED, PASSED, REVIEWER, Merging, broken, built, file_conflict, step, together
from support.sample import agent

TIP = "base+a+b"


def checking(*ids, **settings):
    (merger := Merging(*ids, check=CHECK, **settings)).land(*ids)
    merger.hear(e.CheckRequested())
    return merger


def named(merger):
    conflict = merger.last(e.AiConflictDetected)
    return conflict.subtask_a, conflict.subtask_b


class TestTheFinalCheck:
    def test_nothing_is_checked_until_the_coordinator_asks(self):
        (merger := Merging("a", check=CHECK)).land("a")
        assert merger.effects == []

    def test_one_pass_on_the_last_commit_is_enough(self):
        assert (merger := checking("a", "b")).work() == [TIP]
        assert merger.latest(e.MergerFinished) == e.MergerFinished(TIP, "passed")

    def test_a_failure_gets_one_more_run_in_case_the_check_is_flaky(self):
        (merger := checking("a", "b")).answer(fx.Check(TIP, CHECK), FAILED)
        merger.answer(fx.Check(TIP, CHECK, 2), PASSED)
        assert (merger.work(), merger.latest(e.MergerFinished)) == ([], e.MergerFinished(TIP, "passed"))

    def test_a_red_base_blames_nobody_and_both_outputs_are_reported(self):
        (merger := checking("a", "b")).answer(fx.Check(TIP, CHECK), FAILED)
        merger.answer(fx.Check(TIP, CHECK, 2), fx.Checked(False, "α" * 9000))
        merger.answer(fx.Check("base+a", CHECK), FAILED)
        merger.answer(fx.Check("base", CHECK), fx.Checked(False, "β" * 9000))
        merger.work()
        verdict = merger.latest(e.MergerFinished)
        assert verdict == e.MergerFinished(TIP, "failed", "check_failed_on_base", verdict.detail)
        assert verdict.detail.count("α") == verdict.detail.count("β") == 8000

    def test_without_git_the_folder_is_checked_and_nobody_is_blamed(self):
        (merger := Merging("a", base=None, check=CHECK)).hear(e.CheckRequested())
        merger.answer(fx.Check(None, CHECK), FAILED)
        verdict = merger.answer(fx.Check(None, CHECK, 2), FAILED)[-1]
        assert verdict == e.MergerFinished(None, "failed", "check_failed", "it broke")

    @pytest.mark.parametrize(
        ("base", "results", "owed"),
        [
            ("base", [PASSED], []),
            ("base", [FAILED, PASSED], []),
            ("base", [FAILED, FAILED], [fx.Check("base", CHECK)]),
            (None, [PASSED], [fx.Check(None, CHECK)]),
        ],
        ids=["not a pass", "nor a pass at the second try", "but a failure", "and a folder, which may have changed"],
    )
    def test_reopening_runs_again(self, base, results, owed):
        (merger := Merging("a", base=base, check=CHECK)).hear(e.CheckRequested())
        for result in results:
            merger.finish(fx.Check, result)
        merger.hear(e.PlanReopened("merging"), e.CheckRequested())
        assert merger.effects == owed


class TestBlame:
    def test_the_pair_is_named_with_what_each_changed_and_the_checks_output(self):
        merger, tip = broken(*"abcd", red=together("b", "d"), output="b.py broke", review="off"), "base+a+b+c+d"
        assert merger.latest(e.CaseOpened) == e.CaseOpened(1, None, tip, tip, CHECK, "b.py broke")
        assert merger.latest(e.AiConflictDetected) == e.AiConflictDetected(
            "p-c1", 1, "b.py", "semantic", "b", "d", "base+a..base+a+b", f"base+a+b+c..{tip}", "check"
        )

    def test_a_subtask_that_fails_alone_has_no_other_side(self):
        conflict = broken(*"abc", red=together("a")).last(e.AiConflictDetected)
        assert (conflict.subtask_a, conflict.subtask_b) == ("a", None)
        assert (conflict.diff_a, conflict.diff_b) == ("base..base+a", "")

    def test_the_sides_are_in_plan_order_whichever_landed_first(self):
        (merger := Merging("z", "y", "x", check=CHECK)).land("y", "x", "z")
        merger.hear(e.CheckRequested())
        merger.work(together("y", "z"))
        assert named(merger) == ("z", "y")

    @pytest.mark.parametrize(("output", "file"), [("test.py b.py", "b.py"), ("test.py c.py", "")])
    def test_the_file_is_one_that_the_output_names_and_the_pair_touched_or_none(self, output, file):
        assert broken(*"abc", red=together("a", "b"), output=output).last(e.AiConflictDetected).file_path == file

    def test_what_landed_in_a_row_is_checked_as_it_is_and_the_rest_is_replayed_on_it(self):
        checked = (merger := checking(*"abcd")).work(together("a", "d"))
        assert len(merger.all(e.TreeBuilt)) == 3  # two replays, and the diffs
        assert checked[2:] == ["base+a+b", "base+a+b+c", "base+d", "base+a+d", "base+a", "base+a+d"]

    def test_a_subtask_is_never_tried_without_its_dependencies(self):
        merger = broken("a", "b", agent("c", "a"), red=together("b", "c"))
        assert [
            run.commit for run in merger.all(e.CheckFinished) if "+c" in run.commit and "+a" not in run.commit
        ] == []
        assert named(merger) == ("b", "c")

    def test_a_subtask_that_will_not_merge_alone_is_not_blamed_alone(self):
        merger = checking("a", "b")
        merger.work(together("b"), conflicting=lambda held: "a" not in held)
        assert named(merger) == ("a", "b")

    def test_a_pair_that_is_the_whole_plan_must_fail_a_third_time(self):
        assert checking("a", "b").work(together("a", "b")).count(TIP) == 3

    @pytest.mark.parametrize("ids", ["a", "ab", "abcde"])
    def test_a_check_that_failed_twice_by_chance_convicts_nobody(self, ids):
        (merger := checking(*ids)).finish(fx.Check, FAILED)
        merger.finish(fx.Check, FAILED)
        merger.work()
        assert (merger.all(e.CaseOpened), merger.last(e.MergerFinished).check) == ([], "passed")
        assert merger.last(e.FindingReported).kind == "flaky_check"

    def failed_twice_in_another_way(self, *ids):
        (merger := checking(*ids)).finish(fx.Check, fx.Checked(False, "it timed out"))
        merger.finish(fx.Check, fx.Checked(False, "it timed out"))
        return merger

    def test_a_break_that_was_fixed_is_not_blamed_for_a_chance_failure_of_another_kind(self):
        (merger := self.failed_twice_in_another_way("a", "b")).work(together("a", unless="b"))
        assert (merger.all(e.CaseOpened), merger.latest(e.MergerFinished)) == ([], e.MergerFinished(TIP, "passed"))

    def test_a_subtask_that_fails_in_another_way_than_the_result_is_blamed_once_that_fails_a_third_time(self):
        merger = self.failed_twice_in_another_way("a", "b")
        assert merger.work(together("a")).count(TIP) == 1
        assert (named(merger), merger.last(e.CaseOpened).output) == (("a", None), "it broke")

    def test_each_trial_is_announced_with_how_many_of_the_subtasks_it_holds(self):
        trials = (merger := checking(*"abcd")).work(together("a", "d"))[2:]
        assert [(said.commit, said.tried, said.total) for said in merger.all(e.BlameTrialStarted)] == [
            (commit, commit.count("+"), 4) for commit in trials
        ]

    @pytest.mark.parametrize("unlucky", range(2, 12))
    def test_a_trial_that_fails_by_chance_does_not_mislead(self, unlucky):
        runs = count()
        (merger := checking(*"abcdefgh")).work(lambda held: next(runs) == unlucky or {"d", "g"} <= held)
        assert named(merger) == ("d", "g")

    def test_where_nothing_can_be_proven_the_plan_ends_and_says_so(self):
        merger, tip = checking(*"abcde"), "base+a+b+c+d+e"
        assert merger.work(together("a", "c", "d")).count(tip) == 3
        verdict = merger.latest(e.MergerFinished)
        assert (merger.all(e.CaseOpened), verdict) == (
            [],
            e.MergerFinished(tip, "failed", "check_failed", verdict.detail),
        )
        assert all(text in verdict.detail for text in ("does not know", "is: a, c, d.", "it broke"))

    def test_a_repaired_pair_is_not_named_again_for_another_break(self):
        def red(held):
            return together("a", "b")(held) or {"b", "c"} <= held

        (merger := broken(*"abc", red=together("a", "b"), review="off")).decide(1, "manual", "repair")
        merger.work(red)
        assert named(merger) == ("b", "c")

    def test_a_subtask_that_fails_alone_is_not_put_to_the_reviewer_as_two_sides(self):
        asked = broken("a", "b", red=together("b")).last(e.ReviewRequested)
        assert asked.repair and "b fails the check by itself" in asked.task
        assert "side" not in asked.task and "None" not in asked.task

    def test_the_reviewer_is_given_the_checks_output_and_the_blamed_subtasks(self):
        asked = broken(*"abc", red=together("a", "c"), output="it broke in a.py").last(e.ReviewRequested)
        facts = "it broke", "from a.py", "a and c", "Work on a", "Work on c", "base..base+a", "base+a+b..base+a+b+c"
        assert ([fact for fact in facts if fact not in asked.task], asked.start) == ([], "base+a+b+c")

    def test_the_worktree_for_a_repair_by_hand_is_set_up(self):
        (merger := broken("a", "b", red=together("a", "b"))).hear(e.ReviewEnded("max_rounds", agent=REVIEWER))
        assert merger.effects == [fx.OpenWorktree(Address.case(1), TIP, usable=True)]


class TestDropping:
    SUBTASKS = "first", "a", "b", agent("on-a", "a"), agent("on-b", "b"), "last"

    @pytest.mark.parametrize(
        ("keep", "dropped", "tip"),
        [("a", ("b", "on-b"), "base+first+a+on-a+last"), ("b", ("a", "on-a"), "base+first+b+on-b+last")],
    )
    def test_the_other_side_goes_with_its_dependents_and_the_rest_lands_again(self, keep, dropped, tip):
        (merger := broken(*self.SUBTASKS, red=together("a", "b"), review="off")).decide(1, keep)
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        assert merger.latest(e.CaseClosed) == e.CaseClosed(1, dropped=dropped)
        merger.work(together("a", "b"))
        assert merger.latest(e.MergerFinished) == e.MergerFinished(tip, "passed")

    def test_the_branch_moves_back_when_the_last_to_land_is_dropped(self):
        (merger := broken("a", "b", red=together("a", "b"), review="off")).decide(1, "a")
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        assert merger.owed(fx.MoveBranch) == fx.MoveBranch("base+a", ("base", "base+a", TIP))

    def test_a_dependent_that_brought_no_work_is_not_listed(self):
        (merger := Merging("a", agent("failed", "a"), check=CHECK, review="off")).land("a")
        merger.hear(e.CheckRequested())
        merger.work(together("a"))
        merger.decide(1, "b")
        merger.work()
        assert merger.last(e.CaseClosed).dropped == ("a",)

    def test_a_subtask_that_fails_alone_cannot_be_kept(self):
        with pytest.raises(PlaitError, match="lonely"):
            broken("lonely", red=together("lonely"), review="off").decide(1, "a")

    def test_a_repair_goes_with_the_subtask_that_it_fixed(self):
        red = together("b", unless=None)
        (merger := broken(*"abc", red=red, review="off")).decide(1, "manual", "repair")
        merger.work(red)
        merger.decide(2, "b")
        merger.work(red)
        assert merger.latest(e.MergerFinished) == e.MergerFinished("base+a+c", "passed")


class TestRepairs:
    def test_a_vetted_repair_lands_as_a_commit_of_its_own_with_the_reviewers_reason(self):
        (merger := broken("a", "b", red=together("a", "b"), review="auto")).propose(commit="repair")
        merger.answer(fx.VetProposal("repair", TIP, None, "base"), built())
        assert merger.work() == ["repair"]
        merger.hear(e.ReviewEnded(agent=REVIEWER))
        message = merger.answer(fx.ReleaseWorktree(Address.case(1)), fx.Finished())[-1].message
        assert message.splitlines()[0].endswith(" a and b")
        assert message.splitlines()[1:] == ["", "It suits both.", "", "Plait-Plan: p", "Plait-Conflict: p-c1"]
        landed = merger.answer(fx.Merge(TIP, fx.Step((Delta("repair", TIP),), message)), fx.Merged("fixed", ()))
        assert landed == [e.WorkLanded("repair/1", "fixed")]
        assert merger.work() == ["fixed"]

    def test_a_repair_by_hand_does_not_carry_the_reviewers_reason(self):
        (merger := broken("a", "b", red=together("a", "b"))).propose(commit="repair")
        merger.work()
        merger.hear(e.ReviewEnded(agent=REVIEWER))
        merger.decide(1, "manual", "by hand")
        merger.work()
        assert merger.last(e.CaseClosed).message.splitlines()[1:] == ["", "Plait-Plan: p", "Plait-Conflict: p-c1"]

    @pytest.mark.parametrize("side", ["a", "b"])
    def test_the_reviewer_may_not_drop_a_subtask(self, side):
        merger = broken("a", "b", red=together("a", "b"), review="auto")
        assert ([type(event) for event in merger.propose(side)], merger.effects) == ([e.ReviewRejected], [])

    def test_a_repair_that_fixes_its_own_break_passes_while_another_is_left(self):
        def red(held):
            return together("b", "c")(held) or "d" in held

        merger = broken("a", "x", agent("b", "a"), "c", "d", red=together("b", "c"))
        merger.propose(commit="repair")
        merger.finish(fx.VetProposal, built())
        merger.answer(fx.Check("repair", CHECK), FAILED)
        merger.work(red)
        assert merger.last(e.CheckFinished).commit == "base+a+b+c+repair"
        assert (len(merger.all(e.AiConflictRecommended)), merger.all(e.ReviewRejected)) == (1, [])

    @pytest.mark.parametrize(
        ("alone", "fixed"),
        [(built(), None), (built("green"), None), (built(TIP), built()), (built(TIP), built("red"))],
        ids=["do not merge", "pass without it", "do not merge with it", "still fail"],
    )
    def test_a_red_repair_is_rejected_if_its_own_subtasks(self, alone, fixed):
        (merger := broken(*"abc", red=together("a", "b"))).propose(commit="repair")
        merger.finish(fx.VetProposal, built())
        merger.finish(fx.Check, FAILED)
        merger.answer(fx.ReplaySteps("base", (step("a"), step("b"))), alone)
        if fixed:
            repair = fx.Step((Delta("repair", "base+a+b+c"),), "Repair\n")  # its message is part of a stored key
            merger.answer(fx.ReplaySteps("base", (step("a"), step("b"), repair)), fixed)
        merger.work(lambda held: "red" in held)
        assert "it broke" in merger.last(e.ReviewRejected).faults[0]

    def test_later_work_that_conflicts_with_a_repair_names_the_subtask_that_it_fixed(self):
        (merger := Merging(*"abcd", check=CHECK, review="off")).land(*"abc")
        merger.hear(e.CheckRequested())
        merger.work(together("a", "b"))
        merger.decide(1, "manual", "repair")
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        merger.merge("fixed.py")
        merger.collide("d", file_conflict("fixed.py"))
        assert named(merger) == ("b", "d")

    def test_twenty_repairs_are_the_most(self):
        red = together("a", unless=None)
        merger = broken("a", red=red, review="off")
        for number in range(1, 21):
            assert merger.all(e.MergerFinished) == []
            merger.decide(number, "manual", f"try {number}")
            merger.work(red)
        tip = merger.last(e.WorkLanded).commit
        assert merger.latest(e.MergerFinished) == e.MergerFinished(tip, "failed", "check_failed", "it broke")

    def test_resolving_by_hand_with_no_edit_runs_the_check_again(self):
        (merger := broken("a", "b", red=together("a", "b"), review="off")).decide(1, "manual", TIP)
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        assert merger.latest(e.CaseClosed) == e.CaseClosed(1)
        assert merger.effects == [fx.Check(TIP, CHECK)]


class TestAFailureThatIsOutOfDate:
    def test_another_check_closes_the_case_and_is_run(self):
        (merger := broken("a", "b", red=together("a", "b"), review="off")).resume(check="make other")
        assert merger.latest(e.AiConflictResolved) == e.AiConflictResolved("p-c1", "manual", "merger", TIP)
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        assert merger.effects == [fx.Check(TIP, "make other")]

    def test_another_network_closes_the_case_and_a_pass_is_then_no_sign_of_a_flaky_check(self):
        merger = broken("a", "b", red=together("a", "b"), review="off")
        merger.context = replace(merger.context, conditions_since=len(merger.events) + 1)
        merger.resume()
        merger.finish(fx.ReleaseWorktree, fx.Finished())
        assert merger.effects == [fx.Check(TIP, CHECK)]
        merger.work(lambda commit: False)
        assert merger.latest(e.MergerFinished).check == "passed" and not merger.all(e.FindingReported)

    def test_the_case_rests_while_a_retry_brings_new_work_and_then_the_new_commit_is_checked(self):
        (merger := Merging(*"abcd", check=CHECK, review="off")).land("a", "b")
        merger.hear(e.CheckRequested())
        merger.work(together("a", "b"))
        merger.hear(e.PlanReopened("executing"))
        merger.land("c")
        merger.request("d")
        merger.hear(e.CheckRequested())
        assert merger.all(e.AiConflictResolved) == []
        assert merger.work() == ["base+a+b+c+d"]
        assert merger.last(e.MergerFinished).check == "passed"
