"""A subtask's work in an earlier plan, as text for the agent that carries it on. Any model can read text."""

from collections.abc import Iterable, Iterator

import msgspec

from plait.core.text import clip
from plait_protocol import events as e


def transcript(events: Iterable[e.Event]) -> str:
    return "\n".join(_lines(events))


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
