"""The part of a plan's fold that keeps the findings that still apply."""

from collections.abc import Callable, Iterator

from plait_protocol import events as e
from plait_protocol.branch import withdrawn_by
from plait_protocol.values import Finding


class Findings:
    """Keeps one finding for each kind, subtask and path."""

    def __init__(self) -> None:
        self._current: dict[tuple[str, str | None, str | None], e.FindingReported] = {}

    def __iter__(self) -> Iterator[Finding]:
        return (reported.finding for reported in self._current.values())

    def __contains__(self, finding: Finding) -> bool:
        return (finding.kind, finding.subtask_id, finding.path) in self._current

    def apply(self, event: e.Event) -> bool:
        """Returns whether the event may have changed the findings."""
        match event:
            case e.FindingReported():
                self._current[event.kind, event.subtask_id, event.path] = event
            case e.PlanReopened(crashed=False):
                self._lapse(lambda found: found.commit is not None)
            case e.SubtaskAssigned() | e.AttemptChosen():
                self._lapse(lambda found: found.subtask_id == event.subtask_id)
            case _ if withdrawn := withdrawn_by(event):
                self._lapse(lambda found: found.subtask_id in withdrawn)
            case _:
                return False
        return True

    def _lapse(self, lapses: Callable[[e.FindingReported], bool]) -> None:
        self._current = {key: found for key, found in self._current.items() if not lapses(found)}
