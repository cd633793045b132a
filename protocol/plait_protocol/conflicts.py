"""A plan's conflicts, and which of their decisions are in the result.

A decision is not final when it is made. It takes effect when its case closes, and it can be undone afterwards: one of
its sides is dropped or done again, or its lines change on the plan branch, and the step then lands without it. So each
record's `in_result` follows the events that say what really landed.
"""

from collections.abc import Iterable

from msgspec import convert
from msgspec.structs import asdict

from plait_protocol import events as e
from plait_protocol.branch import withdrawn_by
from plait_protocol.records import ConflictRecord


class ConflictFold:
    def __init__(self, records: list[ConflictRecord]) -> None:
        self.records = records
        self._by_id: dict[str, ConflictRecord] = {}
        self._opened: dict[int, e.CaseOpened] = {}
        self._cases: dict[int, list[ConflictRecord]] = {}
        self._rests_on: dict[int, set[str | None]] = {}  # by case, the subtasks whose withdrawal ends it for good
        self._resolutions: dict[str, list[int]] = {}  # by step, the cases that have resolved it, oldest first
        self._repairs: dict[str, int] = {}  # by step, the case that a repair came from
        self._dropping: set[int] = set()  # the cases that were settled by dropping a subtask

    def apply(self, event: e.Event) -> None:
        if gone := withdrawn_by(event):
            self._withdraw(set(gone))
        match event:
            case e.CaseOpened(number, step):
                self._opened[number], self._cases[number] = event, []
                self._rests_on[number] = set(self._rests_on[self._repairs[step]] if step in self._repairs else ())
                if event.outdated and (earlier := self._resolutions.get(step or "")):
                    self._mark(earlier[-event.outdated :], False)
                    del earlier[-event.outdated :]
            case e.AiConflictDetected():
                self._add(event)
            case e.AiConflictRecommended(id, recommendation):
                self._by_id[id].recommendation = recommendation
            case e.CaseEscalated(number, worktree, why):
                for conflict in self._cases[number]:
                    if conflict.resolution == "pending":
                        conflict.escalated, conflict.worktree, conflict.why = True, worktree, why
            case e.AiConflictResolved(id):
                conflict = self._by_id[id]
                conflict.resolution, conflict.resolved_by = event.resolution, event.resolved_by
                conflict.evidence, conflict.resolved_at, conflict.worktree = event.evidence, event.at, None
                if (event.resolution, event.resolved_by) == ("manual", "user") and event.commit != conflict.start:
                    conflict.edits_commit = event.commit
            case e.WorktreeReleased(branch, used, agent=holder) if branch:
                for conflict in self._cases[int(holder.removeprefix("case/"))]:
                    conflict.edits_branch, conflict.edits_used = branch, used
            case e.CaseClosed():
                self._close(event)
            case e.MergeRequested(repair="", subtask_id=id):  # new work, which no earlier decision was about
                self._resolutions.pop(f"subtask/{id}", None)
            case e.WorkLanded():
                self._land(event)

    def _add(self, detected: e.AiConflictDetected) -> None:
        opened, sides = self._opened[detected.case], {"a": detected.subtask_a, "b": detected.subtask_b}
        known = {"id": detected.conflict_id, "plan_id": detected.plan_id or "", "created_at": detected.at}
        conflict = convert(asdict(detected) | known | {"output": opened.output, "start": opened.start}, ConflictRecord)
        self._by_id[conflict.id] = conflict
        self._cases[detected.case].append(conflict)
        self._rests_on[detected.case].update([sides[detected.incoming]] if opened.step else sides.values())
        self.records.append(conflict)

    def _withdraw(self, gone: set[str]) -> None:
        for number, conflicts in self._cases.items():
            is_obsolete = not gone.isdisjoint(self._rests_on[number])
            for conflict in conflicts:
                # If the side that had landed is gone, the other is merged again, and `_land` has the last word.
                lost_a_side = number not in self._dropping and gone & {conflict.subtask_a, conflict.subtask_b}
                if is_obsolete or (lost_a_side and conflict.resolution != "pending"):
                    conflict.in_result = False

    def _close(self, closed: e.CaseClosed) -> None:
        number, step = closed.case, self._opened[closed.case].step
        if closed.dropped:
            self._dropping.add(number)
            self._rests_on[number] = {closed.dropped[0]}
        elif closed.delta and step:
            self._resolutions.setdefault(step, []).append(number)
        elif closed.delta:
            self._repairs[f"repair/{number}"] = number
        for conflict in self._cases[number]:
            conflict.regenerated = conflict.file_path in closed.regenerated
            if step and not closed.delta:  # withdrawn, or set aside by the Merger, whatever else had been decided
                conflict.in_result = bool(closed.dropped) and conflict.resolved_by == "merger"
            elif closed.dropped:
                conflict.in_result = True

    def _land(self, landed: e.WorkLanded) -> None:
        cases, used = self._resolutions.get(landed.step, []), landed.resolutions
        if used is None:  # an earlier release did not record it
            self._mark([case for case in cases if all(c.in_result is None for c in self._cases[case])], True)
        else:
            self._mark(cases[:used], True)
            self._mark(cases[used:], False)
        if landed.step in self._repairs:
            self._mark([self._repairs[landed.step]], True)

    def _mark(self, cases: Iterable[int], in_result: bool) -> None:
        for case in cases:
            for conflict in self._cases[case]:
                conflict.in_result = in_result
