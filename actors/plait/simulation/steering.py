"""The invariants of steering: nothing starts unaccepted, and an amendment changes only what it may."""

from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.fold import PlanFold
from plait_protocol.graph import PlanGraph


class SteeringMonitor:
    """It sees each event before the fold does."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold, self._report = fold, fold.report
        self.revisions = 0
        self.amendment = e.PlanAmended("user")  # the latest
        self._accepted = True
        self._replans = 0
        self._started: set[str] = set()
        self._idle: set[str] = set()  # of those, the ones that have failed or wait to run again
        self._stopped: set[str] = set()  # by the user, one by one
        self._replaced: set[str] = set()
        self._told_of: tuple[str, ...] = ()  # the failures that the replanner knows
        self._answers: dict[str, str] = {}  # by agent, until it has been told

    def event(self, event: e.Event) -> None:
        settings, id = self._fold.settings, event.subtask_id or ""
        if isinstance(event, e.AiSubTaskStatusChanged) and event.status in ("error", "pending"):
            self._idle.add(id)
        match event:
            case e.AiPlanCreated() if settings.confirm_plan == "on" and not settings.unattended:
                self._accepted = False
            case e.PlanProposed():
                self._accepted = False
            case e.PlanAccepted():
                require(self._report.plan.proposed, "only a plan that was shown is accepted")
                self._accepted = True
            case e.RevisionRequested():
                self.revisions += 1
            case e.SubtaskAssigned() | e.BranchMoved():
                require(self._accepted, "nothing starts before the plan is accepted")
                self._started.add(id)
                self._idle.discard(id)
            case e.AiSubTaskStatusChanged("error", reason="cancelled") if not self._fold.stopping:
                self._stopped.add(id)
            case e.AiSubTaskStatusChanged("pending"):
                self._stopped.discard(id)
            case e.ReplanStarted(failed):
                require(self._stopped.isdisjoint(failed), "what the user stopped is never replanned")
                self._told_of = failed
            case e.PlanAmended():
                self._amended(event)
            case e.AiPlanPaused(waiting_for) if waiting_for != ("limit",):
                require(not settings.unattended, "an unattended run never waits for a person")
            case e.QuestionAnswered(_, str(text)):
                self._answers[event.agent] = text
            case e.AiToolCallCompleted(result=result) if answer := self._answers.pop(event.agent, None):
                require(answer in result or event.aborted == "interrupted", "an answer reaches the agent that asked")

    def _amended(self, amended: e.PlanAmended) -> None:
        self.amendment, before = amended, self._fold.graph
        after = PlanGraph.of(amended.plan) if amended.plan else before
        changed = {spec.id for spec in before if after.specs.get(spec.id) != spec}
        if amended.by == "planner" and self._accepted:
            self._replans += 1
            require(self._replans <= (self._fold.settings.replans or 1), "replans bounds the planner")
            changed -= {spec.id for spec in before if not {*amended.replaced, *amended.removed}.isdisjoint(spec.deps)}
            lost = {*amended.replaced}
            require(
                all(lost.isdisjoint(s.deps) for s in after if s.id not in self._replaced | lost),
                "nothing builds on what is replaced",
            )
            self._replaced |= lost
            require(self._stopped.isdisjoint({*changed, *amended.restarted}), "what the user stopped stays stopped")
            changed -= {*self._told_of}
        else:
            changed -= self._idle & after.specs.keys()
        require(self._started.isdisjoint(changed), "what has started is not changed")
        statuses = {subtask.id: subtask.status for subtask in self._report.subtasks}
        if finished := [id for id in (*amended.dropped, *amended.restarted) if statuses[id] == "done"]:
            require({*finished} <= {*before.with_dependents(finished[0])}, "only a subtask's dependents go with it")
