import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from plait.core.addresses import COORDINATOR, PLANNER, Address
from plait.core.budget_pool.core import BudgetPool
from plait.core.messages import (
    Addressed,
    BudgetRequest,
    CloseAccount,
    Granted,
    OpenAccount,
    OverBudget,
    Reservation,
    Send,
)
from plait_protocol.events import BudgetChanged
from plait_protocol.settings import Limits
from plait_protocol.values import Spend

AMPLE = Limits(9, 9, 9, 9)


class Pool:
    def __init__(self, budget=1000, limits=AMPLE, plans=(("p", "talk"),), charged=None):
        self.core = BudgetPool()
        for plan, conversation in plans:
            self.send(plan, OpenAccount(0, conversation, budget, limits, charged or {}))

    def send(self, plan, message):
        self.core.decide(Addressed(plan, message), 0)

    def want(self, holder, prompt=100, output=100, floor=50, version=1, plan="p", **request):
        self.send(
            plan, BudgetRequest(Address(holder), version, reservation=Reservation(prompt, output, floor), **request)
        )

    @property
    def answers(self):
        answers = (send.message for send in self.core.owed())
        return {answer.holder.name: answer.output if isinstance(answer, Granted) else "short" for answer in answers}


def test_a_budget_of_zero_is_none_left():
    (pool := Pool(budget=0)).want("a")
    assert pool.answers == {"a": "short"}


def test_the_output_limit_shrinks_down_to_its_floor():
    (pool := Pool(budget=170)).want("a")
    assert pool.answers == {"a": 70}
    pool.want("a", version=2, spent=Spend(30))
    assert pool.answers == {"a": "short"}


def test_what_the_journal_charged_counts_until_its_holder_claims():
    (pool := Pool(budget=1000, charged={"gone": Spend(900)})).want("a")
    assert pool.answers == {"a": "short"}


def test_a_small_call_does_not_overtake_a_large_one_that_waits_for_refunds():
    pool = Pool(budget=1000)
    pool.want("first", prompt=400)
    pool.want("large", prompt=700)
    pool.want("small", prompt=10)
    assert pool.answers == {"first": 100}
    pool.send("p", BudgetRequest(Address("first"), 2, spent=Spend(50)))
    assert pool.answers == {"large": 100, "small": 100}


def test_subtasks_whose_estimates_do_not_fit_together_run_one_at_a_time():
    pool = Pool(budget=1000)
    for holder in "ab":
        pool.want(holder, slot="wanted", estimate=700)
    assert pool.answers == {"a": 100}
    pool.send("p", BudgetRequest(Address("a"), 2, spent=Spend(600)))
    assert pool.answers == {"b": 100}


def test_with_the_global_permits_exhausted_work_goes_serial_in_order():
    pool = Pool(limits=Limits(3, 6, 8, 1), plans=(("p", "one"), ("q", "two")))
    for plan, holder in ("pa", "qb", "pc"):
        pool.want(holder, plan=plan)
    served = []
    for plan, holder in ("pa", "qb", "pc"):
        served.append(list(pool.answers))
        pool.send(plan, BudgetRequest(Address(holder), 2))
    assert served == [["a"], ["b"], ["c"]]


def test_a_full_conversation_does_not_hold_up_another():
    pool = Pool(limits=Limits(1, 6, 8, 8), plans=(("p", "one"), ("q", "two")))
    for plan, holder in ("pa", "pb", "qc"):
        pool.want(holder, plan=plan, slot="wanted")
    assert list(pool.answers) == ["a", "c"]
    pool.send("p", CloseAccount())
    assert list(pool.answers) == ["c"]


def test_a_call_that_fits_exactly_is_granted_in_full_or_at_its_floor():
    for budget, answer in ((200, 100), (199, 99), (150, 50), (149, "short")):
        (pool := Pool(budget)).want("a")
        assert pool.answers == {"a": answer}


def test_the_last_tokens_go_at_once_to_a_call_that_they_cover_in_full():
    pool = Pool(budget=400)
    for holder in "abc":
        pool.want(holder)
    assert pool.answers == {"a": 100, "b": 100}


def test_an_answer_goes_to_the_holders_actor_and_names_the_request_that_it_answers():
    pool = Pool(budget=170)
    pool.want("planner", version=7)
    assert pool.core.owed() == [Send(COORDINATOR, Granted(PLANNER, 7, 70), "p")]
    pool.want("planner", version=8, spent=Spend(170))
    assert pool.core.owed() == [Send(COORDINATOR, OverBudget(PLANNER, 8, 170), "p")]


def test_a_repeated_request_is_answered_again_and_an_older_one_is_ignored():
    pool, repeats = Pool(), []
    for version in (0, 0, 0, 5, 4):
        pool.want("a", version=version)
        repeats += [(send.message.version, send.repeat) for send in pool.core.owed()]
    assert repeats == [(0, 0), (0, 1), (0, 2), (5, 0), (5, 0)]


