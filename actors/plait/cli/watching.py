"""Showing a running plan."""

from plait import System
from plait.cli import describe
from plait.cli.output import emit, say, warn
from plait_protocol import events as e
from plait_protocol.fold import Records
from plait_protocol.records import Report


def watch(system: System, plan_id: str, after: int, as_json: bool) -> Report:
    """Shows the plan's events after `after`, until it ends or waits for a person who is not there."""
    records = Records()
    with system.events(plan_id) as events:
        while True:
            report = records.reports.get(plan_id)
            settled = report is not None and report.seq >= after and (report.ended or report.paused)
            event = events.get(0 if settled else 1)
            if event is None and (settled or system.status(plan_id).owner is None):
                break
            if isinstance(event, e.Event):
                records.apply(event)
            if event is None or (isinstance(event, e.Event) and event.seq <= after):
                continue
            if isinstance(event, e.PlanOpened):
                for warning in event.warnings:
                    warn(warning)
            if as_json:
                emit(event)
            elif isinstance(event, e.Event) and (line := describe.event(event)):
                say(line)
    report = system.wait(plan_id)
    (warn if as_json else say)(describe.ending(report))
    return report
