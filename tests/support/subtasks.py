"""A Subtask on the table, assigned and ready for its first turn."""

from plait.core import effects as fx
from plait_protocol import events as e
from plait_protocol.commands import Approve
from support.sample import agent
from support.table import Table, calls, context

READ = calls(("read_file", {"path": "a.txt"}))


def shell(text):
    return calls(("run_command", {"command": text}))


class Working(Table):
    def __init__(self, spec=None, **settings):
        spec = spec or agent("a")
        super().__init__(f"subtask/{spec.id}", context(**settings))
        self.assigned = e.SubtaskAssigned(spec, 1, "fork", "branch", "The notes", (("dep", "Its answer"),))
        self.hear(self.assigned)

    def reads(self, text="content", message=READ, **reply):
        asked = self.reply(message, **reply)
        self.finish(fx.UseTool, fx.ToolAnswered(text))
        return asked

    def approve(self, always=False):
        self.receive(Approve(self.last(e.AiApprovalRequired).approval_id, always))
        self.grant()
        self.finish(fx.RunCommand, fx.Exited(0, ""))

    def leave(self):
        self.finish(fx.CommitWorktree, fx.Committed("work"))
        self.finish(fx.ReleaseWorktree, fx.Finished())
        return self.events[-1]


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
