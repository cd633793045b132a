"""Starts plans, and gets a decision to a plan wherever it is: running here, running in another process, or at rest.

A file lock gives each plan one owner. If this process is the owner, the decision goes to the live actors. If the lock
is free, the plan is at rest, and the decision is carried out while the lock is held. Otherwise the decision is
forwarded to the owner's private socket. The owner can change at any moment, so `_reach` tries the three in a loop.
"""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from plait.adapters.project import Project
from plait.core.addresses import COORDINATOR, Address
from plait.core.configuration import Configuration
from plait.core.messages import ActorCommand, ResolveConflict
from plait.core.plan import resume_settings
from plait.core.wording import reasons
from plait.runtime import steering, streams
from plait.runtime.dispatcher import NotRunning
from plait.runtime.journal import Journal
from plait.runtime.plan_lock import PlanLock
from plait.runtime.ports import Log
from plait.runtime.session import storable
from plait.server.command_socket import forward
from plait.system import amending, config, manual_resolution
from plait.system.cleanup import tidy
from plait.system.intake import Intake, Purpose, refuse_unusable
from plait.system.plan_runner import PlanRunner
from plait.system.record_store import RecordStore
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold, fold_plan
from plait_protocol.values import Plan

_REACH_TIMEOUT = 30  # seconds to wait for a plan that another process holds without running it


class PlanControl:
    def __init__(self, project: Project, store: RecordStore, runner: PlanRunner) -> None:
        self.project, self.store, self.runner = project, store, runner
        host_tools = tuple(runner.host_tools.specs)
        self.intake = Intake(project, store, host_tools, runner.models, runner.list_mcp_tools, runner.survey_cluster)
        self._closing = False
        self._opening = threading.Lock()  # so that two submissions do not both create one conversation, or one plan

    def end_waits(self) -> None:
        """The system is closing, so calls that wait for a permit or a draft must give up."""
        self.runner.permits.close()
        self._closing = True

    def submit(
        self, submit: c.Submit, configuration: Configuration, purpose: Purpose, journal: Journal | None = None
    ) -> str:
        """With a `journal` of its own, the plan is a dry run."""
        with self._opening:
            if not journal and (known := self.store.plan_started_by(submit)):
                return known
            events, taken_up = self.intake.open(
                submit, purpose, configuration, self.runner.preload, dry_run=journal is not None
            )
            plan_id, journal = taken_up.plan_id or "", journal or self.store.journal
            with self.locked(plan_id) as lock:
                journal.append([*events, storable(taken_up)])
                self.runner.run(journal, taken_up, lock)
        return plan_id

    def draft(self, submit: c.Submit, configuration: Configuration) -> tuple[Plan, int]:
        """The plan that a request would get, and the tokens that planning it took. The journal keeps none of it."""
        if submit.plan:
            self.intake.open(submit, Purpose(), configuration, lambda taken_up: None, dry_run=True)
            return submit.plan, 0
        with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
            journal, plan_id = Journal.open(Path(scratch)), ""
            try:
                plan_id = self.submit(submit, configuration, Purpose(), journal)
                ending = self._wait_for_draft(journal, plan_id)
                events = journal.read(streams.of_plan(plan_id))
            finally:
                self.runner.release(plan_id)
                journal.close()
        if any(isinstance(event, e.RequestAnswered) for event in events):
            raise PlaitError(f"That is only a question, so there is no plan. The planner answers:\n{ending.summary}")
        if ending.status == "error":
            raise PlaitError(f"Planning failed: {reasons.phrase(ending.reason)}. {ending.detail}".strip())
        tokens = fold_plan(events).report.tokens.spent
        return next(event.plan for event in events if isinstance(event, e.AiPlanCreated)), tokens

    def steer(self, plan_id: str, decision: c.Steering | c.Resume, current: Configuration | None = None) -> None:
        """A `Resume` needs `current`: the settings that a new plan would get."""
        if isinstance(decision, c.Edit):
            refuse_unusable(decision.plan)
        self._reach(plan_id, decision, current)
        if isinstance(decision, c.Amendment) and (repository := self.project.repository):
            amending.restore_branches(repository, self.store.fold(plan_id).report)

    def _reach(self, plan_id: str, decision: c.Steering | c.Resume, current: Configuration | None) -> None:
        """Carries out the decision here, or forwards it to the process that owns the plan."""
        runner, deadline = self.runner, time.monotonic() + _REACH_TIMEOUT
        while time.monotonic() < deadline:
            lock = PlanLock(self.project.state, plan_id)
            if plan_id in runner.owned:
                with suppress(NotRunning):
                    steering.carry_out(decision, _StoredPlan(self, plan_id, None, current))
                    return
                time.sleep(0.01)  # the plan is just being taken up, or released
            elif lock.acquire(0.05):
                with lock.released_unless_running():
                    steering.carry_out(decision, _StoredPlan(self, plan_id, lock, current))
                    return
            elif (owner := lock.owner()) and owner.endpoint != runner.endpoint and forward(owner, lock, decision):
                return
        raise PlaitError(
            f"Plan {plan_id} is held by another process, which does not answer. Try again when it is done."
        )

    def _wait_for_draft(self, journal: Journal, plan_id: str) -> e.AiCompleted:
        """Nobody can answer a dry run, so one that pauses is cancelled."""
        changed, awaited = threading.Event(), ""
        journal.watchers.add(changed.set)
        while not isinstance(last := next(journal.newest(streams.of_plan(plan_id))), e.AiCompleted):
            if isinstance(last, e.AiPlanPaused):
                awaited = last.waiting_for[0]
                self.runner.ask(plan_id, COORDINATOR, c.Cancel())
            if self._closing:
                raise PlaitError("This system was closed before the plan was drafted.")
            if changed.wait(0.2):
                changed.clear()
            elif failure := self.runner.failures.get(plan_id):
                raise failure
        if awaited:
            raise PlaitError(f"Planning failed: it would wait for {awaited}.")
        return last

    @contextmanager
    def locked(self, plan_id: str) -> Iterator[PlanLock]:
        if not (lock := PlanLock(self.project.state, plan_id)).acquire(5):
            raise PlaitError(f"Plan {plan_id} is in use by another process. Try again when that is done.")
        with lock.released_unless_running():
            yield lock


