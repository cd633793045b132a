"""Races by name. Each plays under many orders of delivery, with every invariant checked as well."""

import random

import pytest

from plait.simulation.scenario import Break, Fault, Job, Scenario, Work
from plait.simulation.world import play
from plait_protocol import events as e
from plait_protocol.settings import Settings
from support.sample import agent


def work(id, *turns, deps=(), fails=False):
    return Work(agent(id, *deps), turns, fails)


def job(*works, conversation=0, planner="none", breaks=(), resumes=0, **settings):
    settings = Settings(**{"model": "m", "check": "check", **settings})
    return Job(works, settings, conversation, planner, breaks=breaks, resumes=resumes)


@pytest.fixture(params=range(4))
def played(request):
    def played(*jobs, **scenario):
        world, violation = play(Scenario(jobs, delays=random.Random(request.param).randbytes(61), **scenario))
        assert violation is None
        return world

    return played


def of(world, kind):
    return [event for event in world.log.events if isinstance(event, kind)]


def test_two_writers_of_one_file_both_keep_their_lines(played):
    (watch,) = played(job(work("a", "shared_append"), work("b", "shared_append"))).watches
    assert watch.site.repository.trees[watch.site.branch]["shared/one.txt"] == ("first line", "a turn 0", "b turn 0")
    assert [conflict.resolved_by for conflict in watch.report.conflicts] == ["merger"]


def test_two_rewriters_of_one_file_wait_for_a_person_while_the_rest_goes_on(played):
    works = work("a", "shared_rewrite"), work("b", "shared_rewrite"), work("c", "own_edit", deps=("a",))
    (watch,) = played(job(*works, review="off"), user="absent").watches
    assert watch.report.plan.waiting_for == ("conflict",)
    assert [subtask.merged for subtask in watch.report.subtasks] == [True, False, True]


def test_an_approval_against_a_stop_never_runs_after_it(played):
    for step in range(5, 40):
        world = played(job(work("a", "risky_command", "risky_command")), faults=(Fault(step, "cancel_plan"),))
        left = [event.seq for event in of(world, e.AiSubFlowCancelled)]
        assert all(call.seq < seq for call in of(world, e.AiToolCallStarted) for seq in left)
        assert all(approval.status != "pending" for approval in world.watches[0].report.approvals)


def test_when_every_subtask_fails_the_plan_is_an_error_and_the_work_is_on_branches(played):
    (watch,) = played(job(work("a", "own_edit", fails=True), work("b", "own_edit", fails=True))).watches
    assert (watch.report.plan.reason, len(watch.site.branches)) == ("all_subtasks_failed", 2)


def test_when_the_summary_call_fails_the_answers_are_joined(played):
    planned = job(work("a", "own_edit"), planner="right")
    for step in range(played(planned).stage.steps, 0, -1):
        world = played(planned, faults=(Fault(step, "refused_call"),))
        if any(call.failure and call.role == "summary" for call in of(world, e.ModelCallEnded)):
            break
    plan = world.watches[0].report.plan
    assert step > 1 and plan.status == "done" and "a is done." in plan.summary


def test_with_the_global_permits_exhausted_work_goes_serial(played):
    works = [work(id, "own_edit", "read") for id in "abc"]
    world = played(*(job(*works, conversation=n, system_calls=1) for n in range(2)))
    calls = of(world, e.ModelCallStarted | e.ModelCallEnded)
    assert [isinstance(call, e.ModelCallStarted) for call in calls] == [True, False] * 18
    assert [watch.report.plan.status for watch in world.watches] == ["done", "done"]


def test_trust_does_not_leak_between_siblings(played):
    for whims in range(12):
        world = played(job(*(work(id, "risky_command", "risky_command") for id in "ab"), parallel=1), whims=whims)
        assert {asked.subtask_id for asked in of(world, e.AiApprovalRequired)} == {"a", "b"}
        trusting = {answer.subtask_id for answer in of(world, e.AiApprovalResolved) if answer.always}
        assert {call.subtask_id for call in of(world, e.AiToolCallStarted) if call.allowed_by == "trust"} <= trusting


def test_two_siblings_making_the_same_high_risk_call_at_once_each_ask(played):
    (watch,) = played(job(work("a", "dangerous_command"), work("b", "dangerous_command")), user="absent").watches
    assert sorted((approval.subtask_id, approval.risk) for approval in watch.report.approvals) == [
        ("a", "high"),
        ("b", "high"),
    ]


def test_a_crashed_actor_is_rebuilt_a_bounded_number_of_times(played):
    steady = job(work("a", "own_edit", "own_edit"))
    assert played(steady, faults=(Fault(12, "actor_crash"),)).watches[0].report.plan.status == "done"
    endings = [played(steady, faults=(Fault(step, "crash_loop", 3),)).watches[0].report.plan for step in range(1, 20)]
    assert any(plan.reason == "crashed" and "Crash: again in" in plan.detail for plan in endings)


def test_a_plan_that_crashed_after_its_check_is_still_checked_once_resumed(played):
    summarised = job(work("a", "own_edit"), planner="right", resumes=1)
    steps = played(summarised).stage.steps
    worlds = [played(summarised, faults=(Fault(step, "crash_loop", 3),)) for step in range(steps - 15, steps)]
    late = [w for w in worlds for r in of(w, e.PlanReopened) if r.seq > of(w, e.MergerFinished)[0].seq]
    assert {world.watches[0].report.plan.check for world in late} == {"passed"}


def test_a_kill_at_any_step_changes_nothing(played):
    works = (
        work("a", "own_edit", "shared_append"),
        work("b", "own_edit", "shared_append"),
        work("c", "own_edit", deps="a"),
    )
    tangled = job(*works, planner="right", breaks=(Break(("b", "c")),))
    for step in range(1, played(tangled, user="at_pauses").stage.steps - 3, 7):
        world = played(tangled, faults=(Fault(step, "kill", step),), user="at_pauses")
        assert world.stage.struck["compared_with_unbroken"] == 1
