"""Races by name. Each plays under many orders of delivery, with every invariant checked as well."""

import random

import pytest
from msgspec.structs import replace

from plait.simulation.scenario import CheckBreak, Fault, PlanScript, Scenario, SubtaskScript
from plait.simulation.world import World, play
from plait_protocol import events as e
from plait_protocol.commands import Edit
from plait_protocol.settings import Settings
from support.sample import agent, plan


def subtask(id, *turns, deps=(), fails=False):
    return SubtaskScript(agent(id, *deps), turns, fails)


def script(*subtasks, conversation=0, planner="none", breaks=(), resumes=0, **settings):
    settings = Settings(**{"model": "m", "check": "check", **settings})
    return PlanScript(subtasks, settings, conversation, planner, breaks=breaks, resumes=resumes)


@pytest.fixture(params=range(4))
def played(request):
    def played(*plans, **scenario):
        world, violation = play(Scenario(plans, delays=random.Random(request.param).randbytes(61), **scenario))
        assert violation is None
        return world

    return played


def of(world, kind):
    return [event for event in world.log.events if isinstance(event, kind)]


def test_two_writers_of_one_file_both_keep_their_lines(played):
    (monitor,) = played(script(subtask("a", "shared_append"), subtask("b", "shared_append"))).monitors
    assert monitor.workspace.repository.trees[monitor.workspace.branch]["shared/one.txt"] == (
        "first line",
        "a turn 0",
        "b turn 0",
    )
    assert [conflict.resolved_by for conflict in monitor.report.conflicts] == ["merger"]


def test_two_rewriters_of_one_file_wait_for_a_person_while_the_rest_goes_on(played):
    subtasks = subtask("a", "shared_rewrite"), subtask("b", "shared_rewrite"), subtask("c", "own_edit", deps=("a",))
    (monitor,) = played(script(*subtasks, review="off"), user="absent").monitors
    assert monitor.report.plan.waiting_for == ("conflict",)
    assert [subtask.merged for subtask in monitor.report.subtasks] == [True, False, True]


def test_an_approval_against_a_stop_never_runs_after_it(played):
    for step in range(5, 40):
        world = played(script(subtask("a", "risky_command", "risky_command")), faults=(Fault(step, "cancel_plan"),))
        left = [event.seq for event in of(world, e.AiSubFlowCancelled)]
        assert all(call.seq < seq for call in of(world, e.AiToolCallStarted) for seq in left)
        assert all(approval.status != "pending" for approval in world.monitors[0].report.approvals)


def test_when_every_subtask_fails_the_plan_is_an_error_and_the_work_is_on_branches(played):
    (monitor,) = played(script(subtask("a", "own_edit", fails=True), subtask("b", "own_edit", fails=True))).monitors
    assert (monitor.report.plan.reason, len(monitor.workspace.branches)) == ("all_subtasks_failed", 2)


def test_when_the_summary_call_fails_the_answers_are_joined(played):
    planned = script(subtask("a", "own_edit"), planner="right")
    for step in range(played(planned).runtime.steps, 0, -1):
        world = played(planned, faults=(Fault(step, "refused_call"),))
        if any(call.failure and call.role == "summary" for call in of(world, e.ModelCallEnded)):
            break
    plan = world.monitors[0].report.plan
    assert step > 1 and plan.status == "done" and "a is done." in plan.summary


def test_with_the_global_permits_exhausted_work_goes_serial(played):
    subtasks = [subtask(id, "own_edit", "read") for id in "abc"]
    world = played(*(script(*subtasks, conversation=n, system_calls=1) for n in range(2)))
    calls = of(world, e.ModelCallStarted | e.ModelCallEnded)
    assert [isinstance(call, e.ModelCallStarted) for call in calls] == [True, False] * 18
    assert [monitor.report.plan.status for monitor in world.monitors] == ["done", "done"]


def test_trust_does_not_leak_between_siblings(played):
    for user_seed in range(12):
        world = played(
            script(*(subtask(id, "risky_command", "risky_command") for id in "ab"), parallel=1), user_seed=user_seed
        )
        assert {asked.subtask_id for asked in of(world, e.AiApprovalRequired)} == {"a", "b"}
        trusting = {answer.subtask_id for answer in of(world, e.AiApprovalResolved) if answer.always}
        assert {call.subtask_id for call in of(world, e.AiToolCallStarted) if call.allowed_by == "trust"} <= trusting


