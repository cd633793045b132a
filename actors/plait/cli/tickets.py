"""`plait work` and `plait cost`."""

import re
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from plait.cli.following import INTERRUPTED
from plait.cli.layout import columns, one_line, paragraphs
from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import ReaderGone, emit, say, warn
from plait.core.wording import spending, tickets
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import UsageError
from plait_protocol.records import CostRecord, TicketRecord

_UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}


@command
@click.option("--label", metavar="NAME", default="", help="Work on the open tickets that have this label.")
@click.option("--tasks", metavar="FILE", type=click.Path(path_type=Path), help="Work on the items of a Markdown list.")
@click.option("--watch", is_flag=True, help="Keep at it, until you stop it.")
@click.option("--every", metavar="SECONDS", type=float, default=60, help="How often to read the forge; 60 by default.")
@click.option("--remote", default="origin", show_default=True, help="The remote that has the tickets.")
@with_settings
def work(invoked: Invocation, label: str, tasks: Path | None, watch: bool, every: float, remote: str) -> int:
    """Take each labelled ticket to a pull request, and look after those that are open."""
    from plait.system.documents import load_tasks

    system, interrupted = invoked.system(attended=False), False
    service, order = system.service, c.Work(label, load_tasks(tasks) if tasks else (), watch, every, remote)

    def tell(event: object) -> None:
        if isinstance(event, e.TicketStatusChanged):
            record = service.store.ticket(event.ticket)
            warn(f"{tickets.name(record)} {one_line(record.title, 50)}: {_state(event)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with system.listen(tell):
        run = service.work(service.validated(order, trusted=True))
        try:
            run.done.result()
        except KeyboardInterrupt:
            warn("\nInterrupted. The same command carries on.")
            interrupted = True
            run.stop()
    with suppress(ReaderGone):
        emit(run.records) if invoked.json else say(table(run.records) or f"No open ticket has the label {label}.")
    statuses = {record.status for record in run.records}
    return INTERRUPTED if interrupted else 3 if "waiting" in statuses else 4 if tasks and "needs_you" in statuses else 0


def _state(ticket: TicketRecord | e.TicketStatusChanged) -> str:
    until = f" (until {datetime.fromtimestamp(ticket.until):%a %H:%M})" if ticket.until else ""
    return tickets.STATES[ticket.status].text + f": {ticket.detail}" * bool(ticket.detail) + until


def table(records: Sequence[TicketRecord]) -> str:
    def row(each: TicketRecord) -> tuple[str, ...]:
        link = each.pull_request or each.url or each.branch
        cost = spending.amount(each.tokens, each.cost)
        return tickets.name(each), one_line(each.title, 40), one_line(_state(each), 100), link, cost

    total = spending.total((each.tokens, each.cost) for each in records)
    return columns([*map(row, records), ("", "", "", "In all", total)], right=(4,)) if records else ""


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
        return
    groups: dict[str, Callable[[CostRecord], str]] = {
        **({"Project": lambda row: row.project} if everywhere else {}),
        **({"Ticket": lambda row: one_line(row.ticket) or "None"} if any(row.ticket for row in rows) else {}),
        "Plan": lambda row: f"{row.plan_id}  {one_line(row.request.strip().partition(chr(10))[0], 50)}",
        "Model": lambda row: row.model,
        "Day": lambda row: row.day,
    }
    total = f"In all: {spending.total((row.usage.total, row.cost) for row in rows)}"
    if estimated := sum(row.estimated for row in rows):
        total += (
            f"\nThat counts {estimated:,} tokens at their upper bound, for calls that were cut off or not measured."
        )
    say(paragraphs(*(_by(*group, rows) for group in groups.items()), total) if rows else "No model was called.")


def _by(title: str, key: Callable[[CostRecord], str], rows: Sequence[CostRecord]) -> str:
    groups: dict[str, list[CostRecord]] = {}
    for row in sorted(rows, key=lambda row: row.day, reverse=True):
        groups.setdefault(key(row), []).append(row)
    lines: list[tuple[str, ...]] = [(title, "Subtasks done", "Tokens", "Cost")]
    for name, own in groups.items():
        sums = sum(row.finished for row in own), sum(row.usage.total for row in own)
        lines.append(
            (name, *(f"{each:,}" for each in sums), spending.total((row.usage.total, row.cost) for row in own))
        )
    return columns(lines, right=(1, 2, 3))


def _time_of(text: str) -> float:
    if ago := re.fullmatch(r"(\d{1,6})([mhdw])", text):
        return time.time() - int(ago[1]) * _UNITS[ago[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(f"--since cannot be {text!r}. Give a time ago, such as 7d, or a date: 2027-01-31.") from None
