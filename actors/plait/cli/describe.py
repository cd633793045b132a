"""Events and records in plain words."""

from plait_protocol import events as e
from plait_protocol.records import Report


def event(event: e.Event) -> str:
    match event:
        case e.AiSubTaskStatusChanged():
            return f"{event.subtask_id}: {event.status} {event.reason or ''}"
    return ""


def ending(report: Report) -> str:
    plan = report.plan
    return f"{plan.summary}\nPlan {plan.id}: {plan.status} {plan.reason or ''} {plan.detail} {plan.waiting_for}"
