"""Formats a trace of messages and tool executions, or the event log, for a person to read."""

import json
import time

from plait.cli import describe
from plait.cli.layout import abridged, indented, one_line, paragraphs
from plait.cli.output import visible
from plait.core.addresses import Address
from plait.core.wording import attempts
from plait_protocol import events as e
from plait_protocol.records import MessageRecord, ToolExecution, Trace

MAX_LINES = 40  # of an argument or a result; --json has them whole


def transcript(trace: Trace) -> str:
    """The entries in the order of their seqs, except that each attempt's stay together, where that attempt began."""
    entries = [(message.seq, message.agent, _message(message)) for message in trace.messages]
    entries += [(execution.seq, execution.agent, _execution(execution)) for execution in trace.tool_executions]
    began: dict[str, int] = {}
    placed = [
        (began.setdefault(agent, seq) if agent and Address.parse(agent).attempt else seq, seq, text)
        for seq, agent, text in sorted(entries)
    ]
    return paragraphs(*(text for _, _, text in sorted(placed)))


def log_entry(event: e.Event) -> str:
    who = attempts.author(event) or (event.agent if isinstance(event, e.AgentEvent) else "")
    call = describe.call(event.tool, event.arguments) if isinstance(event, e.AiToolCallStarted) else ""
    words = one_line(describe.event(event) or f"{who} {call}")
    return f"{event.seq:>6}  {time.strftime('%H:%M:%S', time.localtime(event.at))}  {event.type:<22}  {words}".rstrip()


def _message(message: MessageRecord) -> str:
    speaker = f"{message.agent}: {message.role}" if message.agent else message.role
    return f"[{speaker}]\n{indented(message.content.strip())}"


def _execution(execution: ToolExecution) -> str:
    refusal = "denied" if execution.aborted == "denied" else "not run"
    permission = f"allowed by {execution.allowed_by}" if execution.allowed_by else refusal
    verdict = "run without asking" if execution.allowed_by == "agent" else f"{execution.risk} risk, {permission}"
    lines = [f"[{execution.agent}: {execution.tool}] {verdict}"]
    for name, value in execution.arguments.items():
        text = visible(abridged(value, MAX_LINES) if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        lines.append(f"  {name}:\n{indented(text, '    ')}" if "\n" in text else f"  {name}: {text}")
    if execution.result is not None:
        lines.append(indented(abridged(execution.result, MAX_LINES), "  ! " if execution.error else "  > "))
    return "\n".join(lines)
