"""What one subtask said and did, and what verified its work, as the page shows it."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from plait.core.addresses import Address
from plait.core.wording.states import State, call_state
from plait.runtime import streams
from plait.system.api import System
from plait.web import markup
from plait_protocol import events as e
from plait_protocol.fold import fold_trace


class Entry(Struct, tag=True):
    seq: int
    attempt: int


class Speech(Entry):
    by_agent: bool
    content: list[markup.Node]


class Call(Entry):
    tool: str
    arguments: dict[str, Any]
    state: State
    seconds: float | None
    result: list[markup.Node]


def of_subtask(system: System, plan_id: str, subtask_id: str) -> list[Entry]:
    store = system.service.store
    events = store.journal.read(streams.of_subtask(store.plan_id(plan_id), subtask_id))
    return sorted(_entries(events), key=lambda entry: entry.seq)


def _entries(events: Sequence[e.Event]) -> Iterator[Entry]:
    """Leaves out the briefing, since the card already shows the intent."""
    trace, assigned = fold_trace(events), defaultdict[str | None, list[e.SubtaskAssigned]](list)
    for event in (each for each in events if isinstance(each, e.SubtaskAssigned)):
        assigned[Address.of(event).name].append(event)

    def attempt(agent: str | None, seq: int) -> int:
        count = bisect(assigned[agent], seq, key=lambda event: event.seq)  # one name may serve several attempts
        return assigned[agent][count - 1].attempt if count else 0

    # A briefing is the system prompt and the task. Both come from one event, and so share a seq.
    briefings = {message.seq for message in trace.messages if message.role == "system"}
    for said in (message for message in trace.messages if message.seq not in briefings):
        by_agent = said.role == "assistant"
        content = (markup.markdown if by_agent else markup.output)(said.content)
        yield Speech(said.seq, attempt(said.agent, said.seq), by_agent, content)
    for call in (each for each in trace.tool_executions if each.aborted != "asks_first"):  # its real run follows
        seconds, result = call.completed_at and call.completed_at - call.created_at, call.result or ""
        # Only a command's output is read for colours. A file is shown as it is.
        shown: list[markup.Node] = markup.output(result) if call.tool == "run_command" else [result]
        yield Call(call.seq, attempt(call.agent, call.seq), call.tool, call.arguments, call_state(call), seconds, shown)
    for run in (each for each in events if isinstance(each, e.VerifyFinished)):
        agent = Address.of(run).name
        earlier = [each for each in assigned[agent] if each.seq < run.seq]
        tool = "verify, before the work" if earlier and earlier[-1].fork == run.commit else "verify"
        state = State("done", "passed") if run.passed else State("error", "could not run" if run.error else "failed")
        yield Call(
            run.seq, attempt(agent, run.seq), tool, {"command": run.command}, state, None, markup.output(run.output)
        )
