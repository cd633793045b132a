"""Carries out the decisions that a page sends. A decision is refused if the plan changed after the page showed it."""

import re
import threading
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from plait.adapters.git.checkout_state import CheckoutState, checkout_state
from plait.core.plan.consequences import Consequences
from plait.core.plan.staleness import CHANGED
from plait.core.wording import states
from plait.core.wording.confirmations import Confirmation, confirmation
from plait.runtime.steering import require_fresh
from plait.system import hosting
from plait.system.api import System
from plait.system.delivered_findings import new_to
from plait.system.delivery_checks import CheckFailedOnApply
from plait.web import markup, refusals
from plait.web.plan_view import FindingView, finding_view
from plait_protocol import commands as c
from plait_protocol.errors import Blocked, PlaitError
from plait_protocol.records import PlanRecord
from plait_protocol.values import Finding


class Preview(Struct):
    consequences: Consequences
    confirmation: Confirmation


class Application(Struct, frozen=True):
    """An `Apply` that a page asked for. It is kept here, so that a reload or another tab sees it too."""

    started_at: float
    progress: str = ""  # empty once the `Apply` has ended
    note: str = ""
    findings: Sequence[FindingView] = ()
    refusal: str = ""
    output: Sequence[markup.Node] = ()  # of the check, or whatever else follows the refusal's first line
    remedies: Sequence[refusals.Remedy] = ()
    check_failed: bool = False
    head: str | None = None  # the checkout's commit at the refusal, which holds only for that commit


class Decisions:
    def __init__(self, system: System) -> None:
        self._system, self._service = system, system.service
        self.applications: dict[str, Application] = {}
        self._refused_in: dict[str, CheckoutState] = {}  # by plan, if a refusal has no remedy but to change that
        self._lock = threading.Lock()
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
            if isinstance(command, c.Apply):
                self._apply(plan_id, command)
            else:
                self._service.handle(command)
        hosting.resume_after(self._system, plan_id, commands)

    def make_worktree(self, plan_id: str, conflict_id: str) -> None:
        """With no worktree, `manual` makes one and is then refused. With one, it would settle the conflict."""
        if self._has_worktree(plan_id, conflict_id):
            return
        try:
            self._service.handle(c.Resolve(conflict_id, "manual"))
        except PlaitError:
            if not self._has_worktree(plan_id, conflict_id):
                raise

    def forget_outdated(self, plan_id: str) -> None:
        """Drops a refusal that asked for a change to the checkout, once the user has made one."""
        if (state := self._refused_in.get(plan_id)) and state.has_changed():
            with self._lock:
                if self._refused_in.get(plan_id) is state:
                    del self._refused_in[plan_id], self.applications[plan_id]

    def _has_worktree(self, plan_id: str, conflict_id: str) -> bool:
        return any(each.id == conflict_id and each.worktree for each in self._system.status(plan_id).conflicts)

    def _apply(self, plan_id: str, command: c.Apply) -> None:
        """Applies the plan. A refusal is kept in `applications`, so that the page still shows it after a reload."""
        with self._lock:
            if (known := self.applications.get(plan_id)) and known.progress:
                return
            self.applications[plan_id] = Application(started := time.time(), "Applying…")
            self._refused_in.pop(plan_id, None)
        outcome, state = Application(started), None
        try:
            reply = self._system.send(command)
            outcome = Application(started, note=reply.note, findings=self._unreported(plan_id, reply.findings))
        except PlaitError as refusal:
            repository = hosting.repository(self._system)
            first, _, rest = refusals.reason(refusal).partition("\n")
            remedies = refusals.remedies(refusal, replace(command, plan_id=plan_id))
            outcome = Application(
                started,
                findings=self._unreported(plan_id, refusal.findings if isinstance(refusal, Blocked) else ()),
                refusal=first if rest.strip() else re.sub(":$", ".", first),
                output=markup.output(rest.strip("\n")),
                remedies=remedies,
                check_failed=isinstance(refusal, CheckFailedOnApply),
                head=repository.resolve("HEAD") if repository else None,
            )
            state = checkout_state(repository) if repository and not remedies else None
        finally:
            with self._lock:
                self.applications[plan_id] = outcome
                if state:
                    self._refused_in[plan_id] = state

    def _unreported(self, plan_id: str, findings: Sequence[Finding]) -> list[FindingView]:
        """Those that `Apply` found itself. The page shows the plan's own already."""
        return list(map(finding_view, new_to(self._system.status(plan_id).findings, findings)))

    def _checks_again(self, plan: PlanRecord) -> None:
        if (known := self.applications.get(plan.id)) and known.progress:
            self.applications[plan.id] = replace(known, progress=states.checking_again(plan))
