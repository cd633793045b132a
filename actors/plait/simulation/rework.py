"""The invariants of work that was done and runs again: nothing finished is lost, and a gap goes back once."""

from plait.core.addresses import SUMMARY
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.codes import FindingKind
from plait_protocol.fold import PlanFold


class ReworkMonitor:
    """The monitor sees each event before the fold does."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold, self._report = fold, fold.report
        self._assigned: dict[tuple[str | None, int], e.SubtaskAssigned] = {}
        self._finished: dict[str | None, e.SubtaskAssigned] = {}  # the latest attempt with changes, unless dropped
        self._sent_back: set[str | None] = set()  # since their last fresh start
        self.has_redo = False  # so restored work may make subtasks pending again
        self._gaps: set[str] = set()  # the subtasks that the summariser's latest reading reported
        self._missed: str | None = None  # the subtask whose partial verify has missed the latest failure

    @property
    def may_reopen(self) -> bool:
        return bool(self._gaps - self._sent_back or self._missed)

    def event(self, event: e.Event) -> None:
        id = event.subtask_id
        match event:
            case e.SubtaskAssigned(sent_back=""):
                self._assigned[id, event.attempt] = event
                self._sent_back.discard(id)
            case e.SubtaskAssigned():
                is_due = id in {*self._gaps, self._missed} - self._sent_back
                require(is_due, "work is sent back once, and only for a gap or a failure that its verify missed")
                self._sent_back.add(id)
            case e.AiSubFlowCompleted(commit=commit, reason=None, agent="") if id not in self._sent_back:
                if commit != self._assigned[id, event.attempt].fork:
                    self._finished[id] = self._assigned[id, event.attempt]
            case e.AttemptChosen(number):
                subtask = next(each for each in self._report.subtasks if each.id == id)
                self._sent_back.discard(id)
                if (chosen := subtask.attempts[number - 1]).outcome == "done" and chosen.commit != chosen.fork:
                    self._finished[id] = self._assigned[id, number]
            case e.PlanAmended(dropped=dropped) | e.CaseClosed(dropped=dropped):
                self._finished = {id: each for id, each in self._finished.items() if id not in dropped}
                self.has_redo |= isinstance(event, e.PlanAmended) and event.by == "user" and bool(event.restarted)
            case e.MergerFinished(missed=missed):
                self._missed = missed
            case e.AgentStarted(agent=SUMMARY.name):
                self._gaps = set()
            case e.AiToolCallStarted(_, "report_gap", arguments, allowed_by=str()):
                self._gaps.add(arguments["subtask"])
            case e.AiCompleted(summary=summary) if summary:
                self._ended(event)

    def _ended(self, completed: e.AiCompleted) -> None:
        unmet = {each.subtask_id for each in self._report.findings if each.kind == FindingKind.REQUEST_UNMET}
        missing = completed.summary.partition("Not in the result:")[2]
        for subtask in self._report.subtasks:
            is_in = self._fold.branch.landing(subtask.id) or not self._fold.branch.base
            if subtask.status == "done":
                require(is_in or f"- {subtask.id} " in missing, "what is done is merged, or listed as left out")
            if (finished := self._finished.get(subtask.id)) and subtask.branch != finished.branch:
                require(
                    f"branch {finished.branch}" in completed.summary, "finished work stays, or the user is told where"
                )
                require(completed.reason or subtask.deps or finished.spec.deps, "work stays until it is replaced")
            if completed.status == "done" and subtask.id in self._gaps and not subtask.reason:
                require(subtask.id in unmet, "a gap that remains is a finding")
