"""Earlier work on a subtask, as text for the agent that carries it on or tries again. Any model can read text."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from plait.core.addresses import Address
from plait.core.text import clip
from plait_protocol import events as e


def ending(reason: str | None, answer: str, fork: str | None, commit: str | None) -> str:
    """How an attempt ended, and where its changes can be seen."""
    how = f"It ended with {reason}" if reason else "It answered"
    said = f"{how}: {clip(answer, 2000)}".rstrip(": ")
    if not (fork and commit) or commit == fork:
        return said
    return f"{said}\n\nIts changes are not in your files. `git diff {fork[:12]} {commit[:12]}` shows them."


def transcript(events: Sequence[e.Event]) -> str:
    """What a subtask's agent was told, said and did. Of attempts that ran side by side, only the chosen one counts."""
    chosen = next((each.attempt for each in reversed(events) if isinstance(each, e.AttemptChosen)), 0)
    agents = (each for each in events if isinstance(each, e.AttemptEvent | e.AgentEvent))
    return "\n".join(_lines(each for each in agents if Address.of(each).attempt in (0, chosen)))


def _lines(events: Iterable[e.Event]) -> Iterator[str]:
    for event in events:
        match event:
            case e.SubtaskAssigned(spec, carry_on=False):
                yield f"Your subtask was: {clip(spec.intent, 4000)}"
            case e.AgentTold(text, guide=""):
                yield f"You were told: {clip(text, 1000)}"
            case e.AgentSpoke(text):
                yield f"You said: {clip(text, 2000)}"
            case e.ModelCallEnded(reply=reply) | e.PromptTurnEnded(reply=reply) if reply and reply.content:
                yield f"You said: {clip(reply.content, 2000)}"
            case e.AiToolCallStarted(_, tool, arguments):
                yield f"You called {tool}: {clip(msgspec.json.encode(arguments).decode(), 1000)}"
            case e.AiToolCallCompleted(result=result):
                yield f"It gave: {clip(result, 500)}"
