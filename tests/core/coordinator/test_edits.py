"""What an edit, a drop or a redo stores, and where it takes the plan."""

import pytest

from plait.core.messages import Amend
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Drop, Edit, Redo
from plait_protocol.settings import ModelProfile, Persona
from plait_protocol.values import SubtaskSpec, ToolSpec
from support.coordinating import Running, status
from support.sample import agent, command, plan

A, B, C, FMT = agent("a"), agent("b"), agent("c", "b"), command("fmt", "make fmt")


def test_an_edit_stores_the_whole_plan_under_its_first_request_and_restarts_the_failure_that_it_changes():
    (run := Running(A, B, C)).ends("b", "gave_up")
    anew = agent("b", intent="Anew")
    assert run.decides(Amend(Edit(plan(A, anew, C, request="Another", notes="Tabs")), True))[:3] == [
        e.PlanAmended("user", plan(A, anew, C, request="Do the work", notes="Tabs"), restarted=("b", "c")),
        status("b", "pending"),
        status("c", "pending"),
    ]


def test_an_edit_of_the_notes_alone_reaches_the_subtasks_that_start_later():
    (run := Running(B, C)).amend(Edit(plan(B, C, notes="Tabs")))
    run.ends("b")
    run.lands("b")
    assert run.last(e.SubtaskAssigned).notes == "Tabs"


def test_white_space_and_the_order_of_deps_are_no_change():
    run = Running(A, FMT, agent("c", "a", "fmt"))
    retyped = (
        agent("a", intent="Work on a\n"),
        SubtaskSpec("fmt", "make fmt", " make fmt\n"),
        agent("c", "fmt", "a", "a"),
    )
    assert run.decides(Amend(Edit(plan(*retyped)), True)) == []


@pytest.mark.parametrize(
    "changed", [SubtaskSpec("c", "Format", "make lint", ("a",)), SubtaskSpec("c", "Format", "make fmt", ("a", "b"))]
)
def test_a_new_command_or_dependency_is_a_change(changed):
    (run := Running(A, B, SubtaskSpec("c", "Format", "make fmt", ("a",)))).amend(Edit(plan(A, B, changed)))
    assert run.last(e.PlanAmended).plan.subtasks == (A, B, changed)


def test_an_edit_need_not_repeat_what_the_planner_replaced():
    (run := Running(A, B, replans=1)).ends("b", "gave_up")
    run.submit({"id": "b2", "intent": "Work on b2"})
    run.release_planner()
    run.amend(Edit(plan(A, agent("b2"), agent("d"))))
    assert [spec.id for spec in run.last(e.PlanAmended).plan.subtasks] == ["a", "b2", "d", "b"]
    assert run.last(e.SubtaskAssigned).outline == "- a: Work on a\n- b2: Work on b2\n- d: Work on d"


def test_an_edit_may_grant_a_tool_of_the_hosts():
    run = Running(A, host_tools=(ToolSpec("deploy", "Deploys.", "{}"),))
    run.amend(Edit(plan(A, agent("b", tools=("deploy",)))))
    assert "b" in run.forks


@pytest.mark.parametrize(
    ("added", "options", "running"),
    [
        (command("a", "make"), {}, True),
        (agent("a", agent="claude"), {}, True),
        (agent("a", persona="tester"), {"personas": {"tester": Persona(agent="claude")}}, True),
        (A, {"models": {"coder": ModelProfile(name="m", context_window=9000, timeout=1)}}, True),
        (A, {}, False),
    ],
    ids=["a command", "its own agent", "its persona's agent", "its persona's model", "a resume may bring a model"],
)
def test_a_plan_with_no_model_takes_a_subtask_that_can_do_without(added, options, running):
    (run := Running(FMT, model="", **options)).amend(Edit(plan(FMT, added)), running)
    assert "a" in run.forks


@pytest.mark.parametrize(
    ("running", "way_back"), [(True, e.PlanStatusChanged("executing")), (False, e.PlanReopened("executing"))]
)
def test_new_work_takes_a_plan_back_from_merging_and_the_merge_is_reported_again(running, way_back):
    (run := Running(A)).ends("a")
    run.hear(e.SubtaskHeld(1, subtask_id="a"))
    assert run.decides(Amend(Edit(plan(A, B)), running))[0] == way_back
    run.ends("b")
    run.lands("b")
    assert len(run.all(e.AiMergeCompleted)) == 2


def test_a_drop_says_why_each_subtask_goes():
    (run := Running(A, B, C)).completes("a", "b", "c")
    assert run.decides(Amend(Drop("b"), False))[:4] == [
        e.PlanReopened("executing"),
        e.PlanAmended("user", dropped=("b", "c")),
        status("b", "done", "dropped"),
        status("c", "done", "dropped", "It builds on b."),
    ]


def test_a_redo_passes_on_its_guidance_before_the_subtask_starts():
    (run := Running(A, B)).ends("a", "gave_up")
    assert run.decides(Amend(Redo("a", " Use tabs\n"), True))[:3] == [
        e.PlanAmended("user", restarted=("a",)),
        e.SubtaskTold("Use tabs", subtask_id="a"),
        status("a", "pending"),
    ]


def test_a_redo_with_no_guidance_tells_the_agent_nothing():
    (run := Running(A, B)).ends("a", "gave_up")
    run.amend(Redo("a", " "))
    assert not run.all(e.SubtaskTold)


def test_a_redo_brings_back_a_dropped_branch():
    run = Running(A, SubtaskSpec("topic", "Its work", commit="abc"))
    run.ends("a")
    run.lands("a", "topic")
    run.amend(Drop("topic"), running=False)
    run.amend(Redo("topic"), running=False)
    assert run.merge_requested == ["a", "topic", "topic"]


def test_a_redo_leaves_out_a_dependent_that_lacks_other_work_too():
    (run := Running(A, B, agent("both", "a", "b"))).completes("a", "b", "both")
    run.amend(Drop("a"), running=False)
    run.amend(Drop("b"), running=False)
    run.amend(Redo("a"), running=False)
    assert run.last(e.PlanAmended).restarted == ("a",)


def test_a_redo_repeats_a_dependent_that_has_its_other_dependencies():
    (run := Running(A, B, agent("both", "a", "b"))).completes("a", "b", "both")
    run.amend(Redo("a"), running=False)
    assert run.last(e.PlanAmended).restarted == ("a", "both")


def test_a_subtask_may_be_redone_while_its_dependency_only_waits_for_a_resume():
    (run := Running(B, C)).receive(Cancel(subtask_id="c"))
    run.cancel("b")
    run.resume_after(Redo("c"))
    assert run.statuses == {"b": "pending", "c": "pending"}
