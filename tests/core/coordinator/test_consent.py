"""What a plan does only with the user's word: work in the project folder, and run unread code with no sandbox."""

import pytest

from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny, Edit
from plait_protocol.values import EarlierWork
from support.coordinating import Running
from support.sample import agent, command, plan
from support.table import context

A, FMT = agent("a"), command("fmt", "make fmt")
WHY = "The repository has no commit. Subtasks would edit the project folder itself, one by one."


def obstructed(*subtasks, **options):
    return Running(*subtasks, base=None, obstacle="The repository has no commit.", **options)


def resolved(id, status, reason=""):
    return e.AiApprovalResolved(id, status, reason=reason, agent="coordinator")


def test_not_even_the_planner_starts_in_the_project_folder_before_the_user_agrees():
    run = obstructed()
    assert run.stored(e.Event) == [
        e.AiApprovalRequired("p-a0.1", "work_in_place", {}, "high", WHY, "the project folder", agent="coordinator"),
        e.AiPlanPaused(("approval",)),
    ]
    assert run.decides(Approve("p-a0.1"))[0] == resolved("p-a0.1", "approved")
    assert run.all(e.AgentStarted) and run.paused_for == ()


def test_a_denial_stops_the_plan_and_a_resume_asks_again():
    run = obstructed(A)
    assert run.decides(Deny("p-a0.1", " Not here\n"))[:2] == [
        resolved("p-a0.1", "denied", "Not here"),
        e.PlanStopping("no_worktree", WHY),
    ]
    run.hear(e.MergerFinished(None, "not_run"))
    run.receive(Reopen(retry=False))
    assert run.last(e.AiApprovalRequired).approval_id == "p-a0.2" and not run.forks


def test_an_approval_outlasts_a_resume():
    (run := obstructed(A)).receive(Approve("p-a0.1"))
    run.cancel("a")
    run.receive(Reopen(retry=False))
    assert len(run.all(e.AiApprovalRequired)) == 1 and len(run.all(e.SubtaskAssigned)) == 2


def test_a_stop_withdraws_the_question():
    assert resolved("p-a0.1", "cancelled") in obstructed(A).decides(Cancel())


def test_yes_gives_each_consent_in_turn_and_on_the_record():
    run = obstructed(A, sandbox="auto", check="make test", yes=True)
    assert run.stored(e.AiApprovalResolved) == [resolved("p-a0.1", "approved"), resolved("p-a0.2", "approved")]
    assert list(run.forks) == ["a"]


def test_a_subtasks_own_approval_is_none_of_the_coordinators_business():
    run = Running(A)
    run.hear(e.AiApprovalRequired("p-a1.1", "run_command", {}, "high", agent="subtask/a", subtask_id="a"))
    assert not run.all(e.AiApprovalResolved | e.AiPlanPaused)


class TestWithNoSandbox:
    def test_the_question_says_what_is_at_stake_and_pauses_the_plan(self):
        run = Running(A, sandbox="auto", check="make test")
        asked = run.last(e.AiApprovalRequired)
        assert (asked.risk, asked.where) == ("high", "this machine") and "`plait doctor`" in asked.why
        assert run.paused_for == ("approval",)

    @pytest.mark.parametrize(
        ("subtasks", "options", "asks"),
        [
            ((A,), {"verify": "make test"}, True),
            ((agent("a", verify="make test"),), {}, True),
            ((FMT,), {"earlier_work": EarlierWork("old")}, True),
            ((A,), {"earlier_work": EarlierWork("old")}, False),
            ((A, FMT), {}, False),
            ((A, agent("b", "a")), {}, False),
            ((FMT, command("b", "make", "fmt")), {"check": "make test"}, False),
        ],
    )
    def test_it_is_asked_only_if_a_command_of_the_users_would_run_on_unread_work(self, subtasks, options, asks):
        assert bool(Running(*subtasks, sandbox="auto", **options).all(e.AiApprovalRequired)) == asks

    def test_it_is_not_asked_before_the_plan_is_accepted(self):
        run = Running(A, sandbox="auto", check="make test", confirm_plan="on", earlier_work=EarlierWork("old"))
        assert run.paused_for == ("plan",)

    def test_it_is_asked_when_an_edit_brings_the_first_agent(self):
        (run := Running(FMT, sandbox="auto", check="make test")).amend(Edit(plan(FMT, A)))
        assert run.all(e.AiApprovalRequired) and list(run.forks) == ["fmt"]

    def test_it_is_withdrawn_by_a_resume_that_has_a_sandbox_and_asked_anew_by_one_that_has_none(self):
        run = Running(A, sandbox="auto", check="make test")
        run.restart(context(plan(A), confined=True, check="make test"))
        assert run.stored(e.AiApprovalResolved) == [resolved("p-a0.1", "cancelled")] and run.forks
        run.restart()
        assert run.last(e.AiApprovalRequired).approval_id == "p-a0.2"
