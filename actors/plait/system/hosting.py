"""What Plait's own hosts need of a system, beyond its public methods."""

from collections.abc import Sequence

from plait.core.plan.consequences import Consequences
from plait.system.api import System
from plait.system.service import Service
from plait_protocol.commands import Command
from plait_protocol.records import Report


def service_of(system: System) -> Service:
    return system._service


def consequences(system: System, report: Report, commands: Sequence[Command]) -> Consequences:
    """What these commands would do to the plan of `report`. Nothing is stored."""
    from plait.core.addresses import COORDINATOR
    from plait.core.coordinator.core import Coordinator
    from plait.core.coordinator.preview import preview
    from plait.runtime.session import PlanSession

    coordinator = PlanSession(service_of(system).store.journal, report.plan.id).rebuild(COORDINATOR)
    assert isinstance(coordinator, Coordinator)
    return preview(coordinator, report, commands, running=report.owner is not None)
