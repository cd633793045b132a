"""The Coordinator's approvals, which hold for the whole plan. Each is asked once, however many subtasks need it."""

from typing import NamedTuple

from plait.core.addresses import COORDINATOR
from plait.core.plan.requests import PLAN_REQUESTS
from plait.core.plan_context import PlanContext
from plait_protocol import events as e
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError
from plait_protocol.values import ApprovalStatus, Risk


class Subject(NamedTuple):
    tool: str
    host: str = ""


class PlanApprovals:
    def __init__(self, context: PlanContext) -> None:
        self._context, self._count = context, 0
        self.pending: dict[Subject, e.AiApprovalRequired] = {}
        self.answers: dict[Subject, e.AiApprovalResolved] = {}

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AiApprovalRequired(_, tool, arguments, agent=COORDINATOR.name):
                self.pending[Subject(tool, arguments.get("host", ""))] = event
                self._count += 1
            case e.AiApprovalResolved(id, status, agent=COORDINATOR.name) if subject := self._subject_of(id):
                del self.pending[subject]
                if status != "cancelled":
                    self.answers[subject] = event
            case e.PlanReopened(crashed=False):  # a resume asks again about what was denied
                self.answers = {subject: each for subject, each in self.answers.items() if each.status == "approved"}

    def status(self, subject: Subject) -> ApprovalStatus | None:
        if subject in self.pending:
            return "pending"
        return self.answers[subject].status if subject in self.answers else None

    def ask(self, subject: Subject, risk: Risk, why: str, where: str) -> list[e.Event]:
        """Asks the user about `subject`, once. Under `yes` or `unattended`, the next call answers for the user."""
        settings = self._context.settings
        if self.status(subject) is None:
            id = f"{self._context.plan_id}-a0.{self._count + 1}"
            arguments = {"host": subject.host} if subject.host else {}
            return [e.AiApprovalRequired(id, subject.tool, arguments, risk, why, where, agent=COORDINATOR.name)]
        if subject not in self.pending or not (settings.yes or settings.unattended):
            return []
        id = self.pending[subject].approval_id
        return self.resolve(Approve(id) if settings.yes else Deny(id))

    def resolve(self, answer: Approve | Deny) -> list[e.Event]:
        if (subject := self._subject_of(answer.approval_id)) is None:
            raise PlaitError("That approval is no longer pending, so nothing was run.")
        if isinstance(answer, Approve):
            return [e.AiApprovalResolved(answer.approval_id, "approved", agent=COORDINATOR.name)]
        denied = e.AiApprovalResolved(
            answer.approval_id, "denied", reason=answer.reason.strip(), agent=COORDINATOR.name
        )
        reason = PLAN_REQUESTS[subject.tool].stops_with
        return [denied, e.PlanStopping(reason, self.pending[subject].why)] if reason else [denied]

    def cancel(self, *kept: Subject) -> list[e.Event]:
        """Cancels every pending approval, except those for the `kept` subjects."""
        ids = (asked.approval_id for subject, asked in self.pending.items() if subject not in kept)
        return [e.AiApprovalResolved(id, "cancelled", agent=COORDINATOR.name) for id in ids]

    def _subject_of(self, approval_id: str) -> Subject | None:
        return next((subject for subject, asked in self.pending.items() if asked.approval_id == approval_id), None)
