"""A Subtask whose worker is an outside agent."""

import pytest

from plait.core import effects as fx
from plait.core import presets
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny
from plait_protocol.settings import Persona, Price, Settings
from plait_protocol.values import Usage
from support.subtasks import Outside
from support.table import context

TOUCH = fx.CallBegan("c", "run_command", {"command": "touch a"}, asks=True)


def test_a_wait_for_approval_holds_no_permit_and_is_not_its_time():
    run = Outside(max_time=100)
    run.does(fx.Spoke("First this."))
    run.now = 30
    run.does(TOUCH)
    asked = run.last(e.AiApprovalRequired)
    assert (run.budget_request.slot, run.owed(fx.FollowTurn)) == ("none", None)
    run.now = 5000
    run.receive(Approve(asked.approval_id))
    run.grant()
    assert (run.owed(fx.FollowTurn).granted, run.owed(fx.FollowTurn).deadline) == (True, 5070)


def test_a_resume_does_not_start_it_while_its_approval_waits():
    run = Outside()
    run.does(TOUCH)
    run.restart()
    assert (run.budget_request.reservation, run.owed(fx.OpenSession)) == (None, None)
    run.receive(Deny(run.last(e.AiApprovalRequired).approval_id, reason="Not that"))
    assert 'says: "Not that"' in run.does(TOUCH).prompt
    assert len(run.all(e.AiApprovalRequired)) == 1
    assert (run.owed(fx.FollowTurn).granted, run.owed(fx.FollowTurn).interrupt) == (False, False)


def test_what_it_reports_as_it_is_stopped_is_charged():
    run = Outside()
    run.does(fx.Spoke("Working."))
    run.stop()
    run.finish(fx.CommitWorktree, fx.Committed("work"))
    run.finish(fx.ReleaseWorktree, fx.UsageSeen(Usage(900, 100)))
    assert run.budget_request.spent.tokens == 1000


def test_it_is_told_of_a_denial_once_and_only_then_is_its_answer_taken():
    run = Outside(unattended=True)
    run.does(TOUCH, fx.TurnEnded("end_turn", "Shall I try again?"))
    assert "`touch a` was denied" in run.does(TOUCH, fx.TurnEnded("end_turn", "Add nothing")).prompt
    assert run.leave().output == "Add nothing"


def test_a_call_that_asks_only_after_it_began_is_still_judged():
    run = Outside(deny=("touch",))
    run.does(fx.CallBegan("c", "run_command", {"command": "touch a"}), TOUCH)
    assert [call.allowed_by for call in run.all(e.AiToolCallStarted)] == ["agent", None]
    assert len(run.all(e.AiToolCallCompleted)) == 2 and not run.owed(fx.FollowTurn).granted


@pytest.mark.parametrize(
    ("persona", "tool", "arguments", "allowed_by"),
    [
        ("reviewer", "patch_file", {"path": "a"}, None),
        ("architect", "run_command", {"command": "make"}, None),
        ("architect", "run_command", {"command": "cat a"}, "read_only"),
        ("architect", "delete_file", {"path": "a"}, "worktree"),
        ("coder", "fetch", {"url": "https://example.com"}, "yes"),
    ],
)
def test_its_persona_bounds_what_even_yes_allows(persona, tool, arguments, allowed_by):
    run = Outside(persona, yes=True)
    run.does(fx.CallBegan("c", tool, arguments, asks=True))
    assert run.last(e.AiToolCallStarted).allowed_by == allowed_by


@pytest.mark.parametrize(
    ("own", "persona", "chosen"),
    [
        ("", Persona(), "claude"),
        ("", Persona(model="small"), ""),
        ("", Persona(model="small", agent="qwen"), "qwen"),
        ("plait", Persona(agent="qwen"), ""),
        ("codex", Persona(model="small"), "codex"),
    ],
)
def test_the_nearest_choice_of_agent_wins(own, persona, chosen):
    assert presets.of_persona(Settings(agent="claude", personas={"coder": persona}), "coder", own) == chosen


@pytest.mark.parametrize(
    ("settings", "planner"),
    [
        ({}, ""),
        ({"model": ""}, "claude"),
        ({"personas": {"planner": Persona(agent="qwen")}}, "qwen"),
        ({"model": "", "base": None}, ""),
        ({"model": "", "base": None, "confined": True}, "claude"),
    ],
)
def test_an_agent_plans_in_place_of_a_model_and_only_where_it_can_change_nothing(settings, planner):
    assert context(agent="claude", **settings).outside_agent("planner") == planner


def test_it_is_offered_its_personas_model_and_effort():
    (run := Outside(effort="high", personas={"coder": Persona(model="large")})).grant()
    assert (run.owed(fx.OpenSession).model, run.owed(fx.OpenSession).effort) == ("large", "high")


@pytest.mark.parametrize(("left", "kinds"), [((), []), (("npm test",), ["job_left_running"])])
def test_its_jobs_are_named_to_it_once_and_then_to_the_user(left, kinds):
    run = Outside()
    run.does(fx.TurnEnded("end_turn", "Done, I think.", background=("npm test",)))
    assert "- npm test" in run.does(fx.TurnEnded("end_turn", "Done.", background=left)).prompt
    assert run.leave().output == "Done."
    assert [found.kind for found in run.all(e.FindingReported) if "`npm test`" in found.detail] == kinds


def test_a_job_left_in_its_last_round_costs_it_no_failure():
    run = Outside(max_rounds=1)
    run.does(fx.TurnEnded("end_turn", "Done.", background=("npm test",)))
    assert (run.leave().reason, run.last(e.FindingReported).kind) == (None, "job_left_running")


def test_under_max_cost_tokens_with_no_cost_wait_for_a_price():
    run = Outside(max_cost=5)
    run.does(fx.UsageSeen(Usage(900, 100)), fx.TurnEnded("end_turn", "Done."))
    assert (run.last(e.AgentSuspended).unpriced, run.budget_request.slot, run.all(e.AgentFinished)) == (
        "claude",
        "none",
        [],
    )
    run.restart(context(max_cost=5, prices={"claude": Price(1000, 2000)}))
    assert (run.leave().output, run.budget_request.spent.cost) == ("Done.", 1.1)


def test_a_turn_that_names_its_cost_needs_no_price():
    run = Outside(max_cost=5)
    run.does(
        fx.UsageSeen(Usage(900)),
        fx.UsageSeen(Usage(), 0.5),
        fx.UsageSeen(Usage(0, 9)),
        fx.TurnEnded("end_turn", "Done."),
    )
    assert (run.leave().reason, run.budget_request.spent.cost) == (None, 0.5)


def test_the_tokens_of_a_stopped_agent_are_priced_too():
    run = Outside(max_cost=5, prices={"claude": Price(1000, 1000)})
    run.does(fx.UsageSeen(Usage(1000)))
    run.stop()
    run.finish(fx.CommitWorktree, fx.Committed("work"))
    run.finish(fx.ReleaseWorktree, fx.UsageSeen(Usage(500)))
    assert run.budget_request.spent.cost == 1.5
