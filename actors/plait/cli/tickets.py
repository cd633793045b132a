"""`plait work`."""

import signal
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import click

from plait.cli.endings import ExitStatus
from plait.cli.layout import columns, one_line
from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import ReaderGone, emit, say, warn
from plait.core.wording import spending, tickets
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.records import TicketRecord


@command
@click.option("--label", metavar="NAME", default="", help="Work on the open tickets that have this label.")
@click.option("--tasks", metavar="FILE", type=click.Path(path_type=Path), help="Work on the items of a Markdown list.")
@click.option("--watch", is_flag=True, help="Keep at it, until you stop it.")
@click.option(
    "--every",
    metavar="SECONDS",
    type=click.FloatRange(0, min_open=True),
    default=60,
    help="How often to read the forge; 60 by default.",
)
@click.option("--remote", default="origin", show_default=True, help="The remote that has the tickets.")
@with_settings
def work(invoked: Invocation, label: str, tasks: Path | None, watch: bool, every: float, remote: str) -> int:
    """Take each labelled ticket to a pull request, and look after those that are open."""
    from plait.system.documents import load_tasks

    system, interrupted = invoked.system(attended=False), False
    items = load_tasks(tasks) if tasks else ()

    def tell(event: object) -> None:
        if isinstance(event, e.TicketStatusChanged):
            record = system.service.store.ticket(event.ticket)
            warn(f"{tickets.name(record)} {one_line(record.title, 50)}: {_state(event)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with system.listen(tell):
        run = system.service.work(c.Work(label, items, watch, every, remote))
        try:
            run.done.result()
        except KeyboardInterrupt:
            warn("\nInterrupted. The same command carries on.")
            interrupted = True
            run.stop()
    with suppress(ReaderGone):
        emit(run.records) if invoked.json else say(_table(run.records) or f"No open ticket has the label {label}.")
    statuses = {record.status for record in run.records}
    if interrupted:
        return ExitStatus.INTERRUPTED
    if "waiting" in statuses:
        return ExitStatus.WAITING
    return ExitStatus.INCOMPLETE if tasks and "needs_you" in statuses else ExitStatus.OK


def _state(ticket: TicketRecord | e.TicketStatusChanged) -> str:
    until = f" (until {datetime.fromtimestamp(ticket.until):%a %H:%M})" if ticket.until else ""
    detail = f": {ticket.detail}" if ticket.detail else ""
    return f"{tickets.STATES[ticket.status].text}{detail}{until}"


def _table(records: Sequence[TicketRecord]) -> str:
    def row(each: TicketRecord) -> tuple[str, ...]:
        link = each.pull_request or each.url or each.branch
        cost = spending.amount(each.tokens, each.cost)
        return tickets.name(each), one_line(each.title, 40), one_line(_state(each), 100), link, cost

    total = spending.total((each.tokens, each.cost) for each in records)
    return columns([*map(row, records), ("", "", "", "In all", total)], right=(4,)) if records else ""
