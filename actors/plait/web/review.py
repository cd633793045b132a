"""A change as the page shows it: its files, who wrote each, and as many rows as a browser can draw quickly."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from plait.system.api import System
from plait.web import diffs
from plait.web.diffs import FileDiff, Row
from plait_protocol.commands import Diff
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report

FIRST_ROWS = 10_000  # of all files together; the page fetches the rest of a file on request
MORE_ROWS = 5_000


class ReviewedFile(Struct):
    """`diff.rows` holds only the first rows of the file's diff, and `length` counts them all."""

    diff: FileDiff
    length: int
    authors: list[str]


class Review(Struct):
    files: list[ReviewedFile]
    note: str = ""


def of_plan(system: System, plan_id: str, subtask_id: str | None) -> Review:
    return _first_rows(_whole_change(system, plan_id, subtask_id))


def more_rows(system: System, plan_id: str, subtask_id: str | None, index: int, start: int) -> list[Row]:
    if index >= len(files := _whole_change(system, plan_id, subtask_id).files):
        return []
    return diffs.with_colour(files[index].diff.path, files[index].diff.rows[start:][:MORE_ROWS])


def of_conflict(report: Report, conflict_id: str, side: str) -> Review:
    """The side `merged` is the recommendation."""
    if (conflict := next((each for each in report.conflicts if each.id == conflict_id), None)) is None:
        raise PlaitError(f"There is no conflict {conflict_id}.")
    recommended = conflict.recommendation.diff if conflict.recommendation else ""
    files = diffs.parse({"a": conflict.diff_a, "b": conflict.diff_b}.get(side, recommended))
    return _first_rows(Review([ReviewedFile(file, len(file.rows), []) for file in files]))


def _first_rows(review: Review) -> Review:
    """Cuts and colours the rows. The shortest files get theirs first, so that one lock file does not hide the rest."""
    room = FIRST_ROWS
    for file in sorted(review.files, key=lambda file: file.length):
        file.diff.rows = diffs.with_colour(file.diff.path, file.diff.rows[:room])
        room -= len(file.diff.rows)
    return review


def _whole_change(system: System, plan_id: str, subtask_id: str | None) -> Review:
    reply = system.send(Diff(plan_id, subtask_id))
    written = {} if subtask_id else _paths_written(system, plan_id)

    def authors(file: FileDiff) -> list[str]:
        if subtask_id:
            return [subtask_id]
        return [id for id, paths in written.items() if {file.path, file.old_path} & paths]

    files = [ReviewedFile(file, len(file.rows), authors(file)) for file in diffs.parse(reply.text)]
    shared = [file for file in files if len(file.authors) > 1]
    sharers = {id for file in shared for id in file.authors}
    _attribute([file.diff for file in shared], {id: _own_diff(system, plan_id, id) for id in sharers})
    return Review(files, reply.note)


def _paths_written(system: System, plan_id: str) -> dict[str, set[str]]:
    """The paths that each subtask in the result wrote, in the order in which the subtasks landed."""
    work = system.service.store.fold(plan_id).branch.work
    return {id: set(work[id][-1].paths) for id in sorted(filter(work.get, work), key=lambda id: work[id][0].seq)}


def _own_diff(system: System, plan_id: str, subtask_id: str) -> list[FileDiff]:
    try:
        return diffs.parse(system.diff(plan_id, subtask_id=subtask_id))
    except PlaitError:  # git may no longer have the subtask's own commit
        return []


def _attribute(files: Sequence[FileDiff], own_diffs: Mapping[str, Sequence[FileDiff]]) -> None:
    """Sets `by` on each changed row that is in the diff of exactly one subtask."""
    writers = defaultdict[tuple[str, str, str], set[str]](set)
    for id, own in own_diffs.items():
        for key in ((file.path, row.kind, row.text) for file in own for row in file.rows):
            writers[key].add(id)
    for file in files:
        for row in file.rows:
            ids = writers.get((file.path, row.kind, row.text), set())
            if row.kind in ("added", "removed") and len(ids) == 1:
                [row.by] = ids
