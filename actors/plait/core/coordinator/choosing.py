"""What happens once all of a subtask's attempts have ended: perhaps one more attempt, and then the choice of one.

Each of several attempts has an actor, a worktree and a branch of its own. The subtask stays RUNNING until the choice.
The choice is stored as a restoration of that attempt's work, so all later rules see a subtask with one attempt. A plan
that stops before the choice makes it when it is resumed.
"""

from typing import Literal

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import JUDGE
from plait.core.coordinator import assignments, ranking, rework
from plait.core.coordinator.judge import Judge
from plait.core.coordinator.ranking import Entry, Ranking
from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.messages import Done, Input, PoolAnswer
from plait.core.plan.machines import Phase
from plait.core.plan.workers import verify_command
from plait.core.plan_context import PlanContext
from plait.core.wording import states
from plait_protocol import events as e
from plait_protocol.codes import Reason

_NO_MODELS_FAULT = (Reason.SETUP_FAILED, Reason.WORKSPACE_ERROR, Reason.INTERNAL_ERROR)

Step = fx.CrossCheck | fx.DiffCommits | Literal["wait for the judge"]


class Choosing:
    def __init__(self, context: PlanContext, subtasks: SubtaskTable) -> None:
        self._context, self._subtasks, self.judge = context, subtasks, Judge(context)
        self._cross_checks: dict[str | None, dict[tuple[int, int], e.TestsCrossed]] = {}  # by subtask
        self._undecided: dict[str, None] = {}  # of the subtasks that have several attempts, or a fallback

    def apply(self, event: e.Event) -> None:
        self.judge.apply(event)
        match event:
            case e.SubtaskAssigned(spec, sent_back="") if event.agent or event.has_fallback:
                self._undecided[spec.id] = None
            case e.AiSubTaskStatusChanged("running", subtask_id=str(id)) if self._subtasks.by_id[id].awaits_choice:
                self._undecided[id] = None
            case e.WorkRestored(subtask_id=str(id)) | e.AiSubTaskStatusChanged("done" | "error", subtask_id=str(id)):
                self._undecided.pop(id, None)
            case e.TestsCrossed(attempt, author):
                self._cross_checks.setdefault(event.subtask_id, {})[attempt, author] = event
            case e.JudgeAsked((number, *_), subtask_id=str(id)):
                self.judge.commit = self._subtasks.by_id[id].attempt(number).assigned.fork

    @property
    def is_busy(self) -> bool:
        return bool(self._due()) or not self.judge.is_free

    def advance(self, now: float) -> list[e.Event]:
        for subtask in self._due():
            if self._should_escalate(subtask):
                return assignments.escalation(self._subtasks, self._context, subtask)
            if len(subtask.current) > 1 and subtask.phase is not Phase.STARTED and not self._next_step(subtask):
                return self._choose(subtask)
        if not self._with_the_judge():
            return self.judge.agent.stop(Reason.CANCELLED)  # if the judge is at work, the user has stopped its subtask
        return self.judge.advance(now)

    def stop(self, reason: Reason) -> list[e.Event]:
        """Stops the judge. A verdict that it has already given is stored, so that it is not paid for twice."""
        events = self.judge.agent.stop(reason)
        if self.judge.choice and (subtask := self._with_the_judge()):
            events += self._choose(subtask)
        return events

    def owed(self) -> list[fx.Effect]:
        """One cross-check at a time for each subtask, and the diffs of the first subtask that needs the judge."""
        steps = [self._next_step(subtask) for subtask in self._due()]
        diffs = [step for step in steps if isinstance(step, fx.DiffCommits)]
        return [*(step for step in steps if isinstance(step, fx.CrossCheck)), *diffs[:1]]

    def expects(self, message: Input) -> bool:
        """Whether the message answers something that the choice or its judge has asked for."""
        if isinstance(message, Done):
            return message.effect in (*self.owed(), *self.judge.owed())
        return isinstance(message, PoolAnswer) and message.holder == JUDGE

    def decide(self, message: Input, now: float) -> list[e.Event]:
        for subtask in self._due():
            if isinstance(message, Done) and message.effect == self._next_step(subtask):
                return self._record(subtask, message)
        return self.judge.decide(message, now)

    def _record(self, subtask: SubtaskState, done: Done) -> list[e.Event]:
        if isinstance(done.effect, fx.CrossCheck):
            number, author = self._pending_cross_checks(subtask)[0]
            return [replace(ranking.cross_checked(number, author, done.result), subtask_id=subtask.spec.id)]
        numbers = [entry.number for entry in self._ranking(subtask).best]
        diffs = done.result.diffs if isinstance(done.result, fx.Built) else [""] * len(numbers)
        return self.judge.opening(subtask.spec.id, subtask.spec.intent, dict(zip(numbers, diffs, strict=True)))

    def _due(self) -> list[SubtaskState]:
        """The undecided subtasks whose attempts have all run to their end."""
        undecided = (self._subtasks.by_id[id] for id in self._undecided)
        ended = (each for each in undecided if each.current and not each.active)
        return [each for each in ended if not (each.outcome and each.outcome.was_cut_short)]

    # Escalation

    def _should_escalate(self, subtask: SubtaskState) -> bool:
        has_fallback = all(each.assigned.has_fallback for each in subtask.current)
        if subtask.stopping or not (has_fallback and self._context.settings.escalate_to):
            return False
        return any(self._fell_short(subtask, entry) for entry in _by_own_evidence(subtask).best)

    def _fell_short(self, subtask: SubtaskState, entry: Entry) -> bool:
        """Whether the attempt has fallen short in a way that another model or agent might not."""
        assigned = subtask.attempt(entry.number).assigned
        if reason := entry.reason:
            return (reason.is_replanned or reason.agent_is_unusable) and reason not in _NO_MODELS_FAULT
        if entry.changed_nothing:
            return assigned.expects_change
        if entry.evidence.verify == "failed_before":  # that may be another subtask's to fix, unless there is no other
            return self._subtasks.is_last(subtask, assigned.fork)
        return entry.evidence.verify == "failed"

    # The choice

    def _next_step(self, subtask: SubtaskState) -> Step | None:
        """What the choice among the subtask's attempts needs next, or None if it needs nothing more."""
        if len(subtask.current) == 1 or self._should_escalate(subtask):
            return None
        if pending := self._pending_cross_checks(subtask):
            return self._cross_check(subtask, *pending[0])
        best = self._ranking(subtask).best
        if len(best) == 1 or best[0].reason or best[0].changed_nothing or not self._context.has("judge"):
            return None
        if self.judge.is_free and self._was_judged(subtask):
            return None
        if not self.judge.is_free or self._with_the_judge():  # another subtask's verdict must be stored first
            return "wait for the judge"
        return fx.DiffCommits(tuple(_change(subtask.attempt(entry.number)) for entry in best))

    def _pending_cross_checks(self, subtask: SubtaskState) -> list[tuple[int, int]]:
        if not verify_command(subtask.spec, self._context.settings):
            return []
        known = self._cross_checks.get(subtask.spec.id, {})
        return [pair for pair in ranking.cross_checks_needed(_by_own_evidence(subtask).best) if pair not in known]

    def _cross_check(self, subtask: SubtaskState, number: int, author: int) -> fx.CrossCheck:
        _, commit = _change(subtask.attempt(number))
        fork, source = _change(subtask.attempt(author))
        return fx.CrossCheck(
            commit,
            source,
            fork,
            verify_command(subtask.spec, self._context.settings),
            subtask.attempt(author).evidence.tests,
        )

    def _ranking(self, subtask: SubtaskState) -> Ranking:
        return ranking.by_tests(_by_own_evidence(subtask), self._cross_checks.get(subtask.spec.id, {}))

    def _with_the_judge(self) -> SubtaskState | None:
        """The subtask that the judge was last asked about, until its choice is stored."""
        return next(filter(self._was_judged, self._due()), None)

    def _was_judged(self, subtask: SubtaskState) -> bool:
        """Whether the judge was last asked about the subtask's present attempts. It may still be reading."""
        asked = self.judge.asked
        since = max(subtask.since, subtask.current[-1].assigned.seq)
        return bool(asked and asked.subtask_id == subtask.spec.id and asked.seq > since)

    def _why_no_verdict(self, subtask: SubtaskState) -> str:
        if not (self._was_judged(subtask) and (outcome := self.judge.state.outcome)):
            return ""
        return f" The judge {states.ending(outcome.reason) if outcome.reason else 'chose none'}."

    def _choose(self, subtask: SubtaskState) -> list[e.Event]:
        best, evidence = self._ranking(subtask)
        others = "; ".join(f"attempt {n}: {known}" for n, known in evidence.items() if n != best[0].number)
        if self._was_judged(subtask) and (choice := self.judge.choice):
            chosen = e.AttemptChosen(choice[0], "judge", f"The judge says: {choice[1]}", evidence)
        elif best[-1].reason:
            chosen = e.AttemptChosen(best[-1].number, "order", "Every attempt failed, and this is the last.", evidence)
        elif len(best) > 1:
            why = f"It is the earliest of those that tie.{self._why_no_verdict(subtask)}"
            chosen = e.AttemptChosen(best[0].number, "order", why, evidence)
        else:
            chosen = e.AttemptChosen(best[0].number, "evidence", f"The evidence leaves no other ({others}).", evidence)
        attempt = subtask.attempt(chosen.attempt)
        return [replace(chosen, subtask_id=subtask.spec.id), *rework.restored(subtask, attempt)]


def _by_own_evidence(subtask: SubtaskState) -> Ranking:
    return ranking.by_own_evidence([_entry(subtask, attempt) for attempt in subtask.current])


def _entry(subtask: SubtaskState, attempt: AttemptState) -> Entry:
    assert attempt.result
    heard = attempt.result.heard if isinstance(attempt.result, e.AiSubFlowCompleted) else None
    missed_guidance = any(told.seq > (heard or 0) for told in subtask.guidance)
    return Entry(attempt.number, attempt.evidence, attempt.result.reason, not attempt.has_work, missed_guidance)


def _change(attempt: AttemptState) -> tuple[str, str]:
    """The attempt's fork, and the commit with its work."""
    assert attempt.result and attempt.assigned.fork
    return attempt.assigned.fork, attempt.result.commit or attempt.assigned.fork
