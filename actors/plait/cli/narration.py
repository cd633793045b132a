"""Narrates a running plan. It adds to `describe` the context that only earlier events can give."""

from plait.cli import describe
from plait.cli.layout import columns, indented, one_line
from plait.cli.progress import Progress
from plait.core.addresses import REPLANNER
from plait.core.wording import conflicts, reasons, states
from plait_protocol import events as e
from plait_protocol.codes import Reason
from plait_protocol.values import SubtaskSpec


class Narrator:
    """Call `line` for every event in order, just after `progress` has applied that event."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._replanning = False
        self._last_check: e.CheckFinished | None = None
        self._with_old_tests: str | None = None
        self._unused = conflicts.unused(progress.report.conflicts)
        self._outline = ""  # a new plan's outline, held back since a proposal would show the plan in full

    def line(self, event: e.Event) -> str:
        """The text to print for `event`, or "" if there is none."""
        return "\n".join(filter(None, [self._line(event), *self._newly_unused(event)]))

    def _newly_unused(self, event: e.Event) -> list[str]:
        """What the user decided or edited, and this event has left out of the result."""
        if not isinstance(event, e.CaseOpened | e.CaseClosed | e.WorkLanded | e.PlanAmended):
            return []
        told, self._unused = self._unused, conflicts.unused(self._progress.report.conflicts)
        return [line for line in self._unused if line not in told]

    def _line(self, event: e.Event) -> str:
        progress = self._progress
        match event:
            case e.AiSubFlowStarted() if progress.setup:
                return f"{one_line(event.subtask_id or '')}: setup: {one_line(progress.setup)}"
            case e.PlanTakenUp(settings):  # a limit wait that goes on after a resume would otherwise look like a hang
                if all(wait.until - event.at < settings.max_wait for wait in progress.report.limit_waits):
                    return "\n".join(states.limit_waits(progress.report, describe.moment))
            case e.CheckFinished() if progress.searching:
                return ""
            case e.CheckFinished(commit, is_verify=False):
                return f"The check {self._verdict(event)} on {self._subject(commit)}."
            case e.ResultInspected():
                self._with_old_tests = event.with_old_tests
            case e.AiPlanCreated():
                self._outline = f"{describe.event(event)}:\n{_layers(event)}"
                return ""
            case e.PlanProposed():
                self._outline = ""
            case e.PlanStatusChanged("executing"):
                outline, self._outline = self._outline, ""
                return outline
            case e.AiSubTaskStatusChanged("running" | "done", reason=None) if self._is_branch(event.subtask_id):
                return ""
            case e.ReplanStarted():
                self._replanning = True
            case e.PlanAmended(by):
                if by != "user":
                    self._replanning = False
                return self._amendment(event)
            case e.AgentFinished(said, reason, agent=REPLANNER.name) if self._replanning and not progress.fold.stopping:
                self._replanning = False
                return _no_new_plan(said, reason)
            case e.AiConflictResolved(id):
                conflict = next(conflict for conflict in progress.report.conflicts if conflict.id == id)
                if loser := one_line(conflicts.set_aside(conflict)):
                    return f"Conflict {id} needs a person, so {loser} is set aside. Its branch is kept."
        return describe.event(event)

    def _verdict(self, check: e.CheckFinished) -> str:
        last, self._last_check = self._last_check, check
        if check.passed:
            return "passed"
        return "failed again" if last and not last.passed and last.commit == check.commit else "failed"

    def _subject(self, commit: str | None) -> str:
        if self._progress.is_final(commit):
            return "the result"
        if commit == self._with_old_tests:
            return "the result with the base's version of its changed tests"
        return "the base" if commit == self._progress.report.plan.base else "a trial merge"

    def _is_branch(self, subtask_id: str | None) -> bool:
        return any(subtask.id == subtask_id == subtask.branch for subtask in self._progress.report.subtasks)

    def _amendment(self, amended: e.PlanAmended) -> str:
        earlier, subtasks = self._progress.earlier_specs, self._progress.report.subtasks
        added = [subtask.id for subtask in subtasks if subtask.id not in earlier]
        changed = [subtask.id for subtask in subtasks if earlier.get(subtask.id, subtask.spec) != subtask.spec]
        return describe.amendment(amended, added, changed)


def _layers(created: e.AiPlanCreated) -> str:
    who_does = {spec.id: _worker(spec) for spec in created.plan.subtasks}
    rows = [
        ("" if index else f"layer {number}", item.id, who_does[item.id], one_line(item.intent, 80))
        for number, layer in enumerate(created.layers, 1)
        for index, item in enumerate(layer)
    ]
    return indented(columns(rows))


def _worker(spec: SubtaskSpec) -> str:
    if spec.commit:
        return "branch"
    return "command" if spec.run else spec.persona


def _no_new_plan(said: str, reason: Reason | None) -> str:
    if reason == Reason.OVERTAKEN:
        return ""
    why = f" ({reasons.phrase(reason)})" if reason else ""
    return f"The planner leaves the plan as it is{why}: {one_line(said)}".removesuffix(": ")
