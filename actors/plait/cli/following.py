"""Follows a plan until it ends or pauses, and handles Ctrl-C, the closing report and the exit status."""

import os
import signal
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from plait.cli import advice, reports
from plait.cli.endings import ExitStatus
from plait.cli.layout import paragraphs
from plait.cli.options import Invocation
from plait.cli.output import ReaderGone, say, warn
from plait.core.wording.blocking import blocking
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report

if TYPE_CHECKING:
    from plait import System

GRACE = 1.5  # seconds that Ctrl-C waits for a clean stop; the journal makes an abrupt one safe too


def follow_to_the_end(invoked: Invocation, system: "System", plan_id: str, after: int = 0) -> int:
    """Shows a plan's events after `after` until it ends or pauses, and gives the exit status."""
    from plait.cli.watching import watch

    if not invoked.conversation:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report = watch(system, plan_id, after, invoked.json)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if invoked.conversation:
            warn("\nInterrupted. /resume carries on, and /cancel ends the plan.")
        else:
            warn(f"\nInterrupted. Carry on with: plait resume {plan_id}")
            deadline = threading.Timer(GRACE, os._exit, (ExitStatus.INTERRUPTED,))
            deadline.daemon = True
            deadline.start()
        return ExitStatus.INTERRUPTED
    if not (report.ended or report.paused):
        raise PlaitError(f"Plan {plan_id} has lost its owner. Carry on with: plait resume {plan_id}")
    with suppress(ReaderGone):
        _conclude(invoked, report)
    settings = system.settings()
    unattended = settings.unattended or system.service.store.fold(plan_id).settings.unattended
    return exit_status(report, strict=report.plan.strict or settings.strict, unattended=unattended)


def exit_status(report: Report, *, strict: bool = False, unattended: bool = False) -> ExitStatus:
    if not report.ended:
        return ExitStatus.WAITING
    if report.plan.status != "done":
        return ExitStatus.FAILED
    if (unattended or strict) and blocking(report.findings):
        return ExitStatus.FINDINGS  # even if it is incomplete too, since a CI job delivers an incomplete result
    if report.shortfall:
        return ExitStatus.INCOMPLETE
    return ExitStatus.FINDINGS if strict and report.findings else ExitStatus.OK


def _conclude(invoked: Invocation, report: Report) -> None:
    """Prints the outcome of a run, and what to type next."""
    tell = warn if invoked.json else say
    at_rest = replace(report, owner=None)  # this process is about to release the plan
    steps = advice.next_steps(at_rest, in_conversation=invoked.conversation is not None)
    if report.plan.status == "error":
        with suppress(ReaderGone):
            tell(f"\n{reports.outcome(report)}\n")
        warn(paragraphs(advice.cause(report), steps))
    else:
        tell("\n" + paragraphs(reports.outcome(report) if report.ended else reports.pause(report), steps))
