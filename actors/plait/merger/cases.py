"""A case from its opening to its close: the Merger's own candidates, then the Reviewer, then a person."""

from dataclasses import dataclass
from typing import Literal

from plait.agent.commits import commit_message
from plait.agent.context import clip
from plait.agent.retry import STOPS_THE_PLAN
from plait.merger.blame import dependents
from plait.merger.dossier import dossier
from plait.merger.lane import Lane, built, checked
from plait.merger.ledger import Case, Ledger, Review
from plait_protocol import effects as fx
from plait_protocol import events as e
from plait_protocol.audience import CASE, REVIEWER, SUBTASK
from plait_protocol.messages import Charter
from plait_protocol.values import Delta, Recommendation

MAX_PROPOSALS = 3


@dataclass
class Hearing:
    charter: Charter
    ledger: Ledger
    case: Case

    def __post_init__(self) -> None:
        opened = self.case.opened
        self.number, self.onto, self.check = opened.case, opened.onto, self.charter.settings.check or ""
        self.work = self.ledger.works[opened.step] if opened.step else None
        self.subtask_id = self.work.subtask if self.work and opened.step == SUBTASK + self.work.subtask else None

    def lane(self) -> Lane[None]:
        """Every step is open to a resume that brings a check, a model or another review mode."""
        case, mode = self.case, self.charter.settings.review_mode
        if not case.pending:
            yield from self._close()
            return
        if review := case.reviewing:
            yield from self._vet(review)
            return
        if self.work:
            yield from self._try_candidates(self.work.step)
        elif (case.opened.command, self.onto) != (self.check, self.ledger.tip):  # what failed is no longer there
            yield [e.AiConflictResolved(id, "manual", "merger", self.onto) for id in case.pending]
        if case.recommended and mode == "auto":
            yield [_accepted(case.recommended[id]) for id in case.pending]
        if not case.review and mode != "off" and self.charter.model("reviewer").name:
            yield from self._request_review()
        if case.review and (ended := case.review.ended) and ended.failure in STOPS_THE_PLAN:
            yield [e.MergeFailed(ended.failure or "", ended.detail)]
        if not case.escalated:
            yield fx.OpenWorktree(
                f"{CASE}{self.number}", case.opened.start, usable=not self.work
            )  # markers may break setup

    def why_escalated(self) -> str:
        review = self.case.review
        if self.case.recommended:
            return "The Reviewer has a recommendation."
        if review is None:
            return "Review is off." if self.charter.settings.review_mode == "off" else "There is no model to review it."
        if review.ended and review.ended.failure:
            return f"The Reviewer gave up ({review.ended.failure}): {review.ended.detail}"
        faults = review.rejections[-1].faults if review.rejections else ()
        return f"The Reviewer's proposals failed vetting: {clip(' '.join(faults), 500)}"

    def _try_candidates(self, step: fx.Step) -> Lane[None]:
        """Only the check can accept a merge that no one has thought about."""
        if self.check and self.charter.settings.review_mode != "off" and not self.case.resolved:
            for commit in (yield from built(self.ledger, fx.Draft(self.onto, step))).commits:
                if (yield from checked(self.ledger, self.check, commit)).passed:
                    yield [e.AiConflictResolved(id, "merged", "merger", commit) for id in self.case.pending]
        if not self.case.held:
            yield [e.SubtaskHeld(self.number, subtask_id=self.subtask_id)]

    def _request_review(self) -> Lane[None]:
        hint, start = "", self.case.opened.start
        if self.work and not self.check:
            for draft in (yield from built(self.ledger, fx.Draft(self.onto, self.work.step))).commits[:1]:
                hint = (yield from built(self.ledger, fx.Compare(((start, draft),)))).diffs[0]
        task = dossier(self.charter, self.ledger, self.case, hint)
        yield [e.ReviewRequested(self.number, start, task, agent=f"{REVIEWER}{self.ledger.review_count + 1}")]

    def _vet(self, review: Review) -> Lane[None]:
        proposal, closed = review.proposal, e.ReviewClosed(agent=review.agent)
        if review.closed or proposal is None:
            return
        commit, faults = yield from self._proposed_commit(proposal)
        if faults := faults or (yield from self._faults(proposal.resolution, commit)):
            rejected = e.ReviewRejected(faults, agent=review.agent)
            yield [rejected] if len(review.rejections) + 1 < MAX_PROPOSALS else [closed, rejected]
        diff = (yield from built(self.ledger, fx.Compare(((self.onto, commit),)))).diffs[0]
        recommendation = Recommendation(proposal.resolution, proposal.reason, diff)
        yield [*(e.AiConflictRecommended(id, recommendation, commit) for id in self.case.pending), closed]

    def _proposed_commit(self, proposal: e.ReviewProposed) -> Lane[tuple[str, tuple[str, ...]]]:
        if not self.work:
            return proposal.commit, ()
        picks = tuple(
            (c.file_path, _source(c, proposal.resolution, proposal.commit)) for c in self.case.conflicts.values()
        )
        settled = yield from built(self.ledger, fx.Settle(self.onto, self.work.step, picks))
        return settled.commits[0], settled.faults

    def _faults(self, resolution: Literal["a", "b", "merged"], commit: str) -> Lane[tuple[str, ...]]:
        if not self.work and resolution != "merged":
            return ("Only the user may drop a whole subtask. Edit the files so that the check passes.",)
        vet = fx.Vet(
            commit, self.onto, self.work.step if self.work else None, self.ledger.base or "", resolution != "merged"
        )
        if (faults := (yield from built(self.ledger, vet)).faults) or not self.check:
            return faults
        result = yield from checked(self.ledger, self.check, commit)
        if result.passed:
            return ()
        if self.work:  # a middle layer may be red already
            for side in (self.onto, self.work.deltas[-1].commit):
                if not (yield from checked(self.ledger, self.check, side)).passed:
                    return ()
        elif (yield from self._mends_its_break(commit)):
            return ()
        return (f"The check fails:\n{clip(result.output, 6000)}",)

    def _mends_its_break(self, repair: str) -> Lane[bool]:
        """A plan may hold several breaks, so a repair is also judged on its own subtasks and what they need."""
        ledger, first = self.ledger, self.case.first
        needed = {SUBTASK + id for id in (first.subtask_a, first.subtask_b) if id}
        for landed in reversed(ledger.landed):
            if landed.step in needed:
                needed.update(ledger.works[landed.step].deps)
        steps = tuple(ledger.works[landed.step].step for landed in ledger.landed if landed.step in needed)
        mended = (*steps, fx.Step((Delta(repair, self.onto),), "Repair\n"))
        for trial, should_pass in ((steps, False), (mended, True)):
            commits = (yield from built(ledger, fx.Compose(ledger.base or "", trial))).commits
            if not commits or (yield from checked(ledger, self.check, commits[0])).passed != should_pass:
                return False
        return True

    def _close(self) -> Lane[None]:
        if review := self.case.reviewing:
            if not review.closed:
                yield [e.ReviewClosed(agent=review.agent)]
            return
        closed = (yield from self._file_outcome()) if self.work else self._semantic_outcome()
        if not self.case.released and (self.case.held or not self.work):
            yield fx.ReleaseWorktree(f"{CASE}{self.number}")
        yield [closed]

    def _file_outcome(self) -> Lane[e.Event]:
        assert self.work
        case = self.case
        by_hand_last = sorted(case.resolved.values(), key=lambda decided: decided.resolution == "manual")
        latest = by_hand_last[-1].commit  # a file may have been edited again while its neighbours were
        picks = tuple(
            (c.file_path, _source(c, d.resolution, latest if d.resolution == "manual" else d.commit))
            for c, d in ((case.conflicts[decided.conflict_id], decided) for decided in by_hand_last)
        )
        commits = {decided.commit for decided in by_hand_last}
        if len(commits) == 1 and all(decided.resolution == "merged" for decided in by_hand_last):
            commit = commits.pop() or ""  # the very commit that was checked
        else:
            commit = (yield from built(self.ledger, fx.Settle(self.onto, self.work.step, picks))).commits[0]
        return e.CaseClosed(
            self.number, Delta(commit, self.onto, self.work.deltas[-1].joins), subtask_id=self.subtask_id
        )

    def _semantic_outcome(self) -> e.Event:
        ledger, conflict = self.ledger, self.case.first
        decided = self.case.resolved[conflict.conflict_id]
        if decided.resolution in ("a", "b"):
            loser = conflict.subtask_b if decided.resolution == "a" else conflict.subtask_a
            deps = {id: spec.deps for id, spec in ledger.specs.items()}
            gone = dependents(list(ledger.specs), deps, loser or "")
            return e.CaseClosed(
                self.number, dropped=tuple(id for id in ledger.specs if id in gone and SUBTASK + id in ledger.works)
            )
        if decided.commit in (None, self.onto):
            return e.CaseClosed(self.number)
        names = " and ".join(id for id in (conflict.subtask_a, conflict.subtask_b) if id)
        recommended = self.case.recommended.get(conflict.conflict_id)
        reason = recommended.recommendation.reason if recommended and decided.resolution == "merged" else ""
        message = commit_message(
            f"Repair the check after {names}", reason, plan=self.charter.plan_id, conflict=conflict.conflict_id
        )
        return e.CaseClosed(self.number, Delta(decided.commit or "", self.onto), message)


def _accepted(recommended: e.AiConflictRecommended) -> e.Event:
    resolution = recommended.recommendation.resolution
    return e.AiConflictResolved(recommended.conflict_id, resolution, "reviewer", recommended.commit)


def _source(conflict: e.AiConflictDetected, resolution: str, commit: str | None) -> str:
    if resolution in ("a", "b"):
        return "theirs" if resolution == conflict.incoming else "ours"
    return commit or ""
