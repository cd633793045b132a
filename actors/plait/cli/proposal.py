"""A proposed plan, with all that a person needs to judge it. No text is shortened."""

from itertools import groupby

from plait.cli.layout import one_line, paragraphs, quoted
from plait.cli.output import visible
from plait.core.wording import states
from plait.core.wording.reasons import counted
from plait_protocol.records import Report, SubtaskRecord


def proposal(report: Report) -> str:
    plan, layers = report.plan, groupby(report.subtasks, lambda subtask: subtask.layer)
    return paragraphs(
        *(
            "\n".join([f"Layer {number + 1}:", *(_subtask(each, report) for each in subtasks)])
            for number, subtasks in layers
        ),
        f"Notes, which every agent gets:\n{quoted(plan.notes.strip())}" if plan.notes.strip() else "",
        f"The planner left the plan as it was, and says:\n{quoted(plan.answer.strip())}" if plan.answer else "",
    )


def size(report: Report) -> str:
    layers = len({subtask.layer for subtask in report.subtasks})
    return f"{counted(len(report.subtasks), 'subtask')} in {counted(layers, 'layer')}"


def _subtask(subtask: SubtaskRecord, report: Report) -> str:
    if subtask.status != "pending":  # after a replan, only what is yet to start is the user's to judge
        return f"  {one_line(subtask.id)} ({states.subtask_state(subtask, report)})"
    facts = {
        "after": ", ".join(subtask.deps),
        "files": ", ".join(subtask.files),
        "agent": subtask.agent,
        "runs": subtask.run,
        "verify": "" if subtask.verify is None else subtask.verify or "nothing",
        "tools": "" if subtask.tools is None else ", ".join(subtask.tools) or "none",
    }
    who = "a command" if subtask.run else one_line(subtask.persona_id)
    lines = [f"  {one_line(subtask.id)} ({who})"]
    if intent := subtask.spec.intent.strip():
        lines.append(quoted(intent, " " * 4))
    return "\n".join([*lines, *(_fact(name, value) for name, value in facts.items() if value)])


def _fact(name: str, value: str) -> str:
    label = f"    {name + ':':<8}"
    return label + quoted(visible(value), " " * len(label))[len(label) :]
