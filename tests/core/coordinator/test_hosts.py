"""The hosts that a plan's commands were refused: what is tried, what is asked, and what each command then hears."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Reopen
from plait_protocol import events as e
from plait_protocol.commands import Approve, Cancel, Deny
from support.coordinating import Running
from support.sample import agent


def refused(*hosts, by="a", command="npm ci", **options):
    run = Running(agent("a"), agent("b"), **{"confined": True, **options})
    run.hear(e.HostsRefused(hosts, command, subtask_id=by))
    return run


def asking(*hosts, **options):
    (run := refused(*hosts, **options)).finish(fx.TryHosts, fx.HostsOpen(()))
    return run


def decided(run, denied=(), reason="", by="a"):
    return e.HostsDecided(run.last(e.HostsRefused).seq, denied, reason, subtask_id=by)


@pytest.mark.parametrize(("by", "who"), [("a", "the subtask a"), (None, "the check")])
def test_the_question_names_the_host_who_wants_it_and_for_what(by, who):
    why, host = f"{who} wants it for `npm ci`", {"host": "a.test"}
    assert asking("a.test", by=by).stored(e.AiApprovalRequired) == [
        e.AiApprovalRequired("p-a0.1", "reach_host", host, "medium", why, "every confined command", agent="coordinator")
    ]


def test_a_long_script_takes_one_line_of_the_question():
    why = asking("a.test", command="npm ci\n" * 100).last(e.AiApprovalRequired).why
    assert "\n" not in why and len(why) < 250


def test_the_user_is_asked_only_about_the_hosts_that_the_trial_did_not_open():
    run = refused("a.test", "b.test")
    assert run.finish(fx.TryHosts, fx.HostsOpen(("a.test",))) == fx.TryHosts(("a.test", "b.test"), "npm ci")
    assert run.stored(e.HostsOpened) == [e.HostsOpened(("a.test",), tried=("a.test", "b.test"))]
    assert [asked.arguments for asked in run.all(e.AiApprovalRequired)] == [{"host": "b.test"}]


def test_a_trial_that_fails_leaves_it_to_the_user():
    (run := refused("a.test")).finish(fx.TryHosts, fx.Failed("workspace_error", "The disk is full."))
    assert run.all(e.AiApprovalRequired) and not run.all(e.PlanStopping)


def test_a_command_hears_only_when_all_its_hosts_are_decided_and_gets_each_reason_once():
    run = asking("a.test", "b.test", "c.test", "d.test", "e.test")
    for number, reason in enumerate(["Use the mirror.", "Use the mirror.", "No tracking.", ""], 1):
        run.receive(Deny(f"p-a0.{number}", reason))
    run.receive(Approve("p-a0.5"))
    assert not run.all(e.HostsDecided)
    run.finish(fx.OpenHost, fx.Finished())
    denied = ("a.test", "b.test", "c.test", "d.test")
    assert run.stored(e.HostsDecided) == [decided(run, denied, "Use the mirror. No tracking.")]


def test_a_host_that_cannot_be_opened_stops_the_plan():
    (run := asking("a.test")).receive(Approve("p-a0.1"))
    run.finish(fx.OpenHost, fx.Failed("workspace_error", "The disk is full."))
    assert run.stored(e.PlanStopping) == [e.PlanStopping("workspace_error", "The disk is full.")]


@pytest.mark.parametrize("options", [{"network": ("*",)}, {"network": ("a.test:8443",)}, {"confined": False}])
def test_a_host_that_the_settings_leave_open_needs_no_trial(options):
    run = refused("a.test", **options)
    assert run.stored(e.HostsDecided) == [decided(run)]


def test_only_the_unattended_checks_denial_is_reported_here_and_that_finding_lapses_with_the_result():
    assert not asking("a.test", unattended=True).all(e.FindingReported)
    (attended := asking("a.test", by=None)).receive(Deny("p-a0.1"))
    assert not attended.all(e.FindingReported)
    finding = asking("a.test", by=None, unattended=True).last(e.FindingReported)
    assert finding.detail.startswith("This run is unattended, and its check wanted a host. Plait refused a.test")
    assert (finding.path, finding.commit) == (None, "")


def test_a_stop_ends_the_trial():
    (run := refused("a.test")).receive(Cancel())
    assert not run.owed(fx.TryHosts)


@pytest.mark.parametrize(
    ("by", "ending"),
    [("a", e.AiSubFlowCompleted("", 0, None, "timeout", subtask_id="a")), (None, e.MergerFinished("base", "not_run"))],
)
def test_the_question_is_withdrawn_when_whoever_asked_has_ended(by, ending):
    (run := asking("a.test", by=by)).hear(ending)
    assert run.last(e.AiApprovalResolved).status == "cancelled"


def test_a_check_that_is_called_off_no_longer_wants_its_host():
    (run := Running(agent("a"), agent("b"), confined=True)).ends("a", "gave_up")
    run.ends("b")
    run.lands("b")
    run.hear(e.HostsRefused(("a.test",), "make test"))
    run.receive(Reopen(retry=True))
    assert not run.owed(fx.TryHosts)


def test_a_crash_forgets_neither_a_denial_nor_the_check_that_waits():
    (run := asking("a.test", "b.test", by=None)).receive(Deny("p-a0.1"))
    run.hear(e.AiCompleted("error", "crashed"))
    run.receive(Reopen(retry=False))
    run.receive(Deny("p-a0.2"))
    assert run.stored(e.HostsDecided) == [decided(run, ("a.test", "b.test"), by=None)]
