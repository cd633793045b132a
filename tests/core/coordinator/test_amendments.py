"""Edit, drop, redo and replanning, as the Coordinator decides them."""

import pytest

from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Accept, Answer, Cancel, Drop, Edit, Redo, Revise, Tell
from plait_protocol.errors import PlaitError, UsageError
from support.coordinating import Running
from support.sample import agent, command, plan
from support.table import calls, says

A, B, C = agent("a"), agent("b"), agent("c", "b")


class TestEdit:
    def test_adds_changes_and_removes_what_has_not_started(self):
        run = Running(A, B, C, agent("d", "a"))
        run.ends("a")
        run.lands("a")
        run.amend(Edit(plan(A, B, agent("c", intent="Anew"), agent("e"))))
        assert run.last(e.PlanAmended).removed == ("d",)
        assert run.forks == {"a": "base", "b": "base", "c": "after a", "e": "after a"}
        assert len({assigned.number for assigned in run.all(e.SubtaskAssigned)}) == 4

    @pytest.mark.parametrize("subtasks", [(A,), (A, agent("b", intent="Other")), (A, agent("b", "a"))])
    def test_refuses_to_touch_what_has_started(self, subtasks):
        with pytest.raises(PlaitError, match="cannot be changed or removed: b"):
            Running(A, B, C).amend(Edit(plan(*subtasks)))

    def test_names_faults_as_for_any_plan(self):
        with pytest.raises(UsageError, match=r"UnknownDep\(c, x\)"):
            Running(A).amend(Edit(plan(A, agent("c", "x"))))

    def test_that_changes_nothing_leaves_a_done_plan_done(self):
        (run := Running(A)).completes("a")
        run.amend(Edit(plan(A)), running=False)
        assert isinstance(run.events[-1], e.AiCompleted)

    def test_frees_what_waited_for_a_failure(self):
        (run := Running(A, B, C, agent("d", "c"))).ends("b", "gave_up")
        run.amend(Edit(plan(A, B, agent("c"), agent("d", "c"))))
        assert run.statuses == {"b": "gave_up", "c": "pending", "d": "pending"} and "c" in run.forks

    def test_fixes_what_failed_and_runs_it_again_with_its_dependents(self):
        (run := Running(A, command("b", "exit 3"), C)).ends("b", "command_failed")
        with pytest.raises(PlaitError, match="must stay in the plan"):
            run.amend(Edit(plan(A)))
        run.amend(Edit(plan(A, command("b", "true"), C)))
        assert run.last(e.PlanAmended).restarted == ("b", "c") and run.last(e.SubtaskAssigned).spec.run == "true"

    def test_a_changed_subtask_does_not_carry_on_its_stopped_attempt(self):
        (run := Running(A)).receive(Cancel())
        run.hear(e.AiSubFlowCancelled("cancelled", "half", subtask_id="a"), e.MergerFinished("base", "not_run"))
        run.amend(Edit(plan(agent("a", intent="Anew"))), running=False)
        assert (run.last(e.SubtaskAssigned).spec.intent, run.last(e.SubtaskAssigned).carry_on) == ("Anew", False)

    def test_refuses_to_build_on_what_was_dropped(self):
        (run := Running(A, B)).completes("a", "b")
        run.amend(Drop("b"), running=False)
        with pytest.raises(PlaitError, match="plait redo b"):
            run.amend(Edit(plan(A, B, C)), running=False)

    def test_is_refused_while_the_result_is_checked(self):
        (run := Running(A)).ends("a")
        run.lands("a")
        with pytest.raises(PlaitError, match="checking its result"):
            run.amend(Edit(plan(A, B)))


class TestAfterwards:
    @pytest.fixture
    def run(self):
        (run := Running(B, A, C, command("z", "true", "a"))).completes("b", "a", "c", "z")
        return run

    def test_a_drop_takes_the_dependents_and_waits_for_the_rest_to_land_again(self, run):
        run.amend(Drop("b"), running=False)
        assert run.last(e.PlanAmended).dropped == ("b", "c") and len(run.all(e.CheckRequested)) == 1
        run.lands("a", "z")
        run.hear(e.MergerFinished("after z", "passed"))
        assert "- c was dropped." in run.last(e.AiCompleted).summary

    def test_a_redo_forks_from_before_its_own_work_and_nothing_else_runs_again(self, run):
        run.amend(Redo("a", "In capitals"), running=False)
        assert run.last(e.PlanAmended).restarted == ("a", "z") and run.last(e.SubtaskTold).text == "In capitals"
        assigned = run.last(e.SubtaskAssigned)
        assert (assigned.subtask_id, assigned.fork, assigned.branch) == ("a", "after b", "subtask/p/a.2")

    def test_a_redo_brings_back_what_a_drop_took(self, run):
        run.amend(Drop("b"), running=False)
        with pytest.raises(PlaitError, match="builds on b"):
            run.amend(Redo("c"), running=False)
        run.amend(Redo("b"), running=False)
        assert run.last(e.PlanAmended).restarted == ("b", "c")

    def test_a_redo_leaves_out_a_dependent_that_was_dropped_by_itself(self, run):
        run.amend(Drop("c"), running=False)
        run.amend(Redo("b"), running=False)
        assert run.last(e.PlanAmended).restarted == ("b",)

    def test_a_command_takes_no_guidance(self, run):
        with pytest.raises(PlaitError, match="no agent"):
            run.amend(Redo("z", "Faster"), running=False)

    @pytest.mark.parametrize("change", [Drop("a"), Redo("a")])
    def test_work_does_not_leave_a_running_plan(self, change):
        (run := Running(A, B)).ends("a")
        with pytest.raises(PlaitError, match="at rest"):
            run.amend(change)


