"""Grants tokens, money and permits together, first come first served.

Agents run at once, and must not overshoot a plan's budget between them. So an agent (a *holder*) reserves the most that
a model call can cost before it calls, and the pool grants only what fits beside the plan's spend and its other
reservations. The permits come in the same grant, so no holder sits on a call permit while it waits for tokens.

The pool stores nothing. Each `BudgetRequest` carries the holder's whole state, folded from the journal, and replaces
that holder's earlier requests. So a late or repeated request is harmless, and a restarted pool is rebuilt from the
requests. Anything new that the pool must remember has to travel in a request too. The one exception is what the ended
plans of a `plait work` have cost, which lasts only as long as that run's process.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from plait.core.addresses import Address
from plait.core.effects import Effect
from plait.core.messages import (
    Addressed,
    BudgetRequest,
    CloseAccount,
    Granted,
    Input,
    Limited,
    OpenAccount,
    OverBudget,
    PoolAnswer,
    ProviderLimit,
    Reservation,
    Send,
)
from plait_protocol.events import Event
from plait_protocol.values import Limit, Spend, Usage

Permit = tuple[Literal["slot", "call"], str]  # the second item is a conversation id, or "" for the whole system
Delay = Literal["wait for a turn alone", "wait for refunds", "wait for more budget"]


@dataclass
class Allocation:
    """A holder's latest request, and the pool's answer to it."""

    request: BudgetRequest
    has_slot: bool
    answer: PoolAnswer | None = None
    repeats: int = 0
    probing: bool = False  # this holder's call tests whether an outage is over

    @property
    def waiting(self) -> bool:
        return self.answer is None and (self.request.reservation is not None or self.request.slot == "wanted")

    @property
    def calling(self) -> bool:
        return isinstance(self.answer, Granted) and self.request.reservation is not None

    @property
    def reserved(self) -> Spend:
        if isinstance(self.answer, Granted) and self.request.reservation:
            return _price_of(self.request.reservation, self.answer.output)
        return Spend()


@dataclass
class Account:
    terms: OpenAccount | None = None
    versions: dict[Address, int] = field(default_factory=dict)
    spent: dict[str, Spend] = field(default_factory=dict)
    allocations: dict[Address, Allocation] = field(default_factory=dict)  # only of holders that hold or want something

    def used(self, terms: OpenAccount) -> Spend:
        """What is spent or reserved. `terms.charged` covers holders that have sent no request."""
        reserved = (allocation.reserved for allocation in self.allocations.values())
        return sum([*(terms.charged | self.spent).values(), *reserved], Spend())

    def left(self, terms: OpenAccount, of_run: float) -> Spend:
        """`of_run` is the money that the plan's run of `plait work` has left."""
        total, max_cost = self.used(terms), math.inf if terms.max_cost is None else terms.max_cost
        return Spend(terms.budget - total.counted(terms.default_budget), min(max_cost - total.cost, of_run))

    @property
    def run_id(self) -> str | None:
        """Set if the plan shares a cost limit with others."""
        run = self.terms and self.terms.work_run
        return run.id if run and run.max_cost is not None else None

    @property
    def cost_in_run(self) -> float:
        """What the plan has spent or reserved since this run took it up."""
        assert self.terms
        return self.used(self.terms).cost - sum(each.cost for each in self.terms.charged.values())


