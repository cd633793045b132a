"""From a request to an accepted plan: the planner's draft, its revisions, and the single agent if it fails."""

from typing import Any, Literal

from plait.core.addresses import PLANNER
from plait.core.agent.personas import conversation
from plait.core.coordinator.hint import hint
from plait.core.coordinator.planner import PERSONA, RULES, Planner, as_json
from plait.core.messages import Tick
from plait.core.plan_context import PlanContext
from plait.core.text import sections
from plait.core.wording import reasons
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Accept, Revise
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.graph import PlanGraph, layers
from plait_protocol.values import Plan, SubtaskSpec, ToolCall

Source = Literal["given", "planner", "single"]

NO_PLAN = "Words alone reach nobody. Call submit_plan with the subtasks or, if the request is only a question, answer."

ROLE = f"""\
You plan work for coding agents. Each subtask goes to its own agent, in its own copy of the project, and sees only the \
work of its deps. Look at the project only as far as you need, then call submit_plan. Do not do the work. If the \
request is only a question, call answer instead.

{RULES}

For "Add a slug helper and a word counter, then describe both", the arguments of submit_plan are:
{{"notes": "slugify(text) -> str gives lower-case words joined by -, and raises ValueError if there is no word. \
count_words(text) -> int splits at whitespace, and gives 0 for empty text. Tests are in tests/.", "subtasks": [
 {{"id": "slug", "intent": "Write slugify() in slug.py", "files": ["slug.py"], "deps": []}},
 {{"id": "count", "intent": "Write count_words() in count.py", "files": ["count.py"], "deps": []}},
 {{"id": "docs", "intent": "Describe both in README.md", "files": ["README.md"], "deps": ["slug", "count"]}}]}}"""


def answer_proposal(context: PlanContext, command: Accept | Revise, *, revising: bool) -> list[e.Event]:
    plan_id = context.plan_id
    if isinstance(command, Accept):
        if revising:
            raise PlaitError(f"Plan {plan_id} is with its planner. Accept it once the revision is shown.")
        return [e.PlanAccepted()]
    if not command.text.strip():
        raise UsageError('Say what to change, as in: plait revise "Leave the docs out"')
    if context.plan and context.plan.is_merge:
        raise PlaitError("A merge of existing branches has no plan to revise. Take a branch out with `plait drop`.")
    if not context.has(PERSONA):
        raise PlaitError(f"Plan {plan_id} has no model to revise it. Change it yourself with `plait edit`.")
    return [e.RevisionRequested(command.text)]


def left_as_it_was(outcome: e.AgentFinished) -> str:
    """What the user is told when the planner has made no revision."""
    reason, said = outcome.reason, outcome.answer
    return f"The planner failed ({reasons.phrase(reason)}): {said}" if reason else said