def test_a_failed_subtask_is_retried_alone_while_the_plan_runs():
    run = Running(A, B, C, agent("x"))
    run.ends("b", "gave_up")
    run.ends("x", "timeout")
    run.amend(Redo("b", "Use the old API"))
    assert run.statuses == {"b": "pending", "c": "pending", "x": "timeout"}
    assert run.last(e.SubtaskAssigned).branch == "subtask/p/b.2"


@pytest.mark.parametrize(
    ("reopen", "again"),
    [(Reopen(False), {"a"}), (Reopen(True, skip_stopped=True), {"a"}), (Reopen(True), {"a", "b", "c"})],
)
def test_what_the_user_stopped_just_before_the_whole_plan_comes_back_only_by_a_full_retry(reopen, again):
    (run := Running(A, B, C)).receive(Cancel(subtask_id="b"))
    run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="b"))
    run.receive(Cancel())
    run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="a"), e.MergerFinished("base", "not_run"))
    assert "- b was stopped." in run.last(e.AiCompleted).summary
    run.receive(reopen)
    assert {id for id, status in run.statuses.items() if status == "pending"} == again


class TestReplanning:
    @pytest.fixture
    def run(self):
        run = Running(A, B, C, replans=1)
        run.hear(e.AiSubFlowCompleted("No such API", 0, None, "gave_up", "call: search x", subtask_id="b"))
        return run

    def test_the_planner_gets_the_failure_and_replaces_it(self, run):
        asked = run.submit({"id": "a", "intent": "Restated"}, {"id": "b2"}, {"id": "c", "deps": ["b2", "a"]})
        assert asked.role == "replanner"
        assert all(text in asked.messages[1].content for text in ("No such API", "call: search x", "- a (running)"))
        run.release_planner()
        assert run.statuses == {"b": "replaced"} and "b2" in run.forks
        assert A in run.last(e.PlanAmended).plan.subtasks

    def test_left_as_it_is_the_dependents_fail(self, run):
        assert run.statuses == {"b": "gave_up"}
        run.reply(says("There is no other way."))
        run.release_planner()
        assert run.statuses == {"b": "gave_up", "c": "dependency_failed"}

    @pytest.mark.parametrize(
        ("subtask", "fault"), [({"id": "a"}, "EmptyPlan"), ({"id": "c", "deps": ["b"]}, "FailedDep")]
    )
    def test_a_failure_cannot_just_be_waved_away(self, run, subtask, fault):
        run.submit(subtask)
        assert fault in run.last(e.PlanRejected).faults[0] and not run.all(e.PlanAmended)

    def test_a_stopped_dependent_builds_on_the_replacement_and_can_be_redone(self):
        (run := Running(B, C, agent("d", "c"), replans=1)).ends("b", "gave_up")
        run.receive(Cancel(subtask_id="d"))
        run.submit({"id": "b2"}, {"id": "last", "deps": ["d"]})
        amended = run.last(e.PlanAmended)
        assert amended.removed == ("c",) and agent("d", "b2") in amended.plan.subtasks
        assert run.statuses["d"] == "cancelled"
        run.release_planner()
        run.amend(Redo("d"))
        run.ends("b2")
        run.lands("b2")
        assert run.forks["d"] == "after b2"

    def test_the_planner_is_told_all_that_the_user_has_said(self):
        run = Running(confirm_plan="on", questions="on")
        run.reply(calls(("ask_user", {"question": "Which format?"})))
        run.receive(Answer(run.last(e.QuestionAsked).question_id, "TSV"))
        run.submit({"id": "a"}, {"id": "docs"})
        run.release_planner()
        run.receive(Revise("Leave the docs out"))
        run.submit({"id": "a"}, {"id": "b", "intent": "Write a benchmark"})
        run.release_planner()
        run.amend(Edit(plan(A)))
        run.receive(Accept())
        run.receive(Tell("a", "Use tabs"))
        run.ends("a", "gave_up")
        task = run.last(e.AgentStarted).task
        assert all(text in task for text in ("Which format?", "TSV", "Leave the docs out", "a benchmark", "Use tabs"))

    def test_it_is_bounded(self, run):
        run.submit({"id": "b", "intent": "Another way"})
        run.release_planner()
        run.ends("b", "gave_up")
        assert len(run.all(e.ReplanStarted)) == 1

    def test_the_users_own_retry_ends_it(self, run):
        run.amend(Redo("b"))
        assert run.last(e.AgentFinished).reason == "overtaken"

    def test_it_starts_again_after_a_stop(self, run):
        run.receive(Cancel())
        run.release_planner()
        run.hear(e.AiSubFlowCancelled("cancelled", subtask_id="a"), e.MergerFinished("base", "not_run"))
        run.receive(Reopen(False))
        assert [started.failed for started in run.all(e.ReplanStarted)] == [("b",), ("b",)]

    @pytest.mark.parametrize(("settings", "reason"), [({}, "gave_up"), ({"replans": 1}, "cancelled")])
    def test_there_is_none_for_a_plan_file_or_for_a_stop(self, settings, reason):
        (run := Running(A, B, **settings)).ends("b", reason)
        assert not run.all(e.ReplanStarted)
