"""After a subtask fails, the planner may replace what failed or has not started.

The replanner takes a while, and plans from a snapshot. So while any failure is `undecided`, no subtask starts, and the
dependents of that failure wait instead of failing. Subtasks that are already running go on. If the user edits the plan
or retries the failed subtask meanwhile, the snapshot is stale, and the replanner is stopped as overtaken.

A failure is first in `_unseen`, and moves to `_current` when a replanner is told of it. Each replan uses up one of
`_remaining`, so replanning ends. If the plan stops meanwhile, the failures and the replan are put back for the resume.

A user who accepts plans is shown the new plan too, and no subtask starts while it is `unaccepted`. A revision
starts the replanner again, and uses up no replan.
"""

from typing import Any, Literal

from msgspec.structs import replace

from plait.core.addresses import REPLANNER
from plait.core.agent.personas import conversation
from plait.core.coordinator import amendments
from plait.core.coordinator.planner import PERSONA, RULES, Planner, as_json
from plait.core.coordinator.planning import Planning, answer_proposal, left_as_it_was
from plait.core.coordinator.subtask_state import SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.coordinator.user_input import UserInput
from plait.core.messages import Tick
from plait.core.plan.machines import Phase
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.commands import Accept, Revise
from plait_protocol.values import Plan, SubtaskSpec, ToolCall

ROLE = f"""\
You plan work for coding agents, and part of the plan has failed. Look at the project as far as you need. If there is \
another way to meet the request, call submit_plan with all the work that is still to be started. That replaces the \
failed subtasks and those that have not started, so repeat any of the latter that are still wanted. Leave out what is \
done or running: it stays, and deps may name it. Never drop or weaken a part of the request to get past a failure. \
Keep to what the user has said since, and repeat in each intent what bears on it, for its agent hears none of that. \
If there is no better way, answer with no tool call, and the plan goes on as it is.

{RULES}"""


