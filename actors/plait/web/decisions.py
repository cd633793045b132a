"""Carries out what a reader decided, and only as they read it."""

import threading
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.core.plan.consequences import Consequences
from plait.core.plan.lifecycle import carries_on
from plait.core.wording import states
from plait.core.wording.confirmations import Confirmation, confirmation
from plait.core.wording.next_steps import Step, unchecked_step
from plait.runtime import streams
from plait.system import hosting
from plait.system.api import System, untrusted
from plait.system.delivery import CheckFailedOnApply
from plait.web import markup
from plait.web.plan_view import FindingView, finding_view
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.records import PlanRecord

CHANGED = "The plan has changed since you read this, so nothing was done. Read it again."
DRAFT_IS_OLD = "The plan has changed since you read it, so this draft cannot be saved. Discard it, and edit again."

# These commands name no particular work, so a later event can make them mean something else.
_OVERTAKEN_BY: dict[type[c.Command], tuple[type[e.Event], ...]] = {
    c.Edit: (e.PlanAmended, e.AiPlanCreated),
    c.Apply: (e.PlanReopened,),
    c.Drop: (e.PlanReopened,),
    c.Redo: (e.PlanReopened,),
}


class Preview(Struct):
    consequences: Consequences
    confirmation: Confirmation


class Application(Struct, frozen=True):
    """An `Apply` that a page asked for. It is kept here, so that a reload or another tab sees it too."""

    started_at: float
    progress: str = ""  # empty once it is over
    note: str = ""
    findings: Sequence[FindingView] = ()
    refusal: Sequence[markup.Node] = ()
    steps: Sequence[Step] = ()  # the ways past the refusal


class Decisions:
    def __init__(self, system: System) -> None:
        self._system, self._service, self._handle = system, hosting.service_of(system), untrusted(system)
        self.applications: dict[str, Application] = {}
        self._starting = threading.Lock()
        self._service.on_apply_check = self._checks_again

    def preview(self, plan_id: str, commands: Sequence[c.Command]) -> Preview:
        report = self._system.status(plan_id)
        consequences = hosting.consequences(self._system, report, commands)
        return Preview(consequences, confirmation(commands, consequences, report))

    def decide(self, plan_id: str, commands: Sequence[c.Command], seen: int, read: Consequences | None) -> None:
        """`seen` is the last event that the reader was shown, and `read` is what they were told would follow."""
        overtaking = tuple(kind for command in commands for kind in _OVERTAKEN_BY.get(type(command), ()))
        later = self._service.store.journal.read(streams.of_plan(plan_id), seen) if overtaking else []
        if any(isinstance(event, overtaking) for event in later):
            raise PlaitError(DRAFT_IS_OLD if isinstance(commands[0], c.Edit) else CHANGED)
        if read is not None and self.preview(plan_id, commands).consequences != read:
            raise PlaitError(CHANGED)
        for command in commands:
            self._apply(plan_id, command) if isinstance(command, c.Apply) else self._handle(command)
        if any(map(carries_on, commands)):
            self._resume_if_at_rest(plan_id)

    def make_worktree(self, plan_id: str, conflict_id: str) -> None:
        """Resolving by hand makes a missing worktree and is then refused. With one there, it would decide instead."""
        if self._has_worktree(plan_id, conflict_id):
            return
        try:
            self._handle(c.Resolve(conflict_id, "manual"))
        except PlaitError:
            if not self._has_worktree(plan_id, conflict_id):
                raise

    def _has_worktree(self, plan_id: str, conflict_id: str) -> bool:
        return any(each.id == conflict_id and each.worktree for each in self._system.status(plan_id).conflicts)

    def _resume_if_at_rest(self, plan_id: str) -> None:
        if (report := self._system.status(plan_id)).owner is None and not report.ended:
            try:
                self._handle(c.Resume(plan_id))
            except PlaitError as refusal:
                if self._system.status(plan_id).owner is None:  # or else another tab was quicker
                    raise PlaitError(f"That is recorded, but the plan could not be resumed. {refusal}") from refusal

    def _apply(self, plan_id: str, command: c.Apply) -> None:
        """A refusal is shown with the plan, where the reader will look for it even after a reload."""
        with self._starting:
            if (known := self.applications.get(plan_id)) and known.progress:
                return
            self.applications[plan_id] = Application(started := time.time(), "Applying…")
        outcome = Application(started)
        try:
            reply = self._system.send(command)
            outcome = Application(started, note=reply.note, findings=list(map(finding_view, reply.findings)))
        except PlaitError as refusal:
            steps = [unchecked_step(plan_id)] if isinstance(refusal, CheckFailedOnApply) else []
            outcome = Application(started, refusal=markup.output(str(refusal)), steps=steps)
        finally:
            self.applications[plan_id] = outcome

    def _checks_again(self, plan: PlanRecord) -> None:
        if (known := self.applications.get(plan.id)) and known.progress:
            self.applications[plan.id] = replace(known, progress=states.checking_again(plan))
