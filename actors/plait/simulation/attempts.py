"""The invariants of several attempts: none is repeated, the evidence decides first, and a fallback is a last resort."""

from plait.core.addresses import JUDGE
from plait.simulation.violation import require
from plait_protocol import events as e
from plait_protocol.fold import PlanFold


class AttemptMonitor:
    """The monitor sees each event before the fold does."""

    def __init__(self, fold: PlanFold) -> None:
        self._fold = fold
        self._results: dict[str | None, dict[int, e.AiSubFlowCompleted | None]] = {}  # since each last began afresh
        self._escalated: set[str | None] = set()
        self._asked: e.JudgeAsked | None = None
        self._verdicts: dict[str | None, int] = {}
        self._picked: set[str | None] = set()

    def event(self, event: e.Event) -> None:
        id = event.subtask_id
        match event:
            case e.SubtaskAssigned(sent_back=""):
                self._assigned(event)
            case e.AiSubFlowCompleted(attempt=attempt) if attempt in self._results[id]:
                self._results[id][attempt] = event
            case e.AiSubTaskStatusChanged("pending"):
                self._picked.discard(id)
            case e.JudgeAsked():
                self._asked = event
            case e.AiToolCallStarted(_, "choose", arguments, allowed_by=str(), agent=JUDGE.name) if self._asked:
                self._verdicts[self._asked.subtask_id] = arguments["attempt"]
            case e.AttemptChosen(by="user"):
                self._picked.add(id)
            case e.AttemptChosen():
                self._chosen(event)

    def _assigned(self, assigned: e.SubtaskAssigned) -> None:
        id, results = assigned.subtask_id, self._results.setdefault(assigned.subtask_id, {})
        require(id not in self._picked, "picked work needs no agent")
        if assigned.carry_on:
            has_succeeded = (result := results.get(assigned.attempt)) and not result.reason
            require(not (has_succeeded and assigned.agent), "no finished attempt is repeated")
        elif assigned.escalated:
            require(id not in self._escalated, "a subtask is escalated once")
            require(not any(map(_is_sound, results.values())), "only what has failed is escalated")
            self._escalated.add(id)
        elif not assigned.agent or all(results.values()) or self._is_restarted(assigned):
            results.clear()
            self._escalated.discard(id)
        self._verdicts.pop(id, None)
        results[assigned.attempt] = None

    def _is_restarted(self, assigned: e.SubtaskAssigned) -> bool:
        """Competing attempts are assigned together, so an attempt that has ended belongs to an earlier start."""
        subtask = next(each for each in self._fold.report.subtasks if each.id == assigned.subtask_id)
        return all(each.outcome != "running" for each in subtask.attempts)

    def _chosen(self, chosen: e.AttemptChosen) -> None:
        results = self._results[chosen.subtask_id]
        own = results.get(chosen.attempt)
        succeeded = [each for each in results.values() if each and not each.reason]
        require(not succeeded or own in succeeded, "a failed attempt is chosen only if all have failed")
        require(_is_sound(own) or not any(map(_is_sound, succeeded)), "a sound attempt beats a flawed one")
        require(self._verdicts.pop(chosen.subtask_id, chosen.attempt) == chosen.attempt, "the judge's choice lands")


def _is_sound(result: e.AiSubFlowCompleted | None) -> bool:
    evidence = result and not result.reason and result.evidence
    return bool(evidence and evidence.verify == "passed" and not evidence.blocks)
