"""A Coordinator on a table, with the other actors' events written by hand."""

from plait.core import effects as fx
from plait.core.messages import Amend
from plait_protocol import events as e
from support.sample import plan
from support.table import Table, calls, context


class Running(Table):
    def __init__(self, *subtasks, **settings):
        super().__init__("coordinator", context(plan(*subtasks) if subtasks else None, **settings))

    @property
    def statuses(self):
        return {event.subtask_id: event.reason or event.status for event in self.all(e.AiSubTaskStatusChanged)}

    @property
    def forks(self):
        return {event.subtask_id: event.fork for event in self.all(e.SubtaskAssigned)}

    @property
    def merge_requested(self):
        return [event.subtask_id for event in self.all(e.MergeRequested)]

    def ends(self, id, reason=None):
        started = e.AiSubFlowStarted("", subtask_id=id)
        self.hear(started, e.AiSubFlowCompleted(f"{id} answers", 0, f"work of {id}", reason, subtask_id=id))

    def lands(self, *ids):
        for id in ids:
            self.hear(e.WorkLanded(f"subtask/{id}", f"after {id}", subtask_id=id))

    def submit(self, *subtasks):
        return self.reply(calls(("submit_plan", {"subtasks": [{"intent": "Write it", **s} for s in subtasks]})))

    def release_planner(self):
        self.finish(fx.ReleaseWorktree, fx.Finished())

    def amend(self, change, running=True):
        self.receive(Amend(change, running))

    def completes(self, *ids):
        """Each of these subtasks ends and lands in turn, and the check passes."""
        for id in ids:
            self.ends(id)
            self.lands(id)
        self.hear(e.MergerFinished(f"after {ids[-1]}", "passed"))
