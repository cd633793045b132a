"""What a choice costs, so that a person can be told before they make it."""

from collections.abc import Container

from msgspec import Struct

from plait_protocol.commands import Resolve
from plait_protocol.events import AiConflictDetected, AiConflictResolved
from plait_protocol.graph import PlanGraph
from plait_protocol.records import ConflictRecord, Report
from plait_protocol.values import Plan


class Consequences(Struct, frozen=True):
    """Each field holds the ids of subtasks."""

    dropped: tuple[str, ...] = ()  # their finished work leaves the result
    removed: tuple[str, ...] = ()  # they had not started, and leave the plan
    blocked: tuple[str, ...] = ()  # they can no longer run
    again: tuple[str, ...] = ()  # they had ended, and run again
    resumed: tuple[str, ...] = ()  # they were unfinished, and go on because the plan does


def is_withdrawal(decided: AiConflictResolved | ConflictRecord) -> bool:
    """Whether the Merger took the conflict back, because it no longer applied to the tip."""
    return (decided.resolution, decided.resolved_by) == ("manual", "merger")


def losing_side(conflict: AiConflictDetected | ConflictRecord, resolution: str) -> str | None:
    """The side that a resolution does not keep, if it keeps one. After a failed check, that subtask is dropped."""
    return {"a": conflict.subtask_b, "b": conflict.subtask_a}.get(resolution)


def dropped_with(id: str, graph: PlanGraph, have_work: Container[str]) -> tuple[str, ...]:
    """The subtasks that are dropped when `id` is: itself, and those that build on it and have finished work."""
    return tuple(each for each in graph.with_dependents(id) if each == id or each in have_work)


def dropped_by(resolve: Resolve, report: Report) -> tuple[str, ...]:
    """What the Merger would drop for this command, worked out from the report."""
    conflict = next(
        (c for c in report.conflicts if c.id == resolve.conflict_id and c.conflict_type == "semantic"), None
    )
    if not (loser := conflict and conflict.in_result is None and losing_side(conflict, resolve.resolution)):
        return ()
    graph = PlanGraph.of(Plan(subtasks=tuple(subtask.spec for subtask in report.subtasks)))
    have_work = {each.id for each in report.subtasks if each.status == "done" and not each.reason}
    return dropped_with(loser, graph, have_work)
