"""A user who accepts plans is shown the plan that replaces a failed one, too."""

import pytest

from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Accept, Cancel, Revise
from support.coordinating import Running, planned
from support.sample import agent
from support.table import calls, context, says


def replanned(*new, **options):
    """`a` has failed while `b` runs, and the replanner has answered."""
    run = planned({"id": "a"}, {"id": "b"}, **(options or {"attended": True}))
    run.receive(Accept())
    run.ends("a", "gave_up")
    run.submit(*new or [{"id": "new"}])
    run.release_planner()
    return run


def test_nothing_new_starts_until_it_is_accepted_and_what_runs_goes_on():
    run = replanned()
    assert list(run.forks) == ["a", "b"] and run.paused_for == ()
    run.ends("b")
    run.lands("b")
    assert run.paused_for == ("plan",)
    run.receive(Accept())
    assert list(run.forks) == ["a", "b", "new"] and run.paused_for == ()


def test_a_second_failure_is_replanned_once_the_first_new_plan_is_accepted():
    (run := replanned(confirm_plan="on", replans=2)).ends("b", "gave_up")
    assert (len(run.all(e.ReplanStarted)), run.paused_for) == (1, ("plan",))
    run.receive(Accept())
    assert run.last(e.ReplanStarted).failed == ("b",)


def test_a_revision_goes_to_the_replanner_and_uses_up_no_replan():
    (run := replanned(confirm_plan="on", replans=2)).receive(Revise("Delete nothing"))
    assert "Delete nothing" in run.last(e.AgentStarted).task and "with its planner" in run.refusal(Accept())
    run.submit({"id": "gentle"})
    run.release_planner()
    assert run.last(e.PlanAmended).removed == ("new",) and "gentle" not in run.forks
    run.receive(Accept())
    run.ends("gentle", "gave_up")
    assert run.last(e.ReplanStarted).failed == ("gentle",)


def test_a_revision_can_take_out_a_failed_subtask_that_the_new_plan_would_run_again():
    (run := replanned({"id": "a", "intent": "Delete it"})).receive(Revise("No"))
    run.submit({"id": "gentle"})
    assert run.statuses["a"] == "replaced"


def test_a_revision_that_is_not_made_shows_the_plan_again_with_the_reply():
    (run := replanned()).receive(Revise("Why?"))
    run.reply(says("There is no other way."))
    assert run.last(e.PlanProposed).note == "There is no other way." and "new" not in run.forks


def test_a_stop_and_a_resume_accept_nothing():
    (run := replanned()).cancel("b")
    run.receive(Reopen(retry=False))
    assert run.paused_for == ("plan",) and "new" not in run.forks


def test_a_revision_that_a_stop_cut_short_is_made_after_the_resume():
    (run := replanned()).receive(Revise("Delete nothing"))
    run.cancel("b")
    run.release_planner()
    run.receive(Reopen(retry=False))
    assert len(run.all(e.ReplanStarted)) == 3


def test_stopping_all_that_is_new_leaves_nothing_to_accept():
    (run := replanned()).receive(Cancel(subtask_id="new"))
    run.completes("b")
    run.summarises(says("Only b."))
    assert run.last(e.AiCompleted).status == "done"


@pytest.mark.parametrize(("settings", "starts"), [({}, False), ({"yes": True}, True), ({"unattended": True}, True)])
def test_a_plan_that_was_accepted_at_a_terminal_asks_again_in_a_script(settings, starts):
    (run := planned({"id": "a"}, attended=True)).receive(Accept())
    run.restart(context(**settings))
    run.ends("a", "gave_up")
    run.submit({"id": "new"})
    run.release_planner()
    assert ("new" in run.forks) == starts


def test_a_models_changes_to_a_plan_file_are_shown_at_a_terminal():
    (run := Running(agent("a"), attended=True, replans=1)).ends("a", "gave_up")
    run.submit({"id": "new"})
    run.release_planner()
    assert run.paused_for == ("plan",)


def test_the_single_agent_that_takes_over_from_a_failed_planner_is_shown_too():
    run = Running(attended=True)
    for _ in range(3):
        run.reply(calls(("submit_plan", {"subtasks": []})))
    run.release_planner()
    assert run.last(e.AiPlanCreated).source == "single" and run.paused_for == ("plan",)
