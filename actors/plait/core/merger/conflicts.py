"""Resolves one case: the Merger tries its own candidates, then asks the Reviewer, then asks the user.

A case is either a step that would not merge, or a failed check with the subtasks to blame; `change` is None for a
failed check. Each resolver costs more than the one before it, and is trusted more. The Merger's candidates need
evidence (see `merger.evidence`), the Reviewer's proposal must pass vetting, and the user's edits need only be free of
markers. A candidate that lacks evidence goes along to the Reviewer, and failing that to the user, as a recommendation.

`workflow` reads from top to bottom in that order, but it is restarted on every turn and dropped at its first yield (see
`merger.workflow`). So each `yield` acts as a `return`, and the next turn must get past it once its events or its result
are stored. Resolved files never go straight to the plan branch: they join the merge queue as a delta.
"""

from dataclasses import dataclass
from typing import Literal

from plait.core import effects as fx
from plait.core.addresses import Address
from plait.core.merger.evidence import Candidate, best_candidate
from plait.core.merger.outdated import is_outdated, withdraw_first_outdated
from plait.core.merger.review_prompt import review_prompt, share_of
from plait.core.merger.state import Case, MergeQueueState, Review
from plait.core.merger.workflow import Workflow, built, checked
from plait.core.plan.branches import edits_branch
from plait.core.plan.commit_messages import commit_message
from plait.core.plan.consequences import dropped_with, losing_side
from plait.core.plan_context import PlanContext
from plait.core.text import clip
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import Delta, Evidence, Recommendation

MAX_PROPOSALS = 3


