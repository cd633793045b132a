"""A plan pauses when nothing can move without a person, and says what it waits for. The budget is one such thing."""

import pytest
from msgspec.structs import replace

from plait.core.addresses import POOL
from plait.core.messages import OpenAccount, OverBudget, Reopen, Send, SetBudget
from plait_protocol import events as e
from plait_protocol.commands import Cancel, Edit, Redo
from plait_protocol.values import Spend
from support.coordinating import OPENED, Running
from support.sample import agent, plan

A, B, C = agent("a"), agent("b"), agent("c")
OF_A = {"agent": "subtask/a", "subtask_id": "a"}


def runs_out(run):
    """The pool refuses the Coordinator's own agent."""
    run.receive(OverBudget(run.budget_request.holder, run.budget_request.version, 10))


def merger_waits(run, *waiting_for, **fields):
    run.hear(e.MergerWaiting(waiting_for, len(run.events), **fields))


@pytest.mark.parametrize("then", ["ends", "waits"])
def test_a_plan_is_not_paused_while_a_reviewer_still_works_on_a_failed_check(then):
    (run := Running(A)).hear(e.ReviewRequested(1, "tip", "Repair it", repair=True, agent="reviewer/1"))
    run.suspends("a", "approval")
    assert not run.all(e.AiPlanPaused)
    run.hear(e.ReviewEnded(agent="reviewer/1")) if then == "ends" else merger_waits(run, "budget")
    assert run.last(e.AiPlanPaused).waiting_for == (("approval",) if then == "ends" else ("approval", "budget"))


class TestASubtask:
    @pytest.mark.parametrize("why", ["approval", "question", "limit", "budget"])
    def test_that_waits_pauses_the_plan_until_it_goes_on(self, why):
        (run := Running(A)).suspends("a", why)
        run.hear(e.AgentResumed(**OF_A))
        assert run.stored(e.AiPlanPaused | e.AiPlanResumed) == [e.AiPlanPaused((why,)), e.AiPlanResumed((why,))]

    @pytest.mark.parametrize("why", ["restart", "hosts"])
    def test_that_will_go_on_by_itself_is_no_pause(self, why):
        (run := Running(A)).suspends("a", why)
        assert not run.all(e.AiPlanPaused)

    @pytest.mark.parametrize(
        "event",
        [
            e.AiApprovalResolved("a1", "approved", **OF_A),
            e.QuestionAnswered("q1", None, **OF_A),
            e.AgentFinished("", "timeout", **OF_A),
        ],
        ids=lambda event: event.type,
    )
    def test_no_longer_waits_once_it_is_answered_or_has_finished(self, event):
        (run := Running(A)).suspends("a", "approval")
        run.hear(event)
        assert run.paused_for == ()

    def test_that_is_told_to_stop_no_longer_waits(self):
        (run := Running(A)).suspends("a", "approval")
        run.receive(Cancel(subtask_id="a"))
        assert run.paused_for == ()

    def test_does_not_inherit_the_wait_of_its_last_attempt(self):
        (run := Running(A, B)).suspends("a", "question")
        run.suspends("b", "approval")
        run.cancel_subtask("a")
        assert run.paused_for == ("approval",)
        run.amend(Redo("a"))
        assert run.paused_for == ()

    def test_must_tell_a_new_owner_that_it_still_waits(self):
        (run := Running(A)).suspends("a", "limit")
        run.restart(replace(run.context, epoch=len(run.events) + 1))
        assert run.paused_for == ()
        run.suspends("a", "limit")
        assert run.paused_for == ("limit",)


class TestAPause:
    def test_is_announced_anew_when_its_cause_changes(self):
        (run := Running(A)).suspends("a", "approval")
        run.suspends("a", "budget")
        assert [pause.waiting_for for pause in run.all(e.AiPlanPaused)] == [("approval",), ("budget",)]

    def test_is_announced_anew_to_whoever_decided_something_that_did_not_help(self):
        (run := Running(A)).suspends("a", "approval")
        assert run.decides(SetBudget(5))[1:] == [
            e.AiPlanResumed(("approval",)),
            e.AiPlanPaused(("approval",), seen=run.last(e.BudgetChanged).seq),
        ]

    def test_is_announced_anew_after_a_resume(self):
        (run := Running(A)).suspends("a", "approval")
        assert run.decides(Reopen(retry=False)) == [e.AiPlanResumed(("approval",)), e.AiPlanPaused(("approval",))]

    def test_ends_with_a_crash(self):
        (run := Running(A)).suspends("a", "approval")
        run.hear(e.AiCompleted("error", "crashed"))
        assert run.decides(Reopen(retry=False))[1:] == [e.AiPlanPaused(("approval",))]