def test_two_siblings_making_the_same_high_risk_call_at_once_each_ask(played):
    (monitor,) = played(
        script(subtask("a", "dangerous_command"), subtask("b", "dangerous_command")), user="absent"
    ).monitors
    assert sorted((approval.subtask_id, approval.risk) for approval in monitor.report.approvals) == [
        ("a", "high"),
        ("b", "high"),
    ]


def test_a_crashed_actor_is_rebuilt_a_bounded_number_of_times(played):
    steady = script(subtask("a", "own_edit", "own_edit"))
    assert played(steady, faults=(Fault(12, "actor_crash"),)).monitors[0].report.plan.status == "done"
    endings = [played(steady, faults=(Fault(step, "crash_loop", 3),)).monitors[0].report.plan for step in range(1, 20)]
    assert any(plan.reason == "crashed" and "Crash: again in" in plan.detail for plan in endings)


def test_a_plan_that_crashed_after_its_check_is_still_checked_once_resumed(played):
    summarised = script(subtask("a", "own_edit"), planner="right", resumes=1)
    steps = played(summarised).runtime.steps
    worlds = [played(summarised, faults=(Fault(step, "crash_loop", 3),)) for step in range(steps - 15, steps)]
    late = [w for w in worlds for r in of(w, e.PlanReopened) if r.seq > of(w, e.MergerFinished)[0].seq]
    assert {world.monitors[0].report.plan.check for world in late} == {"passed"}


def test_a_rule_revoked_before_a_cancel_at_rest_is_gone_after_the_resume(played):
    allowed = script(subtask("a", "own_edit", "risky_command"), allow=("touch",), resumes=1)
    kill = Fault(0, "kill", after="AiToolCallCompleted")
    world = played(replace(allowed, after_kill="revoke_and_cancel"), faults=(kill,))
    assert of(world, e.AiCompleted)[0].reason == "cancelled"
    assert of(world, e.AiApprovalRequired)


@pytest.mark.parametrize("worker", ["", "claude"])
def test_an_agent_that_fixes_its_work_names_each_file_that_it_writes(played, worker):
    idle = SubtaskScript(agent("b", "a", agent=worker), when_returned="fixes")
    marking = SubtaskScript(agent("c", agent=worker), ("own_markers",), when_returned="fixes")
    world = played(script(subtask("a", "own_edit"), idle, marking, breaks=(CheckBreak(("a",)),), verify=""))
    landed = {event.subtask_id: set(event.paths) for event in of(world, e.WorkLanded)}
    assert landed == {"a": {"own/a.txt"}, "b": {"repairs/a"}, "c": {"helpers/subtask/c", "notes/c.txt"}}
    for id, paths in landed.items():
        calls = (call for call in of(world, e.AiToolCallStarted) if call.subtask_id == id and call.tool != "read_file")
        assert {call.arguments["path"] for call in calls} == paths


def test_a_fix_is_committed_when_the_worktree_opens_only_after_the_work_came_back(played):
    """Plait then looks only at the paths that the agent's tools named."""
    idle = SubtaskScript(agent("b", "a"), when_returned="fixes")
    plan = script(subtask("a", "own_edit"), idle, breaks=(CheckBreak(("a",)),), verify="")
    world = played(plan, faults=(Fault(0, "slow_git", after="WorkLanded"),) * 2)
    assert of(world, e.WorkReturned)[0].seq < of(world, e.WorktreeOpened)[1].seq
    assert of(world, e.WorkLanded)[1].paths == ("repairs/a",)


def test_a_kill_at_any_step_changes_nothing(played):
    subtasks = (
        subtask("a", "own_edit", "shared_append"),
        subtask("b", "own_edit", "shared_append"),
        subtask("c", "own_edit", deps="a"),
    )
    tangled = script(*subtasks, planner="right", breaks=(CheckBreak(("b", "c")),))
    for step in range(1, played(tangled, user="at_pauses").runtime.steps - 3, 7):
        world = played(tangled, faults=(Fault(step, "kill", step),), user="at_pauses")
        assert world.runtime.injected["compared_with_unbroken"] == 1


def test_of_two_edits_made_from_one_report_only_the_first_is_taken():
    (world := World(Scenario((script(subtask("a", "own_edit", "own_edit")),)))).start()
    while not of(world, e.AiSubFlowStarted):
        world.step()
    (monitor,) = world.monitors
    for added in ("b", "c"):  # both are on their way before the Coordinator has had a turn
        world.send(monitor, Edit(plan(agent("a"), agent(added, "a")), seen=monitor.report.seq))
    world.finish()
    assert [each.id for each in monitor.report.subtasks] == ["a", "b"]
