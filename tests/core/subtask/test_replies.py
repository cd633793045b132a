"""Replies that are not what they seem, outages, and what each costs."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.agent import failures
from plait_protocol import events as e
from plait_protocol.settings import ModelProfile, Price
from plait_protocol.values import ChatMessage, Image, Usage
from support.subtasks import READ, Working
from support.table import context, says

THINKING = ChatMessage("assistant", blocks=('{"type": "reasoning"}',))


def fail(run, kind, **fields):
    """Fails the next call, and waits out its backoff. Returns the seconds that it waited."""
    run.reply(fx.ModelFailed(kind, "why", **fields))
    if not (sleep := run.owed(fx.Sleep)):
        return 0
    waited, run.now = sleep.until - run.now, sleep.until
    run.finish(fx.Sleep, fx.Finished())
    return waited


@pytest.mark.parametrize("empty", [says(""), says(" \n"), THINKING])
def test_an_empty_reply_is_paid_for_and_asked_again_and_never_sent_back(empty):
    run = Working()
    run.reply(empty)
    asked = run.reply(says("Add the file"))
    assert [message.role for message in asked.messages] == ["system", "user", "user"]
    assert (run.leave().output, run.budget_request.spent.tokens, len(run.all(e.AiAgentRound))) == (
        "Add the file",
        220,
        1,
    )


@pytest.mark.parametrize(
    ("reply", "reason"), [(says(""), "empty_reply"), (fx.ModelFailed("malformed_call"), "model_error")]
)
def test_three_unusable_replies_fail_the_subtask(reply, reason):
    run = Working()
    for _ in range(3):
        run.reply(reply)
    assert run.leave().reason == reason


def test_a_refusal_fails_the_subtask_by_name_and_is_charged_what_it_used():
    run = Working()
    run.reply(fx.ModelFailed("refusal", "It declined.", usage=Usage(70, 5)))
    assert (run.leave().reason, run.budget_request.spent.tokens) == ("refusal", 75)


def test_the_output_limit_grows_within_the_window_and_stays():
    run, limits = Working(), []
    for _ in range(2):
        limits.append(run.budget_request.reservation.output)
        run.reply(THINKING, Usage(100, limits[-1]), truncated=True)
    grown = run.reads().max_output
    assert limits == [8192, 32768] and 100_000 < grown < 128_000 - 100
    assert run.budget_request.reservation.output > 100_000 and not run.all(e.AgentTold)


def test_a_model_that_outgrows_every_limit_is_stopped():
    run = Working()
    while not run.all(e.AgentFinished):
        run.reply(THINKING, Usage(100, run.budget_request.reservation.output), truncated=True)
    assert (run.leave().reason, len(run.all(e.ModelCallStarted))) == ("output_limit", 5)


def test_a_reply_cut_by_the_models_own_limit_gets_no_larger_one():
    run = Working()
    run.reply(READ, Usage(100, 4096), truncated=True)
    assert "smaller steps" in run.last(e.AiToolCallCompleted).result and run.budget_request.reservation.output == 8192


@pytest.mark.parametrize("usage", [Usage(0, 10), Usage(50, 10)])
def test_a_count_that_lacks_some_of_the_prompt_does_not_shrink_the_next_reservation(usage):
    run = Working()
    run.reads(usage=Usage(26_000, 10))
    run.reads("more", usage=usage)
    assert run.budget_request.reservation.prompt > 26_000


def test_a_missing_count_of_the_prompt_is_charged_its_bound():
    run = Working()
    run.reads(usage=Usage(0, 10))
    assert run.budget_request.spent.tokens == run.last(e.ModelCallStarted).prompt_bound + 10


def test_hidden_reasoning_and_images_are_reserved_for():
    run = Working()
    run.reply(replace(READ, blocks=THINKING.blocks), Usage(100, 7000))
    run.finish(fx.UseTool, fx.ToolAnswered("An image.", images=(Image("image/png", "AAAA"),)))
    assert run.budget_request.reservation.prompt > 7100 + 48_000
    assert run.reply(says("done")).messages[-1].images


@pytest.mark.parametrize(("other", "kept"), [({}, True), ({"name": "n"}, False), ({"api": "messages"}, False)])
def test_reasoning_goes_back_only_to_the_model_and_api_that_wrote_it(other, kept):
    run = Working()
    signed = replace(READ.calls[0], extra='{"signature": 1}')
    reply = replace(READ, calls=(signed,), blocks=THINKING.blocks, extra='{"reasoning_content": "hm"}')
    run.reads(message=reply, usage=Usage(50_000, 10))
    model = ModelProfile(**{"name": "m", "context_window": 128_000, "timeout": 9, **other})
    run.restart(replace(context(), models={"": model}))
    assert (run.budget_request.reservation.prompt > 50_000) == kept  # one model's count says nothing of another's
    turn = run.reply(says("done")).messages[2]
    assert [bool(turn.blocks), bool(turn.extra), bool(turn.calls[0].extra)] == [kept] * 3


def test_an_outage_is_waited_out_for_ten_minutes_and_costs_nothing():
    run, waits = Working(), []
    while not run.all(e.AgentFinished):
        waits.append(fail(run, "overloaded"))
    assert failures.PATIENCE <= sum(waits) <= failures.PATIENCE + 30 and len(waits) < 30
    assert (run.leave().reason, run.budget_request.spent.tokens) == ("model_error", 0)


@pytest.mark.parametrize(("kind", "shared"), [("rate_limited", True), ("overloaded", True), ("unavailable", False)])
def test_only_a_backoff_that_concerns_everyone_is_shared(kind, shared):
    run = Working()
    endpoint = run.budget_request.reservation.endpoint
    run.reply(fx.ModelFailed(kind))
    assert run.budget_request.backoff == (endpoint if shared else "")


def test_a_silent_call_is_tried_once_more():
    run = Working()
    fail(run, "timeout")
    assert not run.all(e.AgentFinished)
    fail(run, "timeout")
    assert run.leave().reason == "timeout"


def test_a_call_is_reserved_at_the_dearest_rate_and_charged_by_its_cache_use():
    run = Working(prices={"m": Price(4, 20, cached=0.4, cache_write=5)})
    run.reads(usage=Usage(1000, 100, cached=600, cache_write=300))
    started = run.last(e.ModelCallStarted)
    assert started.cost == pytest.approx((started.prompt_bound * 5 + 8192 * 20) / 1e6)
    assert run.budget_request.spent.cost == pytest.approx((100 * 4 + 600 * 0.4 + 300 * 5 + 100 * 20) / 1e6)


def test_an_interrupted_call_costs_its_reservation_whatever_model_comes_next():
    run = Working(prices={"m": Price(4, 20)})
    run.grant()
    run.restart(context(model="free", prices={"free": Price(0, 0)}))
    assert run.budget_request.spent.cost == run.last(e.ModelCallStarted).cost > 0
