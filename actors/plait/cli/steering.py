"""The commands that answer what a plan waits for, or change the plan."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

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
from plait.cli.options import Invocation, command
from plait.cli.output import say
from plait.core.plan.consequences import dropped_by
from plait.core.wording import states
from plait_protocol import commands
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import Report
from plait_protocol.values import Choice

if TYPE_CHECKING:
    from plait import System

_plan_of_subtask = click.option(
    "--plan", metavar="PLAN", shell_complete=plan_ids, help="The subtask's plan, if it is not the newest."
)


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

    if file is None and not invoked.can_ask:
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
@_plan_of_subtask
def drop(invoked: Invocation, id: str, plan: str | None) -> None:
    """Take a subtask and its dependents out of a finished plan."""
    _amend(invoked, commands.Drop(id, plan), "Dropped {}.")


@command
@click.argument("id", shell_complete=ended_ids)
@click.argument("text", nargs=-1)
@_plan_of_subtask
def redo(invoked: Invocation, id: str, text: tuple[str, ...], plan: str | None) -> None:
    """Have a subtask done again, with TEXT as guidance, and its dependents after it."""
    _amend(invoked, commands.Redo(id, " ".join(text), plan), "{} will run again.")


@command
@click.argument("id", shell_complete=ended_ids)
@click.argument("attempt", type=click.IntRange(1))
@_plan_of_subtask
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
    text = f"Decided {id}: {resolution}."
    if dropped := dropped_by(choice, before):
        text += f" That drops {', '.join(dropped)}."
    _decided(invoked, system, before.plan.id, choice, text)


@command
@click.argument("id", shell_complete=subtask_ids)
@click.argument("text", nargs=-1, required=True)
@_plan_of_subtask
def tell(invoked: Invocation, id: str, text: tuple[str, ...], plan: str | None) -> None:
    """Give a subtask a word of guidance, for its next turn or its retry."""
    invoked.system().send(commands.Tell(id, " ".join(text), plan))
    invoked.report(f"{id} will hear it at its next turn.")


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
        invoked.report(f"Cancelled plan {plan_id}. {kept}", plan_id=plan_id)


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
    if report.ended:
        sequel = f"Plan {plan_id} has ended: {states.plan_state(report.plan)}. See: plait status {plan_id}"
    elif report.owner:
        sequel = f"Plan {plan_id} goes on, in process {report.owner}."
    elif states.is_proposed(report.plan):
        sequel = f"It still waits to be accepted: plait accept {plan_id}"
    elif left := _count_undecided(report):
        sequel = f"`plait status {plan_id}` shows {left} more to decide. Carry on with: plait resume {plan_id}"
    else:
        sequel = f"Carry on with: plait resume {plan_id}"
    invoked.report(f"{text} {sequel}", plan_id=plan_id)


def _count_undecided(report: Report) -> int:
    """A conflict does not count once one of its subtasks has left the result, or is to run again."""
    gone = {subtask.id for subtask in report.subtasks if subtask.reason or subtask.status == "pending"}
    conflicts = [c for c in states.open_conflicts(report) if gone.isdisjoint((c.subtask_a, c.subtask_b))]
    return len(conflicts) + len(states.open_approvals(report)) + len(states.open_questions(report))


# `plait --help` lists these two groups, and the conversation offers their commands.
ANSWERS = (accept, revise, answer, approve, deny, resolve)
CHANGES = (tell, cancel, edit, redo, pick, drop)
