"""Stopping a subtask or a whole plan, and taking the plan up again."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Done, Reopen
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Cancel, Redo
from support.coordinating import Running, planned, status
from support.sample import agent
from support.table import says

A, B, C = agent("a"), agent("b"), agent("c", "b")


class TestOneSubtask:
    def test_under_way_is_told_once_and_ends_when_it_has_put_its_work_away(self):
        run = Running(A, B, C)
        assert run.decides(Cancel(subtask_id="b")) == [e.SubtaskStopping("cancelled", subtask_id="b")]
        assert run.decides(Cancel(subtask_id="b")) == []
        run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="b"))
        assert run.stored(e.AiSubTaskStatusChanged) == [
            status("b", "error", "cancelled"),
            status("c", "error", "dependency_failed"),
        ]

    def test_that_has_not_started_ends_at_once(self):
        assert Running(A, B, C).decides(Cancel(subtask_id="c")) == [status("c", "error", "cancelled")]

    def test_can_be_stopped_after_a_kill_that_came_as_the_plan_stopped_for_another_reason(self):
        run = Running(B, C)
        run.core.apply(e.PlanStopping(Reason.BAD_KEY))  # the Coordinator had no turn after this
        run.receive(Cancel(subtask_id="c"))
        run.hear(e.AiSubFlowCancelled("bad_key", subtask_id="b"), e.MergerFinished("base", "not_run"))
        run.receive(Reopen(retry=False))
        assert run.statuses == {"b": "pending", "c": "cancelled"}

    def test_stays_stopped_at_a_resume_even_if_the_plan_was_stopped_while_it_put_its_work_away(self):
        (run := Running(A, B)).receive(Cancel(subtask_id="b"))
        run.cancel("a", "b")
        run.receive(Reopen(retry=False))
        assert run.statuses == {"a": "pending", "b": "cancelled"}


class TestTheWholePlan:
    def test_tells_each_subtask_why_and_only_once(self):
        run = Running(B, C)
        assert run.decides(Cancel()) == [
            e.PlanStopping("cancelled"),
            e.SubtaskStopping("cancelled", subtask_id="b"),
            status("c", "error", "cancelled"),
        ]
        assert run.decides(Cancel()) == []

    @pytest.mark.parametrize("order", [1, -1])
    def test_ends_only_when_the_subtasks_and_the_merger_have_stopped(self, order):
        (run := Running(A)).receive(Cancel())
        for event in [e.AiSubFlowCancelled("cancelled", subtask_id="a"), e.MergerFinished("base", "not_run")][::order]:
            assert not run.core.finished
            run.hear(event)
        summary = "Not in the result:\n- a was stopped.\n\nThe plan is not done: it was stopped."
        assert run.stored(e.AiCompleted) == [e.AiCompleted("error", "cancelled", "", summary)]

    def test_keeps_work_that_was_finished_just_in_time(self):
        (run := Running(A)).receive(Cancel())
        run.ends("a")
        run.hear(e.MergerFinished("base", "not_run"))
        run.receive(Reopen(retry=False))
        assert run.merge_requested == ["a"] and len(run.all(e.SubtaskAssigned)) == 1

    def test_stops_for_a_failure_that_every_subtask_would_meet_and_a_resume_carries_all_of_them_on(self):
        (run := Running(A, B, C)).ends("a", "bad_key", "The key has expired.")
        assert run.stored(e.PlanStopping) == [e.PlanStopping("bad_key", "The key has expired.")]
        run.ends("b", "no_credit")
        run.hear(e.MergerFinished("base", "not_run"))
        assert run.statuses == {"a": "bad_key", "b": "no_credit", "c": "bad_key"}
        run.receive(Reopen(retry=False))
        assert set(run.statuses.values()) == {"pending"}
        assert [each.carry_on for each in run.all(e.SubtaskAssigned)] == [False, False, True, True]

    def test_does_not_excuse_a_subtask_that_failed_by_itself_meanwhile(self):
        (run := Running(A, B)).receive(Cancel())
        run.ends("a", "gave_up")
        run.cancel("b")
        run.receive(Reopen(retry=False))
        assert run.statuses == {"a": "gave_up", "b": "pending"}

    def test_ends_the_planner_and_waits_for_its_worktree(self):
        (run := Running()).grant()
        run.cancel()
        assert run.last(e.AgentFinished).reason == "cancelled" and not run.core.finished
        run.release_planner()
        assert run.core.finished

    def test_ends_the_model_that_writes_the_summary(self):
        (run := planned({"id": "a"})).completes("a")
        run.shows_diff()
        run.receive(Cancel())
        assert run.stored(e.AgentFinished)[-1] == e.AgentFinished("", "cancelled", agent="summary")
        run.release_planner()
        assert run.last(e.AiCompleted).reason == "cancelled"

    def test_lists_work_that_was_done_and_not_yet_merged_as_left_out(self):
        (run := Running(agent("a"), agent("b"), agent("c"))).ends("a")
        run.lands("a")
        run.ends("c")
        run.cancel("b")
        assert run.last(e.AiCompleted).summary.splitlines()[:6] == [
            "- a: done",
            "  > a answers",
            "",
            "Not in the result:",
            "- b was stopped.",
            "- c is done, but the plan stopped before it was merged.",
        ]

    def test_ends_a_pause(self):
        (run := Running(A)).suspends("a", "approval")
        assert e.AiPlanResumed(("approval",)) in run.decides(Cancel())

    def test_once_ended_ignores_a_result_that_comes_late(self):
        (run := Running(A)).cancel("a")
        assert run.decides(Done(fx.OpenHost("a.test"), fx.Finished())) == []


class TestAResume:
    @pytest.mark.parametrize("retry", [False, True])
    def test_leaves_a_done_plan_done(self, retry):
        (run := Running(A)).completes("a")
        assert run.decides(Reopen(retry)) == []

    def test_of_a_plan_whose_subtasks_all_failed_needs_a_retry(self):
        (run := Running(A)).ends("a", "gave_up")
        run.hear(e.MergerFinished("base", "not_run"))
        assert run.decides(Reopen(retry=False)) == []
        assert run.decides(Reopen(retry=True))[:2] == [e.PlanReopened("executing"), status("a", "pending")]

    def test_checks_again_after_a_failed_check_and_leaves_a_new_message(self):
        (run := Running(A)).ends("a")
        run.lands("a")
        run.hear(e.MergerFinished("after a", "failed", "check_failed"))
        course = [event.type for event in run.decides(Reopen(retry=False))]
        assert course == ["PlanReopened", "PlanStatusChanged", "AiMergeCompleted", "CheckRequested"]
        for _ in range(2):
            run.hear(e.MergerFinished("after a", "failed", "check_failed"))
            run.receive(Reopen(retry=False))
        assert [each.message_id for each in run.all(e.MessageAdded)] == ["p-summary1", "p-summary2", "p-summary3"]

    def test_forgets_the_merge_that_had_failed(self):
        (run := Running(A)).hear(e.MergeFailed("branch_taken", ""))
        run.hear(e.AiSubFlowCancelled("branch_taken", subtask_id="a"), e.MergerFinished("base", "not_run"))
        run.receive(Reopen(retry=False))
        assert run.statuses == {"a": "pending"} and len(run.all(e.PlanStopping)) == 1

    def test_lets_an_interrupted_stop_reach_its_end_first(self):
        (run := Running(A, B, C)).receive(Cancel())
        assert run.decides(Reopen(retry=True)) == []

    def test_with_a_retry_takes_an_interrupted_plan_back_from_merging(self):
        (run := Running(A, B)).ends("a", "gave_up")
        run.ends("b")
        assert run.decides(Reopen(retry=False, recheck=True)) == []
        assert run.decides(Reopen(retry=True))[:2] == [e.PlanReopened("executing"), status("a", "pending")]

    def test_with_a_retry_while_others_are_under_way_only_puts_back_what_failed(self):
        (run := Running(A, B)).ends("a", "gave_up")
        assert [event.type for event in run.decides(Reopen(retry=True))] == [
            "AiSubTaskStatusChanged",
            "SubtaskAssigned",
        ]

    def test_does_not_free_a_subtask_that_still_lacks_one_of_its_dependencies(self):
        run = Running(A, B, agent("both", "a", "b"), agent("last", "both"), agent("other"))
        run.ends("a", "gave_up")
        run.ends("b", "gave_up")
        run.amend(Redo("a"))
        assert run.last(e.PlanAmended).restarted == ("a",)

    def test_brings_a_draft_back_whole_whatever_was_chosen(self):
        (run := Running(A, B, confirm_plan="on")).cancel()
        run.receive(Reopen(retry=False, only=("a",)))
        assert run.statuses == {"a": "pending", "b": "pending"} and run.paused_for == ("plan",)


class TestAfterACrash:
    def test_the_plan_goes_on_where_it_was(self):
        (run := Running(A)).ends("a")
        run.lands("a")
        run.hear(e.AiCompleted("error", "crashed"))
        assert run.decides(Reopen(retry=False)) == [e.PlanReopened("merging", crashed=True)]
        run.hear(e.MergerFinished("after a", "passed"))
        assert run.last(e.AiCompleted).status == "done"

    def test_a_stop_that_had_begun_goes_on(self):
        (run := Running(A)).receive(Cancel())
        run.hear(e.AiCompleted("error", "crashed"))
        run.receive(Reopen(retry=False))
        run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="a"), e.MergerFinished("base", "not_run"))
        assert run.last(e.AiCompleted).reason == "cancelled"

    def test_a_new_check_replaces_the_verdict_and_the_summary_that_was_being_written(self):
        (run := planned({"id": "a"})).completes("a")
        run.shows_diff()
        run.hear(e.AiCompleted("error", "crashed"))
        assert run.decides(Reopen(retry=False, recheck=True))[:3] == [
            e.PlanReopened("merging", crashed=True),
            e.AgentFinished("", "cancelled", agent="summary"),
            e.PlanReopened("executing"),
        ]
        run.release_planner()
        run.hear(e.MergerFinished("after a", "passed"))
        run.summarises(says("The new story."))
        assert run.last(e.AiCompleted).summary == "> The new story.\n\nThe check passed."
