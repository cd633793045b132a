"""Carries out the decisions that a page sends. A decision is refused if the plan changed after the page showed it."""

import threading
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.core.plan.consequences import Consequences
from plait.core.plan.staleness import CHANGED
from plait.core.wording import states
from plait.core.wording.confirmations import Confirmation, confirmation
from plait.core.wording.next_steps import Step, steps_past, unchecked_step
from plait.runtime.steering import require_fresh
from plait.system import hosting
from plait.system.api import System
from plait.system.delivery_checks import CheckFailedOnApply
from plait.web import markup
from plait.web.plan_view import FindingView, finding_view
from plait_protocol import commands as c
from plait_protocol.errors import Blocked, PlaitError
from plait_protocol.records import PlanRecord


class Preview(Struct):
    consequences: Consequences
    confirmation: Confirmation


class Application(Struct, frozen=True):
    """An `Apply` that a page asked for. It is kept here, so that a reload or another tab sees it too."""

    started_at: float
    progress: str = ""  # empty once the `Apply` has ended
    note: str = ""
    findings: Sequence[FindingView] = ()
    refusal: Sequence[markup.Node] = ()
    steps: Sequence[Step] = ()  # what the user can do about the refusal


class Decisions:
    def __init__(self, system: System) -> None:
        self._system, self._service = system, system.service
        self.applications: dict[str, Application] = {}
        self._starting = threading.Lock()
        self._service.on_apply_check = self._checks_again

    def preview(self, plan_id: str, commands: Sequence[c.Decision]) -> Preview:
        report = self._system.status(plan_id)
        consequences = hosting.consequences(self._system, report, commands)
        return Preview(consequences, confirmation(commands, consequences, report))

    def decide(self, plan_id: str, commands: Sequence[c.Decision], seen: int, read: Consequences | None) -> None:
        """`seen` is the last event that the reader was shown, and `read` is what they were told would follow."""
        for command in commands:  # all are checked now, since the first may make the others stale
            require_fresh(replace(command, seen=seen), self._service.store.journal, plan_id)
        if read is not None and self.preview(plan_id, commands).consequences != read:
            raise PlaitError(CHANGED)
        for command in (replace(commands[0], seen=seen), *commands[1:]):
            self._apply(plan_id, command) if isinstance(command, c.Apply) else self._service.handle(command)
        hosting.resume_after(self._system, plan_id, commands)

    def make_worktree(self, plan_id: str, conflict_id: str) -> None:
        """Sends `manual`, which makes the worktree and is refused. If there is a worktree, `manual` would decide."""
        if self._has_worktree(plan_id, conflict_id):
            return
        try:
            self._service.handle(c.Resolve(conflict_id, "manual"))
        except PlaitError:
            if not self._has_worktree(plan_id, conflict_id):
                raise

    def _has_worktree(self, plan_id: str, conflict_id: str) -> bool:
        return any(each.id == conflict_id and each.worktree for each in self._system.status(plan_id).conflicts)

    def _apply(self, plan_id: str, command: c.Apply) -> None:
        """Applies the plan. A refusal is kept in `applications`, so that the page still shows it after a reload."""
        with self._starting:
            if (known := self.applications.get(plan_id)) and known.progress:
                return
            self.applications[plan_id] = Application(started := time.time(), "Applying…")
        outcome = Application(started)
        try:
            reply = self._system.send(command)
            outcome = Application(started, note=reply.note, findings=list(map(finding_view, reply.findings)))
        except PlaitError as refusal:
            steps = _steps_after(refusal, replace(command, plan_id=plan_id, seen=None))
            outcome = Application(started, refusal=markup.output(str(refusal)), steps=steps)
        finally:
            self.applications[plan_id] = outcome

    def _checks_again(self, plan: PlanRecord) -> None:
        if (known := self.applications.get(plan.id)) and known.progress:
            self.applications[plan.id] = replace(known, progress=states.checking_again(plan))


def _steps_after(refusal: PlaitError, command: c.Apply) -> list[Step]:
    if isinstance(refusal, Blocked):
        return steps_past(command, refusal.findings, refusal.code)
    return [unchecked_step(command)] if isinstance(refusal, CheckFailedOnApply) else []
