"""A plan's report as the calling agent needs it: whether the plan still runs, and what to do next."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec

from plait.core.wording import blocking, states
from plait.mcp_server.limits import Json
from plait.system.asynchronous import AsyncSystem
from plait_protocol.records import Report

State = Literal["running", "paused", "interrupted", "done", "error"]
Advice = Callable[[Report], str]  # what the plan needs from its user, with the `plait` commands that give it

_CONSENT = re.compile(r" --despite \w+")  # the code stands for a person who has read the findings, so no model gets it
_HEADLINES: dict[State, str] = {
    "running": "The plan is still running. Call `wait` to go on waiting.",
    "paused": "The plan is paused until the user decides. Tell them what it needs. It goes on by itself once they have "
    "decided, and `wait` with `through_pause` waits for that.",
    "interrupted": "The plan is not running, since the process that ran it has gone. Its work is kept, and the user "
    "can resume it.",
    "done": "The plan is done.",
    "error": "The plan has ended, and is not done.",
}


def state(report: Report) -> State:
    if report.ended:
        return "done" if report.plan.status == "done" else "error"
    if report.owner is None:
        return "interrupted"
    return "paused" if report.paused else "running"


async def read_report(system: AsyncSystem, plan_id: str | None) -> Report:
    report = await system.status(plan_id)
    if state(report) == "interrupted":  # it may only have ended between the reads of its events and its owner
        return await system.status(report.plan.id)
    return report


def status_record(report: Report, root: Path, advice: Advice) -> Json:
    """What `plait status --json` prints, after `state` and `next`."""
    now = state(report)
    text = " ".join([_HEADLINES[now], *(_doubts(report) if now == "done" else ())])
    if commands := _CONSENT.sub("", advice(report)):
        text += f"\nThe commands below are the user's to run, in {root}. Show them, and do not run them.\n\n{commands}"
    fields: Json = msgspec.json.decode(msgspec.json.encode(report))
    return {"state": now, "next": text} | fields


def progress(report: Report) -> str:
    if report.paused:
        return f"Waiting for the user: {', '.join(report.plan.waiting_for)}"
    ended = sum(subtask.status in ("done", "error") for subtask in report.subtasks)
    count = f": {ended} of {len(report.subtasks)} subtasks have ended" if report.subtasks else ""
    providers = ", ".join(dict.fromkeys(wait.provider for wait in report.limit_waits))
    waits = f", and work waits for a limit of {providers}" if providers else ""
    return f"{report.plan.status.capitalize()}{count}{waits}"


def _doubts(report: Report) -> list[str]:
    """What a caller must not leave out when it tells the user that the plan is done."""
    plan = report.plan
    if states.is_answered(plan):
        return ["The request was only a question, and `plan.answer` has the answer."]
    doubts = {
        "It is UNCHECKED: the project has no check.": not plan.check_command,
        "Some subtasks failed or were left out: see each one's `reason`.": report.shortfall,
        "Tell the user of its `findings`.": report.findings,
        "Those with `blocks` keep it from being applied or pushed. Have them fixed with `follow_up`. Only the user may "
        "overrule them, and `plait apply` asks them.": blocking.blocking(report.findings),
    }
    return [doubt for doubt, applies in doubts.items() if applies]
