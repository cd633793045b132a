"""From a request to a plan: the planner agent, the feedback on its plans, and the single agent if it fails."""

from typing import Any, Literal

import msgspec

from plait.core import effects as fx
from plait.core.addresses import PLANNER
from plait.core.agent import failures, tools
from plait.core.agent.loop import Agent
from plait.core.agent.personas import conversation, has_all_tools, personas, system_prompt
from plait.core.coordinator.hint import hint
from plait.core.messages import Done, Input, Tick
from plait.core.plan import validation
from plait.core.plan_context import PlanContext
from plait.core.text import one_line, sections
from plait_protocol import events as e
from plait_protocol import graph
from plait_protocol.settings import Persona
from plait_protocol.values import Plan, SubtaskSpec, ToolCall

PERSONA = "planner"
MAX_REJECTIONS = 2
NO_PLAN = "NoPlan(): call submit_plan with the subtasks; an answer in words is not a plan"

ROLE = """\
You plan work for coding agents. Each subtask goes to its own agent, in its own copy of the project, and sees only the \
work of its deps. Look at the project only as far as you need, then call submit_plan. Do not do the work.

- Split only where parts can really be done side by side. A small request is one subtask.
- Each intent must be enough for someone who has read nothing else.
- deps holds ids of other subtasks, never file names. List only what a subtask cannot start without.
- files holds what a subtask will write. Subtasks that only add to one file (a function, a test, an import, a list \
entry) may run side by side: their additions are merged. Those that change the same lines need deps, or are one subtask.
- notes holds the names and signatures that subtasks must agree on.

For "Add a slug helper and a word counter, then describe both", the arguments of submit_plan are:
{"notes": "slugify(text) -> str; count_words(text) -> int", "subtasks": [
 {"id": "slug", "intent": "Write slugify() in slug.py", "files": ["slug.py"], "deps": []},
 {"id": "count", "intent": "Write count_words() in count.py", "files": ["count.py"], "deps": []},
 {"id": "docs", "intent": "Describe both in README.md", "files": ["README.md"], "deps": ["slug", "count"]}]}"""


