"""Starts plans, and gets a command to one wherever it is: running here, running in another process, or at rest."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from plait.adapters.git.branches import Branches
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait.core import cluster
from plait.core.addresses import COORDINATOR
from plait.core.effects import Checked
from plait.core.messages import Reopen, Stop
from plait.core.plan import lifecycle, resume_settings
from plait.core.plan.lifecycle import FinishStop, LifecycleStep, Release, SendToActor, TakeUp, Tidy
from plait.core.wording import reasons
from plait.runtime import streams
from plait.runtime.dispatcher import NotRunning
from plait.runtime.journal import Journal, JournalError
from plait.runtime.plan_lock import PlanLock
from plait.runtime.session import PlanSession, storable
from plait.server.command_socket import forward
from plait.system import amending, config, delivery
from plait.system.cleanup import tidy
from plait.system.intake import Intake, refuse_unusable
from plait.system.manual_resolution import resolution_steps
from plait.system.plan_runner import PlanRunner
from plait.system.record_store import RecordStore
from plait.system.withdrawn_work import refuse_withdrawn
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError
from plait_protocol.fold import PlanFold
from plait_protocol.records import PlanRecord
from plait_protocol.settings import Settings
from plait_protocol.values import Plan

PATIENCE = 30  # seconds to wait for a plan that another process holds without running it

Decision = c.Accept | c.Revise | c.Answer | c.Approve | c.Deny | c.Resolve | c.Tell | c.Cancel
Steps = Callable[[PlanFold, bool], Iterable[LifecycleStep]]  # from the plan's fold, and whether it is running here


class PlanControl:
    def __init__(self, project: Project, store: RecordStore, runner: PlanRunner) -> None:
        self._project, self._store, self.runner = project, store, runner
        self._intake = Intake(
            project, store, runner.extra_tools, runner.models, runner.list_mcp_tools, runner.survey_cluster
        )
        self._closing = False
        self._opening = threading.Lock()  # so that two submissions do not both create one conversation, or one plan

    def end_waits(self) -> None:
        """The system is closing, so calls that wait for a permit or a draft must give up."""
        self.runner.permits.close()
        self._closing = True

    def submit(self, command: c.Submit | c.MergeBranches, settings: Settings, journal: Journal | None = None) -> str:
        """With a `journal` of its own, the plan is a dry run."""
        with self._opening:
            if isinstance(command, c.Submit) and not journal and (known := self._store.plan_of(command)):
                return known
            events, taken_up = self._intake.open(command, settings, self.runner.preload, dry_run=journal is not None)
            plan_id, journal = taken_up.plan_id or "", journal or self._store.journal
            with self._locked(plan_id) as lock:
                journal.append([*events, storable(taken_up)])
                self.runner.run(journal, taken_up, lock)
        return plan_id

    def draft(self, submit: c.Submit, settings: Settings) -> tuple[Plan, int]:
        """The plan that a request would get, and the tokens that planning it took. The journal keeps none of it."""
        if submit.plan:
            self._intake.validate(submit.plan, settings)
            return submit.plan, 0
        with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
            journal, plan_id = Journal.open(Path(scratch)), ""
            try:
                plan_id = self.submit(submit, settings, journal)
                ending = self._wait_for_draft(journal, plan_id)
                events = journal.read(streams.of_plan(plan_id))
            finally:
                self.runner.release(plan_id)
                journal.close()
        if any(isinstance(event, e.RequestAnswered) for event in events):
            raise PlaitError(f"That is only a question, so there is no plan. The planner answers:\n{ending.summary}")
        if ending.status == "error":
            raise PlaitError(f"Planning failed: {reasons.phrase(ending.reason)}. {ending.detail}".strip())
        tokens = sum(
            event.usage.total for event in events if isinstance(event, e.ModelCallEnded | e.AgentUsageReported)
        )
        return next(event.plan for event in events if isinstance(event, e.AiPlanCreated)), tokens

    def resume(self, command: c.Resume, current: Settings) -> None:
        """`current` are the settings that a new plan would get."""

        def steps(fold: PlanFold, running: bool) -> list[LifecycleStep]:
            settings = config.with_flags(resume_settings.reloaded_settings(fold, current), command.settings)
            return [lifecycle.resume_step(fold, settings, command, running=running)]

        while isinstance(step := self._reach(command.plan_id or "", command, steps), Release | FinishStop):
            if isinstance(step, FinishStop) and self._store.fold(command.plan_id).stopping:
                return  # it crashed again, or this system is closing

    def steer(self, plan_id: str, command: Decision) -> None:
        def steps(fold: PlanFold, running: bool) -> Iterable[LifecycleStep]:
            if isinstance(command, c.Resolve):
                return resolution_steps(self._project, fold, command, running=running)
            return lifecycle.command_steps(fold, command, running=running)

        self._reach(plan_id, command, steps)

    def amend(self, plan_id: str, change: lifecycle.Change) -> None:
        repository = self._project.repository
        if isinstance(change, c.Edit):
            refuse_unusable(change.plan)

        def steps(fold: PlanFold, running: bool) -> list[LifecycleStep]:
            if repository and not running:
                amending.prepare(repository, self._store, fold.report, change)
            return lifecycle.command_steps(fold, change, running=running)

        while isinstance(self._reach(plan_id, change, steps), Release):
            continue
        if repository:
            amending.restore_branches(repository, self._store.fold(plan_id).report)

    def apply(
        self, plan_id: str, command: c.Apply, current: Settings, on_check: Callable[[PlanRecord], None]
    ) -> c.Text:
        repository = self._project.repository
        delivery.deliverable(repository, self._store.fold(plan_id).report, command.unchecked)
        self.runner.wait_until_gone(plan_id)
        with self._locked(plan_id):  # so that nobody reopens it meanwhile
            fold = self._store.fold(plan_id)
            plan = fold.report.plan
            settings = cluster.with_cluster_of(resume_settings.reloaded_settings(fold, current), current)
            repository, commit = delivery.deliverable(repository, fold.report, command.unchecked)

            def check(result: str, head: str) -> Checked:
                if not (sandbox := backends.working(settings)) and fold.taken_up.confined:
                    raise delivery.CheckFailedOnApply(
                        f"The result must be checked in a sandbox, but {backends.why_unconfined(settings)}\n"
                        f"Or take it unchecked, with `plait apply --unchecked {plan_id}`."
                    )
                on_check(plan)
                return self.runner.check(plan, settings, sandbox, result, head)

            needs_check = plan.check_command and not command.unchecked
            recorded = plan.applied
            self._store.read_applied(plan)
            if not command.unchecked:
                refuse_withdrawn(repository, self._store, plan)
            reply = delivery.apply(repository, fold.report, commit, command.squash, check if needs_check else None)
            Branches(repository, plan_id).remove({}, pins=plan.status == "done" and not fold.report.shortfall)
            if not (recorded and plan.applied):
                with suppress(JournalError):  # git has it, so a full disk must not make this look like a failure
                    PlanSession(self._store.journal, plan_id).commit([e.PlanApplied(reply.text)], time.time())
        return reply

    def _reach(self, plan_id: str, command: c.Command, steps: Steps) -> LifecycleStep | None:
        """Takes the steps here, and returns the last. Or has the plan's owner in another process handle `command`."""
        runner, deadline = self.runner, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            lock = PlanLock(self._project.state, plan_id)
            if plan_id in runner.owned:
                try:
                    return self._take(steps, plan_id, None)
                except NotRunning:
                    time.sleep(0.01)  # it is just being taken up, or let go
            elif lock.acquire(0.05):
                with lock.released_unless_running():
                    return self._take(steps, plan_id, lock)
            elif (owner := lock.owner()) and owner.endpoint != runner.endpoint and forward(owner, lock, command):
                return None
        raise PlaitError(
            f"Plan {plan_id} is held by another process, which does not answer. Try again when it is done."
        )

    def _take(self, steps: Steps, plan_id: str, lock: PlanLock | None) -> LifecycleStep:
        """With its `lock` in hand, the plan is at rest. Without, it is running here."""
        fold, journal = self._store.fold(plan_id), self._store.journal
        for step in steps(fold, lock is None):
            match step:
                case SendToActor(to, command) if lock:
                    PlanSession(journal, plan_id).decide_at_rest(to, command, time.time())
                case SendToActor(to, command):
                    self.runner.ask(plan_id, to, command)
                case Release():
                    self.runner.release(plan_id)
                case TakeUp(settings, reopen) if lock:
                    self._take_up(plan_id, self._intake.taken_up_event(fold, settings), reopen, lock)
                case FinishStop(taken_up, reopen) if lock:
                    self._take_up(plan_id, taken_up, reopen, lock)
                    self.runner.wait_until_gone(plan_id)
                case Tidy():
                    tidy(self._project, journal, plan_id)
        return step

    def _take_up(self, plan_id: str, taken_up: e.PlanTakenUp, reopen: Reopen | None, lock: PlanLock) -> None:
        if PlanSession(journal := self._store.journal, plan_id).take_up(taken_up, reopen, time.time()):
            self.runner.run(journal, replace(taken_up, plan_id=plan_id), lock)

    def _wait_for_draft(self, journal: Journal, plan_id: str) -> e.AiCompleted:
        changed = threading.Event()
        journal.watchers.add(changed.set)
        while not isinstance(last := next(journal.newest(streams.of_plan(plan_id))), e.AiCompleted):
            if isinstance(last, e.AiPlanPaused):
                self.runner.ask(plan_id, COORDINATOR, Stop(f"it would wait for {last.waiting_for[0]}"))
            if self._closing:
                raise PlaitError("This system was closed before the plan was drafted.")
            if changed.wait(0.2):
                changed.clear()
            elif failure := self.runner.failures.get(plan_id):
                raise failure
        return last

    @contextmanager
    def _locked(self, plan_id: str) -> Iterator[PlanLock]:
        if not (lock := PlanLock(self._project.state, plan_id)).acquire(5):
            raise PlaitError(f"Plan {plan_id} is in use by another process. Try again when that is done.")
        with lock.released_unless_running():
            yield lock
