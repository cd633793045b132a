"""One run of a subtask, from its assignment to its final event.

A retry starts from the fork with a new history, and is told how the earlier attempt ended. An attempt that `continues`,
as after a resume, takes over the earlier attempt's history and starts from its commit.

Opening a worktree resets its files, so work must be committed first. If the earlier attempt's commit failed, its work
is still in the worktree, and `uncommitted` stays set until that work is committed or known to be lost.
"""

from typing import NamedTuple

from plait.core.agent import recap
from plait.core.subtask.denials import Denials
from plait_protocol import events as e
from plait_protocol.codes import Reason


class EarlierAttempt(NamedTuple):
    outcome: e.AgentFinished
    fork: str | None
    commit: str | None

    @property
    def described(self) -> str:
        return recap.ending(self.outcome.reason, self.outcome.answer, self.fork, self.commit)


class Attempt:
    def __init__(self, assigned: e.SubtaskAssigned, earlier: "Attempt | None") -> None:
        self.assigned = assigned
        self.is_briefed = self.has_started = self.over = False
        self.told_while_releasing = False  # the worktree may be gone, so the guidance waits to have it opened again
        self.outcome: e.AgentFinished | None = None
        self.stop_reason: Reason | None = None
        self.committed: e.WorkSealed | None = None
        self.earlier: EarlierAttempt | None = (earlier.as_earlier or earlier.earlier) if earlier else None
        # If the earlier attempt was a retry that never got past `uncommitted`, its history and files belong to the
        # attempt before it, so there is nothing to continue.
        was_afresh = earlier is not None and earlier.uncommitted is not None and not earlier.continues
        self.continues: bool = assigned.carry_on and not was_afresh
        self.start = assigned.fork  # the commit that the worktree is opened at
        if earlier and earlier.commit and self.continues and not assigned.sent_back:
            self.start = earlier.commit
        self.denials: Denials = earlier.denials if earlier and self.continues else Denials()
        self.answers: list[tuple[str, str]] = list(earlier.answers) if earlier else []  # (question, user's answer)
        self._question = ""
        self._restored: EarlierAttempt | None = None  # the work that stands, if this attempt did not replace it
        self.lost_workers = 0
        self.uncommitted: e.SubtaskAssigned | None = None
        if earlier and earlier.committed and earlier.committed.error:
            if self.continues and earlier.succeeded and not earlier.committed.lost:
                self.outcome, self.is_briefed = earlier.outcome, True  # only the commit is left to do
            else:
                self.uncommitted = earlier.uncommitted or earlier.assigned

    @property
    def succeeded(self) -> bool:
        """Whether the worker has finished without failing. The work may still have to be committed and verified."""
        return self.outcome is not None and not self.outcome.reason

    @property
    def commit(self) -> str | None:
        """The commit on the attempt's branch, or None if there is none yet or committing failed."""
        if self.committed:
            return self.committed.commit
        return self.start if self.start != self.assigned.fork else None

    @property
    def as_earlier(self) -> EarlierAttempt | None:
        own = EarlierAttempt(self.outcome, self.assigned.fork, self.commit) if self.outcome else None
        return self._restored or own

    def apply(self, event: e.Event) -> None:
        self.denials.apply(event)
        match event:
            case e.QuestionAsked(_, text):
                self._question = text
            case e.QuestionAnswered(_, str(text)):
                self.answers.append((self._question, text))
            case e.AgentTold() if self.succeeded:
                self.start, self.outcome, self.committed = self.commit or self.start, None, None
                self.continues, self.told_while_releasing = self.continues or self.told_while_releasing, False
            case e.AgentStarted() | e.AgentTold():
                self.is_briefed = True
            case e.AiToolCallCompleted(aborted="worker_lost"):
                self.lost_workers += 1
            case e.AiSubFlowStarted():
                self.has_started = True
            case e.AgentFinished():
                self.outcome = event
            case e.SubtaskStopping(reason):
                self.stop_reason = self.stop_reason or reason
            case e.WorkSealed(commit, lost=lost) if self.uncommitted and (commit or lost):
                self.uncommitted, self.continues = None, self.continues and not lost
                self.start = commit if self.continues else self.assigned.fork
            case e.WorkSealed():
                self.committed = event
            case e.WorkRestored(_, _, fork, commit, answer):
                self._restored = EarlierAttempt(e.AgentFinished(answer, agent=""), fork, commit)
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.over = True
