"""Folds the plan's events into each subtask's siblings: the work that it will be merged with, but cannot see."""

from typing import NamedTuple

from plait.core.addresses import Address
from plait_protocol import events as e
from plait_protocol.branch import PlanBranch


class Work(NamedTuple):
    """One subtask's changes since `fork`."""

    holder: Address
    fork: str
    commit: str | None = None  # the commit with the changes, or None while they are in the worktree
    opened: int = 0  # the seq at which the subtask opened its worktree, or 0 if it holds none
    failed: bool = False
    is_chosen: bool = False

    @property
    def id(self) -> str:
        return self.holder.id

    @property
    def may_land(self) -> bool:
        """Of several attempts, only the chosen one can land, so no sibling is told of the others."""
        return not self.failed and (self.is_chosen or not self.holder.attempt)

    @property
    def in_worktree(self) -> bool:
        return bool(self.opened) and self.commit is None


class Siblings:
    def __init__(self) -> None:
        self.work: dict[Address, Work] = {}
        self.told: dict[Address, tuple[str, ...]] = {}  # the overlaps that are still in each agent's context
        self._branch = PlanBranch(None)
        self._landed_in: dict[str, set[str | None]] = {}  # the subtasks whose work each tip holds

    def of(self, holder: Address) -> list[Work]:
        if (own := self.work.get(holder)) is None:
            return []
        in_fork = self._landed_in.get(own.fork, ())
        others = (work for work in self.work.values() if work.id != own.id and work.id not in in_fork)
        return [work for work in others if work.may_land and (work.commit or work.opened)]

    def apply(self, event: e.Event) -> None:
        id = event.subtask_id
        holder = Address.of(event) if isinstance(event, e.AttemptEvent | e.AgentEvent) else Address.subtask(id)
        self._branch.apply(event)
        match event:
            case e.AiToolCallCompleted(overlaps=overlaps):
                self.told[holder] = (*self.told.get(holder, ()), *overlaps)
            case e.AgentStarted() | e.ContextCompressed():
                self.told.pop(holder, None)
            case e.SubtaskAssigned(fork=str(fork)):
                earlier = self.work.get(holder) if event.carry_on and not event.sent_back else None
                self.work[holder] = Work(holder, fork, earlier.commit if earlier else None)
            case e.WorkRestored(_, _, str(fork), commit):
                self.work = {key: work for key, work in self.work.items() if work.id != id}
                self.work[holder] = Work(holder, fork, commit, is_chosen=True)
            case e.WorkLanded(commit=commit):
                self._landed_in[commit] = {landed.subtask_id for landed in self._branch.landed}
            case e.PlanAmended(restarted=restarted):
                self.work = {key: work for key, work in self.work.items() if work.id not in restarted}
            case e.AiSubTaskStatusChanged(reason=str()):  # it has failed, or was dropped
                self.work |= {key: work._replace(failed=True) for key, work in self.work.items() if work.id == id}
            case _ if holder in self.work:
                self.work[holder] = _after(self.work[holder], event)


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
        case e.AgentFinished(reason=str()):
            return work._replace(failed=True)
    return work