class Planning:
    def __init__(self, context: PlanContext) -> None:
        self.context = context
        self.agent = Agent(PLANNER, "planner", context)
        self.state, self.ids = self.agent.state, self.agent.ids
        self.personas = personas(context.settings.personas)
        self.host_tools = tuple(tool.name for tool in context.host_tools)
        self.rejected_rounds: set[int] = set()  # one reply may hold several plans, written before any feedback
        self.usable: Plan | None = None  # a valid plan that an earlier release sent back for a shared file
        self.released = True

    def apply(self, event: e.Event) -> None:
        match event:
            case e.PlanRejected():
                self.rejected_rounds.add(self.state.round)
                self.usable = self.usable or event.usable
            case e.AgentEvent():
                self.agent.apply(event)
                if isinstance(event, e.AgentStarted | e.AgentTold | e.WorktreeReleased):
                    self.released = isinstance(event, e.WorktreeReleased)

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Done(fx.OpenWorktree(), fx.Opened(path)):
                return [e.WorktreeOpened(path, **self.ids)]
            case Done(fx.OpenWorktree(), fx.Failed(reason, detail)):
                return self.agent.stop(reason, detail)
            case Done(fx.ReleaseWorktree()):
                return [e.WorktreeReleased(**self.ids)]
        return self.agent.decide(message, now)

    def advance(self, now: float) -> list[e.Event]:
        """The next step towards a plan."""
        context, outcome = self.context, self.state.outcome
        if context.plan:
            return [self._created(context.plan, "given")]
        if not context.settings.planning:
            return [self._fallback("")]
        if not self.state.started:
            return [self._opening()]
        if outcome is None:
            match self.agent.next_call():
                case (ToolCall(name="submit_plan") as call, arguments):
                    return self._judge(call, arguments)
            return self.agent.decide(Tick(), now)
        if outcome.reason and outcome.reason in (*failures.STOPS_THE_PLAN, "gave_up"):
            return [e.PlanStopping(outcome.reason, outcome.answer)]
        if not (outcome.reason or self.rejected_rounds):
            return [e.PlanRejected((NO_PLAN,)), e.AgentTold(NO_PLAN, **self.ids)]
        return [self._fallback(f"{outcome.reason}: {outcome.answer}" if outcome.reason else "it gave no plan")]

    def carry_on(self) -> list[e.Event]:
        return (
            [e.AgentTold("The plan was stopped and is now resumed. Go on.", **self.ids)] if self.state.outcome else []
        )

    def owed(self) -> list[fx.Effect]:
        if not self.state.started:
            return []
        effects = [*self.agent.budget_request(), *self.agent.owed()]
        if self.state.at_work and not self.state.worktree:
            effects.append(fx.OpenWorktree(PLANNER, self.context.base, usable=False))
        elif self.state.outcome and not self.released:
            effects.append(fx.ReleaseWorktree(PLANNER))
        return effects

    def _opening(self) -> e.Event:
        context = self.context
        workers = {name: persona for name, persona in self.personas.items() if name != PERSONA}
        host_tools = (f"{tool.name}: {one_line(tool.description, 200)}" for tool in context.host_tools)
        task = sections(
            ("The project's files", context.file_map),
            ("Personas", "\n".join(_describe(name, persona) for name, persona in workers.items())),
            ("Further tools, which every persona with all tools has", "\n".join(host_tools)),
            conversation(context),
            ("A hint from the request's wording", hint(context.request).advice() if context.settings.plan_hint else ""),
            ("The request to plan", context.request),
        )
        own_prompt = context.settings.personas.get(PERSONA, Persona()).prompt
        system = system_prompt(f"{ROLE}\n\n{own_prompt}".rstrip(), context)
        return e.AgentStarted(system, task, (*tools.READING, "submit_plan", tools.GIVE_UP), PERSONA, **self.ids)

    def _judge(self, call: ToolCall, arguments: dict[str, Any] | str) -> list[e.Event]:
        plan, faults = self._read(arguments)
        may_go_back = len(self.rejected_rounds - {self.state.round}) < MAX_REJECTIONS
        if plan:
            return [
                *self.agent.answered(call, "Accepted.", error=False),
                *self.agent.finish(""),
                self._created(plan, "planner"),
            ]
        feedback = "\n".join(["The plan has these faults. Fix them, and call submit_plan again.", *faults])
        events = [*self.agent.answered(call, feedback, error=True), e.PlanRejected(tuple(faults))]
        return events if may_go_back else [*events, *self.agent.finish(""), self._fallback("its plans were not valid")]

    def _read(self, arguments: dict[str, Any] | str) -> tuple[Plan | None, list[str]]:
        """The plan if it is valid, and otherwise its faults."""
        if isinstance(arguments, str):
            return None, [f"MalformedPlan(): {arguments}"]
        try:
            submitted = msgspec.convert(arguments, _Submitted, strict=False)
        except msgspec.ValidationError as error:
            return None, [f"MalformedPlan(): {error}"]
        specs = tuple(subtask.spec for subtask in submitted.subtasks)
        plan = Plan(request=self.context.request, notes=submitted.notes, subtasks=specs)
        faults = validation.validate(plan, self.personas, (*tools.ALL, *self.host_tools))
        return (None if faults else plan), [str(fault) for fault in faults]

    def _fallback(self, why: str) -> e.Event:
        if self.usable:
            return self._created(self.usable, "planner")
        request = self.context.request
        return self._created(Plan(request=request, subtasks=(SubtaskSpec("main", request),)), "single", why)

    def _created(self, plan: Plan, source: Literal["given", "planner", "single"], why: str = "") -> e.Event:
        layers = tuple(
            tuple(e.LayerItem(spec.id, spec.persona, spec.goal) for spec in layer)
            for layer in graph.layers(plan.subtasks)
        )
        return e.AiPlanCreated(
            layers, plan, source, why and f"The planner failed ({why.rstrip('.')}), so one agent does it all."
        )


def _describe(name: str, persona: Persona) -> str:
    granted = "all tools" if has_all_tools(persona) else ", ".join(persona.tools or ())
    return f"{name}: {one_line(persona.prompt.partition('.')[0], 110)} ({granted})"


class _SubmittedSubtask(msgspec.Struct):
    """Has no `run`: a model must not write a command that would count as the user's own."""

    id: str | int
    intent: str
    deps: tuple[str | int, ...] | None = None
    persona: str | None = None
    files: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None

    @property
    def spec(self) -> SubtaskSpec:
        deps = tuple(map(str, self.deps or ()))
        return SubtaskSpec(str(self.id), self.intent, "", deps, self.persona or "coder", self.files or (), self.tools)


class _Submitted(msgspec.Struct):
    subtasks: tuple[_SubmittedSubtask, ...]
    notes: str = ""
