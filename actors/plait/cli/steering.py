"""The commands that decide something about a plan, or deliver it."""

import sys
import termios
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict, replace

from plait.cli import advice
from plait.cli.completion import (
    approval_ids,
    conflict_ids,
    ended_ids,
    merged_ids,
    plan_argument,
    plan_ids,
    question_ids,
    subtask_ids,
)
from plait.cli.default_plan import plan_with_work
from plait.cli.following import follow_to_the_end
from plait.cli.options import Callback, Invocation, command
from plait.cli.output import emit, person_is_there, say, visible, warn
from plait.cli.signals import deferred_stop
from plait.core.plan.consequences import dropped_by
from plait.core.wording import conflicts, reasons, states
from plait_protocol import commands
from plait_protocol.errors import Blocked, PlaitError, UsageError
from plait_protocol.values import Choice

if TYPE_CHECKING:
    from plait import System


@command
@click.argument("id", shell_complete=approval_ids)
@click.option("--always", is_flag=True, help="Trust this kind of call, for this subtask.")
def approve(invoked: Invocation, id: str, always: bool) -> None:
    """Let a waiting call run."""
    _decide(invoked, commands.Approve(id, always), f"Approved {id}.")


@command
@click.argument("id", shell_complete=approval_ids)
@click.option("--reason", metavar="TEXT", default="", help="What its agent is told.")
def deny(invoked: Invocation, id: str, reason: str) -> None:
    """Refuse a waiting call."""
    _decide(invoked, commands.Deny(id, reason), f"Denied {id}.")


@command
@click.argument("id", shell_complete=question_ids)
@click.argument("text", nargs=-1, required=True)
def answer(invoked: Invocation, id: str, text: tuple[str, ...]) -> None:
    """Reply to an agent's question."""
    _decide(invoked, commands.Answer(id, " ".join(text)), f"Answered {id}.")


@command
@plan_argument
def accept(invoked: Invocation, plan: str | None) -> None:
    """Let a proposed plan start."""
    _decide(invoked, commands.Accept(plan), "Accepted.")


@command
@click.argument("text", nargs=-1, required=True)
@click.option("--plan", metavar="PLAN", shell_complete=plan_ids, help="The plan, if it is not the newest.")
def revise(invoked: Invocation, text: tuple[str, ...], plan: str | None) -> None:
    """Send a proposed plan back to the planner, with what to change."""
    _decide(invoked, commands.Revise(" ".join(text), plan), "The planner will revise it.")


@command
@plan_argument
@click.option("--plan", "file", metavar="FILE", type=click.Path(path_type=Path), help="The whole new plan.")
def edit(invoked: Invocation, plan: str | None, file: Path | None) -> None:
    """Add, change or remove the subtasks that have not started, or fix a failed one: in your editor, or by file."""
    from plait.cli.editing import edit_plan
    from plait.system.documents import load_plan

    if file is None and (invoked.json or not person_is_there()):
        raise UsageError("With no terminal for an editor, give --plan FILE. `plait show --plan` prints one to change.")
    system = invoked.system()
    plan_id = system.status(plan).plan.id
    if file:
        system.send(decision := commands.Edit(load_plan(file), plan_id))
    elif edited := edit_plan(system, plan_id):
        decision = edited
    else:
        raise PlaitError("The plan is not changed.")
    _decided(invoked, system, plan_id, decision, "Edited.")


@command
@click.argument("id", shell_complete=merged_ids)
@click.option("--plan", metavar="PLAN", shell_complete=plan_ids, help="The subtask's plan, if it is not the newest.")
def drop(invoked: Invocation, id: str, plan: str | None) -> None:
    """Take a subtask and its dependents out of a finished plan."""
    _amend(invoked, commands.Drop(id, plan), "Dropped {}.")


@command
@click.argument("id", shell_complete=ended_ids)
@click.argument("text", nargs=-1)
@click.option("--plan", metavar="PLAN", shell_complete=plan_ids, help="The subtask's plan, if it is not the newest.")
def redo(invoked: Invocation, id: str, text: tuple[str, ...], plan: str | None) -> None:
    """Have a subtask done again, with TEXT as guidance, and its dependents after it."""
    _amend(invoked, commands.Redo(id, " ".join(text), plan), "{} will run again.")


@command
@click.argument("id", shell_complete=ended_ids)
@click.argument("attempt", type=click.IntRange(1))
@click.option("--plan", metavar="PLAN", shell_complete=plan_ids, help="The subtask's plan, if it is not the newest.")
def pick(invoked: Invocation, id: str, attempt: int, plan: str | None) -> None:
    """Take another attempt in place of a subtask's work. Its dependents are done again."""
    _amend(invoked, commands.Pick(id, attempt, plan), f"Picked attempt {attempt}, which changes {{}}.")


@command
@click.argument("id", shell_complete=conflict_ids)
@click.argument("resolution", type=click.Choice(["a", "b", "merged", "manual"]))
def resolve(invoked: Invocation, id: str, resolution: Choice) -> None:
    """Decide a conflict: keep a side, accept the recommendation (merged), or take your edits (manual)."""

    system, choice = invoked.system(), commands.Resolve(id, resolution)
    before = system.status(system.service.plan_of(choice))
    system.send(choice)
    dropped = ", ".join(dropped_by(choice, before))
    text = f"Decided {id}: {resolution}." + (dropped and f" That drops {dropped}.")
    _decided(invoked, system, before.plan.id, choice, text)


