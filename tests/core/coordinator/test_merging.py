"""From finished subtasks to a finished plan: the merge queue, conflicts, the check and its verdict."""

import pytest

from plait.core.messages import Tick
from plait_protocol import events as e
from plait_protocol.values import Delta, SubtaskSpec
from support.coordinating import OPENED, Running, status
from support.sample import agent

A, B, C = agent("a"), agent("b"), agent("c")


def holds(run, id):
    conflict = e.AiConflictDetected("c1", 1, "x.py", "file", "a", id, "", "")
    run.hear(OPENED, conflict, e.SubtaskHeld(1, subtask_id=id))


def test_the_merger_gets_a_subtasks_change_with_its_answer_as_the_commit_message():
    (run := Running(A)).ends("a", answer="Add the flag")
    message = "Add the flag\n\nWork on a\n\nPlait-Plan: p\nPlait-Subtask: a\nPlait-Persona: coder\n"
    assert run.stored(e.MergeRequested) == [
        e.MergeRequested(Delta("work of a", "base"), message, "Add the flag", subtask_id="a")
    ]


def test_an_existing_branch_is_merged_with_no_agent_and_keeps_its_history():
    run = Running(SubtaskSpec("topic", "Its work", commit="abc"))
    message = "Merge branch 'topic'\n\nPlait-Plan: p\nPlait-Subtask: topic\n"
    assert run.stored(e.SubtaskAssigned | e.AiSubTaskStatusChanged | e.MergeRequested) == [
        status("topic", "running"),
        status("topic", "done"),
        e.MergeRequested(Delta("abc", joins="abc"), message, subtask_id="topic"),
    ]


def test_under_eager_work_is_merged_as_it_finishes():
    (run := Running(A, B, schedule="eager")).ends("b")
    assert run.merge_requested == ["b"]


def test_a_plan_goes_from_executing_through_merging_and_the_check_to_done():
    run, course = Running(A, B), e.PlanStatusChanged | e.AiMergeCompleted | e.CheckRequested | e.AiCompleted
    run.ends("a")
    assert run.stored(course) == [e.PlanStatusChanged("executing")]
    run.ends("b")
    run.lands("a")
    assert run.stored(course)[1:] == [e.PlanStatusChanged("merging")]
    run.lands("b")
    reports = "- a: done\n  > a answers\n- b: done\n  > b answers"
    assert run.stored(course)[2:] == [e.AiMergeCompleted(reports, ()), e.CheckRequested()]
    run.hear(e.MergerFinished("after b", "passed"))
    summary = f"{reports}\n\nThe check passed."
    assert run.stored(e.MessageAdded | e.AiCompleted) == [
        e.MessageAdded("p-summary1", "assistant", summary),
        e.AiCompleted("done", summary=summary, redundant={"subtask/p/a": "work of a", "subtask/p/b": "work of b"}),
    ]
    assert run.core.finished and run.core.owed() == [] and run.decides(Tick()) == []


def test_the_merge_is_reported_with_its_open_conflicts_and_the_check_waits_for_them():
    run = Running(A, B)
    run.ends("a")
    run.ends("b")
    run.lands("a")
    holds(run, "b")
    assert run.last(e.AiMergeCompleted).conflicts == (e.ConflictItem("c1", "x.py", "a", "b"),)
    run.hear(e.AiConflictResolved("c1", "b", "user"), e.CaseClosed(1, subtask_id="b"))
    assert not run.all(e.CheckRequested)
    run.lands("b")
    assert len(run.all(e.CheckRequested)) == len(run.all(e.AiMergeCompleted)) == 1


def test_a_conflict_that_is_settled_in_time_is_not_reported_as_open():
    (run := Running(A, B, C)).ends("a")
    run.ends("b")
    run.lands("a")
    holds(run, "b")
    run.hear(e.AiConflictResolved("c1", "b", "user"), e.CaseClosed(1, subtask_id="b"))
    run.lands("b")
    run.completes("c")
    assert run.last(e.AiMergeCompleted).conflicts == ()


def test_what_builds_on_a_held_subtask_holds_up_neither_later_merges_nor_later_layers():
    run = Running(A, B, agent("needs b", "b"), agent("needs a", "a"), agent("last", "needs a"))
    run.ends("a")
    run.ends("b")
    run.lands("a")
    holds(run, "b")
    run.ends("needs a")
    run.lands("needs a")
    assert run.merge_requested == ["a", "b", "needs a"] and list(run.forks) == ["a", "b", "needs a", "last"]


def test_work_that_a_conflict_drops_is_announced_once_and_fails_what_waited_for_it():
    run = Running(A, B, agent("c", "b"))
    run.ends("a")
    run.ends("b")
    run.lands("a")
    holds(run, "b")
    run.hear(e.AiConflictResolved("c1", "a", "user"), e.CaseClosed(1, dropped=("b",)))
    assert run.stored(e.AiSubTaskStatusChanged)[4:] == [
        status("b", "done", "dropped", "That settled a conflict."),
        status("c", "error", "dependency_failed"),
    ]
    assert run.all(e.CheckRequested)


def test_a_failed_check_fails_the_plan_with_the_mergers_reason():
    (run := Running(A)).ends("a")
    run.lands("a")
    run.hear(e.MergerFinished("after a", "failed", "check_failed", "2 tests fail"))
    summary = "- a: done\n  > a answers\n\nThe plan is not done: the check fails on the result."
    assert run.stored(e.MessageAdded | e.AiCompleted) == [
        e.MessageAdded("p-summary1", "assistant", summary),
        e.AiCompleted("error", "check_failed", "2 tests fail", summary),
    ]


def test_a_merge_that_cannot_be_carried_out_stops_the_plan():
    (run := Running(A, B)).hear(e.MergeFailed("branch_taken", "It is checked out."))
    assert run.stored(e.PlanStopping) == [e.PlanStopping("branch_taken", "It is checked out.")]


@pytest.mark.parametrize("confirm_plan", ["off", "on"])
def test_a_dry_run_ends_with_its_plan_and_starts_nothing(confirm_plan):
    run = Running(A, dry_run=True, confirm_plan=confirm_plan)
    assert [event.type for event in run.events] == ["AiPlanCreated", "AiCompleted"]
    assert run.stored(e.AiCompleted) == [e.AiCompleted("done")]
