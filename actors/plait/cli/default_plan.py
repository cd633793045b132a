"""Picks the plan that a command means, when the user names none."""

from contextlib import suppress
from typing import TYPE_CHECKING

from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import PlanRecord

if TYPE_CHECKING:
    from plait import System


def plan_to_continue(system: "System") -> PlanRecord:
    from plait.system.moved_branch import plan_being_applied

    if not (newest := system.plans(1)):
        raise UsageError("There is no conversation to continue. Leave --continue out.")
    return plan_being_applied(system.service.store, newest[0])


def plan_with_work(system: "System", newest_id: str | None = None) -> str:
    """The newest plan's id. If that plan never ran, as for a question, the last one in its conversation that did."""
    from plait.core.plan.follow_up import never_ran
    from plait.system.moved_branch import plan_being_applied

    store = system.service.store
    newest = system.status(plan_being_applied(store, store.outline(store.plan_id(newest_id))).id)
    if not never_ran(newest):
        return newest.plan.id
    ids: list[str] = []
    with suppress(PlaitError):  # the conversation may have been deleted
        ids = system.conversation(newest.plan.conversation_id).plan_ids
    return next((id for id in reversed(ids) if not never_ran(system.status(id))), newest.plan.id)
