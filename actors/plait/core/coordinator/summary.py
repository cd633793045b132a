"""The one message that a plan leaves in the conversation. A model may tell the story; the facts are Plait's."""

from plait.core.addresses import SUMMARY
from plait.core.agent.personas import system_prompt
from plait.core.coordinator.subtasks import SubtaskState, SubtaskTable
from plait.core.plan.context import PlanContext
from plait.core.text import clip, sections
from plait_protocol import events as e

ROLE = (
    "Several agents have worked on a user's request. From their reports, tell the user in a few sentences what was "
    "done and what was not. Claim nothing that the reports do not say."
)


def opening(context: PlanContext, subtasks: SubtaskTable) -> e.Event:
    reports = clip(joined(subtasks, 2000) + "\n" + "\n".join(shortfall(subtasks)), context.model("").context_window)
    task = sections(("The request", context.request), ("The reports", reports))
    return e.AgentStarted(system_prompt(ROLE, context), task, (), agent=SUMMARY.name)


def joined(subtasks: SubtaskTable, limit: int = 600) -> str:
    done = [subtask for subtask in subtasks if subtask.status == "done" and not subtask.dropped]
    return "\n".join(f"- {subtask.spec.id}: {clip(subtask.answer, limit) or 'done'}" for subtask in done)


def shortfall(subtasks: SubtaskTable) -> list[str]:
    return [f"- {subtask.spec.id} {_fate(subtask)}" for subtask in subtasks if subtask.reason]


def compose(story: str, subtasks: SubtaskTable, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> str:
    parts = [story or joined(subtasks)]
    if missing := shortfall(subtasks):
        parts.append("\n".join(["Not in the result:", *missing]))
    if ending:
        parts.append(f"The plan is not done: {ending.reason}.")
    elif verdict.check == "passed":
        parts.append("The check passed.")
    else:
        parts.append("UNCHECKED: the project has no check.")
    return "\n\n".join(filter(None, parts))


def _fate(subtask: SubtaskState) -> str:
    if subtask.dropped:
        return "was dropped to settle a conflict."
    said = f": {clip(subtask.answer.strip(), 300)}" if subtask.answer.strip() else "."
    return f"failed ({subtask.reason}){said}"
