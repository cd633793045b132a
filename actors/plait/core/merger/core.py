"""The Merger lands each step on the plan branch in turn, holds those that conflict, and checks the result.

Several things go on at once: landing the next step, resolving each open case, and the final check. Each is a workflow
(see `merger.workflow`). `_actions` runs every workflow up to its first yield; `decide` stores the first events among
those actions, and `owed` lists the effects. `_record` turns each result into the event that lets its workflow go
further.

A kill can come between any git step and its event. So git steps only build commits in the object store, which is safe
to repeat. The journal alone says what has landed, and `_publish` moves the branch afterwards to match.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import asdict

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.merger.check_rounds import CheckRounds
from plait.core.merger.conflicts import ConflictResolution
from plait.core.merger.final_check import final_check
from plait.core.merger.findings import final_findings
from plait.core.merger.outdated import current_step
from plait.core.merger.state import Case, MergeQueueState, overlap
from plait.core.merger.workflow import Action, Build, Workflow, key
from plait.core.messages import Done, Input, ResolveConflict, Tick
from plait.core.permissions.host_requests import HostRequests
from plait.core.plan_context import PlanContext
from plait.core.routing import is_merger_input
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.values import Wait

BASE = "(base)"  # in place of a subtask, for a base with no name


class Merger:
    def __init__(self, address: Address, context: PlanContext) -> None:
        self.context = context
        self.state = MergeQueueState(context.base, context.conditions_since)
        self._rounds = CheckRounds(context.epoch)
        self._hosts = HostRequests()
        self._has_reviewer = context.has("reviewer")
        self.check_requested = False
        self.published_at = 0
        self.proposed = False  # a plan gets its branch only once it is accepted
        self.stopping = False
        self.failure: e.MergeFailed | None = None
        self.finished = False
        self.announced: e.MergerWaiting | None = None
        self.seen = 0  # the seq of the last request or decision that the Merger has received

    def apply(self, event: e.Event) -> None:
        self.state.apply(event)
        self._rounds.apply(event)
        self._hosts.apply(event)
        match event:
            case _ if is_merger_input(event):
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
            case e.PlanProposed() | e.PlanAccepted():
                self.proposed = isinstance(event, e.PlanProposed)
            case e.MergerFinished() | e.RequestAnswered():
                self.finished = True
            case e.PlanReopened(crashed=False):
                self.check_requested = self.stopping = self.finished = False
                self.failure, self._hosts = None, HostRequests()
                self.state.reopen()

    def decide(self, message: Input, now: float) -> list[e.Event]:
        match message:
            case ResolveConflict():
                return self._resolve(message)
            case _ if self.finished:
                return []
            case Tick():
                actions = self._actions()
                return next((action for action in actions if isinstance(action, list)), None) or self._announce(actions)
            case Done(fx.Check(_, command, parallel=False) as check, fx.Checked(refused=refused) as result):
                # If hosts are asked for, no result is stored, and the check runs again once they are decided.
                return self._hosts.ask(refused, command) or self._record(check, result)
            case Done(effect, result):
                return self._record(effect, result)
        return []

    def owed(self) -> list[fx.Effect]:
        return [] if self.finished else [action for action in self._actions() if isinstance(action, fx.Effect)]

    def _actions(self) -> list[Action]:
        workflows: list[Iterator[Action]]
        if self.stopping or self.failure:
            workflows = [self._publish(), self._wind_down()]
        else:
            resolutions = (self._resolution(case).workflow() for case in self._live_cases())
            landing = chain(self._land(), self._publish())  # so the branch moves once for a run of merges
            workflows = [landing, *resolutions, self._finish()]
        reached = [action for workflow in workflows if (action := next(workflow, None))]
        if self._hosts.waiting:
            reached = [action for action in reached if not isinstance(action, fx.Check) or action.parallel]
        return [*self._rounds.running, *chain.from_iterable(map(self._rounds.admitted, reached))]

    def _resolution(self, case: Case) -> ConflictResolution:
        return ConflictResolution(self.context, self.state, case, self._has_reviewer)

    def _live_cases(self) -> list[Case]:
        """The cases to work on now. A failed check's case waits for new work to land, which may fix the failure."""
        state = self.state
        cases = list(state.cases.values())
        settled = self.check_requested and not state.queue and not any(case.opened.step for case in cases)
        return [case for case in cases if settled or case.opened.step or case.reviewing or case.obsolete]

    # The workflows

    def _land(self) -> Workflow[None]:
        """Merges the next step. One that conflicts stays at the head of the queue while the Merger tries candidates."""
        state, step = self.state, self.state.next_step
        if step and state.tip and not any(case.opened.step == step for case in state.cases.values()):
            yield fx.Merge(state.tip, (yield from current_step(state, state.changes[step])))

    def _publish(self) -> Workflow[None]:
        if self._unpublished and self.state.tip:
            yield fx.MoveBranch(self.state.tip, tuple(self.state.branch.tips))

    @property
    def _unpublished(self) -> bool:
        state = self.state
        published = state.published and self.published_at > self.context.epoch  # the branch may be gone by now
        is_draft = self.context.dry_run or (self.proposed and not state.changes)
        needs_branch = bool(state.base and state.graph.specs) and not is_draft
        return needs_branch and not (published or self.failure)

    def _finish(self) -> Workflow[None]:
        if self.check_requested and not (self.state.queue or self.state.cases):
            verdict = yield from final_check(self.context, self.state)
            findings = yield from final_findings(self.context, self.state)
            if not (self._unpublished or self._rounds.running):
                yield [*findings, verdict]

    def _wind_down(self) -> Workflow[None]:
        reviews = [review for case in self.state.cases.values() if (review := case.reviewing)]
        if closed := [e.ReviewClosed(agent=review.agent) for review in reviews if not review.closed]:
            yield list(closed)
        if not (reviews or self._unpublished):
            yield [e.MergerFinished(self.state.tip, "not_run")]

    # Results

    def _record(self, effect: fx.Effect, result: fx.Result) -> list[e.Event]:
        match effect, result:
            case fx.Merge(), fx.Merged(commit, paths, delta) if step := self.state.next_step:
                change = self.state.changes[step]
                id = None if change.is_repair else change.subtask
                return [e.WorkLanded(step, commit, paths, delta if change.cases else None, subtask_id=id)]
            case fx.Merge(), fx.Conflicted() if step := self.state.next_step:
                return self._open_case(step, effect, result)
            case fx.MoveBranch(commit), fx.Finished():
                return [e.BranchMoved(commit)]
            case fx.Check(commit, command), fx.Checked(passed, output, files, tree, changed):
                how = command != self.context.settings.check, effect.parallel, result.error or bool(result.refused)
                tests = effect.only, result.failed
                return [e.CheckFinished(commit, command, passed, output, files, tree, changed, *how, *tests)]
            case fx.Inspect(base, commit), fx.Inspected(changed_files, findings, tests, old_tests, packages=packages):
                since = None if base == self.state.base else base
                return [e.ResultInspected(commit, changed_files, findings, tests, old_tests, since, packages)]
            case fx.OpenWorktree(holder), _:
                number = int(holder.id)
                why = self._resolution(self.state.cases[number]).why_escalated()
                return [e.CaseEscalated(number, result.path if isinstance(result, fx.Opened) else None, why)]
            case fx.ReleaseWorktree(holder, fx.KeepEdits() as keep), fx.EditsKept(used):
                return [e.WorktreeReleased(keep.branch, used, agent=holder.name)]
            case fx.ReleaseWorktree(holder, keep), _ if not (keep and isinstance(result, fx.Failed)):
                return [e.WorktreeReleased(agent=holder.name)]
            case _, fx.Built() if isinstance(effect, Build):
                return [e.TreeBuilt(key(effect), **asdict(result))]
            case _, fx.Failed(reason, detail):
                return [e.MergeFailed(reason, detail)]
        return []

    def _open_case(self, step: str, merge: fx.Merge, conflicted: fx.Conflicted) -> list[e.Event]:
        state, plan_order = self.state, list(self.state.graph.specs)
        number, incoming = state.case_count + 1, state.changes[step].subtask
        outdated = len(state.changes[step].deltas) - len(merge.step.deltas)
        events: list[e.Event] = [e.CaseOpened(number, step, merge.onto, conflicted.marked, outdated=outdated)]
        for count, file in enumerate(conflicted.conflicts, state.conflict_count + 1):
            about, other = (f"{self.context.plan_id}-c{count}", number, file.path), state.other_side(file, incoming)
            other = other or self.context.base_name or BASE
            if other not in plan_order or plan_order.index(other) < plan_order.index(incoming):
                sides = other, incoming, file.ours, file.theirs
                events.append(e.AiConflictDetected(*about, "file", *sides, file.kind, "b", file.aliases))
            else:
                sides = incoming, other, file.theirs, file.ours
                events.append(e.AiConflictDetected(*about, "file", *sides, file.kind, "a", file.aliases))
        return events

    def _resolve(self, command: ResolveConflict) -> list[e.Event]:
        id, case = command.conflict_id, self.state.case_of(command.conflict_id)
        if case is None or id not in case.pending:
            raise PlaitError(f"Conflict {id} is already resolved.")
        if case.obsolete:
            raise PlaitError(
                f"Conflict {id} no longer applies, since work that it was about has been dropped or is to be done "
                f"again. Nothing is decided. Go on with `plait resume {self.context.plan_id}`."
            )
        if command.worktree:
            why = self._resolution(case).why_escalated()
            return [e.CaseEscalated(case.opened.case, command.worktree, why)]
        conflict, commit = case.conflicts[id], command.commit
        if command.resolution == "merged":
            if id not in case.recommended:
                raise PlaitError(f"Conflict {id} has no recommendation to accept. Choose a, b or manual.")
            recommended = case.recommended[id]
            return [e.AiConflictResolved(id, recommended.recommendation.resolution, "user", recommended.commit)]
        if command.resolution == "a" and conflict.subtask_b is None:
            raise PlaitError(f"{conflict.subtask_a} fails the check alone. Choose b to drop it, or manual to fix it.")
        if command.resolution == "manual":
            by_hand = {id, *(done.conflict_id for done in case.resolved.values() if done.resolution == "manual")}
            others = {other.file_path for other in case.conflicts.values() if other.conflict_id not in by_hand}
            if marked := [path for path in command.marked if path not in others]:
                raise PlaitError(f"Conflict markers are left in {', '.join(marked)}. Remove them, and resolve again.")
            paths, edited = (conflict.file_path, *conflict.aliases), command.edited
            if case.step and edited is not None and not overlap(paths, edited):
                raise PlaitError(
                    f"You have not edited {conflict.file_path}, and its conflict ({conflict.kind}) has no markers. "
                    f"Choose a for {conflict.subtask_a} or b for {conflict.subtask_b}, or edit it and resolve again."
                )
        return [e.AiConflictResolved(id, command.resolution, "user", commit)]

    # Waiting

    def _announce(self, actions: list[Action]) -> list[e.Event]:
        """Tells the Coordinator when all of the Merger's remaining work waits for the user, and when that ends."""
        cases = self._live_cases()
        waits = [self._wait_of(case) for case in cases]
        if self._hosts.waiting:  # a case with no wait and no working Reviewer waits for its check, and so for hosts
            waits = [
                "approval",
                *(wait for wait, case in zip(waits, cases, strict=True) if wait or self._reviewer_is_working(case)),
            ]
        stalled = not (actions or self.stopping or self.failure) and all(waits)
        waiting_for = tuple(sorted({wait for wait in waits if wait})) if stalled else ()
        said = self.announced
        if not waiting_for:
            return [e.MergerWaiting((), self.seen)] if said and said.waiting_for else []
        suspensions = (case.reviewing.suspension for case in cases if case.reviewing)
        refusals = [(each.budget_version, each.budget) for each in suspensions if each and each.budget is not None]
        version, budget = min(refusals, default=(None, None))
        current = (
            said
            and said.seq > self.context.epoch
            and (said.waiting_for, said.seen, said.budget_version) == (waiting_for, self.seen, version)
        )
        return [] if current else [e.MergerWaiting(waiting_for, self.seen, budget, version)]

    def _reviewer_is_working(self, case: Case) -> bool:
        review = case.reviewing
        return bool(review and (review.proposal is None or review.closed))

    def _wait_of(self, case: Case) -> Wait | None:
        if review := case.reviewing:
            match review.suspension:
                case e.AgentSuspended("budget" | "limit" as why, seq=seq) if seq > self.context.epoch:
                    return None if review.closed else why
            return None
        return "conflict" if case.escalated and case.pending else None
