"""What one subtask said and did, as the page shows it."""

from typing import Any

from msgspec import Struct

from plait.core.wording.states import State, call_state
from plait.web import markup
from plait_protocol.records import Trace


class Speech(Struct, tag=True):
    seq: int
    by_agent: bool
    content: list[markup.Node]


class Call(Struct, tag=True):
    seq: int
    tool: str
    arguments: dict[str, Any]
    state: State
    seconds: float | None
    result: list[markup.Node]


def entries(trace: Trace) -> list[Speech | Call]:
    """The subtask's messages and calls in order, without the briefing, since the card already shows the intent."""
    found: list[Speech | Call] = []
    # A briefing is the system prompt and the task. Both come from one event, and so share a seq.
    briefings = {message.seq for message in trace.messages if message.role == "system"}
    for said in (message for message in trace.messages if message.seq not in briefings):
        by_agent = said.role == "assistant"
        found.append(Speech(said.seq, by_agent, (markup.markdown if by_agent else markup.output)(said.content)))
    for call in trace.tool_executions:
        seconds, result = call.completed_at and call.completed_at - call.created_at, call.result or ""
        # Only a command's output is read for colours. A file is shown as it is.
        shown: list[markup.Node] = markup.output(result) if call.tool == "run_command" else [result]
        found.append(Call(call.seq, call.tool, call.arguments, call_state(call), seconds, shown))
    return sorted(found, key=lambda entry: entry.seq)
