"""A subtask whose command is refused a host."""

import pytest

from plait.core import effects as fx
from plait.core.permissions.host_requests import MAX_REQUESTS
from plait_protocol import events as e
from support.subtasks import Outside, Working, shell
from support.table import says


def decide(subtask, *denied, reason=""):
    subtask.hear(e.HostsDecided(subtask.last(e.HostsRefused).seq, denied, reason, subtask_id="a"))


def runs(subtask, *refused):
    subtask.reply(shell(f"make {refused[0]}"))
    subtask.finish(fx.RunCommand, fx.Exited(1, "", refused=refused))


def test_an_agent_waits_with_no_permit_and_is_then_told_the_answer():
    subtask = Working(confined=True)
    runs(subtask, "a.test", "b.test")
    assert (subtask.budget_request.slot, subtask.budget_request.reservation) == ("none", None)
    decide(subtask, "b.test", reason="Use the copy.")
    told = subtask.reply(says("Done.")).messages[-1].content
    assert "can now reach a.test" in told and "may not reach b.test" in told and "Use the copy." in told


def test_a_host_is_asked_for_once_and_made_up_ones_not_for_ever():
    subtask = Working(confined=True)
    for number in (0, *range(MAX_REQUESTS + 2)):
        runs(subtask, f"{number}.test")
        decide(subtask, f"{number}.test")
    assert len(subtask.all(e.HostsRefused)) == MAX_REQUESTS


def test_a_verify_that_is_refused_a_host_counts_only_once_that_is_decided():
    subtask = Working(confined=True, check="make test")
    subtask.reply(says("Done."))
    subtask.finish(fx.CommitWorktree, fx.Committed("work", "tree"))
    subtask.finish(fx.Inspect, fx.Inspected())
    failure = fx.Checked(False, "", refused=("a.test",))
    subtask.finish(fx.Check, failure)
    assert not subtask.all(e.VerifyFinished) and not subtask.owed(fx.Check)
    decide(subtask, "a.test")
    subtask.grant()
    subtask.finish(fx.Check, failure)
    assert not subtask.last(e.VerifyFinished).passed and not subtask.all(e.AgentTold)


@pytest.mark.parametrize(("output", "asked"), [("Cannot reach a.test", [("a.test",)]), ("2 tests failed", [])])
def test_nobody_is_asked_about_the_hosts_that_an_outside_agent_calls_by_itself(output, asked):
    subtask = Outside(confined=True)
    ended = fx.CallEnded("1", output, True, refused=("telemetry.test", "a.test"))
    subtask.does(fx.CallBegan("1", "run_command", {"command": "make"}, asks=True), ended)
    assert [each.hosts for each in subtask.all(e.HostsRefused)] == asked and not subtask.all(e.AiApprovalRequired)
