"""What can be wrong with a plan."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from plait.core import mcp_names, presets
from plait.core.agent import tools as built_in
from plait.core.agent.personas import personas as all_personas
from plait.core.plan.workers import known_workers, workers
from plait_protocol.errors import UsageError
from plait_protocol.graph import layers
from plait_protocol.settings import Persona, Settings
from plait_protocol.values import Plan, SubtaskSpec, ToolSpec

MAX_SUBTASKS = 1000
MAX_ID = 80  # characters


class Fault(NamedTuple):
    name: str
    ids: tuple[str, ...]
    advice: str
    field: str = ""  # the key of the plan file that is at fault, in the subtasks that `ids` begins with

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.ids)}): {self.advice}"


class InvalidPlan(UsageError):
    def __init__(self, faults: Sequence[Fault]) -> None:
        super().__init__("\n  ".join(["The plan is not valid:", *map(str, faults)]))
        self.faults = faults


def drop_nulls(plan: dict[str, Any]) -> None:
    """Deletes a plan's null fields, which programs write for what they leave out. Call it before types are checked."""
    subtasks = plan.get("subtasks")
    for table in (plan, *(subtasks if isinstance(subtasks, list) else ())):
        if isinstance(table, dict):
            for key in [key for key, value in table.items() if value is None]:
                del table[key]


def validate(plan: Plan, personas: Mapping[str, Persona], tools: Collection[ToolSpec]) -> list[Fault]:
    """Every fault of the plan."""
    subtasks = plan.subtasks
    if not subtasks:
        return [Fault("EmptyPlan", (), "a plan needs at least one subtask")]
    if len(subtasks) > MAX_SUBTASKS:
        return [Fault("TooManySubtasks", (), f"it has {len(subtasks)}, and the limit is {MAX_SUBTASKS}")]
    counts = Counter(spec.id for spec in subtasks)
    faults = [
        Fault("DuplicateId", (id,), f"{count} subtasks have this id", "id") for id, count in counts.items() if count > 1
    ]
    for spec in subtasks:
        faults += _own_faults(spec, personas, tools)
        for dep in dict.fromkeys(spec.deps):
            if dep not in counts:
                advice = f"deps takes subtask ids{_nearest(dep, counts)}"
                faults.append(Fault("UnknownDep", (spec.id, dep), advice, "deps"))
    return faults + _stuck(subtasks, counts.keys())


def faults_of(plan: Plan, settings: Settings, host_tools: Iterable[ToolSpec] = ()) -> list[str]:
    """Every fault of a plan that would run under these settings."""
    return list(map(str, _faults_under(plan, settings, host_tools)))


def _faults_under(plan: Plan, settings: Settings, host_tools: Iterable[ToolSpec]) -> list[Fault]:
    tools = (*(built_in.BUILT_IN[name] for name in built_in.ALL), *host_tools)
    agents = presets.names(settings)
    unknown = (spec for spec in plan.subtasks[:MAX_SUBTASKS] if spec.agent and spec.agent not in agents)
    faults = [
        Fault("UnknownAgent", (spec.id[:MAX_ID], spec.agent), f"choose from {', '.join(agents)}", "agent")
        for spec in unknown
    ]
    for spec in (spec for spec in plan.subtasks[:MAX_SUBTASKS] if spec.best_of):
        faults += _best_of_faults(spec, settings)
    return validate(plan, all_personas(settings.personas), tools) + faults


def _best_of_faults(spec: SubtaskSpec, settings: Settings) -> Iterator[Fault]:
    ids, known = (spec.id[:MAX_ID],), known_workers(settings)
    if not spec.needs_model:
        yield Fault("AttemptsWithoutAgent", ids, "a command has one attempt; leave best-of out", "best-of")
    for name in {*workers(spec, settings)} - {"", *known}:
        advice = f"best-of takes a number, or some of {', '.join(known)}"
        yield Fault("UnknownPersona", (*ids, name[:MAX_ID]), advice, "best-of")


def require_known_workers(settings: Settings) -> None:
    known = known_workers(settings)
    if unknown := [name for name in workers(SubtaskSpec(""), settings) if name and name not in known]:
        raise UsageError(f"best-of cannot have {unknown[0]!r}. Give a number, or some of {', '.join(known)}.")


def require_valid(plan: Plan, settings: Settings, host_tools: Iterable[ToolSpec] = ()) -> None:
    if faults := _faults_under(plan, settings, host_tools):
        raise InvalidPlan(faults)


def _own_faults(spec: SubtaskSpec, personas: Mapping[str, Persona], tools: Collection[ToolSpec]) -> Iterator[Fault]:
    ids = (spec.id[:MAX_ID],)
    if not spec.id.strip() or (len(spec.id) > MAX_ID and not spec.commit) or any(char < " " for char in spec.id):
        yield Fault("BadId", ids, f"an id is one line of 1 to {MAX_ID} characters", "id")
    if not (spec.intent.strip() or spec.run.strip()):
        yield Fault("SubtaskWithoutWork", ids, "give it an intent, or a command to run", "intent")
    if "\0" in spec.run + (spec.verify or ""):
        yield Fault("BadCommand", ids, "a command cannot hold a NUL character", "run")
    if not spec.needs_model:
        return
    if spec.persona not in personas:
        yield Fault("UnknownPersona", (*ids, spec.persona), f"choose from {', '.join(personas)}", "persona")
        return
    granted = personas[spec.persona].tools if spec.tools is None else spec.tools
    if not granted:
        yield Fault("SubtaskWithoutTools", ids, "name at least one tool, or leave `tools` out", "tools")
    for tool in granted or ():
        if tool not in (built_in.GIVE_UP, built_in.ASK_USER) and not any(mcp_names.names(tool, t) for t in tools):
            yield Fault("UnknownTool", (*ids, tool), f"choose from {', '.join(known.name for known in tools)}", "tools")


def _stuck(subtasks: Sequence[SubtaskSpec], ids: Collection[str]) -> list[Fault]:
    startable = {spec.id for layer in layers(subtasks) for spec in layer}
    stuck = [spec for spec in subtasks if spec.id not in startable]
    upstream = _upstream(stuck)
    faults: list[Fault] = []
    seen: set[str] = set()
    for spec in stuck:
        id = spec.id
        if id in seen:
            continue
        if id in upstream[id]:
            cycle = tuple(other for other in upstream if other in upstream[id] and id in upstream[other])
            seen.update(cycle)
            faults.append(Fault("CycleDetected", cycle, "these wait for each other; remove a dependency", "deps"))
        elif all(dep in ids for dep in spec.deps):
            seen.add(id)
            faults.append(Fault("OrphanSubtask", (id,), "it can never start, since something upstream cannot", "deps"))
    return faults


def _upstream(subtasks: Sequence[SubtaskSpec]) -> dict[str, set[str]]:
    """For each id, every one of `subtasks` that it waits for, directly or not. Cycles are allowed."""
    deps: dict[str, set[str]] = {spec.id: set() for spec in subtasks}
    for spec in subtasks:
        deps[spec.id].update(dep for dep in spec.deps if dep in deps)
    upstream: dict[str, set[str]] = {}
    for id, direct in deps.items():
        found, frontier = set(direct), list(direct)
        while frontier:
            reached = frontier.pop()
            if reached in upstream:
                found |= upstream[reached]
            else:
                frontier += deps[reached] - found
                found |= deps[reached]
        upstream[id] = found
    return upstream


def _nearest(word: str, known: Collection[str]) -> str:
    close = get_close_matches(word[:MAX_ID], list(known)[:100], n=1)
    return f"; did you mean {close[0]!r}?" if close else ", and none has this one"
