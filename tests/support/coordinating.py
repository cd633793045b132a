"""A Coordinator on a table, with the other actors' events written by hand."""

import pytest
from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import Amend, Reopen
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Cancel
from plait_protocol.errors import PlaitError
from support.sample import plan
from support.table import Table, calls, context

OPENED = e.CaseOpened(1, "subtask/b", "after a", "marked")


class Running(Table):
    def __init__(self, *subtasks, notes="", **options):
        """Each option is a field of the PlanContext, or else a setting."""
        fields = {name: options.pop(name) for name in PlanContext.__struct_fields__ if name in options}
        given = plan(*subtasks, notes=notes) if subtasks else None
        super().__init__(
            "coordinator", replace(context(given, confined=fields.get("confined", False), **options), **fields)
        )

    @property
    def statuses(self):
        return {event.subtask_id: event.reason or event.status for event in self.all(e.AiSubTaskStatusChanged)}

    @property
    def forks(self):
        return {event.subtask_id: event.fork for event in self.all(e.SubtaskAssigned)}

    @property
    def merge_requested(self):
        return [event.subtask_id for event in self.all(e.MergeRequested)]

    @property
    def paused_for(self):
        pause = self.last(e.AiPlanPaused | e.AiPlanResumed)
        return pause.waiting_for if isinstance(pause, e.AiPlanPaused) else ()

    def stored(self, kind):
        """The events of this kind, ready to compare whole."""
        return unnumbered(self.all(kind))

    def decides(self, message):
        """Receives the message, and returns all the events that follow from it."""
        before = len(self.events)
        self.receive(message)
        return unnumbered(self.events[before:])

    def refusal(self, message, kind=PlaitError):
        with pytest.raises(kind) as refused:
            self.receive(message)
        return str(refused.value)

    def ends(self, id, reason=None, answer=None):
        answer = f"{id} answers" if answer is None else answer
        started = e.AiSubFlowStarted("", subtask_id=id)
        self.hear(started, e.AiSubFlowCompleted(answer, 0, f"work of {id}", reason, subtask_id=id))

    def suspends(self, id, why, **fields):
        self.hear(e.AgentSuspended(why, **fields, agent=f"subtask/{id}", subtask_id=id))

    def cancel_subtask(self, id):
        """The user stops a subtask that is under way."""
        self.receive(Cancel(subtask_id=id))
        self.hear(e.AiSubFlowCancelled("cancelled", subtask_id=id))

    def cancel(self, *under_way):
        """The user stops the plan, and the other actors put their work away."""
        self.receive(Cancel())
        stopped = (e.AiSubFlowCancelled("cancelled", subtask_id=id) for id in under_way)
        self.hear(*stopped, e.MergerFinished("base", "not_run"))

    def lands(self, *ids):
        for id in ids:
            self.hear(e.WorkLanded(f"subtask/{id}", f"after {id}", subtask_id=id))

    def submit(self, *subtasks):
        return self.reply(calls(("submit_plan", {"subtasks": [{"intent": "Write it", **s} for s in subtasks]})))

    def release_planner(self):
        self.finish(fx.ReleaseWorktree, fx.Finished())

    def shows_diff(self, diff=""):
        """Starts the summariser."""
        return self.finish(fx.DiffCommits, fx.Built(diffs=(diff,)))

    def summarises(self, reply, *gaps):
        """The summariser reports these gaps, each a subtask and a problem, and then replies. Returns its last call."""
        if self.owed(fx.DiffCommits):
            self.shows_diff()
        if gaps:
            self.reply(calls(*(("report_gap", {"subtask": id, "problem": problem}) for id, problem in gaps)))
        call = self.reply(reply)
        self.release_planner()
        return call

    def amend(self, change, running=True):
        self.receive(Amend(change, running))

    def resume_after(self, change):
        """Nothing advances a plan at rest, so the resume meets the plan just as the amendment has left it."""
        for command in (Amend(change, running=False), Reopen(retry=False)):
            for event in self.core.decide(command, self.now):
                self.events.append(replace(event, seq=len(self.events) + 1))
                self.core.apply(self.events[-1])
        self.hear()

    def completes(self, *ids):
        """Each of these subtasks ends and lands in turn, and the check passes."""
        for id in ids:
            self.ends(id)
            self.lands(id)
        self.hear(e.MergerFinished(f"after {ids[-1]}", "passed"))


def planned(*subtasks, **options):
    """A plan that the planner has just submitted."""
    run = Running(**options)
    run.submit(*subtasks)
    run.release_planner()
    return run


def status(id, to, reason=None, detail=""):
    return e.AiSubTaskStatusChanged(to, "coder", reason, detail, subtask_id=id)


def unnumbered(events):
    return [replace(event, seq=0, at=0.0) for event in events]
