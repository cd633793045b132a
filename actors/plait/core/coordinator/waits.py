"""Who waits for the user, as far as the Coordinator has heard, and whether the plan is paused for that.

A plan is paused only when no part of it can move, and a host may then exit. So a false pause would cut work off. The
Coordinator cannot look inside other actors; it has only the waits that they announced, and an announcement may be
stale. `Waits` therefore counts one only if nothing since could have ended it: it was made in this owner's epoch, under
the current budget, and for the Merger after its latest input. When in doubt, an actor counts as working. In return, an
actor that still waits after such a change must announce its wait again.
"""

from plait.core.addresses import Address
from plait.core.messages import SetBudget
from plait.core.plan_context import PlanContext
from plait.core.routing import is_merger_input
from plait_protocol import events as e
from plait_protocol.values import Wait


class Waits:
    def __init__(self, context: PlanContext) -> None:
        self.epoch, settings = context.epoch, context.settings
        # The plan's budget and cost limit. The event's seq is their version.
        self.terms = e.BudgetChanged(settings.budget, settings.max_cost, context.default_budget)
        self._agents: dict[str, e.AgentSuspended] = {}
        self._merger: e.MergerWaiting | None = None
        self._last_merger_input = 0
        self.reviewers: set[str] = set()  # those that have not ended. The Merger announces their waits.

    def apply(self, event: e.Event) -> None:
        match event:
            case e.ReviewRequested():
                self.reviewers.add(event.agent)
            case e.ReviewEnded():
                self.reviewers.discard(event.agent)
            case _ if event.seq < self.epoch:
                pass
            case e.BudgetChanged():
                self.terms = event
            case e.AgentSuspended():
                self._agents[event.agent] = event
            case e.AgentResumed() | e.AiApprovalResolved() | e.QuestionAnswered() | e.AgentFinished():
                self._agents.pop(event.agent, None)
            case e.SubtaskAssigned():
                self._agents.pop(Address.of(event).name, None)
            case e.MergerWaiting():
                self._merger = event
            case _ if is_merger_input(event):
                self._last_merger_input = event.seq

    def changed_terms(self, change: SetBudget) -> e.BudgetChanged:
        max_cost = self.terms.max_cost if change.max_cost is None else change.max_cost
        if change.budget is None:
            return e.BudgetChanged(self.terms.budget, max_cost, self.terms.default_budget)
        return e.BudgetChanged(change.budget, max_cost)

    def of_agent(self, agent: Address, *, lacks_hosts: bool = False) -> Wait | None:
        """What the agent waits for, or None if it may be working. `lacks_hosts` says that its hosts are undecided."""
        match self._agents.get(agent.name):
            case e.AgentSuspended("hosts") if lacks_hosts:
                return "approval"
            case e.AgentSuspended("approval" | "question" | "limit" as why):
                return why
            case e.AgentSuspended("budget", budget_version=self.terms.seq) | e.AgentSuspended(limit="prices"):
                return "budget"
        return None

    def of_merger(self) -> tuple[Wait, ...]:
        """What the Merger waits for, or nothing if it may be working."""
        said = self._merger
        if said and said.seen >= self._last_merger_input and said.budget_version in (None, self.terms.seq):
            return said.waiting_for
        return ()


class Pause:
    def __init__(self) -> None:
        self._waiting_for: tuple[Wait, ...] = ()
        self._last_decision = self._seen = 0

    def apply(self, event: e.Event) -> None:
        if type(event) in e.DECISIONS:
            self._last_decision = event.seq
        match event:
            case e.AiPlanPaused(waiting_for, seen):
                self._waiting_for, self._seen = waiting_for, seen
            case e.AiPlanResumed() | e.AiCompleted():
                self._waiting_for = ()

    def update(self, waiting_for: tuple[Wait, ...]) -> list[e.Event]:
        """Starts or ends the pause. Any decision ends it, so that the user sees a new pause if the plan still waits."""
        if self._waiting_for:
            return self.end() if waiting_for != self._waiting_for or self._last_decision > self._seen else []
        return [e.AiPlanPaused(waiting_for, self._last_decision)] if waiting_for else []

    def end(self) -> list[e.Event]:
        return [e.AiPlanResumed(self._waiting_for)] if self._waiting_for else []
