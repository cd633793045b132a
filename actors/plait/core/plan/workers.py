"""Who makes each attempt at a subtask: a name from `best-of` or `escalate-to`, or "" for the subtask's own agent."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from plait.core import presets
from plait.core.agent.personas import personas
from plait.core.agent.tools import EDITING
from plait_protocol.settings import ONLY_MODEL, Settings
from plait_protocol.values import SubtaskSpec


def _tools(spec: SubtaskSpec, settings: Settings) -> tuple[str, ...]:
    if spec.tools is not None:
        return spec.tools
    persona = personas(settings.personas).get(spec.persona)
    return (persona and persona.tools) or ()


def chosen_verify(spec: SubtaskSpec, settings: Settings) -> str | None:
    """The subtask's own `verify`, or else the plan's. "" turns verification off, and None leaves it to the check."""
    command = settings.verify if spec.verify is None else spec.verify
    return command and command.strip()


def verify_command(spec: SubtaskSpec, settings: Settings) -> str:
    chosen = chosen_verify(spec, settings)
    return (settings.check or "").strip() if chosen is None else chosen


def can_edit(spec: SubtaskSpec, settings: Settings) -> bool:
    return spec.needs_model and not set(_tools(spec, settings)).isdisjoint(EDITING)


def workers(spec: SubtaskSpec, settings: Settings) -> tuple[str, ...]:
    """The worker of each attempt. The `best-of` setting skips a subtask that only reads: it has no diff to judge."""
    best_of = spec.best_of or (settings.best_of if settings.best_of != 1 and can_edit(spec, settings) else 1)
    return ("",) * best_of if isinstance(best_of, int) else best_of


def done_by(spec: SubtaskSpec, worker: str, settings: Settings) -> SubtaskSpec:
    """The subtask with `worker` as its agent, persona or model. A subtask that only reads keeps its own tools."""
    if not worker:
        return spec
    if worker in presets.names(settings) and worker not in settings.personas:
        return replace(spec, agent=worker)
    persona = worker if worker in personas(settings.personas) else ONLY_MODEL + worker
    tools = spec.tools if can_edit(spec, settings) else _tools(spec, settings)
    return replace(spec, persona=persona, agent="", tools=tools)


def with_each_worker(specs: Iterable[SubtaskSpec], settings: Settings) -> Iterator[SubtaskSpec]:
    """Each subtask as each worker would do it that may get an attempt, including `escalate-to`."""
    for spec in specs:
        for worker in {*workers(spec, settings), *filter(None, [settings.escalate_to])}:
            yield done_by(spec, worker, settings)


def known_workers(settings: Settings) -> list[str]:
    return [*personas(settings.personas), *presets.names(settings)]
