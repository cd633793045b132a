"""What a person's commands would do to a plan's subtasks, found by having a spare Coordinator decide them."""

from collections.abc import Sequence

from plait.core.coordinator.core import Coordinator
from plait.core.messages import ActorCommand, Amend, Reopen
from plait.core.plan import lifecycle
from plait.core.plan.consequences import Consequences, dropped_by
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.records import Report


def preview(coordinator: Coordinator, report: Report, commands: Sequence[c.Decision], *, running: bool) -> Consequences:
    """Changes `coordinator`, and raises the refusal that a command would get."""
    subtasks, events = coordinator.subtasks, list[e.Event]()
    had_ended = {subtask.spec.id for subtask in subtasks if subtask.ended}

    def decide(message: ActorCommand) -> None:
        for event in coordinator.decide(message, 0.0):
            coordinator.apply(event)
            events.append(event)

    for command in commands:
        if message := _message(command, running):
            decide(message)
    if resumes := lifecycle.resumes_after(commands, running=running, ended=coordinator.finished):
        decide(Reopen(retry=False))
    resumes |= not running and any(isinstance(command, c.Resume) for command in commands)
    amendments = [event for event in events if isinstance(event, e.PlanAmended)]
    dropped = [id for amended in amendments for id in amended.dropped]
    dropped += [id for command in commands if isinstance(command, c.Resolve) for id in dropped_by(command, report)]
    stopped = [command.subtask_id for command in commands if isinstance(command, c.Cancel) and command.subtask_id]
    doomed = {id for lost in (*dropped, *stopped) for id in subtasks.graph.with_dependents(lost)}
    to_run = [s.spec.id for s in subtasks if not (s.ended or s.stopping) and s.spec.id not in stopped]
    return Consequences(
        dropped=tuple(dropped),
        removed=tuple(id for amended in amendments for id in amended.removed),
        blocked=tuple(id for id in to_run if id in doomed),
        again=tuple(id for id in to_run if id in had_ended and id not in doomed),
        resumed=tuple(id for id in to_run if resumes and id not in had_ended and id not in doomed),
    )


def _message(command: c.Decision, running: bool) -> ActorCommand | None:
    match command:
        case c.Amendment():
            return Amend(command, running)
        case c.Resume():
            return Reopen(command.retry, skip_stopped=command.skip_stopped, only=command.only)
        case c.Cancel(subtask_id=str()):
            return command
    return None
