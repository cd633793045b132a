"""A change as the page shows it: its files, who wrote each, and as many rows as a browser can draw quickly."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from msgspec import Struct

from plait.adapters.git.authors import authors
from plait.adapters.git.blame import Blame, Line
from plait.system import hosting
from plait.system.api import System
from plait.system.delivery import comparison
from plait.web import conflict_diffs, diffs, disputes
from plait.web.conflict_diffs import Side
from plait.web.diffs import FileDiff, Row
from plait.web.refusals import in_page_words
from plait_protocol.commands import Diff
from plait_protocol.errors import PlaitError

FIRST_ROWS = 10_000  # of all files together; the page fetches the rest of a file on request
MORE_ROWS = 5_000


class ReviewedFile(Struct):
    """`diff.rows` may hold only the first rows of the file's diff, and `length` counts them all."""

    diff: FileDiff
    length: int
    authors: list[str]


class Review(Struct):
    files: list[ReviewedFile]
    note: str = ""
    is_excerpt: bool = False


def of_plan(system: System, query: Diff) -> Review:
    store, report = system.service.store, system.status(query.plan_id)
    repository, old, new, tip, note = comparison(hosting.repository(system), store, report, query)
    files = diffs.parse(repository.diff(old, new))
    if id := query.subtask_id:
        return Review([ReviewedFile(file, len(file.rows), [id]) for file in files])
    steps = reversed(store.fold(query.plan_id).branch.landed)  # a step that changed nothing has an earlier one's commit
    landed = {step.commit: step.subtask_id for step in steps}

    @cache
    def author(commit: str) -> str:
        if own := landed.get(commit):
            return own
        named = authors(repository, "-1", commit, "--")
        return next((id if plan == report.plan.id else f"{id} of plan {plan}" for plan, id in named), "")

    blame = Blame(repository, old, new, tip)
    return Review([_attributed(file, blame, author) for file in files], in_page_words(note))


def of_conflict(system: System, plan_id: str, conflict_id: str, side: Side, whole: bool) -> Review:
    """Unless it is to be `whole`, a side of a file's conflict has only the rows around those in dispute."""
    if (conflict := next((each for each in system.status(plan_id).conflicts if each.id == conflict_id), None)) is None:
        raise PlaitError(f"There is no conflict {conflict_id}.")
    files, is_excerpt = conflict_diffs.whole(system, conflict, side), False
    if side != "merged" and conflict.conflict_type == "file":
        others = {file.old_path: file for file in conflict_diffs.whole(system, conflict, "b" if side == "a" else "a")}
        for file in (each for each in files if each.old_path in others):
            disputes.mark(file.rows, others[file.old_path].rows)
            kept = file.rows if whole else disputes.excerpt(file.rows)
            file.rows, is_excerpt = kept, is_excerpt or len(kept) < len(file.rows)
    return Review([ReviewedFile(file, len(file.rows), []) for file in files], is_excerpt=is_excerpt)


def first_rows(review: Review) -> Review:
    """Cuts and colours the rows. The shortest files get theirs first, so that one lock file does not hide the rest."""
    room = FIRST_ROWS
    for file in sorted(review.files, key=lambda file: file.length):
        file.diff.rows = diffs.with_colour(file.diff.path, file.diff.rows[:room])
        room -= len(file.diff.rows)
    return review


def more_rows(review: Review, index: int, start: int) -> list[Row]:
    files = (file.diff for file in review.files[index : index + 1])
    return [row for diff in files for row in diffs.with_colour(diff.path, diff.rows[start:][:MORE_ROWS])]


def _attributed(file: FileDiff, blame: Blame, author: Callable[[str], str]) -> ReviewedFile:
    """Sets `by` on the changed rows, if the file had several writers."""
    writers = list(dict.fromkeys(map(author, blame.by_file.get(file.path, ()))))
    if len(writers) != 1:
        added = {line.number: line.commit for line in blame.added(file.path)} if file.added else {}
        removed = defaultdict[str, list[Line]](list)
        for line in blame.removed(file.old_path) if file.removed else ():
            removed[line.text].append(line)
        for row in (each for each in file.rows if each.kind in ("added", "removed")):
            commit = added.get(row.new) if row.new else _nearest(removed[row.text], row.old)
            row.by = author(commit) if commit else ""
    return ReviewedFile(file, len(file.rows), list(filter(None, writers)))


def _nearest(lines: Sequence[Line], number: int) -> str | None:
    """The commit of the line that is nearest to `number`, since the user's newer commits may have shifted it."""
    place = bisect(lines, number, key=lambda line: line.number)
    around = lines[max(place - 1, 0) : place + 1]
    return min(around, key=lambda line: abs(line.number - number)).commit if around else None
