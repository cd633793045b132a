"""Carries out `Apply`, with the plan's lock held and with the plan's own way to run its check."""

import time
from collections.abc import Callable
from contextlib import suppress

from plait.adapters.git.branches import Branches
from plait.adapters.git.repository import Repository
from plait.adapters.sandbox import backends
from plait.core import cluster
from plait.core.configuration import Configuration
from plait.core.effects import Checked
from plait.core.plan import lifecycle, resume_settings
from plait.runtime import steering
from plait.runtime.journal import JournalError
from plait.runtime.plan_lock import PlanLock
from plait.runtime.session import PlanSession
from plait.system import delivery
from plait.system.control import PlanControl
from plait.system.withdrawn_work import refuse_withdrawn
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.records import PlanRecord, Report


def apply(
    control: PlanControl, plan_id: str, command: c.Apply, current: Configuration, on_check: Callable[[PlanRecord], None]
) -> c.Applied:
    _deliverable(control, control.store.fold(plan_id).report, command)
    control.runner.wait_until_gone(plan_id)
    if not (lock := PlanLock(control.project.state, plan_id)).acquire(5):
        raise PlaitError(f"Plan {plan_id} is in use by another process. Try again when that is done.")
    with lock.released_unless_running():  # so that nobody reopens it meanwhile
        steering.require_fresh(command, control.store.journal, plan_id)
        fold = control.store.fold(plan_id)
        plan = fold.report.plan
        settings = cluster.with_cluster_of(resume_settings.reloaded_settings(fold, current).settings, current)
        recorded = plan.applied
        repository, commit = _deliverable(control, fold.report, command)

        def check(result: str, head: str) -> Checked:
            sandbox = backends.working(settings)
            if lifecycle.has_lost_its_sandbox(fold, settings, confined=sandbox is not None):
                raise delivery.CheckFailedOnApply(
                    f"The result must be checked in a sandbox, but {backends.why_unconfined(settings)}\n"
                    f"Or take it unchecked, with `plait apply --unchecked {plan_id}`."
                )
            on_check(plan)
            return control.runner.check(plan, settings, sandbox, result, head)

        needs_check = plan.check_command and not command.unchecked
        reply = delivery.apply(repository, fold.report, commit, command.squash, check if needs_check else None)
        Branches(repository, plan_id).remove({}, pins=plan.status == "done" and not fold.report.shortfall)
        if not (recorded and plan.applied):
            with suppress(JournalError):  # the work is applied, so a full disk must not look like a failure
                PlanSession(control.store.journal, plan_id).commit([e.PlanApplied(reply.commit)], time.time())
    return reply


def _deliverable(control: PlanControl, report: Report, command: c.Apply) -> tuple[Repository, str]:
    """Withdrawn work is named before a failed check, whose advice of `--unchecked` would bring that work too."""
    control.store.read_applied(report.plan)
    if (repository := control.project.repository) and not command.unchecked:
        refuse_withdrawn(repository, control.store, report.plan)
    return delivery.deliverable(repository, report, command.unchecked)
