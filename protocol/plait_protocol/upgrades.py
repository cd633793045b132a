"""Brings an event that an earlier release stored up to today's fields, as the event is read.

The journal is never rewritten. An event's JSON names every field that its release knew, so a field that is missing
shows that the event is older than that field. A default is enough for most new fields. The others are filled in here,
from the sentences that earlier releases wrote. Those sentences are part of the stored formats, so this module has its
own copies of them, and no other module reads a fact out of prose.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

Fields = dict[str, Any]


class Upgrade(NamedTuple):
    field: bytes  # as a JSON key. Within a string its quotes would be escaped, so no text can pass for it.
    fill_in: Callable[[Fields], None]


def _tool_call_completed(event: Fields) -> None:
    result, is_command = event["result"], event["tool"] == "run_command"
    if exited := is_command and re.search(r"^\[exit status (-?\d+)\]\Z", result, re.MULTILINE):
        event["exit_code"] = int(exited[1]) or event.get("exit_code")
    elif is_command and result.endswith("[The command ran out of time, and was ended.]"):
        event["aborted"] = "timed_out"
    elif result.startswith("denied: ") and event.get("error"):
        event["aborted"] = "denied"
    elif result.startswith("interrupted: the machine that ran this was lost."):
        event["aborted"] = "worker_lost"
    elif result.startswith(("interrupted: Plait stopped while this ran", "interrupted: this call was not run.")):
        event["aborted"] = "interrupted"
    elif result == "It asks for permission first.":
        event["aborted"] = "asks_first"
    if event["tool"] in ("write_file", "patch_file", "delete_file"):
        notice = result.partition("\n\nYour edit is made, but it overlaps work that another subtask did")[2]
        event["overlaps"] = re.split(r"\n\n(?=Subtask )", notice.removesuffix("\n\n[Other overlaps are left out.]"))[1:]


def _agent_told(event: Fields) -> None:
    text = event["text"]
    if event.get("source") == "user" or event.get("guide"):
        return
    if text.startswith("You have made the same call several times"):
        event["about"] = "repeats"
    elif text.startswith("Your background commands have been ended."):
        event["about"] = "background_lost"
    elif text.startswith("These jobs of yours are still running"):
        event["about"] = "jobs_left"
    elif text.startswith("Your call `"):
        event["about"] = "denials"


def _finding(finding: Fields) -> None:
    detail, finding["blocks"] = finding["detail"], finding["kind"] == "likely_secret"
    finding.setdefault("only_in_history", detail.endswith("`plait apply --squash` leaves it out."))
    finding.setdefault("from_earlier_plan", detail.startswith("From an earlier plan that this one brings along:"))


def _findings(event: Fields) -> None:
    for finding in event.get("findings", ()):
        _finding(finding)


def _plan_opened(event: Fields) -> None:
    event["fork_warnings"] = found = []
    for text in event.get("warnings", ()):
        if unapplied := re.match(r"This (?:builds on|leaves out the unapplied work of) plan (\w+)", text):
            found.append({"text": text, "plan_id": unapplied[1]})
        elif lacking := re.fullmatch(r"This lacks the work of (.+), which plan (\w+) did not merge\.", text):
            found.append({"text": text, "plan_id": lacking[2], "missing": lacking[1].split(", ")})


def _plan_taken_up(event: Fields) -> None:
    """`explicit` named the limits that were given, and `cluster` only if it was a flag."""
    settings = event["settings"]
    event.setdefault("given", given := settings.get("explicit", []))
    event.setdefault("flags", [name for name in given if name == "cluster"])
    event.setdefault("attended", settings.get("attended", False))


UPGRADES = {
    "PlanOpened": Upgrade(b'"fork_warnings":[', _plan_opened),
    "PlanTakenUp": Upgrade(b'"flags":[', _plan_taken_up),
    "AiToolCallCompleted": Upgrade(b'"aborted":', _tool_call_completed),
    "AgentTold": Upgrade(b'"about":', _agent_told),
    "FindingReported": Upgrade(b'"blocks":', _finding),
    **dict.fromkeys(("WorkInspected", "WorkReturned", "ResultInspected"), Upgrade(b'"blocks":', _findings)),
}