def test_a_late_request_does_not_bring_back_a_holder_that_has_left():
    (pool := Pool()).send("p", BudgetRequest(Address("a"), 2))
    pool.want("a", version=1)
    assert pool.answers == {}


def test_a_holders_own_count_replaces_what_the_journal_charged_it():
    (pool := Pool(budget=1000, charged={"a": Spend(800)})).want("a", spent=Spend(830))
    assert pool.answers == {"a": 70}


def test_a_request_that_comes_before_its_account_waits_for_it_and_holds_up_nobody():
    pool = Pool()
    pool.want("early", plan="q")
    pool.want("other")
    assert pool.answers == {"other": 100}
    pool.send("q", OpenAccount(0, "talk", 1000, AMPLE, {}))
    assert pool.answers == {"other": 100, "early": 100}


def test_a_holder_known_to_be_short_hears_no_more_until_newer_terms_raise_the_budget():
    (pool := Pool(budget=100)).send(
        "p", BudgetRequest(Address("a"), 1, reservation=Reservation(100, 100, 50, short_at=0))
    )
    pool.send("p", OpenAccount(0, "talk", 5000, AMPLE, {}))
    assert pool.answers == {}
    pool.send("p", OpenAccount(1, "talk", 5000, AMPLE, {}))
    assert pool.answers == {"a": 100}


def test_a_holder_that_waits_for_more_budget_does_not_hold_up_a_smaller_call():
    (pool := Pool(budget=300)).send(
        "p", BudgetRequest(Address("large"), 1, reservation=Reservation(900, 100, 50, short_at=0))
    )
    pool.want("small")
    assert pool.answers == {"small": 100}


def test_a_wait_for_refunds_holds_up_neither_another_plan_nor_a_slot_that_needs_no_tokens():
    pool = Pool(budget=1000, plans=(("p", "talk"), ("q", "talk")))
    pool.want("first", prompt=400)
    pool.want("large", prompt=700)
    pool.want("small", prompt=10)
    pool.want("elsewhere", plan="q")
    pool.send("p", BudgetRequest(Address("command"), 3, slot="wanted"))
    assert pool.answers == {"first": 100, "command": 0, "elsewhere": 100}
    assert Granted(Address("command"), 3, 0) in [send.message for send in pool.core.owed()]


def test_a_holder_that_gives_up_its_wait_leaves_the_queue():
    pool = Pool(limits=Limits(9, 9, 9, 1))
    for holder in "abc":
        pool.want(holder)
    pool.send("p", BudgetRequest(Address("b"), 2))
    pool.send("p", BudgetRequest(Address("a"), 2))
    assert pool.answers == {"c": 100}


def test_a_slot_is_kept_between_calls_and_a_call_permit_is_not():
    pool = Pool(limits=Limits(1, 1, 9, 9))
    pool.want("a", slot="wanted")
    pool.want("b", slot="wanted")
    pool.want("planner")
    pool.send("p", BudgetRequest(Address("a"), 2, slot="held"))
    assert pool.answers == {"planner": 100}
    pool.send("p", BudgetRequest(Address("planner"), 2))
    pool.want("a", version=3, slot="held")
    assert pool.answers == {"a": 100}


def test_a_call_with_no_slot_and_a_seat_with_no_call_do_not_compete():
    for order in (("planner", "command"), ("command", "planner")):
        pool = Pool(limits=Limits(1, 1, 1, 1))
        for holder in order:
            pool.want(holder) if holder == "planner" else pool.send(
                "p", BudgetRequest(Address(holder), 1, slot="wanted")
            )
        assert pool.answers == {"planner": 100, "command": 0}


@pytest.mark.parametrize(
    ("limits", "served"),
    [
        (Limits(1, 9, 9, 9), "ac"),
        (Limits(9, 1, 9, 9), "ac"),
        (Limits(9, 9, 2, 9), "ab"),
        (Limits(9, 9, 9, 2), "ab"),
    ],
    ids=["subtasks of a conversation", "calls of a conversation", "subtasks of the system", "calls of the system"],
)
def test_each_limit_holds_when_all_are_served_at_once(limits, served):
    pool = Pool(limits=limits, plans=(("q", "two"),))
    for holder in "ab":
        pool.want(holder, slot="wanted")
    pool.send("p", OpenAccount(0, "one", 1000, limits, {}))
    pool.want("c", plan="q", slot="wanted")
    assert "".join(sorted(pool.answers)) == served


def test_subtasks_whose_estimates_just_fit_run_together():
    pool = Pool(budget=1000)
    pool.send("p", BudgetRequest(Address("a"), 1, slot="held", estimate=600))
    pool.want("too large", slot="wanted", estimate=401)
    pool.want("fits", slot="wanted", estimate=400)
    assert pool.answers == {"fits": 100}


