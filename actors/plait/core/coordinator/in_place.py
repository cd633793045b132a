"""Where git can make no worktree, subtasks edit the project folder itself, but only once the user has approved that."""

from plait.core.addresses import COORDINATOR
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError


class InPlaceApproval:
    def __init__(self, context: PlanContext) -> None:
        self._context, self._count = context, 0
        self.needed = bool(context.obstacle)
        self.pending: str | None = None  # its id

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AiApprovalRequired(id, agent=COORDINATOR.name):
                self.pending, self._count = id, self._count + 1
            case e.AiApprovalResolved(_, status, agent=COORDINATOR.name):
                self.pending, self.needed = None, status != "approved"

    def advance(self) -> list[e.Event]:
        context, settings = self._context, self._context.settings
        if self.pending is None:
            why = f"{context.obstacle} Subtasks would edit the project folder itself, one by one."
            id, where = f"{context.plan_id}-a0.{self._count + 1}", "the project folder"
            return [e.AiApprovalRequired(id, "work_in_place", {}, "high", why, where, agent=COORDINATOR.name)]
        answer = Approve if settings.yes else Deny if settings.unattended else None
        return self.resolve(answer(self.pending)) if answer else []

    def resolve(self, answer: Approve | Deny) -> list[e.Event]:
        if answer.approval_id != self.pending:
            raise PlaitError("That approval is no longer pending, so nothing was run.")
        if isinstance(answer, Approve):
            return [e.AiApprovalResolved(answer.approval_id, "approved", agent=COORDINATOR.name)]
        denied = e.AiApprovalResolved(answer.approval_id, "denied", agent=COORDINATOR.name)
        return [denied, e.PlanStopping("no_worktree", self._context.obstacle)]

    def cancel(self) -> list[e.Event]:
        return [e.AiApprovalResolved(self.pending, "cancelled", agent=COORDINATOR.name)] if self.pending else []
