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


class SubtaskBranches:
    """Finds the subtask branches whose work is all on the plan branch. Plait deletes no other branch unasked."""

    def __init__(self, events: Iterable[e.Event] = ()) -> None:
        self._branches: dict[str, str | None] = {}
        self._commits: dict[str, str | None] = {}
        self._sides: dict[str, tuple[str, str | None]] = {}  # by conflict
        self._overruled: set[str | None] = set()  # subtasks whose lines a resolution may have left out
        for event in events:
            self.apply(event)

    def apply(self, event: e.Event) -> None:
        match event:
            case e.SubtaskAssigned(subtask_id=str(id)):
                self._branches[id] = event.branch
            case e.AiSubFlowCompleted(subtask_id=str(id)):
                self._commits[id] = event.commit
            case e.AiConflictDetected(id):
                self._sides[id] = event.subtask_a, event.subtask_b
            case e.AiConflictResolved(id) if event.resolved_by != "merger":
                self._overruled.update(self._sides[id])

    def redundant(self, plan_branch: PlanBranch) -> dict[str, str]:
        """The branches that can be deleted, each with the commit that it must still be at."""
        whole = (id for id in self._branches if plan_branch.is_merged(id) and id not in self._overruled)
        return {name: commit for id in whole if (name := self._branches[id]) and (commit := self._commits.get(id))}