class TestTheMerger:
    @pytest.fixture
    def run(self):
        """The Merger has the work of `a`, while `b` waits for an approval."""
        (run := Running(A, B)).ends("a")
        run.suspends("b", "approval")
        return run

    def test_at_work_keeps_the_plan_from_pausing(self, run):
        assert run.paused_for == ()
        run.lands("a")
        assert run.paused_for == ("approval",)

    def test_adds_what_it_waits_for(self, run):
        merger_waits(run, "conflict")
        assert run.paused_for == ("approval", "conflict")
        merger_waits(run)
        assert run.paused_for == ()

    @pytest.mark.parametrize(
        "news",
        [
            lambda run: run.ends("b"),
            lambda run: run.hear(e.AiConflictResolved("c1", "a", "user")),
            lambda run: run.hear(e.HostsDecided(1)),
            lambda run: run.amend(Edit(plan(A, B, agent("c", "b")))),
        ],
        ids=["more work", "a resolution", "its hosts", "an amendment"],
    )
    def test_is_taken_to_be_at_work_until_it_has_seen_the_latest_news(self, run, news):
        run.hear(OPENED, e.AiConflictDetected("c1", 1, "x.py", "file", "a", None, "", ""))
        merger_waits(run, "conflict")
        news(run)
        assert run.paused_for == ()
        merger_waits(run, "conflict")
        assert "conflict" in run.paused_for

    def test_still_waits_when_a_subtasks_hosts_are_decided(self, run):
        merger_waits(run, "conflict")
        run.hear(e.HostsDecided(1, subtask_id="b"))
        assert run.paused_for == ("approval", "conflict")

    def test_that_was_short_of_budget_tries_again_with_a_new_one(self, run):
        merger_waits(run, "budget", budget_version=0)
        assert run.paused_for == ("approval", "budget")
        run.receive(SetBudget(1000))
        assert run.paused_for == ()

    def test_can_pause_the_final_check_but_not_with_a_wait_from_before(self):
        (run := Running(A)).ends("a")
        merger_waits(run, "conflict")
        run.lands("a")
        assert run.paused_for == ()
        run.hear(e.MergerWaiting(("conflict",), seen=run.last(e.CheckRequested).seq))
        assert run.paused_for == ("conflict",)


class TestTheBudget:
    def test_opens_the_plans_account_with_what_earlier_owners_spent(self):
        charged = {"subtask/a": Spend(40)}
        run = Running(A, budget=100, max_cost=5, charged=charged, default_budget=True)
        assert run.core.owed() == [
            Send(POOL, OpenAccount(0, "talk", 100, run.context.settings.limits, charged, 5, True))
        ]

    @pytest.mark.parametrize(
        ("change", "terms"),
        [(SetBudget(200), (200, 5, False)), (SetBudget(None, 9), (100, 9, True)), (SetBudget(200, 9), (200, 9, False))],
    )
    def test_changes_only_in_the_limit_that_is_given_and_the_pool_is_told(self, change, terms):
        run = Running(A, budget=100, max_cost=5, default_budget=True)
        assert run.decides(change) == [e.BudgetChanged(*terms)]
        account = run.owed(Send).message
        assert (account.version, account.budget, account.max_cost, account.default_budget) == (len(run.events), *terms)

    def test_pauses_the_plan_again_only_if_the_new_one_is_too_small_as_well(self):
        (run := Running(A)).receive(SetBudget(20))
        run.suspends("a", "budget", budget_version=0)
        assert run.paused_for == ()
        run.suspends("a", "budget", budget_version=run.last(e.BudgetChanged).seq)
        assert run.paused_for == ("budget",)

    def test_however_large_does_not_make_up_for_a_missing_price(self):
        (run := Running(A)).suspends("a", "budget", limit="prices")
        run.receive(SetBudget(10**9))
        assert run.paused_for == ("budget",)

    def test_pauses_a_planner(self):
        runs_out(run := Running())
        assert run.paused_for == ("budget",)

    def test_pauses_a_replanner_which_until_then_keeps_the_plan_moving(self):
        (run := Running(A, B, replans=1)).ends("a", "gave_up")
        run.suspends("b", "approval")
        assert run.paused_for == ()
        runs_out(run)
        assert run.paused_for == ("approval", "budget")
