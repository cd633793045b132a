"""A subtask whose command is refused a host."""

import pytest

from plait.core import effects as fx
from plait.core.permissions.host_requests import MAX_REQUESTS
from plait_protocol import events as e
from support.sample import command
from support.subtasks import IDS, READ, Outside, Verified, Working, shell
from support.table import calls, says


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


def test_the_coordinator_hears_which_command_was_refused_and_that_the_subtask_waits():
    subtask = Working(confined=True)
    runs(subtask, "a.test")
    assert subtask.recorded(e.HostsRefused, e.AgentSuspended) == [
        e.HostsRefused(("a.test",), "make a.test", subtask.last(e.AiToolCallCompleted).call_id, subtask_id="a"),
        e.AgentSuspended("hosts", **IDS),
    ]
    subtask.restart()
    assert [suspended.why for suspended in subtask.all(e.AgentSuspended)] == ["hosts", "restart", "hosts"]


def test_the_other_calls_of_a_reply_run_before_the_agent_waits_or_hears_the_answer():
    subtask = Working(confined=True)
    subtask.reply(calls(("run_command", {"command": "make"}), ("read_file", {"path": "a.txt"})))
    subtask.finish(fx.RunCommand, fx.Exited(1, "", refused=("a.test",)))
    assert subtask.owed(fx.UseTool)
    decide(subtask)
    subtask.finish(fx.UseTool, fx.ToolAnswered("content"))
    assert [message.role for message in subtask.reply(says("Done.")).messages[-3:]] == ["tool", "tool", "user"]


def test_a_stop_does_not_wait_for_the_answer():
    subtask = Working(confined=True)
    runs(subtask, "a.test")
    subtask.stop()
    assert subtask.leave() == e.AiSubFlowCancelled("cancelled", "work", 1, subtask_id="a")


def test_nor_does_a_failure():
    (subtask := Working(command("a", "make"), confined=True)).grant()
    subtask.finish(fx.RunCommand, fx.Exited(1, "", refused=("a.test",)))
    assert subtask.leave().reason == "command_failed"


def test_a_retry_may_ask_for_a_host_again():
    subtask = Working(confined=True)
    runs(subtask, "a.test")
    subtask.stop()
    subtask.leave()
    subtask.retry()
    runs(subtask, "a.test")
    assert len(subtask.all(e.HostsRefused)) == 2


def test_a_verify_asks_under_its_own_command():
    subtask = Verified(confined=True)
    subtask.answers("t1")
    subtask.checks(fx.Checked(False, "", refused=("a.test",)))
    assert subtask.recorded(e.HostsRefused) == [e.HostsRefused(("a.test",), "make test", subtask_id="a")]


# Setup

SETUP_REFUSED = fx.Failed("setup_failed", "npm ci failed.", refused=("a.test",))


def refused_in_setup():
    subtask = Working(confined=True, setup="npm ci")
    subtask.grant_without_worktree()
    subtask.finish(fx.OpenWorktree, SETUP_REFUSED)
    return subtask


def test_a_setup_that_is_refused_a_host_runs_again_after_the_answer_and_only_then_fails():
    subtask = refused_in_setup()
    assert subtask.recorded(e.HostsRefused) == [e.HostsRefused(("a.test",), "npm ci", subtask_id="a")]
    assert not subtask.owed(fx.OpenWorktree)
    decide(subtask, "a.test")
    subtask.finish(fx.OpenWorktree, SETUP_REFUSED)
    assert subtask.ends().reason == "setup_failed"


def test_a_model_call_in_flight_ends_before_the_subtask_waits_and_its_tools_do_not_hold_the_slot():
    subtask = refused_in_setup()
    assert not subtask.all(e.AgentSuspended)
    subtask.reply(READ)
    assert (subtask.last(e.AgentSuspended).why, subtask.budget_request.slot) == ("hosts", "none")


# Outside agents


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "named"),
    [
        ("run_command", {"command": "curl a.test"}, "", "curl a.test"),
        ("fetch", {"url": "https://a.test"}, "", "https://a.test"),
        ("browse", {}, "Cannot reach a.test", "browse"),
    ],
)
def test_an_outside_agents_call_is_named_by_its_command_its_url_or_its_tool(tool, arguments, output, named):
    subtask = Outside(confined=True)
    subtask.does(fx.CallBegan("c", tool, arguments), fx.CallEnded("c", output, True, refused=("a.test",)))
    assert subtask.recorded(e.HostsRefused) == [e.HostsRefused(("a.test",), named, "c", subtask_id="a")]


def refused_in_a_turn(**settings):
    subtask = Outside(confined=True, **settings)
    began = fx.CallBegan("c", "run_command", {"command": "curl a.test"})
    subtask.does(began, fx.CallEnded("c", "", True, refused=("a.test",)))
    return subtask


def test_an_outside_agent_hears_the_answer_after_its_turn_and_may_then_answer_again():
    subtask = refused_in_a_turn()
    decide(subtask)
    assert not subtask.all(e.AgentTold)
    subtask.does(fx.TurnEnded("end_turn", "I could not."))
    assert "can now reach a.test" in subtask.does(fx.TurnEnded("end_turn", "Done.")).prompt
    assert subtask.leave().output == "Done."


def test_with_no_round_left_its_first_answer_stands():
    subtask = refused_in_a_turn(max_rounds=1)
    subtask.does(fx.TurnEnded("end_turn", "Done without it."))
    decide(subtask)
    assert (subtask.leave().reason, subtask.ending.output) == (None, "Done without it.")


def test_an_agent_that_has_not_answered_hears_of_the_hosts_even_before_its_last_round():
    subtask = Working(confined=True, max_rounds=2)
    runs(subtask, "a.test")
    decide(subtask)
    assert "can now reach a.test" in subtask.reply(says("Done.")).messages[-1].content
