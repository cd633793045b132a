"""What a person is asked before a choice that loses work, or reaches further than the subtask that it names."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.core.plan.consequences import Consequences
from plait.core.wording import blocking, conflicts
from plait.core.wording.reasons import capitalised, counted
from plait_protocol import commands as c
from plait_protocol.records import Report


class Confirmation(Struct, frozen=True):
    """`label` is for the button that says yes. With no `question`, nothing needs asking."""

    question: str
    label: str
    lines: list[str]


def confirmation(commands: Sequence[c.Command], consequences: Consequences, report: Report) -> Confirmation:
    """What to ask before `commands` are sent. They are one command, or several of the same kind."""
    lines, dropped = _lines(consequences), len(consequences.dropped)
    dropping = f"Drop {counted(dropped, 'subtask')}"
    fails = [f"The check fails on it, and will fail in your checkout: {report.plan.check_command}"]
    if report.plan.check != "failed":
        fails = ["It comes with whatever the refusal named, and the check does not run on the result."]
    match commands[0]:
        case c.Drop(id):
            return Confirmation(f"Take {id} out of the result?", dropping, lines)
        case c.Redo():
            ids = {command.subtask_id for command in commands if isinstance(command, c.Redo)}
            named = [subtask.id for subtask in report.subtasks if subtask.id in ids]
            finished = [s.id for s in report.subtasks if s.merged and s.id in consequences.again]
            if finished or consequences != Consequences(again=tuple(named)):
                lost = [f"The present work of {', '.join(finished)} leaves the result."] if finished else []
                return Confirmation(f"Have {', '.join(named)} done again?", "Run again", [*lines, *lost])
        case c.Pick(id, attempt):
            replaced = f"Its work takes the place of the present work of {id}, and the check runs again."
            others = _lines(replace(consequences, again=tuple(each for each in consequences.again if each != id)))
            return Confirmation(f"Take attempt {attempt} of {id}?", "Pick it", [replaced, *others])
        case c.Cancel(subtask_id=str(id)) if lines:
            return Confirmation(f"Stop {id}?", "Stop it", lines)
        case c.Amendment() if lines:
            return Confirmation("Change the plan?", "Change it", lines)
        case c.Resume():
            return Confirmation("", "Run" if lines else "Go on without them", lines or ["Nothing runs again."])
        case c.Resolve(id, "a" | "b" as side):
            for conflict in (each for each in report.conflicts if each.id == id):
                meaning = conflicts.sides(conflict, report).get(side, "keep that side")
                label = dropping if dropped else "Keep that side"
                return Confirmation(f"{capitalised(meaning)}?", label, [conflicts.story(conflict), *lines])
        case c.Apply(despite=str(code)) as command if code:
            blocks = blocking.blocking(report.findings, squash=command.squash)
            is_reported = code == blocking.consent_code(report.plan.commit or "", blocks)
            shown = blocking.listed(blocks) if is_reported else ["The findings that the refusal lists come with it."]
            if command.unchecked:
                shown += fails
            return Confirmation("Apply this work despite what blocks it?", "Apply it", shown)
        case c.Apply(unchecked=True):
            return Confirmation("Apply this work unchecked?", "Apply it", fails)
    return Confirmation("", "", lines)


def _lines(consequences: Consequences) -> list[str]:
    named = {
        "Leaves the result, and stays on its own branch": consequences.dropped,
        "Leaves the plan": consequences.removed,
        "Can then no longer run": consequences.blocked,
        "Runs again": consequences.again,
        "Carries on, since the plan is resumed": consequences.resumed,
    }
    return [f"{what}: {', '.join(ids)}." for what, ids in named.items() if ids]
