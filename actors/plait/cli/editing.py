"""A plan as a plan file: printed, or changed in the user's editor."""

import os
import shlex
import tempfile
from pathlib import Path

import click

from plait import System
from plait.cli.keyboard import discard_typed_ahead
from plait.cli.layout import quoted
from plait.cli.output import escaped, say
from plait.system.documents import dump_plan, load_plan
from plait_protocol.commands import Edit
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report
from plait_protocol.values import Plan

_HEADER = """\
# Save and quit to change the plan. What is running or done must stay as it is.
# A subtask has an id, and an intent or a command to run. It may have deps, files, persona, tools and verify.

"""


def current_plan(report: Report) -> Plan:
    if not report.subtasks:
        raise PlaitError(f"Plan {report.plan.id} has no subtasks: it is with its planner, or was a question.")
    return report.as_plan()


def plan_text(plan: Plan) -> str:
    return escaped(dump_plan(plan))


def edit_plan(system: System, plan_id: str) -> Edit | None:
    """Opens the plan in the user's editor, and returns the `Edit` that was sent. A refused edit's file is kept."""
    text = (_HEADER + plan_text(current_plan(system.status(plan_id)))).encode()
    descriptor, name = tempfile.mkstemp(prefix=f"plait-{plan_id}-", suffix=".toml")
    os.close(descriptor)
    file = Path(name)
    file.write_bytes(text)
    taken = None
    try:
        taken = _edit_until_taken(system, plan_id, file, text)
    finally:
        if taken or _is_unchanged(file, text):
            file.unlink(missing_ok=True)
        else:
            say(f"Your text is kept. Once it is fixed: plait edit {plan_id} --plan {shlex.quote(name)}")
    return taken


def _edit_until_taken(system: System, plan_id: str, file: Path, original: bytes) -> Edit | None:
    while True:
        try:
            click.edit(filename=str(file))
        except click.ClickException as error:
            raise PlaitError(f"{error.message}. The plan is as it was; $VISUAL or $EDITOR names your editor.") from None
        if _is_unchanged(file, original):
            return None
        try:
            system.send(edit := Edit(load_plan(file), plan_id))
            return edit
        except PlaitError as refusal:
            say(f"The plan is as it was, because:\n{quoted(str(refusal))}")
        discard_typed_ahead()
        if not click.confirm("Edit your text again?", default=True):
            return None


def _is_unchanged(file: Path, original: bytes) -> bool:
    return not file.exists() or file.read_bytes() == original
