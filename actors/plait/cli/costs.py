"""`plait cost`."""

import re
import time
from collections.abc import Callable, Sequence
from datetime import datetime

import click

from plait.cli.layout import columns, one_line, paragraphs
from plait.cli.options import Invocation, command
from plait.cli.output import emit, say
from plait.core.wording import spending
from plait_protocol.errors import UsageError
from plait_protocol.records import CostRecord

_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


@command
@click.option("--since", metavar="WHEN", help="A time ago, such as 12h, 7d or 2w, or a date such as 2027-01-31.")
@click.option("--all", "everywhere", is_flag=True, help="Count all your projects, and not only this one.")
def cost(invoked: Invocation, since: str | None, everywhere: bool) -> None:
    """Show what was spent, by plan, model and day."""
    from plait.adapters.project import default_home
    from plait.system.cost_report import of_all_projects

    start = _time_of(since) if since else 0.0
    rows = list(of_all_projects(default_home(), start)) if everywhere else invoked.system().cost(start)
    if invoked.json:
        emit(rows)
    else:
        say(_report(rows, by_project=everywhere) if rows else "No model was called.")


def _report(rows: Sequence[CostRecord], *, by_project: bool) -> str:
    parts = []
    if by_project:
        parts.append(_table("Project", rows, lambda row: row.project))
    if any(row.ticket for row in rows):
        parts.append(_table("Ticket", rows, lambda row: one_line(row.ticket) or "None"))
    parts.append(_table("Plan", rows, _plan))
    parts.append(_table("Model", rows, lambda row: row.model))
    parts.append(_table("Day", rows, lambda row: row.day))
    total = f"In all: {_total(rows)}"
    if tokens := sum(row.estimated for row in rows):
        total += f"\nThat counts {tokens:,} tokens at their upper bound, for calls that were cut off or not measured."
    return paragraphs(*parts, total)


def _table(title: str, rows: Sequence[CostRecord], key: Callable[[CostRecord], str]) -> str:
    """The sums for each value of `key`, the most recently used first."""
    groups: dict[str, list[CostRecord]] = {}
    for row in sorted(rows, key=lambda row: row.day, reverse=True):
        groups.setdefault(key(row), []).append(row)
    lines = [(title, "Subtasks done", "Tokens", "Cost")]
    for name, group in groups.items():
        finished, tokens = sum(row.finished for row in group), sum(row.usage.total for row in group)
        lines.append((name, f"{finished:,}", f"{tokens:,}", _total(group)))
    return columns(lines, right=(1, 2, 3))


def _plan(row: CostRecord) -> str:
    first_line = row.request.strip().partition("\n")[0]
    return f"{row.plan_id}  {one_line(first_line, 50)}"


def _total(rows: Sequence[CostRecord]) -> str:
    return spending.total((row.usage.total, row.cost) for row in rows)


def _time_of(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([mhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"--since cannot be {text!r}. Give a time ago, such as 7d, or a date: 2027-01-31.") from None
