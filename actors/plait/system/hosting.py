"""What Plait's own hosts need of a system, beyond its public methods."""

from collections.abc import Sequence

from plait.adapters.git.repository import Repository
from plait.core.plan import lifecycle
from plait.core.plan.consequences import Consequences
from plait.system.api import System
from plait_protocol.commands import Amendment, Decision
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report


def amend(system: System, amendment: Amendment) -> list[str]:
    """Sends an amendment that names a subtask, and returns the subtasks that it drops or restarts."""
    return system._amend(amendment)


def repository(system: System) -> Repository | None:
    return system._project.repository


def resume_after(system: System, plan_id: str, decisions: Sequence[Decision]) -> bool:
    """Resumes a plan at rest if one of these stored decisions `carries_on`. Returns whether the plan goes on."""
    report = system.status(plan_id)
    if not lifecycle.resumes_after(decisions, running=report.owner is not None, ended=report.ended):
        return False
    try:
        system.resume(plan_id)
    except PlaitError as refusal:
        if system.status(plan_id).owner is None:  # or else another process or tab was quicker
            raise PlaitError(f"That is recorded, but the plan could not be resumed. {refusal}") from refusal
    return True


def consequences(system: System, report: Report, commands: Sequence[Decision]) -> Consequences:
    """What these commands would do to the plan of `report`. Nothing is stored."""
    from plait.core.addresses import COORDINATOR
    from plait.core.coordinator.core import Coordinator
    from plait.core.coordinator.preview import preview
    from plait.runtime.session import PlanSession

    coordinator = PlanSession(system.service.store.journal, report.plan.id).rebuild(COORDINATOR)
    assert isinstance(coordinator, Coordinator)
    return preview(coordinator, report, commands, running=report.owner is not None)
