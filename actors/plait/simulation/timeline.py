"""A simulated run as a person can read it."""

from msgspec.structs import asdict

from plait.simulation.world import World
from plait_protocol.events import Event

_HIDDEN_FIELDS = {
    "seq",
    "at",
    "conversation_id",
    "plan_id",
    "subtask_id",
    "agent",
    "system",
    "task",
    "settings",
    "plan",
    "spec",
}
_HIDDEN_FIELDS |= {"model", "role", "message", "persona_id", "max_rounds", "layers", "key", "user_message_id", "digest"}


def timeline(world: World) -> str:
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
    told = sorted(
        [*world.runtime.notes, *((event.at, _describe(event)) for event in world.log.events)], key=lambda note: note[0]
    )
    return "\n".join([*lines, "", *(f"{time:9.3f}s  {text}" for time, text in told)])


def _describe(event: Event) -> str:
    fields = (
        f"{name}={str(value)[:70]!s}" for name, value in asdict(event).items() if value and name not in _HIDDEN_FIELDS
    )
    who = getattr(event, "agent", None) or event.subtask_id or ""
    return f"{event.plan_id} {who:<12} {event.type} {' '.join(' '.join(fields).split())}"
