"""A change as the page shows it: its files, who wrote each, and as many rows as a browser takes in good time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.system.api import System
from plait.system.hosting import service_of
from plait.web import diffs
from plait.web.diffs import FileDiff, Row
from plait_protocol.commands import Diff
from plait_protocol.errors import PlaitError
from plait_protocol.records import Report

FIRST_ROWS = 10_000  # of all files together; the page asks for the rest of a file when the reader does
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
    files, authors, note = _read(system, plan_id, subtask_id)
    return _first_rows(files, authors, note)


def more_rows(system: System, plan_id: str, subtask_id: str | None, index: int, start: int) -> list[Row]:
    files = _read(system, plan_id, subtask_id)[0]
    return [
        row for file in files[index : index + 1] for row in diffs.with_colour(file.path, file.rows[start:][:MORE_ROWS])
    ]


def of_conflict(report: Report, conflict_id: str, side: str) -> Review:
    """The side `merged` is the recommendation."""
    if (conflict := next((each for each in report.conflicts if each.id == conflict_id), None)) is None:
        raise PlaitError(f"There is no conflict {conflict_id}.")
    recommended = conflict.recommendation.diff if conflict.recommendation else ""
    files = diffs.parse({"a": conflict.diff_a, "b": conflict.diff_b}.get(side, recommended))
    return _first_rows(files, [[] for _ in files], "")


def _first_rows(files: Sequence[FileDiff], authors: Sequence[list[str]], note: str) -> Review:
    """The shortest files get their rows first, so that one lock file does not hide the rest."""
    room, shown = FIRST_ROWS, {}
    for index, file in sorted(enumerate(files), key=lambda each: len(each[1].rows)):
        rows = diffs.with_colour(file.path, file.rows[:room])
        shown[index] = ReviewedFile(replace(file, rows=rows), len(file.rows), authors[index])
        room -= len(rows)
    return Review([shown[index] for index in sorted(shown)], note)


def _read(system: System, plan_id: str, subtask_id: str | None) -> tuple[list[FileDiff], list[list[str]], str]:
    """The files, the subtasks that wrote each, and the diff's note."""
    reply = system.send(Diff(plan_id, subtask_id))
    files = diffs.parse(reply.text)
    if subtask_id:
        return files, [[subtask_id] for _ in files], reply.note
    written = _paths_written(system, plan_id)
    authors = [[id for id, paths in written.items() if {file.path, file.old_path} & paths] for file in files]
    shared = [file for file, ids in zip(files, authors, strict=True) if len(ids) > 1]
    sharers = {id for ids in authors if len(ids) > 1 for id in ids}
    _attribute(shared, {id: _own_diff(system, plan_id, id) for id in sharers})
    return files, authors, reply.note


def _paths_written(system: System, plan_id: str) -> dict[str, set[str]]:
    """The paths that each subtask in the result wrote, in the order in which the subtasks landed."""
    work = service_of(system).store.fold(plan_id).branch.work
    return {id: set(work[id][-1].paths) for id in sorted(filter(work.get, work), key=lambda id: work[id][0].seq)}


def _own_diff(system: System, plan_id: str, subtask_id: str) -> list[FileDiff]:
    try:
        return diffs.parse(system.diff(plan_id, subtask_id=subtask_id))
    except PlaitError:  # git may no longer have the subtask's own commit
        return []


def _attribute(files: Sequence[FileDiff], own_diffs: Mapping[str, Sequence[FileDiff]]) -> None:
    """A changed row is a subtask's if its own diff has that row, and no other subtask's has."""
    writers = defaultdict[tuple[str, str, str], set[str]](set)
    for id, own in own_diffs.items():
        for key in ((file.path, row.kind, row.text) for file in own for row in file.rows):
            writers[key].add(id)
    for file in files:
        for row in file.rows:
            if (
                row.kind in ("added", "removed")
                and len(ids := writers.get((file.path, row.kind, row.text), set())) == 1
            ):
                [row.by] = ids
