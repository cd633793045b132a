"""What the project has spent lately, as the page charts it: by day and model."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta

from msgspec import Struct

from plait.core.wording import spending
from plait.system.api import System
from plait_protocol.records import CostRecord


class Spent(Struct):
    tokens: int
    dollars: float
    finished: int  # subtasks
    text: str
    is_priced: bool  # at least in part


class Day(Struct):
    day: str
    total: Spent
    by_model: dict[str, Spent]


class Costs(Struct):
    """`by_model` has the costliest first, and `days` has every day, oldest first."""

    total: Spent
    by_model: list[tuple[str, Spent]]
    days: list[Day]


def of_last(system: System, days: int) -> Costs:
    first = date.today() - timedelta(days - 1)
    rows = system.cost(datetime.combine(first, time()).timestamp())
    daily = {str(first + timedelta(step)): list[CostRecord]() for step in range(days)}
    for row in rows:
        daily.setdefault(row.day, []).append(row)
    models = sorted(_by_model(rows).items(), key=lambda each: (-each[1].dollars, -each[1].tokens))
    return Costs(_spent(rows), models, [Day(day, _spent(own), _by_model(own)) for day, own in daily.items()])


def _by_model(rows: Sequence[CostRecord]) -> dict[str, Spent]:
    groups = defaultdict[str, list[CostRecord]](list)
    for row in rows:
        groups[row.model].append(row)
    return {model: _spent(own) for model, own in groups.items()}


def _spent(rows: Sequence[CostRecord]) -> Spent:
    tokens, dollars = sum(row.usage.total for row in rows), sum(row.cost or 0.0 for row in rows)
    text = spending.total((row.usage.total, row.cost) for row in rows)
    return Spent(tokens, dollars, sum(row.finished for row in rows), text, any(row.cost is not None for row in rows))
