"""Which core plays each actor, and which actor an order is for."""

from plait.coordinator.core import Coordinator
from plait.merger.core import Merger
from plait.reviewer.core import Reviewer
from plait.runtime.seams import Core
from plait.subtask.core import Subtask
from plait_protocol.audience import REVIEWER, SUBTASK
from plait_protocol.commands import Approve, Deny
from plait_protocol.errors import PlaitError
from plait_protocol.messages import COORDINATOR, MERGER, Charter, Decide, Order
from plait_protocol.records import Report


def cast(name: str, charter: Charter) -> Core:
    if name.startswith(SUBTASK):
        return Subtask(name, charter)
    if name.startswith(REVIEWER):
        return Reviewer(name, charter)
    return Merger(name, charter) if name == MERGER else Coordinator(name, charter)


def addressee(order: Order, report: Report) -> str:
    if isinstance(order, Approve | Deny):
        asked = next((approval for approval in report.approvals if approval.id == order.approval_id), None)
        if asked is None:
            raise PlaitError(f"There is no approval {order.approval_id}. `plait status` lists them.")
        return COORDINATOR if asked.subtask_id is None else SUBTASK + asked.subtask_id
    return MERGER if isinstance(order, Decide) else COORDINATOR
