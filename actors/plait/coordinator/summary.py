"""The one message that a plan leaves in the conversation. A model may tell the story; the facts are Plait's."""

from plait.agent.context import clip
from plait.agent.personas import sections, system_prompt
from plait.coordinator.board import Board, Node
from plait_protocol import events as e
from plait_protocol.audience import SUMMARY
from plait_protocol.messages import Charter

ROLE = (
    "Several agents have worked on a user's request. From their reports, tell the user in a few sentences what was "
    "done and what was not. Claim nothing that the reports do not say."
)


def opening(charter: Charter, board: Board) -> e.Event:
    reports = clip(joined(board, 2000) + "\n" + "\n".join(shortfall(board)), charter.model("").context_window)
    task = sections(("The request", charter.request), ("The reports", reports))
    return e.AgentStarted(system_prompt(ROLE, charter), task, (), agent=SUMMARY)


def joined(board: Board, limit: int = 600) -> str:
    done = [node for node in board if node.status == "done" and not node.dropped]
    return "\n".join(f"- {node.spec.id}: {clip(node.answer, limit) or 'done'}" for node in done)


def shortfall(board: Board) -> list[str]:
    return [f"- {node.spec.id} {_fate(node)}" for node in board if node.reason]


def compose(story: str, board: Board | None, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> str:
    parts = [story or (joined(board) if board else "")]
    if board and (missing := shortfall(board)):
        parts.append("\n".join(["Not in the result:", *missing]))
    if ending:
        parts.append(f"The plan is not done: {ending.reason}.")
    elif verdict.check == "passed":
        parts.append("The check passed.")
    else:
        parts.append("UNCHECKED: the project has no check.")
    return "\n\n".join(filter(None, parts))


def _fate(node: Node) -> str:
    if node.dropped:
        return "was dropped to settle a conflict."
    said = f": {clip(node.answer.strip(), 300)}" if node.answer.strip() else "."
    return f"failed ({node.reason}){said}"
