"""Puts tokens and dollars into words."""

from collections.abc import Iterable

from plait.core.agent.failures import no_price
from plait_protocol.records import Tokens


def dollars(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 1 and round(amount, 2) != amount else 2}f}"


def amount(tokens: int, cost: float | None) -> str:
    return f"{short(tokens)} tokens with no price" if cost is None else dollars(cost)


def total(spent: Iterable[tuple[int, float | None]]) -> str:
    """The dollars of these pairs of tokens and cost, and the tokens that have no price."""
    priced, unpriced = 0.0, 0
    for tokens, cost in spent:
        priced, unpriced = (priced, unpriced + tokens) if cost is None else (priced + cost, unpriced)
    parts = dollars(priced) if priced or not unpriced else "", amount(unpriced, None) if unpriced else ""
    return " + ".join(filter(None, parts))


def short(tokens: int) -> str:
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if tokens >= size:
            return f"{tokens / size:.1f}".removesuffix(".0") + unit
    return str(tokens)


def in_full(tokens: Tokens) -> str:
    reported = sum(usage.total for usage in tokens.reported.values())
    counted = f", which count as {tokens.counted:,}" if is_discounted(tokens) else ""
    parts = [
        f"{tokens.spent:,}{counted} of {tokens.budget:,}",
        f"{reported:,} as reported by {', '.join(tokens.reported)}" if tokens.reported else "",
        f"{tokens.cached:,} cached" if tokens.cached else "",
        f"{tokens.reserved:,} more reserved" if tokens.reserved else "",
        _cost(tokens),
    ]
    return ", ".join(filter(None, parts))


def in_short(tokens: Tokens) -> str:
    reporters = f"with what {', '.join(tokens.reported)} reported" if tokens.reported else ""
    return ", ".join(filter(None, [used(tokens, " of "), _cost(tokens), reporters]))


def used(tokens: Tokens, of: str) -> str:
    if is_discounted(tokens):
        return f"{short(tokens.spent)} tokens, {tokens.counted / tokens.budget:.0%} of the budget"
    return f"{short(tokens.spent)}{of}{short(tokens.budget)} tokens"


def is_discounted(tokens: Tokens) -> bool:
    """Whether the plan has cache reads, and they count against the budget at a discount."""
    return tokens.default_budget and bool(tokens.cached)


def shortage(tokens: Tokens) -> str:
    """Why a plan waits, though it may have spent less than its limit."""
    if tokens.short_of == "prices":
        return no_price(tokens.unpriced)
    if tokens.short_of == "max-cost":
        return f"The next model call could take the plan past its cost limit of {dollars(tokens.max_cost or 0)}."
    words = f"The next model call could take the plan past its budget of {tokens.budget:,} tokens."
    if is_discounted(tokens):
        words += (
            f" That default counts cache reads at a tenth. A budget that you set counts all {tokens.spent:,} so far."
        )
    return words


def larger_budget(tokens: Tokens) -> int:
    return max(2 * max(tokens.budget, tokens.spent), tokens.spent + tokens.reserved + 100_000)


def larger_max_cost(tokens: Tokens) -> float:
    return round(max(2 * (tokens.max_cost or 0), (tokens.cost or 0) + 1), 2)


def _cost(tokens: Tokens) -> str:
    cap = "" if tokens.max_cost is None else f" of {dollars(tokens.max_cost)}"
    if tokens.cost is not None:
        return f"costing {dollars(tokens.cost)}{cap}"
    return cap and (f"no cost reported{cap}" if tokens.reported else f"costing $0.00{cap}")