def test_an_estimate_delays_neither_a_subtask_alone_nor_one_that_runs_already():
    pool = Pool(budget=1000)
    pool.want("alone", slot="wanted", estimate=5000)
    pool.want("running", slot="held", estimate=5000)
    assert pool.answers == {"alone": 100, "running": 100}


def test_even_a_call_of_one_token_holds_a_permit():
    pool = Pool(limits=Limits(9, 9, 9, 1))
    for holder in "ab":
        pool.want(holder, prompt=0, output=1, floor=1)
    assert pool.answers == {"a": 1}


def test_an_event_that_is_routed_to_the_pool_is_a_bug_that_names_it():
    with pytest.raises(AssertionError, match="BudgetPool"):
        Pool().core.apply(BudgetChanged(5000))


def test_closing_an_account_twice_is_harmless():
    (pool := Pool()).want("a")
    for _ in range(2):
        pool.send("p", CloseAccount())
    assert pool.answers == {}


BUDGET, LIMITS = 2000, Limits(2, 2, 3, 3)
PLANS = {"p": "one", "q": "one", "r": "two"}


class Holder:
    def __init__(self, plan, name):
        self.plan, self.name = plan, name
        self.version = self.spent = self.reserved = 0
        self.has_slot, self.want, self.estimate = False, None, 0

    def request(self):
        self.version += 1
        slot = "held" if self.has_slot else "wanted" if self.want else "none"
        return self.plan, BudgetRequest(
            Address(self.name), self.version, Spend(self.spent), slot, self.estimate, self.want
        )


class Interleavings(RuleBasedStateMachine):
    """Holders ask, spend and leave, while their messages arrive in any order, and some twice."""

    def __init__(self):
        super().__init__()
        self.pool = Pool(BUDGET, LIMITS, PLANS.items())
        self.holders = {name: Holder(name[0], name) for name in ("p1", "p2", "p3", "q1", "q2", "r1", "r2")}
        self.network, self.sent = [], set()

    @rule(who=st.integers(0, 6), prompt=st.integers(1, 900), estimate=st.integers(0, 1500))
    def ask(self, who, prompt, estimate):
        holder = list(self.holders.values())[who]
        if not (holder.want or holder.reserved):
            holder.want, holder.estimate = Reservation(prompt, 300, 50), estimate
            self.network.append(holder.request())

    @rule(who=st.integers(0, 6), share=st.floats(0, 1), leaves=st.booleans())
    def end_a_call(self, who, share, leaves):
        holder = list(self.holders.values())[who]
        if not holder.want:
            holder.spent, holder.reserved = holder.spent + int(holder.reserved * share), 0
            holder.has_slot &= not leaves
            self.network.append(holder.request())

    @precondition(lambda self: self.network)
    @rule(which=st.integers(0, 99), twice=st.booleans())
    def deliver(self, which, twice):
        index = which % len(self.network)
        plan, message = self.network[index] if twice else self.network.pop(index)
        if isinstance(message, BudgetRequest):
            self.pool.send(plan, message)
            owed = set(self.pool.core.owed())
            self.network += sorted(((send.account, send.message) for send in owed - self.sent), key=repr)
            self.sent = owed
        elif (holder := self.holders[message.holder.name]).version == message.version and holder.want:
            if isinstance(message, OverBudget):
                holder.want, holder.has_slot = None, False
                self.network.append(holder.request())
            else:
                holder.reserved, holder.want, holder.has_slot = holder.want.prompt + message.output, None, True

    @invariant()
    def the_budget_holds(self):
        for plan in PLANS:
            assert sum(h.spent + h.reserved for h in self.holders.values() if h.plan == plan) <= BUDGET

    @invariant()
    def no_level_of_permits_is_exceeded(self):
        holders = self.holders.values()
        assert sum(h.has_slot for h in holders) <= LIMITS.system_subtasks
        assert sum(h.reserved > 0 for h in holders) <= LIMITS.system_calls
        for conversation in PLANS.values():
            beside = [h for h in holders if PLANS[h.plan] == conversation]
            assert sum(h.has_slot for h in beside) <= LIMITS.conversation_subtasks
            assert sum(h.reserved > 0 for h in beside) <= LIMITS.conversation_calls

    def teardown(self):
        """Nobody starves: if all who are served finish, everyone gets an answer."""
        for _ in range(len(self.holders) + 2):
            for who in range(len(self.holders)):
                self.end_a_call(who, 0.5, leaves=True)
            while self.network:
                self.deliver(0, twice=False)
                self.the_budget_holds()
        assert not any(holder.want for holder in self.holders.values())


TestInterleavings = Interleavings.TestCase
TestInterleavings.settings = settings(max_examples=60, stateful_step_count=80)
