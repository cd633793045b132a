"""The plan branch: land each step in turn, hold what clashes, and check the result."""

from collections.abc import Iterator
from itertools import chain

from plait.merger.cases import Hearing
from plait.merger.lane import Building, Lane, Move, key
from plait.merger.ledger import Case, Ledger
from plait.merger.verdict import final_check
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.audience import CASE, SUBTASK
from plait_protocol.errors import PlaitError
from plait_protocol.messages import Charter, Decide, Done, Input, Tick
from plait_protocol.values import Wait


class Merger:
    def __init__(self, name: str, charter: Charter) -> None:
        self.charter = charter
        self.ledger = Ledger(charter.base)
        self.check_requested = False
        self.published_at = 0
        self.stopping = False
        self.failure: e.MergeFailed | None = None
        self.finished = False
        self.announced: e.MergerWaiting | None = None
        self.seen = 0  # the last word that the Coordinator may be waiting on

    def apply(self, event: e.Event) -> None:
        self.ledger.apply(event)
        match event:
            case e.MergeRequested() | e.CheckRequested() | e.AiConflictResolved():
                self.seen = event.seq
                self.check_requested |= isinstance(event, e.CheckRequested)
            case e.BranchMoved():
                self.published_at = event.seq
            case e.PlanStopping():
                self.stopping = True
            case e.MergeFailed():
                self.failure = event
            case e.MergerWaiting():
                self.announced = event
            case e.MergerFinished():
                self.finished = True
            case e.PlanReopened(crashed=False):
                self.check_requested = self.stopping = self.finished = False
                self.failure = None
                self.ledger.reopen()

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case Decide():
                return self._decided(message)
            case _ if self.finished:
                return []
            case Tick():
                moves = self._moves()
                return next((move for move in moves if isinstance(move, list)), None) or self._announce(moves)
            case Done(effect, result):
                return self._record(effect, result)
        return []

    def owed(self) -> list[fx.Effect]:
        return [] if self.finished else [move for move in self._moves() if isinstance(move, fx.Effect)]

    def _moves(self) -> list[Move]:
        lanes: list[Iterator[Move]]
        if self.stopping or self.failure:
            lanes = [self._publish(), self._wind_down()]
        else:
            hearings = (Hearing(self.charter, self.ledger, case).lane() for case in self._live_cases())
            lanes = [chain(self._land(), self._publish()), *hearings, self._finish()]  # one move for a run of merges
        return [move for lane in lanes if (move := next(lane, None))]

    def _live_cases(self) -> list[Case]:
        """A failed check's case rests while a retry brings new work, since that may mend it or depend on it."""
        ledger = self.ledger
        cases = list(ledger.cases.values())
        settled = self.check_requested and not ledger.queue and not any(case.opened.step for case in cases)
        return [case for case in cases if settled or case.opened.step or case.reviewing]

    # The lanes

    def _land(self) -> Lane[None]:
        """A step that clashes stays at the head of the queue while the Merger tries its own candidates."""
        ledger = self.ledger
        if (
            ledger.queue
            and ledger.tip
            and not any(case.opened.step == ledger.queue[0] for case in ledger.cases.values())
        ):
            yield fx.Merge(ledger.tip, ledger.works[ledger.queue[0]].step)

    def _publish(self) -> Lane[None]:
        if self._unpublished and self.ledger.tip:
            yield fx.MoveBranch(self.ledger.tip, tuple(self.ledger.tips))

    @property
    def _unpublished(self) -> bool:
        ledger = self.ledger
        published = ledger.published and self.published_at > self.charter.epoch  # it may have been deleted since
        return bool(ledger.base and ledger.specs) and not (published or self.failure or self.charter.dry_run)

    def _finish(self) -> Lane[None]:
        if self.check_requested and not (self.ledger.queue or self.ledger.cases):
            verdict = yield from final_check(self.charter, self.ledger)
            if not self._unpublished:
                yield [verdict]

    def _wind_down(self) -> Lane[None]:
        reviews = [review for case in self.ledger.cases.values() if (review := case.reviewing)]
        if closed := [e.ReviewClosed(agent=review.agent) for review in reviews if not review.closed]:
            yield list(closed)
        if not (reviews or self._unpublished):
            yield [e.MergerFinished(self.ledger.tip, "not_run")]

    # Results

    def _record(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        match effect, result:
            case fx.Merge(), fx.Merged(commit, paths):
                step = self.ledger.queue[0]
                id = step.removeprefix(SUBTASK) if step.startswith(SUBTASK) else None
                return [e.WorkLanded(step, commit, paths, subtask_id=id)]
            case fx.Merge(onto), fx.Clashed():
                return self._open_case(self.ledger.queue[0], onto, result)
            case fx.MoveBranch(commit), fx.Finished():
                return [e.BranchMoved(commit)]
            case fx.Check(commit, command), fx.Checked(passed, output, files):
                return [e.CheckFinished(commit, command, passed, output, files)]
            case fx.OpenWorktree(holder), _:
                number = int(holder.removeprefix(CASE))
                why = Hearing(self.charter, self.ledger, self.ledger.cases[number]).why_escalated()
                return [e.CaseEscalated(number, result.path if isinstance(result, fx.Opened) else None, why)]
            case fx.ReleaseWorktree(holder), _:
                return [e.WorktreeReleased(agent=holder)]
            case _, fx.Built(commits, faults, diffs) if isinstance(effect, Building):
                return [e.TreeBuilt(key(effect), commits, faults, diffs)]
            case _, fx.Failed(reason, detail):
                return [e.MergeFailed(reason, detail)]
        return []

    def _open_case(self, step: str, onto: str, clashed: fx.Clashed) -> list[e.Event]:
        ledger, plan_order = self.ledger, list(self.ledger.specs)
        number, incoming = ledger.case_count + 1, ledger.works[step].subtask
        events: list[e.Event] = [e.CaseOpened(number, step, onto, clashed.marked)]
        for count, clash in enumerate(clashed.clashes, ledger.conflict_count + 1):
            id, other = f"{self.charter.plan_id}-c{count}", ledger.rival(clash, incoming)
            about = id, number, clash.path
            if other not in plan_order or plan_order.index(other) < plan_order.index(incoming):
                events.append(
                    e.AiConflictDetected(*about, "file", other, incoming, clash.ours, clash.theirs, clash.kind, "b")
                )
            else:
                events.append(
                    e.AiConflictDetected(*about, "file", incoming, other, clash.theirs, clash.ours, clash.kind, "a")
                )
        return events

    def _decided(self, order: Decide) -> list[e.Event]:
        id, case = order.conflict_id, self.ledger.case_of(order.conflict_id)
        if case is None or id not in case.pending:
            raise PlaitError(f"Conflict {id} is already resolved.")
        conflict, commit = case.conflicts[id], order.commit
        if order.resolution == "merged":
            if id not in case.recommended:
                raise PlaitError(f"Conflict {id} has no recommendation to accept. Choose a, b or manual.")
            recommended = case.recommended[id]
            return [e.AiConflictResolved(id, recommended.recommendation.resolution, "user", recommended.commit)]
        if order.resolution == "a" and conflict.subtask_b is None:
            raise PlaitError(f"{conflict.subtask_a} fails the check alone. Choose b to drop it, or manual to mend it.")
        if order.resolution == "manual":
            by_hand = {id, *(done.conflict_id for done in case.resolved.values() if done.resolution == "manual")}
            others = {other.file_path for other in case.conflicts.values() if other.conflict_id not in by_hand}
            if marked := [path for path in order.marked if path not in others]:
                raise PlaitError(f"Conflict markers are left in {', '.join(marked)}. Remove them, and resolve again.")
        return [e.AiConflictResolved(id, order.resolution, "user", commit)]

    # Waiting

    def _announce(self, moves: list[Move]) -> list[e.Event]:
        """Tells the Coordinator when all that is left waits for a person, and when that is no longer so."""
        cases = self._live_cases()
        waits = [self._wait_of(case) for case in cases]
        stalled = not (moves or self.stopping or self.failure) and all(waits)
        waiting_for = tuple(sorted({wait for wait in waits if wait})) if stalled else ()
        budgets = [case.reviewing.short.budget or 0 for case in cases if case.reviewing and case.reviewing.short]
        budget, said = min(budgets, default=None), self.announced
        if not waiting_for:
            return [e.MergerWaiting((), self.seen)] if said and said.waiting_for else []
        current = (
            said
            and said.seq > self.charter.epoch
            and (said.waiting_for, said.seen, said.budget) == (waiting_for, self.seen, budget)
        )
        return [] if current else [e.MergerWaiting(waiting_for, self.seen, budget)]

    def _wait_of(self, case: Case) -> Wait | None:
        if review := case.reviewing:
            short = review.short and review.short.seq > self.charter.epoch and not review.closed
            return "budget" if short else None
        return "conflict" if case.escalated and case.pending else None
