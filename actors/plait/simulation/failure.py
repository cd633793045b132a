"""Reports a violation: a small scenario that shows it, as a timeline and as a token to replay."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from plait.simulation.invariants import Invariant
from plait.simulation.scenario import Scenario
from plait.simulation.shrinking import shrunk
from plait.simulation.ticket_story import TOKEN, TicketStory
from plait.simulation.world import World, play
from plait_protocol.events import Event

_HIDDEN_FIELDS = {"seq", "at", "conversation_id", "plan_id", "subtask_id", "agent", "system", "task", "settings"}
_HIDDEN_FIELDS |= {"plan", "spec", "model", "role", "message", "persona_id", "max_rounds", "layers", "key"}
_HIDDEN_FIELDS |= {"user_message_id", "digest"}


@dataclass(frozen=True)
class Failure:
    violation: str
    timeline: str
    token: str  # for `replay`, or `plait simulate --replay`


def describe_failure(scenario: Scenario, violation: str, invariants: Sequence[Invariant], shrink: bool) -> Failure:
    def fails_alike(smaller: Scenario) -> bool:
        found = play(smaller, invariants)[1]
        return found is not None and str(found)[:30] == violation[:30]

    scenario = shrunk(scenario, fails_alike) if shrink else scenario
    world, found = play(scenario, invariants)
    return Failure(str(found), _timeline(world), scenario.token())


def replay(token: str, invariants: Sequence[Invariant] = ()) -> tuple[str, str | None]:
    """Plays a failure's scenario again. Returns its timeline, and the violation if there still is one."""
    if token.startswith(TOKEN) and (seed := token.removeprefix(TOKEN)).lstrip("-").isdecimal():
        found = (story := TicketStory(int(seed))).play()
        return "\n".join(story.timeline), found
    world, violation = play(Scenario.from_token(token), invariants)
    return _timeline(world), None if violation is None else str(violation)


def _timeline(world: World) -> str:
    lines = []
    for number, script in enumerate(world.scenario.plans, 1):
        s = script.settings
        lines.append(
            f"p{number}: {s.schedule}, parallel {s.parallel}, budget {s.budget}, review {s.review_mode}, {script.place}"
        )
        lines += [
            f"  {w.spec.id} after {list(w.spec.deps)}: {w.spec.run or ', '.join(w.turns)}" for w in script.subtasks
        ]
        lines += [f"  {broken}" for broken in script.breaks]
    entries = sorted(
        [*world.runtime.notes, *((event.at, _event_line(event)) for event in world.log.events)],
        key=lambda note: note[0],
    )
    return "\n".join([*lines, "", *(f"{time:9.3f}s  {text}" for time, text in entries)])


def _event_line(event: Event) -> str:
    fields = (
        f"{name}={str(value)[:70]!s}" for name, value in asdict(event).items() if value and name not in _HIDDEN_FIELDS
    )
    who = getattr(event, "agent", None) or event.subtask_id or ""
    return f"{event.plan_id} {who:<12} {event.type} {' '.join(' '.join(fields).split())}"
