"""What a subtask's branch is called, and when a branch may be deleted."""

import hashlib
import re
from collections.abc import Collection, Iterable

from plait_protocol import events as e
from plait_protocol.branch import PlanBranch


def subtask_branch(plan_id: str, id: str, all_ids: Collection[str], attempt: int) -> str:
    """The branch name for an attempt. A retry gets a branch of its own, so that the failed attempt is kept."""
    safe = re.sub(r"[^\w-]+", "-", id).strip("-")[:40]
    has_twin = any(other != id and other.casefold() == id.casefold() for other in all_ids)
    if safe != id or has_twin:  # some file systems ignore case
        safe = f"{safe or 'task'}-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
    return f"subtask/{plan_id}/{safe}" + (f".{attempt}" if attempt > 1 else "")


def edits_branch(plan_id: str, first_conflict_id: str) -> str:
    """The branch that keeps what a person edited in a case's worktree."""
    return f"subtask/{plan_id}/edits-{first_conflict_id}"


class SubtaskBranches:
    """Finds the subtask branches whose work is all on the plan branch. Plait deletes no other branch unasked."""

    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self._assigned: dict[tuple[str, str], str | None] = {}  # the latest branch, by subtask and agent
        self._branches: dict[tuple[str, str | None], str | None] = {}  # by subtask and commit
        self._requested: dict[tuple[str, str], str] = {}  # the commits to merge, by subtask and repair
        self._sides: dict[str, tuple[str, str | None]] = {}  # by conflict
        self._overruled: set[str | None] = set()  # subtasks whose lines a resolution may have left out
        for event in events:
            self.apply(event)

    def apply(self, event: e.Event) -> None:
        match event:
            case e.SubtaskAssigned(subtask_id=str(id)):
                self._assigned[id, event.agent] = event.branch
            case e.AiSubFlowCompleted(reason=None, subtask_id=str(id)):
                self._branches[id, event.commit] = self._assigned[id, event.agent]
            case e.WorkRestored(_, branch, _, commit, subtask_id=str(id)):
                self._branches[id, commit] = branch
            case e.MergeRequested(delta, repair=repair, subtask_id=str(id)):
                self._requested[id, repair] = delta.commit
            case e.AiConflictDetected(id):
                self._sides[id] = event.subtask_a, event.subtask_b
            case e.AiConflictResolved(id) if event.resolved_by != "merger":
                self._overruled.update(self._sides[id])

    def redundant(self, plan_branch: PlanBranch) -> dict[str, str]:
        """The branches that can be deleted, each with the commit that it must still be at."""
        steps = {landed.step for landed in plan_branch.landed}
        return {
            name: commit
            for (id, repair), commit in self._requested.items()
            if (repair in steps if repair else plan_branch.is_merged(id))
            if id not in self._overruled and (name := self._branches.get((id, commit)))
        }
