"""The agent that writes plans, at the start or after a failure. It looks at a worktree, and submits a plan."""

from collections.abc import Iterable, Mapping
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from plait.core.addresses import Address
from plait.core.agent import tools
from plait.core.agent.personas import has_all_tools, personas, system_prompt
from plait.core.coordinator.reader import Reader
from plait.core.plan import validation
from plait.core.plan_context import PlanContext
from plait.core.text import one_line, sections
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.settings import Persona
from plait_protocol.values import Plan, Role, SubtaskSpec, ToolCall

PERSONA: Final = "planner"
MAX_REJECTIONS = 2

RULES = """\
- Split only where parts can really be done side by side. A small request is one subtask.
- Each intent must be enough for someone who has read nothing else.
- deps holds ids of other subtasks, never file names. List only what a subtask cannot start without.
- files holds all that a subtask will write. It is shown those files, and may start sooner. Subtasks that only add to \
one file (a function, a test, an import, a list entry) may run side by side: their additions are merged. Those that \
change the same lines need deps, or are one subtask.
- notes holds each interface that subtasks share: its signature, its behaviour at the edges, and its errors. Add what \
you have learned that they would otherwise have to find out, such as where things are and which conventions hold."""


class Planner(Reader):
    def __init__(self, address: Address, role: Role, context: PlanContext) -> None:
        super().__init__(address, role, context)
        self.rejected_rounds: set[int] = set()  # one reply may hold several plans, written before any feedback

    def apply(self, event: e.Event) -> None:
        super().apply(event)
        if isinstance(event, e.PlanRejected) and self.state.started:
            self.rejected_rounds.add(self.state.round)

    def opening(self, role: str, task: Iterable[tuple[str, str]], *own_tools: str) -> e.Event:
        context = self.context
        workers = {name: persona for name, persona in personas(context.settings.personas).items() if name != PERSONA}
        host_tools = (f"{tool.name}: {one_line(tool.description, 200)}" for tool in context.host_tools)
        text = sections(
            ("The project's files", context.file_map),
            ("Personas", "\n".join(_describe(name, persona) for name, persona in workers.items())),
            ("Further tools, which every persona with all tools has", "\n".join(host_tools)),
            *task,
        )
        own_prompt = context.settings.personas.get(PERSONA, Persona()).prompt
        system = system_prompt(f"{role}\n\n{own_prompt}".rstrip(), context)
        offered = (*tools.READING, "submit_plan", *own_tools, *tools.common(may_ask=context.may_ask))
        return e.AgentStarted(system, text, offered, PERSONA, outside_agent=context.outside_agent(PERSONA), **self.ids)

    # The `submit_plan` call

    def read(self, arguments: dict[str, Any] | str, known: Mapping[str, SubtaskSpec]) -> Plan | list[str]:
        """The submitted plan, not yet validated, or what is wrong with its form. `known` are the present subtasks."""
        if isinstance(arguments, str):
            return [f"MalformedPlan(): {arguments}"]
        try:
            submitted = msgspec.convert(arguments, _Submitted, strict=False)
        except msgspec.ValidationError as error:
            return [f"MalformedPlan(): {error}"]
        specs = tuple(subtask.spec(known.get(str(subtask.id))) for subtask in submitted.subtasks)
        return Plan(request=self.context.request, notes=submitted.notes, subtasks=specs)

    def faults_of(self, plan: Plan) -> list[str]:
        return validation.faults_of(plan, self.context.settings, self.context.host_tools)

    def accept(self, call: ToolCall) -> list[e.Event]:
        return [*self.agent.answered(call, "Accepted.", error=False), *self.agent.finish("")]

    def reject(self, call: ToolCall, faults: list[str]) -> list[e.Event]:
        """Sends the planner back to work, or ends it with `invalid_plan` after `MAX_REJECTIONS` rounds."""
        feedback = "\n".join(["The plan has these faults. Fix them, and call submit_plan again.", *faults])
        events = [*self.agent.answered(call, feedback, error=True), e.PlanRejected(tuple(faults))]
        if len(self.rejected_rounds - {self.state.round}) < MAX_REJECTIONS:
            return events
        return [*events, *self.agent.finish("its plans were not valid", Reason.INVALID_PLAN)]


def as_json(specs: Iterable[SubtaskSpec]) -> str:
    """Subtasks as the planner would submit them, one to a line."""
    shown = (replace(spec, intent=spec.goal, run="", commit="", verify=None, agent="") for spec in specs)
    return "\n".join(msgspec.json.encode(spec).decode() for spec in shown)


def _describe(name: str, persona: Persona) -> str:
    granted = "all tools" if has_all_tools(persona) else ", ".join(persona.tools or ())
    return f"{name}: {one_line(persona.prompt.partition('.')[0], 110)} ({granted})"


class _SubmittedSubtask(msgspec.Struct):
    """Has no `run` or `verify`: a model must not write a command that would count as the user's own."""

    id: str | int
    intent: str
    deps: tuple[str | int, ...] | None = None
    persona: str | None = None
    files: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None

    def spec(self, known: SubtaskSpec | None) -> SubtaskSpec:
        """Keeps the commands and agent of `known`, which had this id. But a new intent replaces a `run` command."""
        deps, persona, files = tuple(map(str, self.deps or ())), self.persona or "coder", self.files or ()
        if known and not known.needs_model and self.intent == known.goal:
            return replace(known, deps=deps)
        verify, agent = (known.verify, known.agent) if known else (None, "")
        return SubtaskSpec(str(self.id), self.intent, "", deps, persona, files, self.tools, verify=verify, agent=agent)


class _Submitted(msgspec.Struct):
    subtasks: tuple[_SubmittedSubtask, ...]
    notes: str = ""
