"""What one plan has spent, by model and day."""

from collections.abc import Callable, Iterable

from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.records import CostRecord
from plait_protocol.settings import Price


def costs(project: str, fold: PlanFold, events: Iterable[e.Event], day_of: Callable[[float], str]) -> list[CostRecord]:
    """`events` are those of the plan that are asked about. A call with no cost is priced as the plan now prices it."""
    plan, rows = fold.report.plan, dict[tuple[str, str], CostRecord]()
    prices: dict[str, Price] = {
        m.name: m.price for m in fold.taken_up.models.values() if m.price
    } | fold.settings.prices
    latest: dict[str, CostRecord] = {}  # the row of each subtask agent's last call
    for event in events:
        if isinstance(event, e.ModelCallEnded | e.AgentUsageReported) and (event.usage.total or event.cost):
            model, day = event.model if isinstance(event, e.ModelCallEnded) else event.outside_agent, day_of(event.at)
            blank = CostRecord(
                project=project, plan_id=plan.id, request=plan.request[:200], ticket=plan.ticket, model=model, day=day
            )
            row = rows.setdefault((model, day), blank)
            cost = prices[model].cost(event.usage) if event.cost is None and model in prices else event.cost
            row.usage += event.usage
            if isinstance(event, e.ModelCallEnded):  # one call of unknown cost makes the row's cost unknown
                row.estimated += 0 if event.measured else event.usage.total
                row.cost = None if cost is None or row.cost is None else row.cost + cost
            elif cost:  # an outside agent may name the cost of its earlier reports in a later one
                row.cost = (row.cost or 0.0) + cost
            else:
                row.cost = row.cost or None
            if event.role == "subtask":
                latest[event.agent] = row
    for attempt in (attempt for subtask in fold.report.subtasks for attempt in subtask.attempts):
        if attempt.chosen and attempt.agent in latest:
            latest[attempt.agent].finished += 1
    return list(rows.values())
