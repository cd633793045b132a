"""What a choice costs, so that a person can be told before they make it."""

from collections.abc import Container

from msgspec import Struct

from plait_protocol.commands import Resolve
from plait_protocol.events import AiConflictDetected
from plait_protocol.graph import PlanGraph
from plait_protocol.records import ConflictRecord, Report
from plait_protocol.values import Choice, Plan


class Consequences(Struct, frozen=True):
    """Each field holds the ids of subtasks."""

    dropped: tuple[str, ...] = ()  # their finished work leaves the result
    removed: tuple[str, ...] = ()  # they had not started, and leave the plan
    blocked: tuple[str, ...] = ()  # they can no longer run
    again: tuple[str, ...] = ()  # they had ended, and run again
    resumed: tuple[str, ...] = ()  # they were unfinished, and go on because the plan does


def losing_side(conflict: AiConflictDetected | ConflictRecord, resolution: Choice) -> str | None:
    """The subtask that a resolution drops, if any. Keeping one side of a failed check drops the other."""
    sides = {"a": conflict.subtask_b, "b": conflict.subtask_a}
    return sides.get(resolution) if conflict.conflict_type == "semantic" else None


def dropped_with(id: str, graph: PlanGraph, have_work: Container[str]) -> tuple[str, ...]:
    """The subtasks that are dropped when `id` is: itself, and those that build on it and have finished work."""
    return tuple(each for each in graph.with_dependents(id) if each == id or each in have_work)


def dropped_by(resolve: Resolve, report: Report) -> tuple[str, ...]:
    """What the Merger would drop for this command, worked out from the report."""
    conflict = next((each for each in report.conflicts if each.id == resolve.conflict_id), None)
    if not (loser := conflict and losing_side(conflict, resolve.resolution)):
        return ()
    graph = PlanGraph.of(Plan(subtasks=tuple(subtask.spec for subtask in report.subtasks)))
    return dropped_with(
        loser, graph, {each.id for each in report.subtasks if each.status == "done" and not each.reason}
    )
