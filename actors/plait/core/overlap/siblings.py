"""Folds the plan's events into each subtask's siblings: the work that it will be merged with, but cannot see."""

from typing import NamedTuple

from plait_protocol import events as e
from plait_protocol.branch import PlanBranch


class Work(NamedTuple):
    """One subtask's changes since `fork`."""

    id: str
    fork: str
    commit: str | None = None  # the commit with the changes, or None while they are in the worktree
    opened: int = 0  # the seq at which the subtask opened its worktree, or 0 if it holds none
    failed: bool = False

    @property
    def in_worktree(self) -> bool:
        return bool(self.opened) and self.commit is None


class Siblings:
    def __init__(self) -> None:
        self.work: dict[str, Work] = {}
        self.told: dict[str, tuple[str, ...]] = {}  # the overlaps that are still in each agent's context
        self._branch = PlanBranch(None)
        self._landed_in: dict[str, set[str | None]] = {}  # the subtasks whose work each tip holds

    def of(self, id: str) -> list[Work]:
        if (own := self.work.get(id)) is None:
            return []
        in_fork = self._landed_in.get(own.fork, ())
        others = (work for work in self.work.values() if work.id != id and work.id not in in_fork)
        return [work for work in others if not work.failed and (work.commit or work.opened)]

    def apply(self, event: e.Event) -> None:
        id = event.subtask_id or ""
        self._branch.apply(event)
        match event:
            case e.AiToolCallCompleted(overlaps=overlaps):
                self.told[id] = (*self.told.get(id, ()), *overlaps)
            case e.AgentStarted() | e.ContextCompressed():
                self.told.pop(id, None)
            case e.SubtaskAssigned(fork=str(fork)):
                earlier = self.work.get(id) if event.carry_on and not event.sent_back else None
                self.work[id] = Work(id, fork, earlier.commit if earlier else None)
            case e.WorkLanded(commit=commit):
                self._landed_in[commit] = {landed.subtask_id for landed in self._branch.landed}
            case e.PlanAmended(restarted=restarted):
                self.work = {id: work for id, work in self.work.items() if id not in restarted}
            case _ if id in self.work:
                self.work[id] = _after(self.work[id], event)


def _after(work: Work, event: e.Event) -> Work:
    """`work` after an event. `WorkSealed` precedes a release, so a worktree is never read once it may be reused."""
    match event:
        case e.WorktreeOpened():
            return work._replace(commit=None, opened=event.seq)
        case e.WorktreeReleased():
            return work._replace(opened=0)
        case e.WorkSealed(commit=str(commit)):
            return work._replace(commit=commit)
        case e.WorkReturned():
            return work._replace(commit=None)
        case e.AgentFinished(reason=str()) | e.AiSubTaskStatusChanged(reason=str()):  # or it was dropped
            return work._replace(failed=True)
    return work
