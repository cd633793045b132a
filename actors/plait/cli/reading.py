"""The commands that only read."""

import os

import click

from plait.cli import reports
from plait.cli.completion import plan_argument, subtask_ids
from plait.cli.default_plan import plan_with_work
from plait.cli.layout import paragraphs
from plait.cli.options import Invocation, command
from plait.cli.output import emit, say, say_diff, warn
from plait.cli.transcript import log_entry, transcript
from plait_protocol import commands
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.events import Event


@command
@plan_argument
@click.option("--all", "everything", is_flag=True, help="Show each ticket and recent conversation, by what it needs.")
def status(invoked: Invocation, plan: str | None, everything: bool) -> None:
    """Show where a plan stands, and what it waits for."""
    if everything:
        from plait.cli.overview import show_overview

        show_overview(invoked)
        return
    report = invoked.system().status(plan)
    emit(report) if invoked.json else say(reports.status(report))


@command
@click.option("--limit", "-n", type=click.IntRange(1, 10**9), metavar="N", default=20, help="How many; 20 by default.")
def list_command(invoked: Invocation, limit: int) -> None:
    """List the project's plans, newest first."""
    plans = invoked.system().plans(limit)
    if invoked.json:
        emit(plans)
    else:
        say(reports.listing(plans) if plans else "This project has no plan yet. Start one with `plait run`.")


@command
@plan_argument
@click.option("--subtask", metavar="ID", shell_complete=subtask_ids, help="Show this subtask's own trace.")
@click.option("--plan", "as_file", is_flag=True, help="Print the plan as it now is, as a plan file.")
def show(invoked: Invocation, plan: str | None, subtask: str | None, as_file: bool) -> None:
    """Print the messages and tool executions of a plan, or of one subtask."""
    if as_file and subtask:
        raise UsageError("A plan file has every subtask. Give --plan or --subtask, not both.")
    if as_file:
        from plait.cli.editing import current_plan, plan_text

        current = current_plan(invoked.system().status(plan))
        emit(current) if invoked.json else say(plan_text(current).rstrip())
        return
    trace = invoked.system().show(plan, subtask_id=subtask or None)
    if invoked.json:
        emit(trace)
        return
    subtasks = invoked.system().status(plan).subtasks
    compared = (reports.compared(each) for each in subtasks if not subtask or each.id == subtask)
    say(paragraphs(transcript(trace) or "It has no messages and has called no tool.", *compared))


@command
@plan_argument
@click.argument("paths", nargs=-1, type=click.Path())
@click.option("--subtask", metavar="ID", shell_complete=subtask_ids, help="Show only this subtask's change.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="With --subtask, show that attempt's change.")
@click.option("--stat", is_flag=True, help="Show only the files, and how much each changes.")
def diff(
    invoked: Invocation, plan: str | None, paths: tuple[str, ...], subtask: str | None, attempt: int | None, stat: bool
) -> None:
    """Print what `plait apply` would bring, or what one subtask changed."""
    system, here = invoked.system(), invoked.folder.resolve()

    def ask(plan: str | None, *paths: str) -> commands.Text:
        from_root = tuple(os.path.relpath(here / path, system.root) for path in paths)
        return system.send(commands.Diff(plan or plan_with_work(system), subtask, stat, from_root, attempt))

    try:
        reply = ask(plan, *paths)
    except PlaitError:
        # The first argument may be a path, and not a plan.
        usual = (click.get_current_context().default_map or {}).get("plan")  # set in a conversation
        if not plan or not (os.path.lexists(here / plan) or ask(usual, plan).text):
            raise
        reply = ask(usual, plan, *paths)
    if invoked.json:
        emit({"diff": reply.text} | ({"note": reply.note} if reply.note else {}))
    else:
        say_diff(reply.text)
        if reply.note:
            warn(reply.note)


@command
@plan_argument
@click.option("--follow", "-f", is_flag=True, help="Go on until the plan ends.")
def events(invoked: Invocation, plan: str | None, follow: bool) -> None:
    """Print a plan's events."""
    system = invoked.system()
    report = system.status(plan)
    if follow and not (report.ended or report.owner):
        warn(f"No process is running plan {report.plan.id}. Waiting for: plait resume {report.plan.id}")
    with system.events(report.plan.id) as subscription:
        for event in subscription if follow else iter(lambda: subscription.get(0), None):
            if isinstance(event, Event):
                emit(event) if invoked.json else say(log_entry(event))
