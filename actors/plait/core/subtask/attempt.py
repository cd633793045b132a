"""One run of a subtask, from its assignment to its final event."""

from plait_protocol import events as e


class Attempt:
    def __init__(self, assigned: e.SubtaskAssigned, earlier: "Attempt | None") -> None:
        self.assigned = assigned
        self.continues = assigned.carry_on  # the earlier attempt's context and files
        self.start = (earlier.commit if earlier and assigned.carry_on else None) or assigned.fork
        # Work that could not be committed is still in the worktree, and must be before that is used again.
        self.uncommitted: e.SubtaskAssigned | None = None
        if earlier and earlier.committed and earlier.committed.error:
            self.uncommitted = earlier.uncommitted or earlier.assigned
        self.is_briefed = False
        self.has_started = False
        self.outcome: e.AgentFinished | None = None
        self.stop_reason: str | None = None
        self.committed: e.WorkSealed | None = None
        self.over = False

    @property
    def commit(self) -> str | None:
        """What its branch holds."""
        if self.committed:
            return self.committed.commit
        return self.start if self.start != self.assigned.fork else None

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AgentStarted() | e.AgentTold():
                self.is_briefed = True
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
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled():
                self.over = True
