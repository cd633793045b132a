"""What is on the plan branch, and what has left it.

The branch is the base and then one commit for each step that has landed. A step is a subtask's work, or a repair of
work that has landed. Work is withdrawn when its subtask is dropped or restarted. Git cannot take one commit out of the
middle, so the branch is then cut back to before that work. The later steps are displaced: they still count, and the
Merger lands them again.

The report, the Coordinator, the Merger and the others each hold an instance of this fold, so all agree once they have
read the same events.
"""

from bisect import bisect
from collections.abc import Iterable
from typing import Literal

from plait_protocol import events as e


def withdrawn_by(event: e.Event) -> tuple[str, ...]:
    """The subtasks whose work, if they have any, no longer counts after this event."""
    match event:
        case e.CaseClosed():
            return event.dropped
        case e.PlanAmended():
            return event.dropped + event.restarted
    return ()


class PlanBranch:
    def __init__(self, base: str | None, events: Iterable[e.Event] = ()) -> None:
        self.base = base
        self.landed: list[e.WorkLanded] = []  # the steps that are on the branch now, oldest first
        self.tips = dict.fromkeys([base] if base else [])  # every commit that the branch has been at
        self.work: dict[str, list[e.WorkLanded]] = {}  # the subtasks whose work counts, with each time that it landed
        self.dropped: dict[str, Literal["user", "conflict"]] = {}  # the subtasks that were dropped, and by what
        self.withdrawn: dict[str, str] = {}  # the commits that brought withdrawn work, each with its subtask
        self._on_branch: set[str | None] = set()
        for event in events:
            self.apply(event)

    @property
    def tip(self) -> str | None:
        return self.landed[-1].commit if self.landed else self.base

    def tip_at(self, seq: int) -> str | None:
        """The commit with those of the present steps that had landed by the event `seq`."""
        count = bisect(self.landed, seq, key=lambda landed: landed.seq)
        return self.landed[count - 1].commit if count else self.base

    def landing(self, subtask_id: str) -> e.WorkLanded | None:
        """The subtask's step, if that is on the branch now."""
        return self.work[subtask_id][-1] if subtask_id in self._on_branch else None

    def is_merged(self, subtask_id: str) -> bool:
        """Whether the subtask's work has landed and still counts. It may be displaced for now."""
        return bool(self.work.get(subtask_id))

    def apply(self, event: e.Event) -> list[e.WorkLanded]:
        """Returns the steps that the event has cut off the branch."""
        match event:
            case e.MergeRequested(repair="", subtask_id=str(id)):
                self.work[id] = []
            case e.WorkLanded(_, commit, paths, subtask_id=id):
                self.landed.append(event)
                self.tips[commit] = None
                self._on_branch.add(id)
                if id:
                    self.work.setdefault(id, []).append(event)
                if paths:
                    self.withdrawn.pop(commit, None)  # a redo has made the very same commit
            case e.CaseClosed(dropped=dropped):
                self.dropped |= dict.fromkeys(dropped, "conflict")
            case e.PlanAmended(dropped=dropped, restarted=restarted):
                self.dropped = {id: by for id, by in self.dropped.items() if id not in restarted}
                self.dropped |= dict.fromkeys(dropped, "user")
        return self._withdraw(ids) if (ids := withdrawn_by(event)) else []

    def move_base(self, commit: str) -> list[e.WorkLanded]:
        """Starts the branch anew from `commit`. Returns its steps, which are all displaced."""
        self.base, self.tips[commit] = commit, None
        return self._cut(0)

    def _withdraw(self, ids: tuple[str, ...]) -> list[e.WorkLanded]:
        for id in ids:  # a step that changed nothing has the commit of the step before it
            self.withdrawn |= {landed.commit: id for landed in self.work.pop(id, ()) if landed.paths}
        return self._cut(next((n for n, each in enumerate(self.landed) if each.subtask_id in ids), len(self.landed)))

    def _cut(self, kept: int) -> list[e.WorkLanded]:
        self.landed, cut_off = self.landed[:kept], self.landed[kept:]
        self._on_branch = {landed.subtask_id for landed in self.landed}
        return cut_off
