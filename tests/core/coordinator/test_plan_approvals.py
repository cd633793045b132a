"""What the Coordinator asks for a whole plan: hosts, and running without a sandbox."""

import pytest

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny
from support.coordinating import Running
from support.sample import agent, command
from support.table import context


def refused(plan, *ids, hosts=("a.test",), command="make test"):
    for id in ids:
        asks = e.HostsRefused(hosts, command, "call", subtask_id=id)
        plan.hear(asks, e.AgentSuspended("hosts", agent=f"subtask/{id}", subtask_id=id))
    return plan


def waiting(**settings):
    plan = refused(Running(agent("a"), agent("b"), confined=True, **settings), "a", "b")
    plan.finish(fx.TryHosts, fx.HostsOpen(()))
    return plan


def decisions(plan):
    return {each.subtask_id: each.denied for each in plan.all(e.HostsDecided)}


def test_nobody_is_asked_about_a_host_that_the_base_uses_and_the_trial_is_no_pause():
    plan = refused(Running(agent("a"), confined=True), "a")
    plan.finish(fx.TryHosts, fx.HostsOpen(("a.test",)))
    assert decisions(plan) == {"a": ()} and not plan.all(e.AiApprovalRequired | e.AiPlanPaused)


def test_a_host_is_asked_about_once_and_is_opened_before_anyone_goes_on():
    plan = waiting()
    (asked,) = plan.all(e.AiApprovalRequired)
    assert plan.last(e.AiPlanPaused).waiting_for == ("approval",)
    plan.receive(Approve(asked.approval_id))
    assert not decisions(plan)
    assert plan.finish(fx.OpenHost, fx.Finished()).host == "a.test"
    assert decisions(plan) == {"a": (), "b": ()}


def test_a_denial_holds_for_the_rest_of_the_plan_and_stops_nothing():
    plan = waiting()
    plan.receive(Deny(plan.last(e.AiApprovalRequired).approval_id, "Use the copy."))
    refused(plan, "a")
    assert [(each.denied, each.reason) for each in plan.all(e.HostsDecided)] == [(("a.test",), "Use the copy.")] * 3
    assert len(plan.all(e.AiApprovalRequired)) == 1 and not plan.all(e.PlanStopping)


def test_a_host_that_an_unattended_check_is_denied_is_a_finding():
    plan = Running(agent("a"), confined=True, unattended=True)
    plan.hear(e.HostsRefused(("a.test",), "make test"))
    plan.finish(fx.TryHosts, fx.HostsOpen(()))
    (finding,) = plan.all(e.FindingReported)
    assert finding.kind == "call_denied" and 'network = ["a.test"]' in finding.detail


def test_an_unattended_plan_denies_a_host():
    assert decisions(waiting(unattended=True)) == {"a": ("a.test",), "b": ("a.test",)}


@pytest.mark.parametrize("settings", [{"network": ("*.test",)}, {"yes": True}])
def test_a_resume_that_opens_the_host_withdraws_the_question_and_stores_nothing(settings):
    plan = waiting()
    plan.restart(context(plan.context.plan, confined=True, **settings))
    assert plan.last(e.AiApprovalResolved).status == "cancelled"
    assert decisions(plan) == {"a": (), "b": ()} and not plan.owed(fx.OpenHost)


def test_the_question_goes_with_the_last_subtask_that_waits_for_it():
    plan = waiting()
    for id in "ab":
        assert not plan.all(e.AiApprovalResolved)
        plan.receive(Cancel(subtask_id=id))
        plan.hear(e.AiSubFlowCancelled("cancelled", subtask_id=id))
    assert plan.last(e.AiApprovalResolved).status == "cancelled"


def test_with_no_sandbox_nothing_starts_until_the_check_may_run_unconfined():
    plan = Running(agent("a"), agent("b"), sandbox="auto", check="make test")
    (asked,) = plan.all(e.AiApprovalRequired)
    assert asked.tool == "run_unconfined" and not plan.forks
    plan.receive(Approve(asked.approval_id))
    assert plan.forks.keys() == {"a", "b"} and len(plan.all(e.AiApprovalRequired)) == 1


def test_with_no_sandbox_a_command_that_follows_an_agents_work_needs_that_approval_too():
    assert Running(agent("a"), command("b", "sh a.sh", "a"), sandbox="auto").all(e.AiApprovalRequired)


def test_with_no_sandbox_an_unattended_plan_stops_and_says_why():
    plan = Running(agent("a"), sandbox="auto", setup="npm ci", unattended=True)
    assert plan.last(e.PlanStopping).reason == "no_sandbox" and not plan.forks


@pytest.mark.parametrize(
    ("spec", "settings"),
    [(agent("a"), {}), (agent("a"), {"check": "x", "sandbox": "off"}), (command("a", "true"), {"check": "x"})],
)
def test_nobody_is_asked_where_no_agents_code_runs_or_the_sandbox_is_off(spec, settings):
    plan = Running(spec, **{"sandbox": "auto", **settings})
    assert plan.forks and not plan.all(e.AiApprovalRequired)
