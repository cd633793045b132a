"""The Merger's state: the steps of the plan branch, the open cases, and every result on record.

A step is a subtask's work or a repair. Until it is withdrawn, each step is in one place: in `queue`, held by an open
case, or landed. A drop or a redo cuts the branch back, and the later steps return to the front of the queue. So a step
may be merged more than once, and its `Change` keeps every delta: the original, then each resolution. The merge takes
the first delta that applies, so a resolution is used only while its conflict is still there.

`built`, `checks` and `inspected` are the results that workflows look up. Forgetting one has its effect run again.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.merger.check_results import CheckResults
from plait.core.plan.consequences import is_withdrawal
from plait_protocol import events as e
from plait_protocol.branch import PlanBranch, withdrawn_by
from plait_protocol.findings import Findings
from plait_protocol.graph import PlanGraph
from plait_protocol.values import Delta

MAX_WORKTREES = 4


def step_of(subtask_id: str) -> str:
    """The name under which a subtask's change is queued and stored. A repair's is `repair/<case>`."""
    return Address.subtask(subtask_id).name


@dataclass
class Change:
    """One step: a subtask's change, or the repair of a failed check."""

    subtask: str  # for a repair, the last of the subtasks that it fixes
    deps: tuple[str, ...]
    message: str
    answer: str
    deltas: tuple[Delta, ...]  # the original, and then the result of each resolution
    is_repair: bool = False
    cases: tuple["Case", ...] = ()  # the case behind each delta after the first

    @property
    def step(self) -> fx.Step:
        return fx.Step(self.deltas, self.message)


@dataclass
class Review:
    agent: str
    candidate: str  # the Merger's own merge, which the Reviewer may accept as it is
    proposal: e.ReviewProposed | None = None
    rejections: list[e.ReviewRejected] = field(default_factory=list)
    suspension: e.AgentSuspended | None = None
    closed: bool = False
    ended: e.ReviewEnded | None = None


@dataclass
class Case:
    opened: e.CaseOpened
    step: fx.Step | None  # the step as it was when it failed to merge; None for a failed check
    conflicts: dict[str, e.AiConflictDetected] = field(default_factory=dict)
    discarded: tuple[e.AiConflictResolved, ...] = ()  # earlier decisions on the step, made against an older tip
    held: bool = False
    review: Review | None = None
    recommended: dict[str, e.AiConflictRecommended] = field(default_factory=dict)
    escalated: e.CaseEscalated | None = None  # the latest
    awaits_worktree: bool = False  # escalated while too many other cases had a worktree
    released: bool = False  # the case's worktree, if it had one, is released
    obsolete: bool = False  # one of the case's steps has been withdrawn
    resolved: dict[str, e.AiConflictResolved] = field(default_factory=dict)

    @property
    def first(self) -> e.AiConflictDetected:
        return next(iter(self.conflicts.values()))

    @property
    def pending(self) -> list[str]:
        return [id for id in self.conflicts if id not in self.resolved]

    @property
    def is_reviewed(self) -> bool:
        """Whether the Reviewer has made a recommendation. It takes the place of any that the Merger had made."""
        return any(each.recommendation.by == "reviewer" for each in self.recommended.values())

    def sides_in(self, path: str) -> tuple[str | None, str | None]:
        """The two subtasks that conflict in that file: the one that has landed, and the incoming one."""
        conflict = next(each for each in self.conflicts.values() if each.file_path == path)
        a, b = conflict.subtask_a, conflict.subtask_b
        return (a, b) if conflict.incoming == "b" else (b, a)

    @property
    def decided_at(self) -> int:
        return max(each.seq for each in self.resolved.values())

    def withdrawal(self, commit: str | None = None) -> list[e.Event]:
        """The events with which the Merger withdraws the case's pending conflicts."""
        return [e.AiConflictResolved(id, "manual", "merger", commit) for id in self.pending]

    @property
    def withdrawn(self) -> bool:
        """Whether the Merger withdrew the case, because it no longer applied to the tip."""
        return any(map(is_withdrawal, self.resolved.values()))

    @property
    def set_aside(self) -> bool:
        """Whether the Merger chose a side by itself, because the run is unattended."""
        return any(each.resolution in ("a", "b") for each in self.resolved.values() if each.resolved_by == "merger")

    @property
    def subtasks(self) -> list[str]:
        """The subtasks that the case's conflicts name. For a failed check, they are the ones to blame."""
        sides = (id for conflict in self.conflicts.values() for id in (conflict.subtask_a, conflict.subtask_b) if id)
        return list(dict.fromkeys(sides))

    @property
    def steps(self) -> set[str]:
        """The step that failed to merge, or the steps that are blamed for the failed check."""
        return {self.opened.step} if self.opened.step else set(map(step_of, self.subtasks))

    @property
    def reviewing(self) -> Review | None:
        return self.review if self.review and not self.review.ended else None


