"""The commands that run a plan: `run`, `merge` and `resume`."""

import sys
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from plait.cli.completion import ended_ids, plan_argument
from plait.cli.default_plan import plan_to_continue
from plait.cli.following import follow_to_the_end
from plait.cli.options import Invocation, command, with_settings
from plait.cli.output import emit, say, warn
from plait_protocol.commands import Resume


@command
@click.argument("request", nargs=-1)
@click.option("--plan", "plan_file", metavar="FILE", type=click.Path(path_type=Path), help="Run this plan file.")
@click.option("--dry-run", is_flag=True, help="Print the plan as a plan file, and stop.")
@click.option("--base", metavar="REF", help="Fork from there, not from HEAD.")
@click.option("--continue", "continued", is_flag=True, help="Stay in the last conversation, and build on its work.")
@click.option("--issue", type=click.IntRange(1), metavar="N", help="The ticket with this number is the request.")
@click.option("--uncommitted", is_flag=True, help="Start from the checkout as it is, with your uncommitted edits.")
@with_settings
def run(
    invoked: Invocation,
    request: tuple[str, ...],
    plan_file: Path | None,
    dry_run: bool,
    base: str | None,
    continued: bool,
    **start: Any,
) -> int:
    """Plan a request, run its subtasks side by side, and merge them into one branch.

    A REQUEST of - is read from standard input.
    """
    from plait.cli.editing import plan_text
    from plait.system.documents import load_plan, read_text

    text = read_text(sys.stdin.buffer, "Standard input") if request == ("-",) else " ".join(request)
    plan = load_plan(plan_file) if plan_file else None
    work = replace(plan, request=text or plan.request) if plan else text
    system = invoked.system(attended=False if dry_run else None)
    conversation_id = None
    if continued:
        typed_in = click.get_current_context().meta.get("conversation")  # set at the prompt of `plait` itself
        conversation_id = typed_in or plan_to_continue(system).conversation_id
    if dry_run:
        drafted, tokens = system.draft(work, conversation_id=conversation_id, base=base, **start)
        emit(drafted) if invoked.json else say(plan_text(drafted).rstrip())
        if tokens:
            warn(f"Planning took {tokens:,} tokens.")
        return 0
    return follow_to_the_end(invoked, system, system.submit(work, conversation_id=conversation_id, base=base, **start))


@command
@click.argument("branches", metavar="BRANCH...", nargs=-1, required=True)
@click.option("--base", metavar="REF", help="Merge onto this, not onto HEAD.")
@with_settings
def merge(invoked: Invocation, branches: tuple[str, ...], base: str | None) -> int:
    """Merge existing branches into one checked branch. They stay as they are."""
    from plait.adapters.git.program import readable

    system = invoked.system()
    return follow_to_the_end(invoked, system, system.merge(map(readable, branches), base=base or None))


@command
@plan_argument
@click.option("--retry", is_flag=True, help="Also run the failed and stopped subtasks again.")
@click.option("--skip-stopped", is_flag=True, help="With --retry, leave out the subtasks that you stopped.")
@click.option(
    "--only",
    metavar="ID",
    multiple=True,
    shell_complete=ended_ids,
    help="Of the failed and stopped subtasks, run this one again. Repeat it for more.",
)
@with_settings
def resume(invoked: Invocation, plan: str | None, retry: bool, skip_stopped: bool, only: tuple[str, ...]) -> int:
    """Carry on after a crash, a pause or a decision."""
    system = invoked.system()
    before = system.status(plan)
    plan_id = before.plan.id
    system.send(Resume(plan_id, retry, dict(invoked.settings), skip_stopped, only or None))
    has_flags = invoked.settings.keys() - {"strict", "yes"}
    if before.plan.status == "done" and has_flags and system.status(plan_id).seq == before.seq:
        warn(f"Plan {plan_id} is done, so those flags change nothing.")
    if before.owner and system.status(plan_id).owner == before.owner:
        warn(f"Plan {plan_id} goes on in process {before.owner}. This one only follows it.")
    return follow_to_the_end(invoked, system, plan_id, before.seq)
