"""An outside agent whose model calls go through the gateway."""

import pytest

from plait.core import effects as fx
from plait.core.messages import OverBudget
from plait_protocol import events as e
from plait_protocol.settings import Price
from plait_protocol.values import ChatMessage, Spend, Usage
from support.subtasks import Outside
from support.table import context

ANSWER = fx.TurnEnded("end_turn", "Done.")
REPLIED = fx.ModelReplied(ChatMessage("assistant"), Usage(300, 20, cached=100))


class Metered(Outside):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.opens(metered=True)

    def asks(self, price=None):
        self.finish(fx.AwaitAgentCall, fx.AgentCallWaiting(7, "chat", "there", "theirs", 1000, 4000, price))

    def calls(self, **about):
        self.asks(**about)
        self.grant()


def test_a_call_is_reserved_at_its_dearest_and_charged_as_reported():
    (run := Metered()).asks(Price(1000, 2000, cached=100, cache_write=1250))
    wanted = run.budget_request.reservation
    assert (wanted.prompt, wanted.output, wanted.price, wanted.endpoint) == (1000, 4000, Price(1250, 2000), "there")
    run.grant(output=1500)
    assert run.finish(fx.ForwardAgentCall, REPLIED) == fx.ForwardAgentCall(run.address, 7, 1500, 600)
    assert run.budget_request.spent == Spend(320, 0.25, 100) and run.owed(fx.AwaitAgentCall)


def test_only_a_metered_session_is_listened_for():
    (run := Outside()).opens()
    assert run.owed(fx.AwaitAgentCall) is None


@pytest.mark.parametrize(
    ("result", "tokens"),
    [
        (fx.ModelReplied(ChatMessage("assistant"), None), 5000),
        (fx.ModelReplied(ChatMessage("assistant"), Usage(300, 0)), 300),
        (fx.ModelFailed("cut"), 5000),
        (fx.Failed("internal_error", ""), 5000),
        (fx.ModelFailed("bad_model"), 0),
    ],
)
def test_a_call_with_no_known_end_is_charged_in_full_and_the_agent_goes_on(result, tokens):
    (run := Metered()).calls()
    run.finish(fx.ForwardAgentCall, result)
    assert run.budget_request.spent.tokens == tokens and run.owed(fx.FollowTurn)


@pytest.mark.parametrize("cut", [Metered.restart, Metered.stop])
def test_so_is_one_that_a_kill_or_a_stop_cuts_off(cut):
    (run := Metered()).calls()
    cut(run)
    assert (run.budget_request.spent.tokens, run.owed(fx.ForwardAgentCall)) == (5000, None)


def test_a_lack_of_credit_stops_it():
    (run := Metered()).calls()
    run.finish(fx.ForwardAgentCall, fx.ModelFailed("no_credit", "Add credit."))
    assert run.leave().reason == "no_credit"


def test_a_wait_for_the_pool_is_not_its_time_and_a_call_is():
    run = Metered(max_time=1000)
    run.now = 10
    run.asks()
    assert run.owed(fx.FollowTurn) is None
    run.now = 5000
    run.grant()
    assert (following := run.owed(fx.FollowTurn)).deadline == 5990
    run.now = 5300
    run.finish(fx.ForwardAgentCall, REPLIED)
    assert run.owed(fx.FollowTurn) == following


def test_a_wait_for_a_limit_is_neither_its_time_nor_its_silence():
    (run := Metered(max_time=1000, timeout=20)).calls()
    run.finish(fx.ForwardAgentCall, fx.ModelFailed("rate_limited", retry_after=7200))
    run.now = 7200
    run.finish(fx.Sleep, fx.Finished())
    assert (run.owed(fx.FollowTurn).idle_limit, run.owed(fx.FollowTurn).deadline) == (7220, 8200)
    run.calls()
    assert run.owed(fx.FollowTurn).idle_limit == 20


def test_an_answer_is_taken_only_once_the_call_in_flight_is_charged():
    (run := Metered()).calls()
    run.does(ANSWER)
    assert not run.all(e.AgentFinished)
    run.finish(fx.ForwardAgentCall, REPLIED)
    assert run.leave().tokens == 320


def test_a_person_is_asked_and_guidance_interrupts_only_between_calls():
    (run := Metered()).calls()
    run.tell("Be brief.")
    assert not run.does(fx.CallBegan("c", "run_command", {"command": "touch a"}, asks=True)).interrupt
    assert not run.all(e.AiApprovalRequired)
    run.finish(fx.ForwardAgentCall, REPLIED)
    assert run.all(e.AiApprovalRequired) and run.budget_request.slot == "none"


def test_an_agent_that_gave_up_while_it_waited_for_budget_is_started_again():
    (run := Metered()).asks()
    run.receive(OverBudget(run.address, run.budget_request.version, 500))
    run.now = 9000
    run.grant()
    run.finish(fx.ForwardAgentCall, fx.ModelFailed("refused"))
    run.does(fx.Failed("agent_failed", "Request timed out."))
    run.does(ANSWER)
    assert run.leave().reason is None


@pytest.mark.parametrize("ending", [fx.Failed("agent_failed", "429"), fx.TurnEnded("end_turn", "Error: 429")])
def test_a_limit_on_a_forwarded_call_is_waited_out_whatever_the_agent_makes_of_it(ending):
    (run := Metered()).calls()
    run.finish(fx.ForwardAgentCall, fx.ModelFailed("rate_limited", retry_after=7200))
    assert (run.owed(fx.FollowTurn), run.budget_request.limit.endpoint) == (None, "there")
    run.now = run.owed(fx.Sleep).until
    run.finish(fx.Sleep, fx.Finished())
    run.does(ending)
    run.does(ANSWER)
    assert (run.leave().output, run.last(e.AiAgentRound).round) == ("Done.", 1)


def test_under_max_cost_a_call_with_no_price_is_not_sent():
    (run := Metered(max_cost=5)).asks()
    assert (run.last(e.AgentSuspended).unpriced, run.budget_request.reservation) == ("theirs", None)
    run.restart(context(max_cost=5, prices={"theirs": Price(1, 2)}))
    run.opens(metered=True)
    run.asks()
    assert run.budget_request.reservation.price == Price(1, 2)


def test_an_unattended_run_fails_it_and_says_what_to_set():
    (run := Metered(max_cost=5, unattended=True)).asks()
    assert run.leave().reason == "budget" and '[prices."theirs"]' in run.last(e.AgentFinished).answer


def test_what_it_reports_is_charged_if_no_call_came_to_the_gateway():
    (run := Metered()).does(fx.UsageSeen(Usage(900, 100)), ANSWER)
    assert run.leave().tokens == 1000


@pytest.mark.parametrize(("settings", "default_output"), [({}, None), ({"max_output": 500}, 500)])
def test_the_gateway_gets_max_output_only_if_somebody_chose_it(settings, default_output):
    (run := Outside(**settings)).grant()
    assert run.owed(fx.OpenSession).default_output == default_output
