"""Finished work stands until a redo replaces it."""

import pytest

from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Drop, Redo, Tell
from plait_protocol.values import Delta
from support.coordinating import Running
from support.sample import agent

PASSED = e.MergerFinished("tip", "passed")


def redoing():
    """`a` is being done again, and `b`, which builds on it, waits."""
    (run := Running(agent("a"), agent("b", "a"))).completes("a", "b")
    run.resume_after(Redo("a", "Make it shorter"))
    return run


def ends_again(run, id, commit, reason=None):
    run.hear(e.AiSubFlowStarted("", subtask_id=id), e.AiSubFlowCompleted("No.", 0, commit, reason, subtask_id=id))


def assigned(run):
    return [event.subtask_id for event in run.all(e.SubtaskAssigned)]


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (lambda run: ends_again(run, "a", "half", "gave_up"), "failed (the agent gave up)"),
        (lambda run: ends_again(run, "a", "base"), "changed nothing"),
        (lambda run: run.cancel_subtask("a"), "was stopped"),
    ],
)
def test_a_redo_that_brings_nothing_restores_the_work_and_its_dependents_without_running_them(ending, words):
    ending(run := redoing())
    assert run.last(e.MergeRequested).delta == Delta("work of a", "base")
    assert run.last(e.FindingReported).detail.startswith(f"Its redo {words}, so the result keeps its earlier work.")
    run.lands("a")
    assert run.last(e.MergeRequested).delta == Delta("work of b", "after a")
    run.lands("b")
    run.hear(PASSED)
    assert run.statuses == {"a": "done", "b": "done"} and assigned(run) == ["a", "b", "a"]
    assert run.last(e.AiCompleted).redundant == {"subtask/p/a": "work of a", "subtask/p/b": "work of b"}
    assert len(run.all(e.FindingReported)) == 1


def test_restored_work_has_its_findings_again():
    (run := Running(agent("a"))).hear(denied := e.FindingReported("call_denied", None, "rm", subtask_id="a"))
    run.completes("a")
    run.resume_after(Redo("a"))
    ends_again(run, "a", "half", "timeout")
    assert run.stored(e.FindingReported)[:2] == [denied, denied]


def test_a_dependent_that_the_user_has_guided_runs_again_all_the_same():
    (run := redoing()).receive(Tell("b", "Use tabs"))
    ends_again(run, "a", "base")
    run.lands("a")
    assert assigned(run) == ["a", "b", "a", "b"]


def test_work_is_not_restored_onto_a_dependency_that_has_changed_and_the_summary_says_where_it_is():
    ends_again(run := redoing(), "a", "shorter a")
    run.lands("a")
    ends_again(run, "b", "half", "gave_up")
    run.hear(PASSED)
    assert run.statuses == {"a": "done", "b": "gave_up"}
    assert "that nothing has replaced:\n- b, on the branch subtask/p/b\n" in run.last(e.AiCompleted).summary


def test_a_redo_that_is_halted_with_the_plan_goes_on_at_the_resume():
    (run := redoing()).cancel("a")
    assert "- a, on the branch subtask/p/a\n" in run.last(e.AiCompleted).summary
    run.receive(Reopen(retry=False))
    assert run.last(e.SubtaskAssigned).carry_on and not run.all(e.WorkRestored)


def test_a_dependent_that_was_stopped_is_restored_once_its_dependency_is():
    (run := redoing()).receive(Cancel(subtask_id="b"))
    assert run.statuses["b"] == "cancelled"
    ends_again(run, "a", "base")
    run.lands("a")
    assert run.statuses == {"a": "done", "b": "done"}


def test_dropped_work_does_not_come_back_when_its_redo_fails():
    (run := Running(agent("a"), agent("b"))).completes("a", "b")
    run.amend(Drop("b"), running=False)
    run.resume_after(Redo("b"))
    ends_again(run, "b", "half", "gave_up")
    assert run.statuses["b"] == "gave_up" and not run.all(e.WorkRestored)


def test_the_second_redo_in_a_row_falls_back_on_the_latest_work():
    (run := Running(agent("a"))).completes("a")
    for commit, reason in (("second", None), ("half", "gave_up"), ("base", None)):
        run.resume_after(Redo("a"))
        ends_again(run, "a", commit, reason)
        run.lands("a")
        run.hear(PASSED)
    assert [restored.commit for restored in run.all(e.WorkRestored)] == ["second", "second"]