@command
@click.argument("id", shell_complete=subtask_ids)
@click.argument("text", nargs=-1, required=True)
@click.option("--plan", metavar="PLAN", shell_complete=plan_ids, help="The subtask's plan, if it is not the newest.")
def tell(invoked: Invocation, id: str, text: tuple[str, ...], plan: str | None) -> None:
    """Give a subtask a word of guidance, for its next turn or its retry."""
    invoked.system().send(commands.Tell(id, " ".join(text), plan))
    _report(invoked, f"{id} will hear it at its next turn.")


@command
@plan_argument
@click.option("--subtask", metavar="ID", shell_complete=subtask_ids, help="Stop only this subtask.")
def cancel(invoked: Invocation, plan: str | None, subtask: str | None) -> None:
    """Stop a plan, or one subtask. The work so far stays on its branch."""
    if subtask is not None:
        _decide(invoked, commands.Cancel(plan, subtask), f"Stopped {subtask}.")
    else:
        plan_id = invoked.system().send(commands.Cancel(plan)).plan_id
        kept = f"The work so far is kept, and `plait resume {plan_id}` would take it up again."
        _report(invoked, f"Cancelled plan {plan_id}. {kept}", plan_id=plan_id)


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
        warn(" ".join(["\nInterrupted.", *getattr(interrupt, "__notes__", ["`plait status` says if it is applied."])]))
        raise

    def named(name: str) -> str:  # a file's name may hold a line break
        return name.replace("\n", "\\n")

    findings = [f"{named(reasons.finding_heading(f))}: {f.detail}" for f in reply.findings]
    lines = [reply.note]
    files = list(map(named, reply.changed_files))
    for title, rows in (("Changed files:", files), (conflicts.SETTLED, reply.conflicts), ("Findings:", findings)):
        lines += ["", title, *("  " + visible(row).replace("\n", "\n    ") for row in rows)] if rows else []
    facts = {name: value for name, value in asdict(reply).items() if name != "note"}
    _report(invoked, reply.note if invoked.json else "\n".join(lines), **facts)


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
    _report(invoked, url, url=url)


@command
@click.option("--force", is_flag=True, help="Also remove unmerged branches, and the worktrees of stopped plans.")
def clean(invoked: Invocation, force: bool) -> None:
    """Free disk: idle worktrees, and the branches of applied plans."""
    _report(invoked, invoked.system().send(commands.Clean(force)).text)


def _applied(invoked: Invocation, system: "System", command: commands.Apply) -> commands.Applied:
    """If the branch has moved into a conflict that Plait cannot settle, a person at the terminal is asked."""
    from plait.cli.watching import watch
    from plait.system.moved_branch import Unsettled

    try:
        return _deliver(invoked, system, command, "Apply")
    except Unsettled as unsettled:
        if invoked.json or not person_is_there():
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
        if invoked.json or not person_is_there():
            raise
        say(visible(str(blocked)))
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        if not click.confirm(f"{verb} it all the same?"):
            raise click.exceptions.Exit(1) from None
        return system.send(replace(delivery, despite=blocked.code))


def _decide(invoked: Invocation, decision: commands.Steering, text: str) -> None:
    system = invoked.system()
    _decided(invoked, system, system.send(decision).plan_id, decision, text)


def _amend(invoked: Invocation, amendment: commands.Amendment, text: str) -> None:
    """The ids of the subtasks that the amendment reaches go in place of the `{}` in `text`."""
    from plait.system import hosting

    system = invoked.system()
    plan_id = getattr(amendment, "plan_id", None) or plan_with_work(system)
    ids = hosting.amend(system, replace(amendment, plan_id=plan_id))
    _decided(invoked, system, plan_id, amendment, text.format(", ".join(ids)))


def _decided(invoked: Invocation, system: "System", plan: str | None, decision: commands.Decision, text: str) -> None:
    """Says what comes next. In a conversation the plan goes on by itself, and in a shell it waits for `resume`."""
    from plait.system import hosting

    report = system.status(plan)
    plan_id = report.plan.id
    if invoked.conversation and hosting.resume_after(system, plan_id, [decision]):
        say(text)
        follow_to_the_end(invoked, system, plan_id, report.seq)
        return
    gone = {subtask.id for subtask in report.subtasks if subtask.reason or subtask.status == "pending"}
    clashes = [c for c in states.open_conflicts(report) if gone.isdisjoint((c.subtask_a, c.subtask_b))]
    undecided = [*states.open_approvals(report), *clashes, *states.open_questions(report)]
    if report.ended:
        sequel = f"Plan {plan_id} has ended: {states.plan_state(report.plan)}. See: plait status {plan_id}"
    elif report.owner:
        sequel = f"Plan {plan_id} is with process {report.owner}."
    elif states.is_proposed(report.plan):
        sequel = f"It still waits to be accepted: plait accept {plan_id}"
    elif left := len(undecided):
        sequel = f"`plait status {plan_id}` shows {left} more to decide. Carry on with: plait resume {plan_id}"
    else:
        sequel = f"Carry on with: plait resume {plan_id}"
    _report(invoked, f"{text} {sequel}", plan_id=plan_id)


def _report(invoked: Invocation, text: str, **fields: object) -> None:
    emit({"text": text, **fields}) if invoked.json else say(text)


# `plait --help` lists these two groups, and the conversation offers their commands.
ANSWERS = (accept, revise, answer, approve, deny, resolve)
CHANGES = (tell, cancel, edit, redo, pick, drop)
ABOUT_WORK = (redo, pick, drop, apply, pr)  # by default, these mean the last plan that ran