class BudgetPool:
    finished = False

    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self._queue: dict[tuple[str, Address], None] = {}  # an ordered set
        self._closed_cost: defaultdict[str | None, float] = defaultdict(float)  # of plans that have left, by run
        self._down: set[str] = set()  # endpoints that told a holder to wait, and have not answered a call since

    def decide(self, message: Input, now: float) -> list[Event]:
        match message:
            case Addressed(name, BudgetRequest() as request):
                self._received(name, request)
            case Addressed(name, OpenAccount() as terms):
                account = self.accounts.setdefault(name, Account())
                if account.terms is None or terms.version > account.terms.version:
                    account.terms = terms
            case Addressed(name, CloseAccount()):
                if (account := self.accounts.pop(name, Account())).run_id:
                    self._closed_cost[account.run_id] += account.cost_in_run
                for holder in account.allocations:
                    self._queue.pop((name, holder), None)
            case _:
                return []
        if self._queue:
            self._serve(now)
        return []

    def apply(self, event: Event) -> None:
        raise AssertionError("the BudgetPool hears no event")

    def owed(self) -> list[Effect]:
        return [
            Send(holder.actor, allocation.answer, name, allocation.repeats)
            for name, account in self.accounts.items()
            for holder, allocation in account.allocations.items()
            if allocation.answer
        ]

    def _received(self, name: str, request: BudgetRequest) -> None:
        account = self.accounts.setdefault(name, Account())
        if request.version <= account.versions.get(request.holder, -1):
            if (known := account.allocations.get(request.holder)) and known.request.version == request.version:
                known.repeats += 1  # the holder may have crashed, and lost the answer
            return
        account.versions[request.holder], account.spent[request.holder.name] = request.version, request.spent
        if endpoint := request.limit.endpoint if request.limit else request.backoff:
            self._down.add(endpoint)
        elif (last := account.allocations.get(request.holder)) and last.probing and last.request.reservation:
            self._down.discard(last.request.reservation.endpoint)
        allocation = account.allocations[request.holder] = Allocation(request, has_slot=request.slot == "held")
        if allocation.waiting:
            self._queue.setdefault((name, request.holder))
            return
        self._queue.pop((name, request.holder), None)
        if not (allocation.has_slot or request.backoff or request.limit):
            del account.allocations[request.holder]

    def _serve(self, now: float) -> None:
        """Answers the waiting requests in order.

        Once a call waits for refunds, the plan's later calls wait behind it. Otherwise small calls could starve a large
        one.
        """
        used, closed = Counter(self._permits_in_use()), self._closed_endpoints()
        any_limit = any(a.request.limit for account in self.accounts.values() for a in account.allocations.values())
        awaiting_refunds: set[str] = set()
        for name, holder in list(self._queue):
            account = self.accounts[name]
            allocation, terms = account.allocations[holder], account.terms
            reservation = allocation.request.reservation
            if reservation and any_limit and (limit := self._limit(account, reservation, now)):
                allocation.answer = Limited(holder, allocation.request.version, limit)
                del self._queue[name, holder]
                continue
            if terms is None or (reservation and reservation.endpoint in closed):
                continue
            permits = _permits(
                terms, slot=not allocation.has_slot and allocation.request.slot != "none", call=bool(reservation)
            )
            if any(used[permit] >= limit for permit, limit in permits.items()):
                continue
            if reservation and name in awaiting_refunds:
                continue
            match self._offer(account, terms, allocation):
                case "wait for refunds":
                    awaiting_refunds.add(name)
                case Granted() | OverBudget() as answer:
                    allocation.answer = answer
                    del self._queue[name, holder]
                    if isinstance(answer, Granted):
                        allocation.has_slot = allocation.request.slot != "none"
                        used.update(permits.keys())
                        if reservation and reservation.endpoint in self._down:
                            allocation.probing = True
                            closed.add(reservation.endpoint)

    def _offer(self, account: Account, terms: OpenAccount, allocation: Allocation) -> Granted | OverBudget | Delay:
        """What the budget allows a request: a grant, perhaps with less output, a reason to wait, or a refusal."""
        request, reservation = allocation.request, allocation.request.reservation
        if reservation is None:
            return Granted(request.holder, request.version, 0)
        left = account.left(terms, self._left_of_run(account))
        others = [other for other in account.allocations.values() if other is not allocation]
        promised = sum(other.request.estimate for other in others if other.has_slot)
        if request.slot == "wanted" and promised and promised + request.estimate > left.tokens:
            return "wait for a turn alone"
        output, limit = _affordable_output(reservation, left)
        if output >= reservation.output:
            return Granted(request.holder, request.version, reservation.output)
        if any(other.calling for each in self._sharing_with(account) for other in each.allocations.values()):
            return "wait for refunds"
        if output >= reservation.floor:
            return Granted(request.holder, request.version, int(output))
        if reservation.short_at == terms.version:
            return "wait for more budget"
        return OverBudget(request.holder, request.version, terms.budget, limit, terms.version)

    def _sharing_with(self, account: Account) -> list[Account]:
        """The accounts whose money counts against the same limit as this account's does, including itself."""
        if account.run_id is None:
            return [account]
        return [each for each in self.accounts.values() if each.run_id == account.run_id]

    def _left_of_run(self, account: Account) -> float:
        """The money that the account's run of `plait work` has left, which is infinite if there is no such limit."""
        run = account.terms and account.terms.work_run
        if not run or run.max_cost is None:
            return math.inf
        return run.max_cost - self._closed_cost[run.id] - sum(each.cost_in_run for each in self._sharing_with(account))

    def _limit(self, own: Account, reservation: Reservation, now: float) -> ProviderLimit | None:
        """The provider limit that lasts longest at the reservation's endpoint, if there is one.

        A limit applies across plans only while its holder is backing off. If the holder waits for a resume instead, the
        limit applies to its own plan alone.
        """
        known = (
            limit
            for account in self.accounts.values()
            for allocation in account.allocations.values()
            if (limit := allocation.request.limit) and (account is own or allocation.request.backoff)
            if limit.endpoint == reservation.endpoint and limit.until > now
        )
        return max(known, key=lambda limit: limit.until, default=None)

    def _closed_endpoints(self) -> set[str]:
        """The endpoints that are down and that no holder may call now.

        An endpoint is closed while any holder backs off from it. Then one call probes the endpoint, which stays closed
        to the others until that call ends.
        """
        if not self._down:
            return set()
        closed = set()
        for account in self.accounts.values():
            for allocation in account.allocations.values():
                request = allocation.request
                closed.add(
                    request.reservation.endpoint if allocation.probing and request.reservation else request.backoff
                )
        return closed & self._down

    def _permits_in_use(self) -> Iterator[Permit]:
        for account in self.accounts.values():
            for allocation in account.allocations.values():
                if account.terms:
                    yield from _permits(account.terms, slot=allocation.has_slot, call=allocation.calling)


def _permits(terms: OpenAccount, *, slot: bool, call: bool) -> dict[Permit, int]:
    """The permits that a slot and a call take, each with its limit."""
    limits, conversation = terms.limits, terms.conversation_id
    permits: dict[Permit, int] = {}
    if slot:
        permits |= {("slot", conversation): limits.conversation_subtasks, ("slot", ""): limits.system_subtasks}
    if call:
        permits |= {("call", conversation): limits.conversation_calls, ("call", ""): limits.system_calls}
    return permits


def _affordable_output(reservation: Reservation, left: Spend) -> tuple[float, Limit]:
    """How many output tokens fit beside the prompt, and which limit decides that number."""
    rest = left - _price_of(reservation, 0)
    if reservation.price and reservation.price.completion:
        by_cost = rest.cost * 1_000_000 / reservation.price.completion
    else:
        by_cost = math.inf if rest.cost >= 0 else -1
    return (rest.tokens, "budget") if rest.tokens <= by_cost else (by_cost, "max-cost")


def _price_of(reservation: Reservation, output: int) -> Spend:
    usage = Usage(reservation.prompt, output)
    return Spend(usage.total, reservation.price.cost(usage) if reservation.price else 0.0)
