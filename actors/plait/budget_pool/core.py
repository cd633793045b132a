"""Grants tokens, money and permits together, first come first served.

The pool has no events. All that it knows comes from the holders' claims, and those are folds of the journal.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from plait_protocol.audience import actor_of
from plait_protocol.effects import Effect
from plait_protocol.events import Event
from plait_protocol.messages import Addressed, Claim, CloseAccount, Granted, Input, OpenAccount, Send, Short, Want
from plait_protocol.values import Limit, Spend, Usage

Permit = tuple[Literal["seat", "call"], str]  # of a conversation, or of the system under ""
Delay = Literal["wait for a turn alone", "wait for refunds", "wait for more budget"]


@dataclass
class Holding:
    claim: Claim
    seated: bool
    answer: Granted | Short | None = None
    repeats: int = 0
    probing: bool = False  # its call finds out whether an outage is over

    @property
    def waiting(self) -> bool:
        return self.answer is None and (self.claim.want is not None or self.claim.seat == "wanted")

    @property
    def calling(self) -> bool:
        return isinstance(self.answer, Granted) and self.claim.want is not None

    @property
    def reserved(self) -> Spend:
        if isinstance(self.answer, Granted) and self.claim.want:
            return _price_of(self.claim.want, self.answer.output)
        return Spend()


@dataclass
class Account:
    terms: OpenAccount | None = None
    versions: dict[str, int] = field(default_factory=dict)
    spent: dict[str, Spend] = field(default_factory=dict)
    holdings: dict[str, Holding] = field(default_factory=dict)  # only of holders that hold or want something

    def left(self, terms: OpenAccount) -> Spend:
        """Until a holder has claimed, it counts for what the journal said of it."""
        used = [*(terms.charged | self.spent).values(), *(holding.reserved for holding in self.holdings.values())]
        max_cost = math.inf if terms.max_cost is None else terms.max_cost
        return Spend(terms.budget - sum(spend.tokens for spend in used), max_cost - sum(spend.cost for spend in used))


class BudgetPool:
    finished = False

    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}
        self._queue: dict[tuple[str, str], None] = {}  # an ordered set
        self._down: set[str] = set()  # the endpoints that have not answered since they told someone to wait

    def decide(self, message: Input, now: float) -> list[Event]:
        match message:
            case Addressed(name, Claim() as claim):
                self._claimed(name, claim)
            case Addressed(name, OpenAccount() as terms):
                account = self.accounts.setdefault(name, Account())
                if account.terms is None or terms.version > account.terms.version:
                    account.terms = terms
            case Addressed(name, CloseAccount()):
                for holder in self.accounts.pop(name, Account()).holdings:
                    self._queue.pop((name, holder), None)
            case _:
                return []
        if self._queue:
            self._serve()
        return []

    def apply(self, event: Event) -> None:
        raise AssertionError("the BudgetPool hears no event")

    def owed(self) -> list[Effect]:
        return [
            Send(actor_of(holder), holding.answer, name, holding.repeats)
            for name, account in self.accounts.items()
            for holder, holding in account.holdings.items()
            if holding.answer
        ]

    def _claimed(self, name: str, claim: Claim) -> None:
        account = self.accounts.setdefault(name, Account())
        if claim.version <= account.versions.get(claim.holder, -1):
            if (known := account.holdings.get(claim.holder)) and known.claim.version == claim.version:
                known.repeats += 1  # the holder may have crashed, and lost the answer
            return
        account.versions[claim.holder], account.spent[claim.holder] = claim.version, claim.spent
        if claim.backoff:
            self._down.add(claim.backoff)
        elif (last := account.holdings.get(claim.holder)) and last.probing and last.claim.want:
            self._down.discard(last.claim.want.endpoint)
        holding = account.holdings[claim.holder] = Holding(claim, seated=claim.seat == "held")
        if holding.waiting:
            self._queue.setdefault((name, claim.holder))
            return
        self._queue.pop((name, claim.holder), None)
        if not (holding.seated or claim.backoff):
            del account.holdings[claim.holder]

    def _serve(self) -> None:
        """Serves in order. Nobody overtakes a wait for tokens, or small calls could starve a large one."""
        used, closed = Counter(self._permits_in_use()), self._closed_endpoints()
        awaiting_refunds: set[str] = set()
        for name, holder in list(self._queue):
            account = self.accounts[name]
            holding, terms = account.holdings[holder], account.terms
            want = holding.claim.want
            if terms is None or (want and want.endpoint in closed):
                continue
            permits = _permits(terms, seat=not holding.seated and holding.claim.seat != "none", call=bool(want))
            if any(used[permit] >= limit for permit, limit in permits.items()):
                continue
            if want and name in awaiting_refunds:
                continue
            match _offer(account, terms, holding):
                case "wait for refunds":
                    awaiting_refunds.add(name)
                case Granted() | Short() as answer:
                    holding.answer = answer
                    del self._queue[name, holder]
                    if isinstance(answer, Granted):
                        holding.seated = holding.claim.seat != "none"
                        used.update(permits.keys())
                        if want and want.endpoint in self._down:
                            holding.probing = True
                            closed.add(want.endpoint)

    def _closed_endpoints(self) -> set[str]:
        """In an outage nobody calls while anyone backs off. Then one call goes first, and the rest wait for its end."""
        closed = set()
        for account in self.accounts.values() if self._down else ():
            for holding in account.holdings.values():
                claim = holding.claim
                closed.add(claim.want.endpoint if holding.probing and claim.want else claim.backoff)
        return closed & self._down

    def _permits_in_use(self) -> Iterator[Permit]:
        for account in self.accounts.values():
            for holding in account.holdings.values():
                if account.terms:
                    yield from _permits(account.terms, seat=holding.seated, call=holding.calling)


def _permits(terms: OpenAccount, *, seat: bool, call: bool) -> dict[Permit, int]:
    """The permits that a seat and a call take, each with its limit."""
    limits, conversation = terms.limits, terms.conversation_id
    permits: dict[Permit, int] = {}
    if seat:
        permits |= {("seat", conversation): limits.conversation_subtasks, ("seat", ""): limits.system_subtasks}
    if call:
        permits |= {("call", conversation): limits.conversation_calls, ("call", ""): limits.system_calls}
    return permits


def _offer(account: Account, terms: OpenAccount, holding: Holding) -> Granted | Short | Delay:
    claim, want = holding.claim, holding.claim.want
    if want is None:
        return Granted(claim.holder, claim.version, 0)
    left, others = account.left(terms), [other for other in account.holdings.values() if other is not holding]
    promised = sum(other.claim.estimate for other in others if other.seated)
    if claim.seat == "wanted" and promised and promised + claim.estimate > left.tokens:
        return "wait for a turn alone"
    output, limit = _affordable_output(want, left)
    if output >= want.output:
        return Granted(claim.holder, claim.version, want.output)
    if any(other.calling for other in others):
        return "wait for refunds"
    if output >= want.floor:
        return Granted(claim.holder, claim.version, int(output))
    if want.short_at == terms.budget:
        return "wait for more budget"
    return Short(claim.holder, claim.version, terms.budget, limit)


def _affordable_output(want: Want, left: Spend) -> tuple[float, Limit]:
    """The tokens of output that fit beside the prompt, and the limit that decides it."""
    rest = left - _price_of(want, 0)
    if want.price and want.price.completion:
        by_cost = rest.cost * 1_000_000 / want.price.completion
    else:
        by_cost = math.inf if rest.cost >= 0 else -1
    return (rest.tokens, "budget") if rest.tokens <= by_cost else (by_cost, "max-cost")


def _price_of(want: Want, output: int) -> Spend:
    usage = Usage(want.prompt, output)
    return Spend(usage.total, want.price.cost(usage) if want.price else 0.0)
