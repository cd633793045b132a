from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from plait.budget_pool.core import BudgetPool
from plait_protocol.messages import Addressed, Claim, CloseAccount, Granted, OpenAccount, Short, Want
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

    def want(self, holder, prompt=100, output=100, floor=50, version=1, plan="p", **claim):
        self.send(plan, Claim(holder, version, want=Want(prompt, output, floor), **claim))

    @property
    def answers(self):
        answers = (send.message for send in self.core.owed())
        return {answer.holder: answer.output if isinstance(answer, Granted) else "short" for answer in answers}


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
    pool.send("p", Claim("first", 2, spent=Spend(50)))
    assert pool.answers == {"large": 100, "small": 100}


def test_subtasks_whose_estimates_do_not_fit_together_run_one_at_a_time():
    pool = Pool(budget=1000)
    for holder in "ab":
        pool.want(holder, seat="wanted", estimate=700)
    assert pool.answers == {"a": 100}
    pool.send("p", Claim("a", 2, spent=Spend(600)))
    assert pool.answers == {"b": 100}


def test_with_the_global_permits_exhausted_work_goes_serial_in_order():
    pool = Pool(limits=Limits(3, 6, 8, 1), plans=(("p", "one"), ("q", "two")))
    for plan, holder in ("pa", "qb", "pc"):
        pool.want(holder, plan=plan)
    served = []
    for plan, holder in ("pa", "qb", "pc"):
        served.append(list(pool.answers))
        pool.send(plan, Claim(holder, 2))
    assert served == [["a"], ["b"], ["c"]]


def test_a_full_conversation_does_not_hold_up_another():
    pool = Pool(limits=Limits(1, 6, 8, 8), plans=(("p", "one"), ("q", "two")))
    for plan, holder in ("pa", "pb", "qc"):
        pool.want(holder, plan=plan, seat="wanted")
    assert list(pool.answers) == ["a", "c"]
    pool.send("p", CloseAccount())
    assert list(pool.answers) == ["c"]


BUDGET, LIMITS = 2000, Limits(2, 2, 3, 3)
PLANS = {"p": "one", "q": "one", "r": "two"}


class Holder:
    def __init__(self, plan, name):
        self.plan, self.name = plan, name
        self.version = self.spent = self.reserved = 0
        self.seated, self.want, self.estimate = False, None, 0

    def claim(self):
        self.version += 1
        seat = "held" if self.seated else "wanted" if self.want else "none"
        return self.plan, Claim(self.name, self.version, Spend(self.spent), seat, self.estimate, self.want)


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
            holder.want, holder.estimate = Want(prompt, 300, 50), estimate
            self.network.append(holder.claim())

    @rule(who=st.integers(0, 6), share=st.floats(0, 1), leaves=st.booleans())
    def end_a_call(self, who, share, leaves):
        holder = list(self.holders.values())[who]
        if not holder.want:
            holder.spent, holder.reserved = holder.spent + int(holder.reserved * share), 0
            holder.seated &= not leaves
            self.network.append(holder.claim())

    @precondition(lambda self: self.network)
    @rule(which=st.integers(0, 99), twice=st.booleans())
    def deliver(self, which, twice):
        index = which % len(self.network)
        plan, message = self.network[index] if twice else self.network.pop(index)
        if isinstance(message, Claim):
            self.pool.send(plan, message)
            owed = set(self.pool.core.owed())
            self.network += sorted(((send.account, send.message) for send in owed - self.sent), key=repr)
            self.sent = owed
        elif (holder := self.holders[message.holder]).version == message.version and holder.want:
            if isinstance(message, Short):
                holder.want, holder.seated = None, False
                self.network.append(holder.claim())
            else:
                holder.reserved, holder.want, holder.seated = holder.want.prompt + message.output, None, True

    @invariant()
    def the_budget_holds(self):
        for plan in PLANS:
            assert sum(h.spent + h.reserved for h in self.holders.values() if h.plan == plan) <= BUDGET

    @invariant()
    def no_level_of_permits_is_exceeded(self):
        holders = self.holders.values()
        assert sum(h.seated for h in holders) <= LIMITS.system_subtasks
        assert sum(h.reserved > 0 for h in holders) <= LIMITS.system_calls
        for conversation in PLANS.values():
            beside = [h for h in holders if PLANS[h.plan] == conversation]
            assert sum(h.seated for h in beside) <= LIMITS.conversation_subtasks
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
