"""A conflict's diffs in full. The journal stores a long one with its middle cut out, so that one is asked of git."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from plait.adapters.git.merging import MAX_DIFF
from plait.adapters.git.repository import Repository
from plait.runtime import streams
from plait.system import hosting
from plait.system.api import System
from plait.web import diffs
from plait.web.diffs import FileDiff
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.records import ConflictRecord

Side = Literal["a", "b", "merged"]  # the last is the recommendation


def whole(system: System, conflict: ConflictRecord, side: Side) -> list[FileDiff]:
    recommended = conflict.recommendation.diff if conflict.recommendation else ""
    text = {"a": conflict.diff_a, "b": conflict.diff_b, "merged": recommended}[side]
    if len(text) > MAX_DIFF // 2 and (repository := hosting.repository(system)):  # a redacted diff may be shorter
        events = system.service.store.journal.read(streams.of_plan(conflict.plan_id))
        with suppress(PlaitError):  # git may no longer have the commits
            text = _from_git(repository, events, conflict, side)
    return diffs.parse(text)


def _from_git(repository: Repository, events: Sequence[e.Event], conflict: ConflictRecord, side: Side) -> str:
    case = next(each for each in events if isinstance(each, e.CaseOpened) and each.case == conflict.case)
    if side == "merged":
        advice = [each for each in events if isinstance(each, e.AiConflictRecommended)]
        return repository.diff(case.onto, [each for each in advice if each.conflict_id == conflict.id][-1].commit)
    before = [each for each in events if each.seq < case.seq]
    if conflict.conflict_type == "semantic":
        id = conflict.subtask_a if side == "a" else conflict.subtask_b
        commit = [each.commit for each in before if isinstance(each, e.WorkLanded) and each.subtask_id == id][-1]
        return repository.diff(f"{commit}^", commit)
    found = next(each for each in events if isinstance(each, e.AiConflictDetected) and each.conflict_id == conflict.id)
    incoming = repository.git.line("rev-parse", f"{case.start}^2")
    deltas = (each.delta for each in reversed(before) if isinstance(each, e.MergeRequested | e.CaseClosed))
    fork = next((delta.fork for delta in deltas if delta and delta.commit == incoming), None)
    base = fork or repository.merge_base(case.onto, incoming) or case.onto
    return repository.diff(base, incoming if side == found.incoming else case.onto, (found.file_path, *found.aliases))
