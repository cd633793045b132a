"""The commands that take a plan's result, and clear up after it: `apply`, `pr` and `clean`."""

from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict, replace

from plait.cli import advice
from plait.cli.completion import plan_argument
from plait.cli.default_plan import plan_with_work
from plait.cli.keyboard import discard_typed_ahead
from plait.cli.options import Callback, Invocation, command
from plait.cli.output import say, visible, warn
from plait.cli.signals import deferred_stop
from plait.core.wording import conflicts, reasons, states
from plait_protocol import commands
from plait_protocol.errors import Blocked

if TYPE_CHECKING:
    from plait import System


def _delivery_options(callback: Callback) -> Callback:
    for option in (
        click.option(
            "--despite", metavar="CODE", default="", help="Overrule the findings that were shown with this code."
        ),
        click.option("-m", "--message", metavar="TEXT", default="", help="The message of that one commit."),
        click.option("--squash", is_flag=True, help="Make one commit of it."),
    ):
        callback = option(callback)
    return callback


@command
@plan_argument
@_delivery_options
@click.option("--unchecked", is_flag=True, help="Apply it although the check fails.")
def apply(invoked: Invocation, plan: str | None, **options: Any) -> None:
    """Merge a plan's branch into your checkout."""
    try:
        with deferred_stop(pass_on=invoked.conversation is not None):
            system = invoked.system()
            system.service.on_apply_check = lambda plan: warn(states.checking_again(plan))
            reply = _applied(invoked, system, commands.Apply(plan or plan_with_work(system), **options))
    except KeyboardInterrupt as interrupt:
        notes = getattr(interrupt, "__notes__", ["`plait status` says if it is applied."])  # a rollback adds a note
        warn(" ".join(["\nInterrupted.", *notes]))
        raise
    facts = {name: value for name, value in asdict(reply).items() if name != "note"}
    invoked.report(reply.note if invoked.json else _describe(reply), **facts)


@command
@plan_argument
@_delivery_options
@click.option("--remote", default="origin", show_default=True, help="Where to push.")
@click.option("--draft", is_flag=True, help="Open it as a draft.")
@click.option("--each", is_flag=True, help="Open one for each subtask, stacked where they depend on each other.")
def pr(invoked: Invocation, plan: str | None, **options: Any) -> None:
    """Push a plan's branch, and open or update its pull request."""
    system = invoked.system()
    url = _deliver(invoked, system, commands.PullRequest(plan or plan_with_work(system), **options), "Push").text
    invoked.report(url, url=url)


@command
@click.option("--force", is_flag=True, help="Also remove unmerged branches, and the worktrees of stopped plans.")
def clean(invoked: Invocation, force: bool) -> None:
    """Free disk: idle worktrees, and the branches of applied plans."""
    invoked.report(invoked.system().send(commands.Clean(force)).text)


def _applied(invoked: Invocation, system: "System", command: commands.Apply) -> commands.Applied:
    """If the branch has moved into a conflict that Plait cannot settle, a person at the terminal is asked."""
    from plait.cli.watching import watch
    from plait.system.moved_branch import Unsettled

    try:
        return _deliver(invoked, system, command, "Apply")
    except Unsettled as unsettled:
        if not invoked.can_ask:
            warn(advice.decisions(unsettled.report))
            raise
        if not watch(system, unsettled.report.plan.id, 0, False).ended:
            raise
    return _deliver(invoked, system, command, "Apply")


def _deliver(invoked: Invocation, system: "System", delivery: commands.Delivery[commands.R], verb: str) -> commands.R:
    """If findings block it, a person at the terminal is shown them and asked."""
    try:
        return system.send(delivery)
    except Blocked as blocked:
        if not invoked.can_ask:
            raise
        say(visible(str(blocked)))
        discard_typed_ahead()  # what was typed before the question is no answer to it
        if not click.confirm(f"{verb} it all the same?"):
            raise click.exceptions.Exit(1) from None
        return system.send(replace(delivery, despite=blocked.code))


def _describe(applied: commands.Applied) -> str:
    def escaped(name: str) -> str:  # a file's name may hold a line break
        return name.replace("\n", "\\n")

    sections = {
        "Changed files:": [escaped(name) for name in applied.changed_files],
        conflicts.SETTLED: list(applied.conflicts),
        "Findings:": [f"{escaped(reasons.finding_heading(each))}: {each.detail}" for each in applied.findings],
    }
    lines = [applied.note]
    for title, rows in sections.items():
        if rows:
            lines += ["", title, *("  " + visible(row).replace("\n", "\n    ") for row in rows)]
    return "\n".join(lines)
