"""A call that needs a person's approval."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError
from plait_protocol.values import ToolSpec
from support.sample import agent
from support.subtasks import IDS, Outside, Working, shell
from support.table import calls, context, says


def test_a_person_is_shown_the_call_its_risk_and_where_it_would_run():
    run = Working(assigned={"number": 3})
    run.reply(shell("touch x"))
    asked, suspended = run.recorded(e.AiApprovalRequired, e.AgentSuspended)
    call = "run_command", {"command": "touch x"}, "medium"
    assert asked == e.AiApprovalRequired("p-a3.1", *call, asked.why, "/worktree", ("touch",), **IDS)
    assert suspended == e.AgentSuspended("approval", **IDS)


def test_an_approved_call_runs_only_once_its_agent_has_a_slot_again():
    run = Working()
    run.reply(shell("touch x"))
    run.receive(Approve(run.last(e.AiApprovalRequired).approval_id))
    assert (run.budget_request.slot, run.all(e.AiToolCallStarted)) == ("wanted", [])
    run.grant()
    id = run.owed(fx.RunCommand).call_id
    assert run.recorded(e.AiToolCallStarted) == [
        e.AiToolCallStarted(id, "run_command", {"command": "touch x"}, "medium", "user", **IDS)
    ]


def test_an_agent_that_waits_for_a_person_holds_no_permit_and_asks_once_across_a_restart():
    run = Working()
    run.reply(shell("touch x"))
    run.restart()
    assert (run.budget_request.slot, run.budget_request.reservation, len(run.all(e.AiApprovalRequired))) == (
        "none",
        None,
        1,
    )


def test_an_approval_against_a_stop_runs_nothing():
    run = Working()
    run.reply(shell("touch x"))
    run.stop()
    assert run.last(e.AiApprovalResolved).status == "cancelled"
    with pytest.raises(PlaitError, match="no longer pending"):
        run.receive(Approve(run.last(e.AiApprovalRequired).approval_id))
    assert not run.owed(fx.RunCommand) and isinstance(run.leave(), e.AiSubFlowCancelled)


def test_a_stop_just_after_an_approval_runs_nothing_either():
    run = Working()
    run.reply(shell("touch x"))
    run.receive(Approve(run.last(e.AiApprovalRequired).approval_id))
    run.stop()
    assert [call.allowed_by for call in run.all(e.AiToolCallStarted)] == [None]


def test_always_covers_that_program_and_subcommand_and_no_other():
    run = Working()
    run.reply(shell("npm test"))
    run.approve(always=True)
    run.reply(shell("npm test -- --watch=false"))
    run.finish(fx.RunCommand, fx.Exited(0, ""))
    run.reply(shell("npm publish"))
    assert [call.allowed_by for call in run.all(e.AiToolCallStarted)] == ["user", "trust"]
    assert len(run.all(e.AiApprovalRequired)) == 2


def test_approving_a_high_risk_call_approves_no_repeat_of_it():
    run = Working()
    run.reply(shell("rm -rf build"))
    run.approve()
    run.reply(shell("rm -rf build"))
    assert len(run.all(e.AiApprovalRequired)) == 2 and not run.owed(fx.RunCommand)


def test_a_high_risk_call_that_is_approved_for_always_is_remembered_exactly():
    run = Working()
    run.reply(shell("rm -rf build"))
    run.approve(always=True)
    run.reply(shell("rm -rf build"))
    run.finish(fx.RunCommand, fx.Exited(0, ""))
    run.reply(shell("rm -rf src"))
    assert [asked.arguments["command"] for asked in run.all(e.AiApprovalRequired)] == ["rm -rf build", "rm -rf src"]


@pytest.mark.parametrize("text", ["make deploy", "git stash"])
def test_deny_beats_yes(text):
    run = Working(yes=True, deny=("make deploy",))
    run.reply(shell(text))
    assert run.last(e.AiToolCallCompleted).result.startswith("denied")


def test_a_denial_reaches_the_agent():
    run = Working()
    run.reply(shell("touch x"))
    run.receive(Deny(run.last(e.AiApprovalRequired).approval_id))
    assert run.reply(says("done")).messages[-1].content.startswith("denied")


def test_a_confined_command_needs_no_approval():
    run = Working(confined=True)
    run.reply(shell("make test"))
    assert run.last(e.AiToolCallStarted).allowed_by == "sandbox" and run.owed(fx.RunCommand)


def test_a_denial_needs_no_slot():
    run = Working()
    run.reply(shell("touch x"))
    run.receive(Deny(run.last(e.AiApprovalRequired).approval_id))
    assert run.last(e.AiToolCallCompleted).aborted == "denied"


def test_after_a_restart_the_subtask_says_again_that_it_waits_for_approval():
    run = Working()
    run.reply(shell("touch x"))
    run.restart()
    assert [suspended.why for suspended in run.all(e.AgentSuspended)] == ["approval", "restart", "approval"]


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"yes": True}, "approved"),
        ({"allow": ("touch",)}, "approved"),
        ({"unattended": True}, "denied"),
        ({"deny": ("touch",)}, "denied"),
    ],
)
def test_a_resume_whose_settings_decide_a_pending_call_answers_for_the_person(settings, status):
    run = Working()
    run.reply(shell("touch x"))
    run.restart(context(**settings))
    assert run.recorded(e.AiApprovalResolved) == [e.AiApprovalResolved("p-a1.1", status, **IDS)]


def test_a_hosts_tool_is_approved_by_the_risk_that_it_declares():
    run = Working(agent("a", tools=("lookup", "deploy")))
    tools = ToolSpec("lookup", "", "{}", "low"), ToolSpec("deploy", "", "{}", "high")
    run.restart(replace(context(), host_tools=tools))
    run.reads(message=calls(("lookup", {}), ("deploy", {})))
    assert [(asked.tool, asked.risk) for asked in run.all(e.AiApprovalRequired)] == [("deploy", "high")]


def test_an_outside_agents_tool_that_plait_does_not_know_has_a_medium_risk():
    run = Outside()
    run.does(fx.CallBegan("c", "teleport", {}, asks=True))
    assert [(asked.risk, asked.kinds) for asked in run.all(e.AiApprovalRequired)] == [("medium", ("teleport",))]


def test_an_outside_agent_goes_on_after_a_denial_so_it_hears_of_one_only_with_a_slot():
    run = Outside()
    run.does(fx.CallBegan("c", "run_command", {"command": "touch x"}, asks=True))
    run.receive(Deny(run.last(e.AiApprovalRequired).approval_id))
    assert not run.owed(fx.FollowTurn)
    run.grant()
    assert run.owed(fx.FollowTurn).granted is False
