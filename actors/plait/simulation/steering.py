"""The invariants of steering: nothing starts unaccepted, an amendment changes only what it may, and `seen` holds."""

from plait.core.plan.staleness import StaleDecision
from plait.simulation.violation import require
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.graph import PlanGraph


class SteeringMonitor:
    """The monitor sees each event before the fold does."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold, self._report = fold, fold.report
        self.revisions = 0
        self.amendment = e.PlanAmended("user")  # the latest
        self._accepted = True
        self._replans = 0
        self._started: set[str] = set()
        self._idle: set[str] = set()  # the started subtasks that have failed, or wait to run again
        self._stopped: set[str] = set()  # by the user, one by one
        self._replaced: set[str] = set()
        self._told_of: tuple[str, ...] = ()  # the failures that the replanner knows
        self._answers: dict[str, str] = {}  # by agent, until the agent has been told
        self._changes: list[tuple[int, str | type]] = []  # by seq: a subtask that runs again, or a type of event

    def event(self, event: e.Event) -> None:
        settings, id = self._fold.settings, event.subtask_id or ""
        if isinstance(event, e.AiSubTaskStatusChanged) and event.status in ("error", "pending"):
            self._idle.add(id)
            self._changes += [(event.seq, id)] if event.status == "pending" else []
        if isinstance(event, e.PlanOpened | e.AiPlanCreated | e.PlanAmended | e.PlanReopened):
            self._changes.append((event.seq, type(event)))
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
            case e.BranchMoved():
                require(self._accepted or self._started, "nothing starts before the plan is accepted")
            case e.WorkRestored():
                self._idle.discard(id)
                self._stopped.discard(id)
            case e.SubtaskAssigned():
                carries_on = event.escalated  # a subtask that is running goes on while a new plan is proposed
                require(self._accepted or carries_on, "nothing starts before the plan is accepted")
                self._started.add(id)
                self._idle.discard(id)
            case e.AiSubTaskStatusChanged("error", reason=Reason.CANCELLED) if not self._fold.stopping:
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

    def answered(self, decision: c.Decision, refusal: PlaitError | None) -> None:
        """An amendment that was taken is itself one of the changes since `seen`."""
        unseen = [what for seq, what in self._changes if decision.seen is not None and seq > decision.seen]
        if isinstance(refusal, StaleDecision):
            require(bool(unseen), "progress alone makes no decision stale")
        elif refusal is None:
            whole_plan = isinstance(decision, c.Accept | c.Revise | c.Edit)
            about = (e.AiPlanCreated, e.PlanAmended) if whole_plan else (c.subtask_of(decision),)
            own = isinstance(decision, c.Amendment)
            require(sum(what in about for what in unseen) <= own, "no decision hits what its sender had not seen")

    def _amended(self, amended: e.PlanAmended) -> None:
        self.amendment, before = amended, self._fold.graph
        after = PlanGraph.of(amended.plan) if amended.plan else before
        changed = {spec.id for spec in before if after.specs.get(spec.id) != spec}
        if amended.by == "planner" and self._report.plan.status != "planning":
            settings, self._replans = self._fold.settings, self._replans + 1
            if not self._accepted:  # the user is revising the new plan
                self._replans, changed = self._replans - bool(self.revisions), changed - self._idle
            self._accepted &= settings.confirm_plan != "on" or settings.unattended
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
