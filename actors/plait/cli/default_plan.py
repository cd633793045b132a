"""Picks the plan that a command means, when the user names none."""

from contextlib import suppress
from typing import TYPE_CHECKING

from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import PlanRecord

if TYPE_CHECKING:
    from plait import System


def plan_to_continue(system: "System") -> PlanRecord:
    if not (newest := system.plans(1)):
        raise UsageError("There is no conversation to continue. Leave --continue out.")
    original = system.service.store.being_applied(newest[0].conversation_id)
    return system.service.store.outline(original) if original else newest[0]


def plan_with_work(system: "System", newest_id: str | None = None) -> str:
    """The newest plan's id. If that plan never ran, as for a question, the last one in its conversation that did."""
    from plait.core.plan.follow_up import never_ran

    newest = system.status(newest_id)
    if original := system.service.store.being_applied(newest.plan.conversation_id):
        newest = system.status(original)
    if not never_ran(newest):
        return newest.plan.id
    ids: list[str] = []
    with suppress(PlaitError):  # the conversation may have been deleted
        ids = system.conversation(newest.plan.conversation_id).plan_ids
    return next((id for id in reversed(ids) if not never_ran(system.status(id))), newest.plan.id)
