"""The part of a plan's fold that counts tokens and dollars."""

from msgspec.structs import replace

from plait_protocol import events as e
from plait_protocol.records import Tokens
from plait_protocol.settings import Price
from plait_protocol.values import Spend, Usage


class Spending:
    """A call costs what its event records. A call with no recorded cost is priced by the latest known prices."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._by_agent: dict[str, Spend] = {}
        self._open_calls: dict[str, Spend] = {}
        self._prices: dict[str, Price] = {}
        self._unpriced: dict[str, Usage] = {}  # by model
        self._recorded_cost = 0.0
        self._was_taken_up = False
        self._has_cost = False  # a model was called, or an outside agent has named a cost

    @property
    def charged(self) -> dict[str, Spend]:
        """Each agent's spend, with open calls counted in full. The key "" holds the cost of calls priced later."""
        open_calls = {agent: self._by_agent.get(agent, Spend()) + call for agent, call in self._open_calls.items()}
        return self._by_agent | open_calls | {"": Spend(0, self._late_cost())}

    def apply(self, event: e.Event) -> None:
        tokens = self._tokens
        match event:
            case e.ModelCallStarted():
                self._open_calls[event.agent] = call = Spend(event.prompt_bound + event.max_output, event.cost or 0.0)
                tokens.reserved += call.tokens
            case e.ModelCallEnded():
                self._call_ended(event)
            case e.AgentUsageReported():
                _add(tokens.reported, event.outside_agent, event.usage)
                self._charge(event)
            case e.AgentSuspended("budget"):
                if tokens.short_of != "prices":  # missing prices stay the cause until a resume, whatever else runs out
                    tokens.short_of, tokens.unpriced = event.limit, event.unpriced
            case e.BudgetChanged(budget, max_cost):
                tokens.max_cost = tokens.max_cost if max_cost is None else max_cost
                tokens.budget, tokens.default_budget = budget, event.default_budget
            case e.PlanTakenUp(settings):
                tokens.max_cost, tokens.short_of, tokens.unpriced = settings.max_cost, None, ""
                tokens.budget = settings.budget
                tokens.default_budget = event.default_budget and (tokens.default_budget or not self._was_taken_up)
                self._was_taken_up = True
                known = {model.name: model.price for model in event.models.values() if model.price}
                self._prices |= known | settings.prices
            case _:
                return
        tokens.counted = Spend(tokens.spent, cached=tokens.cached).counted(tokens.default_budget)
        priced = self._has_cost and all(m in self._prices for m, usage in self._unpriced.items() if usage.total)
        tokens.cost = self._recorded_cost + self._late_cost() if priced else None

    def _call_ended(self, ended: e.ModelCallEnded) -> None:
        self._tokens.reserved -= self._open_calls.pop(ended.agent, Spend()).tokens
        _add(self._tokens.by_model, ended.model, ended.usage)
        if ended.cost is None:
            _add(self._unpriced, ended.model, ended.usage)
        self._charge(ended)

    def _charge(self, spent: e.ModelCallEnded | e.AgentUsageReported) -> None:
        tokens, agent, usage = self._tokens, spent.agent, spent.usage
        tokens.spent += usage.total
        tokens.cached += usage.cached
        _add(tokens.by_role, spent.role, usage)
        if spent.subtask_id is not None:
            _add(tokens.by_subtask, spent.subtask_id, usage)
        self._has_cost |= isinstance(spent, e.ModelCallEnded) or spent.cost is not None
        self._recorded_cost += spent.cost or 0.0
        self._by_agent[agent] = self._by_agent.get(agent, Spend()) + Spend.of(usage, spent.cost)

    def _late_cost(self) -> float:
        """The cost of the calls that had no price when they ended, at the prices known now.

        Only their sums are kept, not each prompt's length, so the higher rates for long prompts do not apply.
        """
        priced = ((self._prices.get(model), usage) for model, usage in self._unpriced.items())
        return sum(replace(price, above=()).cost(usage) for price, usage in priced if price)


def _add(totals: dict[str, Usage], key: str, usage: Usage) -> None:
    totals[key] = totals.get(key, Usage()) + usage
