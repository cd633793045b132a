"""A Subtask on the table, assigned and ready for its first turn."""

from msgspec.structs import replace

from plait.core import effects as fx
from plait.core.messages import Granted
from plait_protocol import events as e
from plait_protocol.commands import Approve
from support.sample import agent
from support.table import Table, calls, context, says

IDS = {"agent": "subtask/a", "subtask_id": "a"}
READ = calls(("read_file", {"path": "a.txt"}))
PASSED, FAILED = fx.Checked(True, ""), fx.Checked(False, "1 failed: test_total")


def shell(text):
    return calls(("run_command", {"command": text}))


def write(path):
    return calls(("write_file", {"path": path, "content": "new"}))


class Working(Table):
    def __init__(self, spec=None, assigned=None, **settings):
        spec = spec or agent("a")
        super().__init__(f"subtask/{spec.id}", context(**settings))
        usual = e.SubtaskAssigned(spec, 1, "fork", "branch", "The notes", (("dep", "Its answer"),), attempt=1)
        self.assigned = replace(usual, subtask_id=spec.id, **assigned or {})
        self.hear(self.assigned)

    def hear(self, *events):
        """Every event must name its subtask, or routing would lose it."""
        known = len(self.events)
        super().hear(*events)
        for event in self.events[known:]:
            assert event.subtask_id == self.address.id, event

    def recorded(self, *kinds):
        """The events of these kinds, without their seq and time, to compare whole."""
        return [replace(event, seq=0, at=0.0) for event in self.all(kinds)]

    @property
    def ending(self):
        """The event that ended the latest attempt."""
        assert isinstance(self.events[-1], e.AiSubFlowCompleted | e.AiSubFlowCancelled), self.core.owed()
        return replace(self.events[-1], seq=0, at=0.0)

    # What the Coordinator, the BudgetPool and the user do

    def stop(self, reason="cancelled"):
        self.hear(e.SubtaskStopping(reason, subtask_id=self.address.id))

    def tell(self, text):
        self.hear(e.SubtaskTold(text, subtask_id=self.address.id))

    def resume(self, **changes):
        self.hear(replace(self.assigned, carry_on=True, **changes))

    def retry(self, **changes):
        number = self.assigned.attempt + 1
        self.assigned = replace(self.assigned, attempt=number, branch=f"branch.{number}", **changes)
        self.hear(self.assigned)

    def grant_without_worktree(self):
        self.receive(Granted(self.address, self.budget_request.version, 100))

    def approve(self, always=False):
        self.receive(Approve(self.last(e.AiApprovalRequired).approval_id, always))
        self.grant()
        self.finish(fx.RunCommand, fx.Exited(0, ""))

    # What the model and the worktree do

    def reads(self, text="content", message=READ, **reply):
        asked = self.reply(message, **reply)
        self.finish(fx.UseTool, fx.ToolAnswered(text))
        return asked

    def leave(self, commit="work"):
        """Commits with no tree, as an earlier release did, so that nothing is inspected or verified."""
        self.finish(fx.CommitWorktree, fx.Committed(commit))
        return self.ends()

    def ends(self):
        self.finish(fx.ReleaseWorktree, fx.Finished())
        return self.ending


class Verified(Working):
    def __init__(self, spec=None, **settings):
        super().__init__(spec, **{"check": "make test", **settings})

    def answers(self, tree, *findings):
        """The agent says that it is done, with that tree in its worktree. Returns what it was last told."""
        asked = self.reply(says("Done."))
        self.commits(tree, *findings)
        return asked.messages[-1].content

    def commits(self, tree, *findings):
        self.finish(fx.CommitWorktree, fx.Committed(f"commit-{tree}", tree))
        return self.finish(fx.Inspect, fx.Inspected(findings=findings))

    def checks(self, *results):
        return [self.finish(fx.Check, result) for result in results]


class Outside(Working):
    def __init__(self, persona="coder", **settings):
        super().__init__(agent("a", agent="claude", persona=persona), **settings)

    def opens(self, metered=False):
        if not self.owed(fx.FollowTurn):
            self.grant()
        if opening := self.owed(fx.OpenSession):
            self.finish(fx.OpenSession, fx.SessionOpened("s", bool(opening.session_id), metered=metered))

    def does(self, *results):
        """Starts a turn if none is open. Returns the effect that got the first result."""
        self.opens()
        return next(iter([self.finish(fx.FollowTurn, result) for result in results]))
