"""The one message that a plan leaves in the conversation. A model may tell the story; the facts are Plait's.

Every line that a model or a command wrote is quoted, so that it cannot pass for one of Plait's facts.
"""

from collections.abc import Iterable

from plait.core.coordinator.subtask_state import AttemptState, SubtaskState
from plait.core.coordinator.subtasks import SubtaskTable
from plait.core.plan.consequences import losing_side
from plait.core.plan.machines import Phase
from plait.core.text import clip
from plait.core.wording import conflicts, reasons
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.conflicts import ConflictFold
from plait_protocol.findings import Findings
from plait_protocol.values import EarlierWork


class Summary:
    def __init__(self, subtasks: SubtaskTable, earlier: EarlierWork | None) -> None:
        self._subtasks, self.findings, self._conflicts = subtasks, Findings(), ConflictFold([])
        self._settled_earlier = earlier.settled if earlier else ()
        self._replans: list[str] = []
        self._has_replanned = False

    def apply(self, event: e.Event) -> None:
        self.findings.apply(event)
        self._conflicts.apply(event)
        match event:
            case e.ReplanStarted():
                self._has_replanned = True
            case e.PlanAmended("planner") if self._has_replanned:
                self._replans += [f"- {id} failed, and the planner replaced it." for id in event.replaced]
                self._replans += [f"- The planner took out {id}, which had not started." for id in event.removed]

    @property
    def user_took_work_out(self) -> bool:
        """Whether a subtask was dropped or stopped, or a side of a conflict was left out."""
        sides = (losing_side(each, each.resolution) for each in self._conflicts.records if each.in_result)
        return any(sides) or any(subtask.phase in (Phase.DROPPED, Phase.STOPPED) for subtask in self._subtasks)

    def aftermath(self, verdict: e.MergerFinished) -> str:
        """Plait's facts and findings, for the summariser."""
        findings = (
            f"- {finding.kind}, {finding.path or finding.subtask_id}: {finding.detail}" for finding in self.findings
        )
        return "\n\n".join([*self._facts(verdict, None), "\n".join(findings)]).strip()

    def reports(self) -> str:
        return _reports(subtask for subtask in self._subtasks if subtask.status == "done" and not subtask.reason)

    def compose(
        self, story: str, unread: Reason | None, verdict: e.MergerFinished, ending: e.PlanStopping | None
    ) -> str:
        """`unread` is why the summariser did not finish."""
        told = quoted(story) or _reports(filter(self._is_in_result, self._subtasks))
        doubt = f"No model read the result against the request: {reasons.phrase(unread)}." if unread else ""
        return "\n\n".join(filter(None, [told, doubt, *self._facts(verdict, ending)]))

    def _is_in_result(self, subtask: SubtaskState) -> bool:
        return not subtask.reason and self._subtasks.has_landed(subtask.spec.id)

    def _facts(self, verdict: e.MergerFinished, ending: e.PlanStopping | None) -> list[str]:
        missing = (s for s in self._subtasks if not self._is_in_result(s) and s.reason != Reason.REPLACED)
        unreplaced = ((s.spec.id, s.earlier) for s in self._subtasks if s.earlier and s.earlier.has_work)
        merges = conflicts.account(self._conflicts.records, self._settled_earlier)
        lists = {
            "Changed in the plan:": self._replans,
            **{title: [f"- {line}" for line in lines] for title, lines in merges.items()},
            "Not in the result:": [f"- {subtask.spec.id} {self._why_missing(subtask)}" for subtask in missing],
            "Earlier work that was taken out to be done again, and that nothing has replaced:": [
                f"- {id}, {_where(earlier)}" for id, earlier in unreplaced
            ],
        }
        parts = ["\n".join([title, *lines]) for title, lines in lists.items() if lines]
        if ending:
            return [*parts, f"The plan is not done: {reasons.phrase(ending.reason)}."]
        check = "The check passed" if verdict.check == "passed" else "UNCHECKED: the project has no check"
        if count := len(list(self.findings)):
            check += ", with 1 finding" if count == 1 else f", with {count} findings"
        return [*parts, f"{check}."]

    def _why_missing(self, subtask: SubtaskState) -> str:
        if dropped_by := self._subtasks.branch.dropped.get(subtask.spec.id):
            return "was dropped." if dropped_by == "user" else "was dropped to settle a conflict."
        if not subtask.reason:
            return "is done, but the plan stopped before it was merged."
        if subtask.reason == Reason.DEPENDENCY_FAILED:
            return f"did not run: {reasons.phrase(subtask.reason)}."
        if subtask.reason != Reason.CANCELLED:
            why = f"failed ({reasons.phrase(subtask.reason)}){_quoted_answer(subtask, 300)}"
        else:
            why = "was stopped."
        if len(subtask.current) > 1:
            for attempt in subtask.current:
                if attempt.has_work:
                    why += f"\n  Attempt {attempt.number} finished, on the branch {attempt.assigned.branch}"
        return why


def _where(attempt: AttemptState) -> str:
    where, added = f"on the branch {attempt.assigned.branch}", attempt.addition
    return f"{where}, with what its agent added on {added.assigned.branch}" if added and added.has_work else where


def _reports(subtasks: Iterable[SubtaskState]) -> str:
    return "\n".join(f"- {subtask.spec.id}: done{_quoted_answer(subtask, 600)}" for subtask in subtasks)


def _quoted_answer(subtask: SubtaskState, limit: int) -> str:
    answer = quoted(clip(subtask.answer.strip(), limit), "  ")
    return f"\n{answer}" if answer else ""


def quoted(text: str, margin: str = "") -> str:
    return "\n".join(f"{margin}> {line}".rstrip() for line in text.splitlines())