class _StoredPlan:
    """The real `PlanHandle`. `lock` is the held lock of a plan at rest, or None for a plan that is running here."""

    def __init__(
        self, control: PlanControl, plan_id: str, lock: PlanLock | None, current: Configuration | None
    ) -> None:
        self._control, self._lock, self._current = control, lock, current
        self._project, self._store, self._runner = control.project, control.store, control.runner
        self.plan_id, self.running = plan_id, lock is None
        self.log: Log = control.store.journal

    def now(self) -> float:
        return time.time()

    def fold(self) -> PlanFold:
        return self._store.fold(self.plan_id)

    def prepare(self, fold: PlanFold, decision: c.Steering) -> c.Steering | ResolveConflict:
        if isinstance(decision, c.Resolve):
            return manual_resolution.resolution(self._project, fold.report, decision)
        if isinstance(decision, c.Amendment) and self._project.repository and not self.running:
            amending.prepare(self._project.repository, self._store, fold, decision)
        return decision

    def resume_settings(self, fold: PlanFold, resume: c.Resume) -> Configuration:
        assert self._current
        return config.with_flags(resume_settings.reloaded_settings(fold, self._current), resume.settings)

    def taken_up_event(self, fold: PlanFold, configuration: Configuration) -> e.PlanTakenUp:
        return self._control.intake.taken_up_event(fold, configuration)

    def ask(self, actor: Address, command: ActorCommand) -> None:
        self._runner.ask(self.plan_id, actor, command)

    def run(self, taken_up: e.PlanTakenUp) -> None:
        assert self._lock
        self._runner.run(self._store.journal, replace(taken_up, plan_id=self.plan_id), self._lock)

    def release(self) -> None:
        self._runner.release(self.plan_id)

    def tidy(self) -> None:
        tidy(self._project, self._store.journal, self.plan_id)

    def after_end(self, then: Callable[[], None]) -> None:
        self._runner.wait_until_gone(self.plan_id)
        then()

    def send_again(self, decision: c.Steering | c.Resume) -> None:
        self._control.steer(self.plan_id, decision, self._current)
