"""A provider's usage or rate limit is a wait."""

import pytest

from plait.core import effects as fx
from plait.core.messages import Limited, ProviderLimit
from plait_protocol import events as e
from support.subtasks import Outside, Working
from support.table import says

HOUR = 3600


def sleep(run):
    run.now = run.owed(fx.Sleep).until
    run.finish(fx.Sleep, fx.Finished())


def test_a_wait_of_hours_uses_no_time_no_round_and_no_patience_and_survives_a_kill():
    run = Working(max_time=100, max_rounds=1)
    run.reply(fx.ModelFailed("rate_limited", retry_after=5 * HOUR))
    run.restart()
    assert run.owed(fx.Sleep) == fx.Sleep(5 * HOUR)
    sleep(run)
    run.reply(fx.ModelFailed("overloaded"))
    sleep(run)
    assert run.reply(says("Done.")).time_limit > 99
    assert run.leave().reason is None


@pytest.mark.parametrize("unattended", [False, True])
def test_a_limit_past_max_wait_holds_no_slot_and_is_tried_again_on_a_resume(unattended):
    run = Working(unattended=unattended)
    run.reply(fx.ModelFailed("rate_limited", retry_after=7 * HOUR))
    assert (run.last(e.AgentSuspended).why, run.budget_request.slot, run.owed(fx.Sleep)) == ("limit", "none", None)
    run.restart()
    run.reply(fx.ModelFailed("rate_limited", retry_after=1))
    assert run.owed(fx.Sleep) == fx.Sleep(1)


def test_a_limit_with_no_time_is_tried_ever_less_often_until_max_wait():
    run = Outside(max_wait=HOUR)
    while not run.all(e.AgentSuspended):
        run.does(fx.LimitReached("Quota exceeded"))
        if run.owed(fx.Sleep):
            sleep(run)
    assert HOUR - 120 <= run.now <= HOUR and len(run.all(e.LimitWaitStarted)) < 40 and not run.all(e.AgentFinished)


def test_work_between_two_limits_makes_them_two_waits():
    run = Outside()
    for id in "ab":
        run.does(fx.CallBegan(id, "read_file", {"path": id}), fx.LimitReached("Used up", run.now + 5 * HOUR))
        sleep(run)
    assert "Go on" in run.does(fx.TurnEnded("end_turn", "Done.")).prompt
    assert (run.leave().reason, run.all(e.AgentSuspended)) == (None, [])


def test_an_agent_whose_first_prompt_met_the_limit_gets_its_task_again():
    run = Outside()
    first = run.does(fx.LimitReached("Used up", 60)).prompt
    sleep(run)
    assert run.does(fx.Spoke("Now.")).prompt == first


def test_it_waits_for_a_limit_that_another_has_met():
    run, limit = Working(), ProviderLimit("m", 60, "Used up")
    run.receive(Limited(run.address, run.budget_request.version, limit))
    assert (run.owed(fx.Sleep), run.budget_request.limit, run.budget_request.reservation) == (fx.Sleep(60), limit, None)


def test_with_a_fallback_a_limit_past_max_wait_ends_the_attempt():
    run = Working(assigned={"has_fallback": True})
    run.reply(fx.ModelFailed("rate_limited", "Quota exceeded", retry_after=7 * HOUR))
    ended = run.leave()
    assert (ended.reason, ended.output) == ("model_error", "Its provider's limit lasts past max-wait. Quota exceeded")


@pytest.mark.parametrize(("has_fallback", "max_wait", "seconds"), [(True, 60, 60), (True, HOUR, 600), (False, 60, 600)])
def test_a_fallback_ends_the_wait_for_an_outage_at_max_wait(has_fallback, max_wait, seconds):
    run = Working(max_wait=max_wait, max_time=HOUR, assigned={"has_fallback": has_fallback})
    run.reply(fx.ModelFailed("overloaded"))
    while run.owed(fx.Sleep):
        sleep(run)
        run.reply(fx.ModelFailed("overloaded"))
    assert run.leave().reason == "model_error" and run.now == pytest.approx(seconds, abs=30)
