"""Puts Plait's refusals and advice in the page's terms: its controls' names and buttons, in place of shell commands."""

import re

from msgspec import Struct
from msgspec.structs import replace

from plait.core.plan.validation import Fault, InvalidPlan
from plait.core.refusals import Refusal
from plait.core.text import valid_unicode
from plait.core.wording import blocking
from plait.core.wording.next_steps import steps_past, unchecked_step
from plait.core.wording.reasons import capitalised
from plait.system.delivery_checks import CheckFailedOnApply
from plait.system.withdrawn_work import HoldsWithdrawnWork
from plait_protocol import commands as c
from plait_protocol.errors import Blocked

_CONTROLS = {  # by a command's verb and flags
    "apply": "Apply",
    "apply --unchecked": "Apply unchecked",
    "cancel": "Stop all",
    "cancel --subtask": "Stop",
    "drop": "Drop",
    "edit": "Edit the plan",
    "redo": "Redo",
    "resume": "Resume",
    "resume --retry": "Run again",
    "revise": "Revise",
    "tell": "Tell",
}
_COMMAND = re.compile(r"(?:\b([Rr])un )?`plait (\w+)([^`\n]*)`")
_SEE_STATUS = re.compile(r"[;.] [Ss]ee `plait status[^`\n]*`")  # the reader is looking at it


class Remedy(Struct, frozen=True):
    label: str
    command: c.Command


class FieldFault(Struct):
    """What is wrong with one field of the plan editor."""

    subtask_id: str
    field: str
    text: str


class Refused(Struct, tag="Rejected"):
    """`seq` is that of the journal's last event, so the page knows which later ones may have ended the cause."""

    reason: str
    seq: int
    remedies: list[Remedy]
    faults: list[FieldFault]


def in_page_words(text: str) -> str:
    """A command that the page has no control for stays as it is. No text ever becomes a button."""

    def control(found: re.Match[str]) -> str:
        name = _CONTROLS.get(" ".join([found[2], *re.findall(r"--[\w-]+", found[3])]))
        verb = {"r": "press ", "R": "Press "}.get(found[1], "")
        return f"{verb}“{name}”" if name else found[0]

    return _COMMAND.sub(control, _SEE_STATUS.sub("", text))


def refused(error: Exception, seq: int) -> Refused:
    faults = error.faults if isinstance(error, InvalidPlan) else ()
    return Refused(reason(error), seq, remedies(error), [each for fault in faults for each in _in_fields(fault)])


def reason(error: Exception) -> str:
    match error:
        case InvalidPlan():
            whole = (f"{capitalised(fault.advice)}." for fault in error.faults if not fault.field)
            return f"The plan is not saved. {' '.join(whole) or 'Fix the fields that are marked.'}"
        case Blocked():
            return f"The work has {blocking.count(error.findings)}."
    return valid_unicode(in_page_words(error.cause if isinstance(error, Refusal) else str(error)))


def remedies(error: Exception, apply: c.Apply | None = None) -> list[Remedy]:
    """`apply` is the command that was refused, if it was one."""
    found = [Remedy(*each) for each in error.remedies.items()] if isinstance(error, Refusal) else []
    if apply is None:
        return found
    apply = replace(apply, seen=None)
    steps = steps_past(apply, error.findings, error.code) if isinstance(error, Blocked) else []
    if isinstance(error, CheckFailedOnApply | HoldsWithdrawnWork):
        steps.append(unchecked_step(apply))
    return found + [Remedy(step.label, step.command) for step in steps if step.command]


def _in_fields(fault: Fault) -> list[FieldFault]:
    ids = fault.ids if fault.name == "CycleDetected" else fault.ids[:1]
    return [FieldFault(id, fault.field, f"{capitalised(fault.advice)}.") for id in ids]