class MergeQueueState:
    def __init__(self, base: str | None, conditions_since: int) -> None:
        self.graph, self.branch = PlanGraph(), PlanBranch(base)
        self.changes: dict[str, Change] = {}
        self.queue: list[str] = []
        self.published = False
        self.cases: dict[int, Case] = {}
        self.case_count = self.conflict_count = self.review_count = 0
        self.built: dict[str, e.TreeBuilt] = {}
        self.checks, self.findings = CheckResults(conditions_since), Findings()
        self.inspected: dict[str | None, e.ResultInspected] = {}  # by `since`
        self.trial: str | None = None  # the commit that blame last announced
        self.sent_back: set[str] = set()  # the subtasks whose present work has gone back for a failed check

    @property
    def base(self) -> str | None:
        return self.branch.base

    @property
    def landed(self) -> list[e.WorkLanded]:
        return self.branch.landed

    @property
    def tip(self) -> str | None:
        return self.branch.tip

    @property
    def unlanded(self) -> set[str]:
        return {*self.queue, *(case.opened.step for case in self.cases.values() if case.opened.step)}

    @property
    def next_step(self) -> str | None:
        """The first queued step whose deps have all landed. After a drop, a step's deps may have to land again."""
        unlanded = self.unlanded
        return next((step for step in self.queue if unlanded.isdisjoint(self.changes[step].deps)), None)

    def apply(self, event: e.Event) -> None:
        self.graph = self.graph.after(event)
        self.findings.apply(event)
        self._follow_branch(event)
        match event:
            case e.MergeRequested(delta, message, answer, repair, subtask_id=str(id)) if repair:
                self.changes[repair] = Change(id, (step_of(id),), message, answer, (delta,), is_repair=True)
                self.queue.append(repair)
            case e.MergeRequested(subtask_id=str(id)):
                deps = tuple(step_of(dep) for dep in self.graph.specs[id].deps)
                self.changes[step_of(id)] = Change(id, deps, event.message, event.answer, (event.delta,))
                self.queue.append(step_of(id))
                self.sent_back.discard(id)
                self.checks.authors[id] = event.agent
            case e.MergerFinished(missed=str(id)):
                self.sent_back.add(id)
            case e.WorkLanded():
                self.queue.remove(event.step)
            case e.BranchMoved(commit):
                self.published = commit == self.tip
            case e.TreeBuilt(key):
                self.built[key] = event
            case e.CheckFinished() | e.VerifyFinished():
                self.checks.add(event)
            case e.ResultInspected():
                self.inspected[event.since] = event
            case e.BlameTrialStarted(commit):
                self.trial = commit
            case e.CaseOpened():
                self._open(event)
            case e.AiConflictDetected():
                self.cases[event.case].conflicts[event.conflict_id] = event
                self.conflict_count += 1
            case e.SubtaskHeld(number):
                self.cases[number].held = True
                self.queue.remove(self.cases[number].opened.step or "")
            case e.AiConflictRecommended(id):
                self._case_of(id).recommended[id] = event
            case e.CaseEscalated(number):
                case = self.cases[number]
                case.escalated, case.awaits_worktree = event, not (event.worktree or self.is_due_a_worktree(case))
            case e.AiConflictResolved(id):
                self._case_of(id).resolved[id] = event
            case e.CaseClosed():
                self._close(self.cases.pop(event.case), event)
            case e.ReviewRequested():
                self.cases[event.case].review = Review(event.agent, event.candidate)
                self.review_count += 1
            case e.WorktreeReleased(agent=agent):
                self.cases[int(Address.parse(agent).id)].released = True
            case e.AgentEvent():
                for case in self.cases.values():
                    if case.review and case.review.agent == event.agent:
                        _apply_to_review(case.review, event)

    def other_side(self, conflict: fx.FileConflict, incoming: str) -> str | None:
        """The subtask that the incoming one conflicts with. None if an existing branch conflicts with the base."""
        others = [landed for landed in reversed(self.landed) if self.changes[landed.step].subtask != incoming]
        for landed in others:
            wrote = overlap((conflict.path, *conflict.aliases), landed.paths)
            if wrote and conflict.written_by in ("", landed.commit):
                return self.changes[landed.step].subtask
        return self.changes[others[0].step].subtask if others and not self.graph.specs[incoming].commit else None

    def written_since(self, commit: str) -> list[str] | None:
        """The paths that steps have changed since that tip, or None if a drop has taken it off the plan branch."""
        tips = [self.base, *(landed.commit for landed in self.landed)]
        if commit not in tips:
            return None
        return [path for landed in self.landed[tips.index(commit) :] for path in landed.paths]

    def with_repairs(self, steps: Iterable[str]) -> list[str]:
        """These steps in the order that they landed, with each repair whose subtasks are all among them."""
        chosen = set(steps)
        chosen |= {step for step, change in self.changes.items() if change.is_repair and chosen >= set(change.deps)}
        return [landed.step for landed in self.landed if landed.step in chosen]

    def regenerated_in(self, commit: str) -> tuple[str, ...]:
        return next((each.regenerated for each in self.built.values() if commit in each.commits), ())

    def has_earlier_decision(self, case: Case) -> bool:
        """Whether a case that was decided earlier must close first, so that no old resolution undoes a newer one."""
        decided = (other for other in self.cases.values() if other.step and not other.pending)
        return any(other.decided_at < case.decided_at for other in decided)

    def is_due_a_worktree(self, case: Case) -> bool:
        """Whether the case is one of the first few undecided. Only those get a worktree, since each is a full copy."""
        undecided = (other for other in self.cases.values() if other.pending)
        return any(case is other for other in islice(undecided, MAX_WORKTREES))

    def case_of(self, conflict_id: str) -> Case | None:
        return next((case for case in self.cases.values() if conflict_id in case.conflicts), None)

    def _case_of(self, conflict_id: str) -> Case:
        case = self.case_of(conflict_id)
        assert case, "a conflict's events come while its case is open"
        return case

    def reopen(self) -> None:
        """Forgets failed checks and reviews, so that they run again. Their cause may have been the environment."""
        self.checks.forget_failures()
        self.inspected = {}  # the check command may have changed
        for case in self.cases.values():
            if case.review and case.review.ended and not case.is_reviewed:
                case.review = None

    def _open(self, opened: e.CaseOpened) -> None:
        change = self.changes[opened.step] if opened.step else None
        outdated = change.cases[-opened.outdated :] if change and opened.outdated else ()
        if change and outdated:
            change.deltas, change.cases = change.deltas[: -opened.outdated], change.cases[: -opened.outdated]
        discarded = tuple(decided for case in outdated for decided in case.resolved.values())
        self.cases[opened.case] = Case(opened, change.step if change else None, discarded=discarded)
        self.case_count = opened.case

    def _close(self, case: Case, closed: e.CaseClosed) -> None:
        if case.obsolete or closed.dropped:
            return
        if step := case.opened.step:
            if closed.delta:
                self.changes[step].deltas += (closed.delta,)
                self.changes[step].cases += (case,)
            if case.held:
                self.queue.append(step)
        elif closed.delta:
            step, deps = f"repair/{closed.case}", tuple(map(step_of, case.subtasks))
            self.changes[step] = Change(case.subtasks[-1], deps, closed.message, "", (closed.delta,), is_repair=True)
            self.queue.append(step)
        else:
            self.checks.forget_failures()

    def _follow_branch(self, event: e.Event) -> None:
        """Queues again the steps that the event has displaced, and forgets those that it has withdrawn."""
        tip = self.tip
        self.queue[:0] = [landed.step for landed in self.branch.apply(event)]
        self.published &= tip == self.tip
        if steps := {step for step in map(step_of, withdrawn_by(event)) if step in self.changes}:
            steps |= {step for step, change in self.changes.items() if not steps.isdisjoint(change.deps)}
            self.queue, self.published = [step for step in self.queue if step not in steps], False
            for case in self.cases.values():
                case.obsolete |= not steps.isdisjoint(case.steps)


def overlap(paths: Iterable[str], others: Collection[str]) -> bool:
    """Whether one of `paths` is one of `others`, or is a folder above it, or lies below it."""
    return any(f"{one}/".startswith(f"{other}/") or other.startswith(f"{one}/") for one in paths for other in others)


def _apply_to_review(review: Review, event: e.Event) -> None:
    match event:
        case e.ReviewProposed():
            review.proposal = event
        case e.ReviewRejected():
            review.proposal = None
            review.rejections.append(event)
        case e.AgentSuspended():
            review.suspension = event
        case e.AgentResumed():
            review.suspension = None
        case e.ReviewClosed():
            review.closed = True
        case e.ReviewEnded():
            review.ended = event