class Replanning:
    def __init__(self, context: PlanContext, subtasks: SubtaskTable, planning: Planning) -> None:
        self._context, self._subtasks, self.planner = context, subtasks, Planner(REPLANNER, "replanner", context)
        self._planning, self._user_input = planning, UserInput()
        self._remaining = 0  # how many more replans are allowed
        self._unseen: dict[str, None] = {}  # the failures that no replanner has been told of
        self._current: tuple[str, ...] = ()  # the failures that the running replanner was told of
        self.proposed = False  # the new plan waits for the user
        self._revision: Literal["due", "running"] | None = None  # one that the user asked for
        self._restarted: tuple[str, ...] = ()  # the failed subtasks that the new plan runs again
        self._confirms = False  # the user has had to accept this plan before
        self._overtaken = False  # the user has edited the plan or retried since the replanner started

    @property
    def undecided(self) -> tuple[str, ...]:
        """The failed subtasks that may yet be replaced."""
        return (*self._current, *(self._unseen if self._remaining > 0 else ()))

    @property
    def unaccepted(self) -> bool:
        return self.proposed or self._revision is not None

    def apply(self, event: e.Event, stopping: e.PlanStopping | None) -> None:
        self.planner.apply(event)
        self._user_input.apply(event)
        self._proposal_event(event, stopping)
        match event:
            case e.AiPlanCreated(source=source) if self._context.has(PERSONA):
                replans = self._context.settings.replans
                self._remaining = int(source == "planner") if replans is None else replans
            case e.AiSubTaskStatusChanged("error", reason=reason, subtask_id=str(id)):
                if reason and reason.is_replanned and self._subtasks.by_id[id].phase is Phase.FAILED:
                    self._unseen[id] = None
            case e.AiSubTaskStatusChanged("pending", subtask_id=str(id)):
                self._unseen.pop(id, None)
                self._overtaken |= id in self._current
            case e.PlanAmended("user", Plan()) | e.PlanStatusChanged("merging"):
                self._unseen, self._overtaken = {}, True
            case e.ReplanStarted(failed, commit):
                if not self._revision:
                    self._remaining -= 1
                self._unseen, self._current, self._overtaken = {}, failed, False
                self.planner.commit = commit
                self.planner.rejected_rounds.clear()
            case e.AgentFinished(agent=REPLANNER.name):
                if stopping and not self._overtaken:  # the replan starts again on a resume
                    if not self._revision:
                        self._remaining += 1
                    self._unseen = dict.fromkeys(self._current) | self._unseen
            case e.WorktreeReleased(agent=REPLANNER.name):  # not sooner: without git, subtasks need that same folder
                self._current = ()

    def _proposal_event(self, event: e.Event, stopping: e.PlanStopping | None) -> None:
        match event:
            case e.PlanProposed():
                self.proposed, self._revision, self._confirms = self._planning.is_over, None, True
            case e.PlanAccepted():
                self.proposed, self._restarted = False, ()
            case e.RevisionRequested() if self._planning.is_over:
                self.proposed, self._revision = False, "due"
            case e.ReplanStarted() if self._revision:
                self._revision = "running"
            case e.AgentFinished(agent=REPLANNER.name) if self._revision and stopping:
                self._revision = "due"
            case e.PlanAmended("planner", restarted=restarted) if self._must_be_accepted:
                self._restarted += restarted

    def handle(self, command: Accept | Revise) -> list[e.Event]:
        return answer_proposal(self._context, command, revising=not self.proposed or self.planner.state.at_work)

    def advance(self, now: float) -> list[e.Event]:
        planner, agent, settings = self.planner, self.planner.agent, self._context.settings
        if not planner.state.at_work:
            is_due = self.undecided or self._revision == "due"
            if planner.released and is_due and not self.proposed:  # nobody could accept a plan that is being changed
                return self._start()
            if self._revision == "running" and (outcome := planner.state.outcome):
                return [e.PlanProposed(left_as_it_was(outcome))]
            is_moot = not settings.may_keep(settings.confirm_plan) or not any(map(_is_waiting, self._subtasks))
            return [e.PlanAccepted()] if self.proposed and is_moot else []
        if self._overtaken:
            return agent.stop(Reason.OVERTAKEN, "The user changed the plan meanwhile.")
        match agent.next_call():
            case (ToolCall(name="submit_plan") as call, arguments):
                return self._submitted(call, arguments)
        return agent.decide(Tick(), now)

    def _start(self) -> list[e.Event]:
        subtasks, failed = self._subtasks, tuple(self._unseen)
        room = self._context.model(PERSONA).context_window // 2
        started = [subtask for subtask in subtasks if subtask.spec.id not in failed and not self._is_open(subtask)]
        task = (
            conversation(self._context),
            ("The user's request", self._context.request),
            ("What the user has said since", clip(str(self._user_input), room // 2)),
            ("What all subtasks have agreed on", subtasks.graph.notes),
            ("What failed", "\n\n".join(clip(_failure(subtasks.by_id[id]), room // len(failed)) for id in failed)),
            ("What stays as it is", clip("\n".join(map(_state, started)), room // 2)),
            ("What has not started", clip(as_json(s.spec for s in subtasks if self._is_open(s)), room // 2)),
        )
        return [e.ReplanStarted(failed, subtasks.branch.tip), self.planner.opening(ROLE, task)]

    def _submitted(self, call: ToolCall, arguments: dict[str, Any] | str) -> list[e.Event]:
        subtasks, planner = self._subtasks, self.planner
        submitted = planner.read(arguments, subtasks.graph.specs)
        if isinstance(submitted, list):
            return planner.reject(call, submitted)
        staying = {s.spec.id for s in subtasks if s.spec.id not in self._current and not self._is_open(s)}
        new = [spec for spec in submitted.subtasks if spec.id not in staying]  # a model may repeat what is done
        if not new:
            return planner.reject(call, ["EmptyPlan(): nothing in it is new; to change nothing, answer in words"])
        resubmitted = {spec.id for spec in new}
        replaced = tuple(s.spec.id for s in subtasks if s.was_started and s.spec.id not in staying | resubmitted)
        lost = {*replaced, *(id for id in staying if subtasks.by_id[id].phase is Phase.REPLACED)}
        kept = _rewired([spec for spec in subtasks.graph if spec.id in staying | lost], new, lost)
        notes = submitted.notes or subtasks.graph.notes
        plan = Plan(request=self._context.request, notes=notes, subtasks=(*kept, *new))
        faults = [
            f"FailedDep({spec.id}, {dep}): that subtask has failed, so nothing can build on it"
            for spec in new
            for dep in spec.deps
            if dep in lost
        ]
        if faults := faults or planner.faults_of(plan):
            return planner.reject(call, faults)
        restarted = [id for id in self._current if id in resubmitted]
        events = [*amendments.new_plan(subtasks, plan, "planner", restarted, replaced), *planner.accept(call)]
        return [*events, e.PlanProposed()] if self._must_be_accepted and self._revision != "due" else events

    def _is_open(self, subtask: SubtaskState) -> bool:
        """Whether the subtask has never started, or runs again only by a plan that the user has not accepted."""
        is_unstarted = subtask.status == "pending" and not subtask.was_started
        return is_unstarted or (_is_waiting(subtask) and subtask.spec.id in self._restarted)

    @property
    def _must_be_accepted(self) -> bool:
        settings = self._context.settings
        return self._context.turns_on(settings.confirm_plan) or (
            self._confirms and settings.may_keep(settings.confirm_plan)
        )


def _rewired(kept: list[SubtaskSpec], new: list[SubtaskSpec], replaced: set[str]) -> list[SubtaskSpec]:
    """`kept`, where a subtask that depended on a replaced or removed subtask depends on the `new` ones instead."""
    specs = (*kept, *new)
    usable = {spec.id for spec in specs} - replaced
    orphans = {spec.id for spec in kept if spec.id in usable and not usable.issuperset(spec.deps)}
    downstream = set(orphans)  # depending on one of these would close a cycle
    while more := {spec.id for spec in specs if not downstream.isdisjoint(spec.deps)} - downstream:
        downstream |= more
    instead = [spec.id for spec in new if spec.id not in downstream]
    return [
        replace(spec, deps=tuple(dep for dep in dict.fromkeys((*spec.deps, *instead)) if dep in usable))
        if spec.id in orphans
        else spec
        for spec in kept
    ]


def _is_waiting(subtask: SubtaskState) -> bool:
    return subtask.phase is Phase.WAITING


def _failure(subtask: SubtaskState) -> str:
    steps = subtask.result.last_steps if isinstance(subtask.result, e.AiSubFlowCompleted) else ""
    ending = f"It failed with {subtask.reason}: {clip(subtask.answer, 3000)}"
    return "\n".join([as_json([subtask.spec]), ending, *(["Its last steps:", steps] if steps else [])])


def _state(subtask: SubtaskState) -> str:
    if subtask.stopped_by_user:
        state = "stopped by the user"
    else:
        state = subtask.reason or ("done" if subtask.ended else "running")
    said = f" It answered: {clip(subtask.answer, 600)}" if subtask.answer else ""
    return f"- {subtask.spec.id} ({state}): {clip(subtask.spec.goal, 400)}{said}"