@dataclass
class ConflictResolution:
    context: PlanContext
    state: MergeQueueState
    case: Case
    has_reviewer: bool

    def __post_init__(self) -> None:
        opened = self.case.opened
        self.number, self.onto, self.check = opened.case, opened.onto, self.context.settings.check or ""
        self.change = self.state.changes[opened.step] if opened.step else None
        self.subtask_id = self.change.subtask if self.change and not self.change.is_repair else None

    def workflow(self) -> Workflow[None]:
        """The case's next step. A resume that brings a check, a model or another review mode takes effect here."""
        case, mode = self.case, self.context.settings.review_mode
        if not case.pending:
            yield from self._close()
            return
        if case.obsolete:
            yield case.withdrawal()
        if (yield from is_outdated(self.state, case)):
            yield from withdraw_first_outdated(self.state)
        if review := case.reviewing:
            if case.escalated:  # the user was told that no Reviewer could settle it, and that is out of date
                yield from self._escalate()
            yield from self._vet(review)
            return
        if not (self.change or self._failure_is_current()):
            yield case.withdrawal(self.onto)
        candidate = (yield from self._try_candidates()) if self.change else None
        if case.is_reviewed:
            yield from self._follow_the_reviewer(candidate)
        if not case.review and mode != "off" and self.has_reviewer:
            yield from self._request_review(candidate)
        if case.review and (ended := case.review.ended) and ended.failure and ended.failure.stops_the_plan:
            yield [e.MergeFailed(ended.failure, ended.detail)]
        if self.context.settings.unattended:
            yield [e.AiConflictResolved(id, _earlier_side(case.conflicts[id]), "merger") for id in case.pending]
        if mode != "off" and not (case.is_reviewed or case.resolved):
            yield from self._recommend(candidate)
        yield from self._escalate()

    def _failure_is_current(self) -> bool:
        """Whether the failure still counts: the command, the tip and what a check may see or reach are unchanged."""
        opened = self.case.opened
        is_same_run = opened.command == self.check and self.onto == self.state.tip
        return is_same_run and opened.seq >= self.context.conditions_since

    def _escalate(self) -> Workflow[None]:
        case, told = self.case, self.case.escalated
        if (not told or case.awaits_worktree) and self.state.is_due_a_worktree(case):
            # No setup for a file conflict, whose markers may break it.
            yield fx.OpenWorktree(Address.case(self.number), case.opened.start, usable=not self.change)
        if not told or told.why != self.why_escalated():
            yield [e.CaseEscalated(self.number, told.worktree if told else None, self.why_escalated())]

    def why_escalated(self) -> str:
        if not (choices := [each for each in self.case.discarded if each.resolved_by == "user"]):
            return self._why_unresolved()
        changed = f"These lines changed on the plan branch after you decided {choices[-1].conflict_id}"
        return f"{changed}, so that decision was not used. {self._why_unresolved()}"

    def _why_unresolved(self) -> str:
        review = self.case.review
        if self.case.is_reviewed:
            return "The Reviewer has a recommendation."
        if self.case.reviewing:
            return "The Reviewer is at work on it."
        if review is None:
            return "Review is off." if self.context.settings.review_mode == "off" else "There is no model to review it."
        if review.ended and review.ended.failure == Reason.GAVE_UP:
            return f"The Reviewer gave up: {review.ended.detail}"
        if review.ended and review.ended.failure:
            return f"The Reviewer failed ({review.ended.failure}): {review.ended.detail}"
        faults = review.rejections[-1].faults if review.rejections else ()
        return f"The Reviewer's proposals failed vetting: {clip(' '.join(faults), 500)}"

    def _try_candidates(self) -> Workflow[Candidate | None]:
        """Resolves the case with a candidate that has evidence, or else holds the subtask and returns the best one."""
        case, settings, best = self.case, self.context.settings, None
        if settings.review_mode != "off" and not case.resolved:
            best = yield from best_candidate(self.state, settings, case)
        if best and not best.doubt:
            yield [
                e.AiConflictResolved(id, "merged", "merger", best.commit, best.evidence_for(conflict.file_path))
                for id, conflict in case.conflicts.items()
            ]
        if not case.held:
            yield [e.SubtaskHeld(self.number, subtask_id=self.subtask_id)]
        return best

    def _follow_the_reviewer(self, candidate: Candidate | None) -> Workflow[None]:
        """Lands the Reviewer's recommendation, if that needs no user.

        Under `auto`, none does. Nor does a checked candidate that the Reviewer accepts, unless the user set `confirm`.
        """
        settings, advised = self.context.settings, self.case.recommended[self.case.pending[0]]
        accepts = candidate is not None and candidate.commit == advised.commit
        if settings.review_mode == "auto" or (accepts and settings.check and settings.review is None):
            choice, commit = advised.recommendation.resolution, advised.commit
            evidence: Evidence | None = "reviewed" if accepts else None
            yield [e.AiConflictResolved(id, choice, "reviewer", commit, evidence) for id in self.case.pending]

    def _recommend(self, candidate: Candidate | None) -> Workflow[None]:
        made = self.case.recommended.get(self.case.first.conflict_id)
        if made and not candidate:  # a resume has brought another check
            candidate = Candidate(made.commit, doubt="It keeps both changes, but it now fails the check.")
        if candidate and not (
            made and (made.commit, made.recommendation.reason) == (candidate.commit, candidate.doubt)
        ):
            diff = yield from self._diff(self.onto, candidate.commit)
            advice = Recommendation("merged", candidate.doubt, diff, by="merger")
            yield [e.AiConflictRecommended(id, advice, candidate.commit) for id in self.case.pending]

    def _diff(self, old: str, new: str) -> Workflow[str]:
        return (yield from built(self.state, fx.DiffCommits(((old, new),)))).diffs[0]

    def _request_review(self, candidate: Candidate | None) -> Workflow[None]:
        start, reviewer = self.case.opened.start, Address.reviewer(self.state.review_count + 1)
        diff = (yield from self._diff(start, candidate.commit)) if candidate else ""
        offered = candidate.commit if candidate and len(diff) <= share_of(self.context, self.case) else ""
        task = review_prompt(self.context, self.state, self.case, diff, may_accept=bool(offered))
        files = tuple(each.file_path for each in self.case.conflicts.values() if each.file_path)
        yield [e.ReviewRequested(self.number, start, task, not self.change, offered, files, agent=reviewer.name)]

    def _vet(self, review: Review) -> Workflow[None]:
        proposal, closed = review.proposal, e.ReviewClosed(agent=review.agent)
        if review.closed or proposal is None:
            return
        if (commit := proposal.commit) != review.candidate:
            commit, faults = yield from self._proposed_commit(proposal)
            if faults := faults or (yield from self._faults(proposal.resolution, commit)):
                rejected = e.ReviewRejected(faults, agent=review.agent)
                yield [rejected] if len(review.rejections) + 1 < MAX_PROPOSALS else [closed, rejected]
        recommendation = Recommendation(
            proposal.resolution, proposal.reason, (yield from self._diff(self.onto, commit))
        )
        yield [*(e.AiConflictRecommended(id, recommendation, commit) for id in self.case.pending), closed]

    def _proposed_commit(self, proposal: e.ReviewProposed) -> Workflow[tuple[str, tuple[str, ...]]]:
        if not self.change:
            return proposal.commit, ()
        picks = tuple(
            (c.file_path, _source(c, proposal.resolution, proposal.commit)) for c in self.case.conflicts.values()
        )
        settled = yield from built(self.state, fx.BuildResolution(self.onto, self.change.step, picks))
        return settled.commits[0], settled.faults

    def _faults(self, resolution: Literal["a", "b", "merged"], commit: str) -> Workflow[tuple[str, ...]]:
        if not self.change and resolution != "merged":
            return ("Only the user may drop a whole subtask. Edit the files so that the check passes.",)
        vet = fx.VetProposal(
            commit, self.onto, self.change.step if self.change else None, self.state.base or "", resolution != "merged"
        )
        if (faults := (yield from built(self.state, vet)).faults) or not self.check:
            return faults
        result = yield from checked(self.state, self.check, commit)
        if result.passed:
            return ()
        if self.change:  # the proposal is not at fault if either side fails the check already
            for side in (self.onto, self.change.deltas[-1].commit):
                if not (yield from checked(self.state, self.check, side)).passed:
                    return ()
        elif (yield from self._fixes_blamed_subtasks(commit)):
            return ()
        return (f"The check fails:\n{clip(result.output, 6000)}",)

    def _fixes_blamed_subtasks(self, repair: str) -> Workflow[bool]:
        """Whether the repair fixes just the blamed subtasks and their deps. The tip may fail for other reasons too."""
        state, needed = self.state, self.case.steps
        for landed in reversed(state.landed):
            if landed.step in needed:
                needed.update(state.changes[landed.step].deps)
        steps = tuple(state.changes[step].step for step in state.with_repairs(needed))
        repaired = (*steps, fx.Step((Delta(repair, self.onto),), "Repair\n"))
        for trial, should_pass in ((steps, False), (repaired, True)):
            commits = (yield from built(state, fx.ReplaySteps(state.base or "", trial))).commits
            if not commits or (yield from checked(state, self.check, commits[0])).passed != should_pass:
                return False
        return True

    def _close(self) -> Workflow[None]:
        if review := self.case.reviewing:
            if not review.closed:
                yield [e.ReviewClosed(agent=review.agent)]
            return
        if self.change and self.state.has_earlier_decision(self.case):
            return
        closed = yield from self._outcome()
        if not self.case.released and (self.case.held or not self.change):
            yield fx.ReleaseWorktree(Address.case(self.number), self._edits_to_keep(closed))
        yield [closed]

    def _edits_to_keep(self, closed: e.CaseClosed) -> fx.KeepEdits | None:
        """Edits go to a branch even if they land, since a later drop or redo can take them off the plan branch."""
        case = self.case
        if not case.escalated:
            return None
        by_hand = [each for each in case.resolved.values() if (each.resolution, each.resolved_by) == ("manual", "user")]
        taken, resolution = by_hand[-1].commit if by_hand else None, closed.delta.commit if closed.delta else None
        return fx.KeepEdits(
            case.opened.start, edits_branch(self.context.plan_id, case.first.conflict_id), taken, resolution
        )

    def _outcome(self) -> Workflow[e.CaseClosed]:
        if self.case.obsolete:
            return e.CaseClosed(self.number)
        return (yield from self._file_outcome()) if self.change else self._semantic_outcome()

    def _file_outcome(self) -> Workflow[e.CaseClosed]:
        assert self.change
        case, graph, branch = self.case, self.state.graph, self.state.branch
        if case.withdrawn:  # the step is merged again, onto the tip as it is now
            return e.CaseClosed(self.number, subtask_id=self.subtask_id)
        if case.set_aside:
            return e.CaseClosed(self.number, dropped=dropped_with(self.change.subtask, graph, branch.work))
        by_hand_last = sorted(case.resolved.values(), key=lambda decided: decided.resolution == "manual")
        latest = by_hand_last[-1].commit  # the user may have edited a file again while resolving the others
        picks = tuple(
            (c.file_path, _source(c, d.resolution, latest if d.resolution == "manual" else d.commit))
            for c, d in ((case.conflicts[decided.conflict_id], decided) for decided in by_hand_last)
        )
        commits = {decided.commit for decided in by_hand_last}
        if len(commits) == 1 and all(decided.resolution == "merged" for decided in by_hand_last):
            commit = commits.pop() or ""  # the very commit that was checked
        else:
            commit = (yield from built(self.state, fx.BuildResolution(self.onto, self.change.step, picks))).commits[0]
        delta, locks = Delta(commit, self.onto, self.change.deltas[-1].joins), self.state.regenerated_in(commit)
        return e.CaseClosed(self.number, delta, regenerated=locks, subtask_id=self.subtask_id)

    def _semantic_outcome(self) -> e.CaseClosed:
        conflict = self.case.first
        decided = self.case.resolved[conflict.conflict_id]
        if loser := losing_side(conflict, decided.resolution):
            return e.CaseClosed(self.number, dropped=dropped_with(loser, self.state.graph, self.state.branch.work))
        if decided.commit in (None, self.onto):
            return e.CaseClosed(self.number)
        names = " and ".join(self.case.subtasks)
        recommended = self.case.recommended.get(conflict.conflict_id)
        reason = recommended.recommendation.reason if recommended and decided.resolution == "merged" else ""
        message = commit_message(
            f"Repair the check after {names}", reason, plan=self.context.plan_id, conflict=conflict.conflict_id
        )
        return e.CaseClosed(self.number, Delta(decided.commit or "", self.onto), message)


def _earlier_side(conflict: e.AiConflictDetected) -> Literal["a", "b"]:
    """The side to keep in an unattended run: the earlier one. If a subtask fails the check alone, `b` drops it."""
    return "b" if conflict.subtask_b is None or conflict.incoming == "a" else "a"


def _source(conflict: e.AiConflictDetected, resolution: str, commit: str | None) -> str:
    if resolution in ("a", "b"):
        return "theirs" if resolution == conflict.incoming else "ours"
    return commit or ""
