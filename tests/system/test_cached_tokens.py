"""Prompt tokens that the provider had cached may be cheaper, but they are never free."""

import pytest

from support.model_server import answer, use
from support.sample import agent


@pytest.mark.parametrize(("prices", "cached_price"), [({"cached": 1}, 1), ({}, 4)], ids=["their own price", "or none"])
def test_cached_tokens_are_spent_and_cost_money(repo, model, prices, cached_price):
    model.script = {"A": [answer("Done.", tokens=10, cached=True)]}
    tokens = repo.run(
        agent("A", persona="reviewer"), prices={"scripted": {"prompt": 4, "completion": 20, **prices}}
    ).tokens
    assert (tokens.spent, tokens.cached) == (model.billed, model.billed - 10)
    assert tokens.cost == pytest.approx((tokens.cached * cached_price + 10 * 20) / 1_000_000)


def test_cached_tokens_use_up_the_budget(repo, model):
    model.script = {"A": lambda request: use("search", pattern=f"word {request.turn}").but(cached=True)}
    report = repo.run(agent("A"), budget=12_000, max_output=100, max_rounds=30)
    assert report.plan.waiting_for == ("budget",)
    assert 0 < report.tokens.cached < model.billed <= 12_000
