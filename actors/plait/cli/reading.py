"""The commands that only read."""

import click

from plait.cli.options import Invocation, common
from plait.cli.output import emit, say


@click.command()
@click.argument("plan", required=False)
@common
def status(invoked: Invocation, plan: str | None) -> None:
    """Show where a plan stands, and what it waits for."""
    from plait.cli import describe

    report = invoked.system().status(plan)
    emit(report) if invoked.json else say(describe.ending(report))


@click.command()
@click.argument("plan", required=False)
@common
def events(invoked: Invocation, plan: str | None) -> None:
    """Print a plan's events."""
    system = invoked.system()
    with system.events(system.status(plan).plan.id) as subscription:
        while event := subscription.get(0):
            emit(event)


COMMANDS = (status, events)
