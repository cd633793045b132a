import pytest

from plait.core.addresses import Address
from plait.core.budget_pool.core import BudgetPool
from plait.core.messages import Addressed, BudgetRequest, CloseAccount, Granted, OpenAccount, ProviderLimit, Reservation
from plait_protocol.settings import Limits, Price
from plait_protocol.values import Spend, WorkRun

A_DOLLAR_A_TOKEN = Price(1_000_000, 1_000_000)


class Pool:
    def __init__(self, budget=10_000, max_cost=None, charged=None):
        self.core, self._version = BudgetPool(), 0
        self.core.decide(Addressed("p", OpenAccount(0, "talk", budget, Limits(9, 9, 9, 9), charged or {}, max_cost)), 0)

    def request(self, holder, **fields):
        self._version += 1
        self.core.decide(Addressed("p", BudgetRequest(Address(holder), self._version, **fields)), 0)

    def want(self, holder, price=A_DOLLAR_A_TOKEN, endpoint="here", floor=50, **fields):
        self.request(holder, reservation=Reservation(100, 100, floor, price=price, endpoint=endpoint), **fields)

    @property
    def answers(self):
        answers = (send.message for send in self.core.owed())
        return {
            answer.holder.name: answer.output if isinstance(answer, Granted) else answer.limit for answer in answers
        }


@pytest.mark.parametrize(
    ("budget", "max_cost", "answer"),
    [(999, 200, 100), (999, 170.9, 70), (999, 150, 50), (999, 149, "max-cost"), (149, 999, "budget"), (160, 170, 60)],
)
def test_the_tighter_of_tokens_and_money_decides(budget, max_cost, answer):
    (pool := Pool(budget, max_cost)).want("a")
    assert pool.answers == {"a": answer}


def test_a_token_that_would_pass_the_cap_by_the_least_amount_is_not_granted():
    (pool := Pool(max_cost=199.99999)).want("a")
    assert pool.answers == {"a": 99}


def test_a_call_with_no_price_takes_none_of_the_money():
    pool = Pool(max_cost=200)
    pool.want("local", price=None)
    pool.want("paid")
    assert pool.answers == {"local": 100, "paid": 100}


def test_money_that_is_reserved_cannot_be_promised_twice():
    pool = Pool(max_cost=390)
    pool.want("a")
    pool.want("b")
    assert pool.answers == {"a": 100}
    pool.request("a", spent=Spend(110, 220))
    assert pool.answers == {"b": 70}


def test_money_that_the_journal_charged_counts():
    (pool := Pool(max_cost=1000, charged={"gone": Spend(1, 900)})).want("a")
    assert pool.answers == {"a": "max-cost"}


@pytest.mark.parametrize(("max_cost", "answer"), [(100, 100), (99, "max-cost")])
def test_where_output_is_free_only_the_prompt_must_fit(max_cost, answer):
    (pool := Pool(max_cost=max_cost)).want("a", Price(1_000_000, 0), floor=1)
    assert pool.answers == {"a": answer}


def test_while_one_backs_off_nobody_calls_that_endpoint():
    pool = Pool()
    pool.request("a", backoff="here")
    pool.want("b")
    pool.want("c", endpoint="elsewhere")
    assert pool.answers == {"c": 100}


def test_after_a_backoff_one_call_goes_first_and_the_rest_follow_its_success():
    pool = Pool()
    pool.request("a", backoff="here")
    pool.want("b")
    pool.want("c")
    pool.want("a")
    assert pool.answers == {"b": 100}
    pool.request("b", backoff="here")
    assert pool.answers == {}
    pool.want("b")
    assert pool.answers == {"c": 100}
    pool.request("c")
    assert pool.answers == {"a": 100, "b": 100}


def test_a_call_that_comes_while_the_first_after_a_backoff_is_under_way_waits_for_it_too():
    pool = Pool()
    pool.request("a", backoff="here")
    pool.want("a")
    pool.want("late")
    assert pool.answers == {"a": 100}


def test_all_who_want_an_endpoint_are_told_of_its_limit():
    pool, limit = Pool(), ProviderLimit("here", until=50)
    pool.request("a", backoff="here", limit=limit)
    pool.want("b")
    pool.want("c", endpoint="elsewhere")
    assert pool.answers == {"b": limit, "c": 100}


@pytest.mark.parametrize(("backoff", "is_told"), [("here", True), ("", False)], ids=["waiting", "paused"])
def test_a_paused_plan_keeps_no_other_from_trying(backoff, is_told):
    pool, limit = Pool(), ProviderLimit("here", until=50)
    pool.core.decide(Addressed("other", BudgetRequest(Address("a"), 1, backoff=backoff, limit=limit)), 0)
    pool.want("b")
    assert pool.answers == {"b": limit if is_told else 100}


def test_a_probe_that_succeeds_does_not_lift_a_limit_that_began_meanwhile():
    pool, limit = Pool(), ProviderLimit("here", until=50)
    pool.request("probe", backoff="here")
    pool.want("probe")
    pool.request("a", backoff="here", limit=limit)
    pool.request("probe")
    pool.want("b")
    assert pool.answers == {"b": limit}


def test_the_plans_of_one_run_share_its_money_and_what_they_spent_before_it_does_not_count():
    pool, run = Pool(), WorkRun("run", max_cost=390)
    for account in "pq":
        terms = OpenAccount(1, account, 10_000, Limits(9, 9, 9, 9), {"earlier": Spend(1, 999)}, work_run=run)
        pool.core.decide(Addressed(account, terms), 0)
    pool.want("a")
    wanted = Reservation(100, 100, 50, price=A_DOLLAR_A_TOKEN)
    pool.core.decide(Addressed("q", BudgetRequest(Address("b"), 1, reservation=wanted)), 0)
    assert pool.answers == {"a": 100}
    pool.request("a", spent=Spend(110, 220), reservation=wanted)
    pool.core.decide(Addressed("p", CloseAccount()), 0)
    assert pool.answers == {"b": 70}
