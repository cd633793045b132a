"""What a choice costs, so that a person can be told before they make it."""

from msgspec import Struct

from plait_protocol.commands import Resolve
from plait_protocol.graph import PlanGraph
from plait_protocol.records import Report
from plait_protocol.values import Plan


class Consequences(Struct, frozen=True):
    """Each field holds the ids of subtasks."""

    dropped: tuple[str, ...] = ()  # their finished work leaves the result
    removed: tuple[str, ...] = ()  # they had not started, and leave the plan
    blocked: tuple[str, ...] = ()  # they can no longer run
    again: tuple[str, ...] = ()  # they had ended, and run again
    resumed: tuple[str, ...] = ()  # they were unfinished, and go on because the plan does


def dropped_by(resolve: Resolve, report: Report) -> list[str]:
    """To keep one side of a failed check drops the other, with the finished work that builds on it."""
    conflict = next((each for each in report.conflicts if each.id == resolve.conflict_id), None)
    if conflict is None or conflict.conflict_type != "semantic":
        return []
    if not (loser := {"a": conflict.subtask_b, "b": conflict.subtask_a}.get(resolve.resolution)):
        return []
    graph = PlanGraph.of(Plan(subtasks=tuple(subtask.spec for subtask in report.subtasks)))
    finished = {subtask.id for subtask in report.subtasks if subtask.status == "done" and not subtask.reason}
    return [id for id in graph.with_dependents(loser) if id in finished or id == loser]
