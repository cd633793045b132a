"""What happens once all of a subtask's attempts have ended: perhaps one more attempt, and then the choice of one.

Each of several attempts has an actor, a worktree and a branch of its own. The subtask stays RUNNING until the choice.
The choice is stored as a restoration of that attempt's work, so all later rules see a subtask with one attempt. A plan
that stops before the choice makes it when it is resumed.
"""

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.addresses import JUDGE
from plait.core.coordinator import ranking, rework, schedule
from plait.core.coordinator.judge import Judge
from plait.core.coordinator.ranking import Entry, Ranking
from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.messages import Done, Input, PoolAnswer
from plait.core.plan.machines import Phase
from plait.core.plan_context import PlanContext
from plait.core.wording import states
from plait_protocol import events as e
from plait_protocol.codes import Reason

_NO_MODELS_FAULT = (Reason.SETUP_FAILED, Reason.WORKSPACE_ERROR, Reason.INTERNAL_ERROR)


class Choosing:
    def __init__(self, context: PlanContext, subtasks: SubtaskTable) -> None:
        self._context, self._subtasks, self.judge = context, subtasks, Judge(context)
        self._crossings: dict[str | None, dict[tuple[int, int], e.TestsCrossed]] = {}  # by subtask
        self._open: dict[str, None] = {}  # the undecided subtasks that have several attempts, or a fallback

    def apply(self, event: e.Event) -> None:
        self.judge.apply(event)
        match event:
            case e.SubtaskAssigned(spec, sent_back="") if event.agent or event.has_fallback:
                self._open[spec.id] = None
            case e.AiSubTaskStatusChanged("running", subtask_id=str(id)) if self._subtasks.by_id[id].awaits_choice:
                self._open[id] = None
            case e.WorkRestored(subtask_id=str(id)) | e.AiSubTaskStatusChanged("done" | "error", subtask_id=str(id)):
                self._open.pop(id, None)
            case e.TestsCrossed(attempt, author):
                self._crossings.setdefault(event.subtask_id, {})[attempt, author] = event
            case e.JudgeAsked((number, *_), subtask_id=str(id)):
                self.judge.commit = self._subtasks.by_id[id].attempts[number - 1].assigned.fork

    @property
    def is_busy(self) -> bool:
        return bool(self._due()) or not self.judge.is_free

    def advance(self, now: float) -> list[e.Event]:
        for subtask in self._due():
            if self._should_escalate(subtask):
                return schedule.escalation(self._subtasks, self._context, subtask)
            if len(subtask.current) > 1 and subtask.phase is not Phase.STARTED and not self._needed(subtask):
                return self._choose(subtask)
        if not any(map(self._was_judged, self._due())):
            return self.judge.agent.stop(Reason.CANCELLED)  # the user has stopped that subtask
        return self.judge.advance(now)

    def stop(self, reason: Reason) -> list[e.Event]:
        """Keeps a verdict that the judge has given, so that it is not paid for twice."""
        judged = filter(self._was_judged, self._due()) if self.judge.choice else ()
        return self.judge.agent.stop(reason) + [event for subtask in judged for event in self._choose(subtask)]

    def owed(self) -> list[fx.Effect]:
        """One check at a time for each subtask. The judge takes the first that is ready for it."""
        needed = [effect for subtask in self._due() for effect in self._needed(subtask)[:1] if effect]
        diffs = [each for each in needed if isinstance(each, fx.DiffCommits)]
        return [*(each for each in needed if each not in diffs), *diffs[:1]]

    def is_for_me(self, message: Input) -> bool:
        if isinstance(message, Done):
            return message.effect in (*self.owed(), *self.judge.owed())
        return isinstance(message, PoolAnswer) and message.holder == JUDGE

    def decide(self, message: Input, now: float) -> list[e.Event]:
        for subtask in self._due() if isinstance(message, Done) else ():
            assert isinstance(message, Done)
            best, id = self._ranking(subtask).best, subtask.spec.id
            if message.effect not in self._needed(subtask)[:1]:
                continue
            if isinstance(message.effect, fx.CrossCheck):
                return [replace(ranking.crossed(*self._uncrossed(subtask)[0], message.result), subtask_id=id)]
            texts = message.result.diffs if isinstance(message.result, fx.Built) else [""] * len(best)
            diffs = {entry.number: text for entry, text in zip(best, texts, strict=True)}
            return self.judge.opening(id, subtask.spec.intent, diffs)
        return self.judge.decide(message, now)

    def _due(self) -> list[SubtaskState]:
        """The subtasks whose attempts have all run to their end."""
        ended = (each for each in map(self._subtasks.by_id.__getitem__, self._open) if not each.active)
        return [each for each in ended if each.current and not (each.outcome and each.outcome.was_cut_short)]

    def _should_escalate(self, subtask: SubtaskState) -> bool:
        if subtask.stopping or not all(each.assigned.has_fallback for each in subtask.current):
            return False
        best = ranking.by_own_evidence(_entries(subtask)).best
        return bool(self._context.settings.escalate_to) and any(self._could_be_bettered(subtask, each) for each in best)

    def _could_be_bettered(self, subtask: SubtaskState, entry: Entry) -> bool:
        """Whether the attempt has fallen short in a way that another model or agent might not."""
        assigned = subtask.attempts[entry.number - 1].assigned
        if reason := entry.reason:
            return (reason.is_replanned or reason.agent_is_unusable) and reason not in _NO_MODELS_FAULT
        if entry.is_idle:
            return assigned.expects_change
        if entry.evidence.verify == "failed_before":  # that may be another subtask's to fix, unless there is no other
            return self._subtasks.is_last(subtask, assigned.fork)
        return entry.evidence.verify == "failed"

    def _needed(self, subtask: SubtaskState) -> list[fx.Effect | None]:
        """What the choice still waits for. None stands for the judge."""
        if len(subtask.current) == 1 or self._should_escalate(subtask):
            return []
        if crossings := self._uncrossed(subtask):
            return [self._cross_check(subtask, *pair) for pair in crossings]
        best = self._ranking(subtask).best
        if len(best) == 1 or best[0].reason or best[0].is_idle or not self._context.has("judge"):
            return []
        if not self.judge.is_free or self._was_judged(subtask):
            return [] if self.judge.is_free else [None]
        if any(map(self._was_judged, self._due())):  # that verdict is yet to be stored
            return [None]
        return [fx.DiffCommits(tuple(_change(subtask.attempts[each.number - 1]) for each in best))]

    def _command(self, subtask: SubtaskState) -> str:
        chosen = subtask.spec.verify, self._context.settings.verify, self._context.settings.check
        return next((command for command in chosen if command is not None), "").strip()

    def _uncrossed(self, subtask: SubtaskState) -> list[tuple[int, int]]:
        needed = ranking.crossings_needed(ranking.by_own_evidence(_entries(subtask)).best)
        known = self._crossings.get(subtask.spec.id, {})
        return [pair for pair in needed if pair not in known and self._command(subtask)]

    def _cross_check(self, subtask: SubtaskState, number: int, author: int) -> fx.CrossCheck:
        (_, commit), (fork, source) = (_change(subtask.attempts[each - 1]) for each in (number, author))
        return fx.CrossCheck(commit, source, fork, self._command(subtask), subtask.attempts[author - 1].evidence.tests)

    def _ranking(self, subtask: SubtaskState) -> Ranking:
        return ranking.by_tests(ranking.by_own_evidence(_entries(subtask)), self._crossings.get(subtask.spec.id, {}))

    def _was_judged(self, subtask: SubtaskState) -> bool:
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
        attempt = subtask.attempts[chosen.attempt - 1]
        return [replace(chosen, subtask_id=subtask.spec.id), *rework.restored(subtask, attempt)]


def _entries(subtask: SubtaskState) -> list[Entry]:
    def entry(attempt: AttemptState) -> Entry:
        assert attempt.result
        heard = attempt.result.heard or 0 if isinstance(attempt.result, e.AiSubFlowCompleted) else 0
        missed_guidance = any(told.seq > heard for told in subtask.guidance)
        return Entry(attempt.number, attempt.evidence, attempt.result.reason, not attempt.has_work, missed_guidance)

    return list(map(entry, subtask.current))


def _change(attempt: AttemptState) -> tuple[str, str]:
    assert attempt.result and attempt.assigned.fork
    return attempt.assigned.fork, attempt.result.commit or attempt.assigned.fork