class Planning:
    def __init__(self, context: PlanContext) -> None:
        self.context, self.planner = context, Planner(PLANNER, "planner", context)
        self.state, self.ids = self.planner.state, self.planner.ids
        self.stage: Literal["drafting", "proposed", "revising", "accepted", "answered"] = "drafting"
        self.source: Source | None = None
        self.answer = ""
        self.is_over = False  # the plan has left the status `planning`
        self._starts_afresh = False  # the planner starts over, with the agent or model that the resume chose
        self._graph = PlanGraph()

    @property
    def waits_to_be_accepted(self) -> bool:
        return self.stage == "proposed" and self.planner.released

    @property
    def _agent_was_unusable(self) -> bool:
        outcome = self.state.outcome
        return self.stage == "drafting" and bool(outcome and outcome.reason and outcome.reason.agent_is_unusable)

    def apply(self, event: e.Event) -> None:
        self.planner.apply(event)
        self._graph = self._graph.after(event)
        match event:
            case _ if self.is_over:
                pass  # later proposals are the replanner's
            case e.PlanStatusChanged() | e.PlanReopened("executing"):
                self.is_over = True
            case e.AiPlanCreated():
                self.stage, self.source = "accepted", event.source
            case e.PlanReopened():
                self._starts_afresh = self._agent_was_unusable
            case e.AgentStarted():
                self._starts_afresh = False
            case e.PlanProposed():
                self.stage = "proposed"
            case e.RevisionRequested(text):
                self.stage = "revising"
                self.state.guidance.append(text)
                self.planner.rejected_rounds.clear()
            case e.PlanAccepted():
                self.stage = "accepted"
            case e.RequestAnswered(text):
                self.stage, self.answer = "answered", text

    def advance(self, now: float) -> list[e.Event]:
        """The next step towards a plan that may start."""
        context, settings = self.context, self.context.settings
        match self.stage:
            case "drafting" if context.plan:
                return self._created(context.plan, "given")
            case "drafting" if not settings.planning:
                return self._fallback("")
            case "drafting" if not (context.has(PERSONA) or self.state.started):
                return self._fallback("an outside agent may plan only in a worktree or in the sandbox")
            case "drafting" | "revising":
                return self._run_planner(now)
            case "proposed" if not settings.may_keep(settings.confirm_plan):
                return [e.PlanAccepted()]
        return []

    def handle(self, command: Accept | Revise) -> list[e.Event]:
        plan_id = self.context.plan_id
        if self.stage not in ("proposed", "revising"):
            states = {"drafting": "has no draft yet", "answered": "was only a question"}
            state = states.get(self.stage, "is past that. Change it with `plait edit`")
            raise PlaitError(f"Plan {plan_id} does not wait to be accepted: it {state}.")
        return answer_proposal(self.context, command, revising=self.stage == "revising")

    def carry_on(self) -> list[e.Event]:
        """Tells the planner to go on, if a stop cut it short."""
        outcome = self.state.outcome
        was_stopped = (
            outcome and outcome.reason and self.stage in ("drafting", "revising") and not self._agent_was_unusable
        )
        return [e.AgentTold("The plan was stopped and is now resumed. Go on.", **self.ids)] if was_stopped else []

    def _run_planner(self, now: float) -> list[e.Event]:
        state, agent = self.state, self.planner.agent
        if not state.started or self._starts_afresh:
            return [self._opening()]
        if state.next_guidance is not None and (state.at_work or self.planner.released):
            return [e.AgentTold(self._revision_request(state.next_guidance), "user", **self.ids)]
        if state.outcome:
            return [] if state.guidance else self._ended(state.outcome)
        match agent.next_call():
            case (ToolCall(name="submit_plan") as call, arguments):
                return self._submitted(call, arguments)
            case (ToolCall(name="answer") as call, {"text": str(text)}):
                if not text.strip():
                    return agent.answered(call, "Error: the text is empty.", error=True)
                replied = [] if self.stage == "revising" else [e.RequestAnswered(text)]
                return [*agent.answered(call, "Noted.", error=False), *agent.finish(text), *replied]
        return agent.decide(Tick(), now)

    def _ended(self, outcome: e.AgentFinished) -> list[e.Event]:
        """What follows when the planner finishes without submitting a new plan."""
        reason, said = outcome.reason, outcome.answer
        if reason and (reason.stops_the_plan or reason.agent_is_unusable or reason == Reason.BUDGET):
            return [e.PlanStopping(reason, said)]
        if self.stage == "revising":
            return [e.PlanProposed(left_as_it_was(outcome))]
        if reason == Reason.GAVE_UP:
            return [e.PlanStopping(reason, said)]
        if not (reason or self.planner.rejected_rounds):
            return [e.PlanRejected((f"NoPlan(): {NO_PLAN}",)), e.AgentTold(NO_PLAN, **self.ids)]
        if reason is None:
            return self._fallback("it gave no plan")
        return self._fallback(said if reason == Reason.INVALID_PLAN else f"{reasons.phrase(reason)}: {said}")

    def _opening(self) -> e.Event:
        context = self.context
        task = (
            conversation(context),
            ("Files that this conversation's earlier plans changed", "\n".join(context.changed_earlier)),
            (
                "A hint from the request's wording",
                hint(context.request, context.file_map).advice() if context.settings.plan_hint else "",
            ),
            ("The request to plan", context.request),
        )
        return self.planner.opening(ROLE, task, "answer")

    def _revision_request(self, text: str) -> str:
        """The draft is shown as it now is, since the user may have edited it."""
        request = sections(
            ("The plan that the user was shown", as_json(self._graph)),
            ("Its notes", self._graph.notes),
            ("What the user says about it", text),
        )
        return f"{request}\n\nCall submit_plan with the whole revised plan. If they only ask something, call answer."

    def _submitted(self, call: ToolCall, arguments: dict[str, Any] | str) -> list[e.Event]:
        plan = self.planner.read(arguments, self._graph.specs)
        if isinstance(plan, list):
            return self.planner.reject(call, plan)
        if faults := self.planner.faults_of(plan):
            return self.planner.reject(call, faults)
        if self.stage == "drafting":
            return [*self.planner.accept(call), *self._created(plan, "planner")]
        removed = tuple(id for id in self._graph.specs if all(spec.id != id for spec in plan.subtasks))
        events, graph = self.planner.accept(call), PlanGraph.of(plan)
        if list(graph) != list(self._graph) or graph.notes != self._graph.notes:
            events.append(e.PlanAmended("planner", plan, removed))
        if not self.state.guidance:  # the user may have asked for more meanwhile, and the planner then goes on
            events.append(e.PlanProposed())
        return events

    def _fallback(self, why: str) -> list[e.Event]:
        """Gives the whole request to one agent. `why` is how the planner failed, or "" if planning is off."""
        request = self.context.request
        return self._created(Plan(request=request, subtasks=(SubtaskSpec("main", request),)), "single", why)

    def _created(self, plan: Plan, source: Source, why: str = "") -> list[e.Event]:
        settings = self.context.settings
        items = tuple(
            tuple(e.LayerItem(spec.id, spec.persona, spec.goal) for spec in layer) for layer in layers(plan.subtasks)
        )
        why = why and f"The planner failed ({why.rstrip('.')}), so one agent does it all."
        is_worth_showing = source == "planner" or bool(why) or settings.confirm_plan == "on"
        confirms = is_worth_showing and self.context.turns_on(settings.confirm_plan)
        proposed = [e.PlanProposed()] if confirms and not self.context.dry_run else []
        return [e.AiPlanCreated(items, plan, source, why), *proposed]
