"""A plan that is left alone: providers' limits, the default budget, and a cost limit that is raised on the way."""

import threading

import pytest
from msgspec.structs import replace

from plait.runtime import session
from support.model_server import answer, use
from support.sample import agent, plan, wait_for

PRICES = {"scripted": {"prompt": 1, "completion": 1}}


def test_a_wait_is_shown_and_holds_back_all_who_call_that_provider(repo, model):
    gate, system = threading.Event(), repo.system()
    model.script = {
        "A": lambda _: model.wait_for("B") and answer("Done.", faults=(429,), retry_after=3600),
        "B": [use("read_file", path="README.md").but(gate=gate)],
    }
    plan_id = system.submit(plan(agent("A"), agent("B")))
    met = wait_for(system, plan_id, "LimitWaitStarted", subtask_id="A")
    repo.plait("status")  # by now the BudgetPool has heard
    gate.set()
    assert wait_for(system, plan_id, "LimitWaitStarted", subtask_id="B").retry_at == met.retry_at
    assert [(wait["subtask_id"], wait["until"]) for wait in repo.status()["limit_waits"]] == [
        ("A", met.retry_at),
        ("B", met.retry_at),
    ]
    assert f"Waiting for a limit of {model.url}, until" in repo.plait("status").stdout
    assert len(model.requests) == 2
    system.close()
    assert f"Waiting for a limit of {model.url}, until" in repo.start("resume").stdout.readline()


def test_a_limit_of_days_pauses_even_an_unattended_plan_and_a_resume_goes_on(repo, model):
    model.script = {"A": [use("write_file", path="a", content="a"), answer("Done.", faults=(429,), retry_after=4e5)]}
    said = repo.plait("run", "--unattended", "--plan", repo.plan_file(agent("A")), status=3).stdout
    assert "waits for a provider's limit" in said and "plait resume" in said
    assert repo.status()["plan"]["waiting_for"] == ["limit"]
    repo.plait("resume")
    assert "a" in repo.files(repo.status()["plan"]["branch"]) and repo.status()["limit_waits"] == []


@pytest.fixture
def runaway(model, monkeypatch):
    """It never answers. Each call is billed a prompt of 500,000 tokens, which its next bound then starts from."""
    billed = property(lambda _: (500_000, 10), lambda *_: None)
    monkeypatch.setattr("support.model_server._Reply.usage", billed, raising=False)
    model.script = {"A": lambda request: use("search", pattern=f"word {request.turn}").but(cached=True)}
    return {"context_window": 2_000_000}


def test_the_default_budget_counts_cache_reads_at_a_tenth_and_still_stops_a_runaway(repo, model, runaway):
    report = repo.run(agent("A"), **runaway)
    tokens = report.tokens
    assert report.plan.waiting_for == ("budget",) and tokens.spent == model.billed > 7 * tokens.budget
    assert tokens.counted == tokens.spent - tokens.cached * 9 // 10 <= tokens.budget
    assert f"which count as {tokens.counted:,} of 2,000,000" in repo.plait("status").stdout
    repo.plait("resume", "--budget", "2000000", status=2)
    repo.plait("resume", "--budget", str(tokens.spent + 1), status=3)
    assert repo.status()["tokens"]["counted"] == tokens.spent


def test_a_budget_that_is_set_counts_every_token(repo, model, runaway):
    assert repo.run(agent("A"), budget=2_000_000, **runaway).tokens.counted == model.billed <= 2_000_000


def test_so_does_that_of_a_plan_which_an_earlier_release_stored(repo, model, runaway, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(
            "plait.system.control.storable", lambda new: replace(session.storable(new), default_budget=False)
        )
        repo.run(agent("A"), **runaway)
    repo.plait("resume", status=3)
    assert model.billed <= 2_000_000


def test_the_cost_limit_is_raised_with_no_call_cut_off(repo, model):
    gate, system = threading.Event(), repo.system()
    model.script = {"A": [use("write_file", path="a", content="a").but(gate=gate, tokens=8000), answer("Done.")]}
    plan_id = system.submit(plan(agent("A")), settings={"max-cost": 0.011, "prices": PRICES})
    model.wait_for("A")
    system.resume(plan_id, settings={"max-cost": 5})
    gate.set()
    report = system.wait(plan_id)
    assert (report.plan.status, report.tokens.max_cost, report.tokens.default_budget) == ("done", 5, True)
    assert report.tokens.spent == model.billed
