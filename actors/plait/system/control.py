"""Starting plans, and getting an order to one wherever it is: running here, running elsewhere, or at rest."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from plait import config
from plait.runtime import streams
from plait.runtime.dispatch import NotRunning
from plait.runtime.journal import Journal
from plait.runtime.ownership import Deed
from plait.runtime.sockets import forward
from plait.runtime.tenure import Tenure
from plait.system import delivery
from plait.system.archive import Archive, new_id
from plait.system.by_hand import resolution_by_hand
from plait.system.cast import addressee, cast
from plait.system.housekeeping import tidy
from plait.system.intake import MAX_REQUEST, Intake
from plait.system.keeper import Keeper
from plait.workspace.branches import Branches
from plait.workspace.project import Project
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.effects import Checked
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.fold import PlanFold
from plait_protocol.messages import COORDINATOR, Decide, Order, Reopen, SetBudget, Stop
from plait_protocol.records import Report
from plait_protocol.settings import Settings
from plait_protocol.values import Plan, SubtaskSpec, ToolSpec

PATIENCE = 30  # seconds to wait for a plan that another process holds without running it


class Control:
    def __init__(self, project: Project, archive: Archive, keeper: Keeper, tools: tuple[ToolSpec, ...]) -> None:
        self._project, self._archive, self.keeper = project, archive, keeper
        self.intake = Intake(project, archive, tools, keeper.models)
        self.closing = False
        self._opening = threading.Lock()  # so that two submissions do not both create one conversation

    # Starting

    def submit(self, command: c.Submit | c.MergeBranches, settings: Settings, journal: Journal | None = None) -> str:
        """With a `journal` of its own, the plan is a dry run."""
        intake, warnings = self.intake, list[str]()
        submit = command if isinstance(command, c.Submit) else c.Submit(base=command.base)
        conversation_id, plan = submit.conversation_id or new_id(), submit.plan
        if len(submit.request) > MAX_REQUEST:
            raise UsageError(f"The request has {len(submit.request)} characters, and the limit is {MAX_REQUEST}.")
        if plan and any(spec.commit for spec in plan.subtasks):
            raise UsageError("A plan cannot name commits. Merge existing work with `plait merge`.")
        if isinstance(command, c.Submit) and not (plan or submit.request.strip()):
            raise UsageError('Say what to do, as in: plait run "Add CSV export", or give a plan file with --plan.')
        with self._opening:
            conversation = self._archive.conversation(conversation_id) if submit.conversation_id else None
            base = intake.base(submit.base, conversation)
            if isinstance(command, c.MergeBranches):
                plan, warnings = intake.branches(command.branches, base)
            if plan:
                intake.validate(plan, settings)
            taken_up = intake.taking_up(settings, plan, base)
            if plan is None or any(spec.needs_model for spec in plan.subtasks):
                self.keeper.preload(taken_up)
            request = submit.request.strip() or (
                plan and (plan.request or "; ".join(s.goal for s in plan.subtasks)[:2000])
            )
            draft = e.PlanOpened(
                request=request or "",
                user_message_id=submit.user_message_id or new_id(),
                base=base,
                plan=plan,
                warnings=tuple(warnings),
                dry_run=journal is not None,
                conversation_id=conversation_id,
                plan_id=self._unused_plan_id(),
            )
            events = intake.opening(draft, conversation, taken_up)
            opened = next(event for event in events if isinstance(event, e.PlanOpened))
            fold, journal = PlanFold(opened), journal or self._archive.journal
            if self._project.repository and plan:
                Branches(self._project.repository, fold.report.plan.id).pin(
                    *(s.commit for s in plan.subtasks if s.commit)
                )
            with self._held(fold.report.plan.id) as deed:
                self._take_up(fold, deed, journal, taken_up, events)
        return fold.report.plan.id

    def draft(self, submit: c.Submit, settings: Settings) -> tuple[Plan, int]:
        """The plan that a request would get, and the tokens that planning it took. The journal keeps none of it."""
        if submit.plan:
            self.intake.validate(submit.plan, settings)
            return submit.plan, 0
        with tempfile.TemporaryDirectory(prefix="plait-") as scratch:
            journal, keeper, plan_id = Journal.open(Path(scratch)), self.keeper, ""
            try:
                plan_id, stirred = self.submit(submit, settings, journal), threading.Event()
                journal.watchers.add(stirred.set)
                while not isinstance(last := next(journal.newest(streams.of_plan(plan_id))), e.AiCompleted):
                    if isinstance(last, e.AiPlanPaused):
                        keeper.ask(plan_id, COORDINATOR, Stop(f"it would wait for {last.waiting_for[0]}"))
                    if self.closing:
                        raise PlaitError("This system was closed before the plan was drafted.")
                    if stirred.wait(0.2):
                        stirred.clear()
                    elif failure := keeper.failures.get(plan_id):
                        raise failure
                events = journal.read(streams.of_plan(plan_id))
            finally:
                keeper.release(plan_id)
                journal.close()
        if last.status == "error":
            raise PlaitError(f"Planning failed: {last.reason}. {last.detail}".strip())
        tokens = sum(event.usage.total for event in events if isinstance(event, e.ModelCallEnded))
        return next(event.plan for event in events if isinstance(event, e.AiPlanCreated)), tokens

    def resume(self, command: c.Resume, current: Settings) -> None:
        """`current` are the settings that a new plan would get."""
        plan_id, keeper = command.plan_id or "", self.keeper

        def overlay(stored: Settings) -> Settings:
            return config.overlay(stored, command.settings, "Settings")

        def here() -> bool:
            fold = self._archive.fold(plan_id)
            settings, only_budget = overlay(fold.settings), command.settings.keys() == {"budget"}
            if only_budget and not command.retry and not fold.report.ended:
                keeper.ask(plan_id, COORDINATOR, SetBudget(settings.budget))
                return True
            if not (fold.report.paused or fold.report.ended):
                raise PlaitError(f"Plan {plan_id} is already running. Follow it with `plait events --follow`.")
            keeper.release(plan_id)
            return False

        def at_rest(deed: Deed) -> None:
            fold, journal = self._archive.fold(plan_id), self._archive.journal
            report = fold.report
            if report.plan.status == "done" and not (
                command.retry and any(s.status == "error" for s in report.subtasks)
            ):
                tidy(self._project, journal, plan_id)
                return
            taken_up = self.intake.taking_up(overlay(_refreshed(fold, current)), _still_to_do(fold))
            Tenure(journal, plan_id).obey_at_rest(COORDINATOR, Reopen(command.retry), cast, time.time())
            if not self._archive.fold(plan_id).report.ended:
                self._take_up(fold, deed, journal, taken_up, [])

        self._reach(plan_id, command, here, at_rest)

    # Orders

    def order(self, plan_id: str, command: c.Cancel | c.Tell | c.Approve | c.Deny | c.Resolve) -> None:
        def prepared() -> tuple[str, Order]:
            report = self._archive.fold(plan_id).report
            order = self._decision(command, report) if isinstance(command, c.Resolve) else command
            return addressee(order, report), order

        def here() -> bool:
            self.keeper.ask(plan_id, *prepared())
            return True

        def at_rest(deed: Deed) -> None:
            journal = self._archive.journal
            Tenure(journal, plan_id).obey_at_rest(*prepared(), cast, time.time())
            if isinstance(command, c.Cancel) and command.subtask_id is None:  # its work must get onto its branches
                fold = self._archive.fold(plan_id)
                stored = replace(fold.settings, budget=fold.report.tokens.budget)
                self._take_up(fold, deed, journal, e.PlanTakenUp(stored, standing_rules=fold.standing_rules), [])
                self.keeper.wait_until_gone(plan_id)

        self._reach(plan_id, command, here, at_rest)

    def apply(self, plan_id: str, squash: bool, unchecked: bool, current: Settings) -> str:
        repository = self._project.repository
        delivery.deliverable(repository, self._archive.fold(plan_id).report, unchecked)
        self.keeper.wait_until_gone(plan_id)
        with self._held(plan_id):  # so that nobody reopens it meanwhile
            fold = self._archive.fold(plan_id)
            plan, settings = fold.report.plan, replace(fold.settings, providers=current.providers)
            repository, commit = delivery.deliverable(repository, fold.report, unchecked)

            def check(result: str) -> Checked:
                workshop = self.keeper.workshop(plan, settings, self.intake.confined(settings))
                return self.keeper.wait_for(workshop.check(result, plan.check_command))

            result = delivery.apply(
                repository, fold.report, commit, squash, check if plan.check_command and not unchecked else None
            )
            if not plan.applied or not repository.is_ancestor(plan.applied, result):
                applied = e.PlanApplied(result, at=time.time(), conversation_id=plan.conversation_id, plan_id=plan_id)
                self._archive.journal.append([applied])
        return result

    def _decision(self, resolve: c.Resolve, report: Report) -> Decide:
        conflict = next((conflict for conflict in report.conflicts if conflict.id == resolve.conflict_id), None)
        if conflict is None:
            raise PlaitError(f"There is no conflict {resolve.conflict_id}. `plait status` lists them.")
        if resolve.resolution != "manual" or conflict.resolution != "pending":
            return Decide(conflict.id, resolve.resolution)
        return resolution_by_hand(self._project, conflict)

    def _reach(
        self, plan_id: str, command: c.Command, here: Callable[[], bool], at_rest: Callable[[Deed], None]
    ) -> None:
        keeper, deadline = self.keeper, time.monotonic() + PATIENCE
        deed = Deed(self._project.state, plan_id)
        while time.monotonic() < deadline:
            if plan_id in keeper.owned:
                try:
                    if here():
                        return
                except NotRunning:
                    time.sleep(0.01)  # it is just being taken up, or let go
            elif deed.acquire(0.05):
                with deed.unless_announced():
                    at_rest(deed)
                return
            elif (owner := deed.owner()) and owner.endpoint != keeper.endpoint and forward(owner, deed, command):
                return
        raise PlaitError(
            f"Plan {plan_id} is held by another process, which does not answer. Try again when it is done."
        )

    # Ownership

    def _take_up(
        self, fold: PlanFold, deed: Deed, journal: Journal, taken_up: e.PlanTakenUp, before: list[e.Event]
    ) -> None:
        plan, keeper = fold.report.plan, self.keeper
        stamp: Mapping[str, Any] = {"at": time.time(), "conversation_id": plan.conversation_id, "plan_id": plan.id}
        storable = replace(taken_up.settings, providers={})
        journal.append([*before, replace(taken_up, settings=storable, **stamp)])
        keeper.run(plan, deed, journal, taken_up.settings, taken_up.confined)

    @contextmanager
    def _held(self, plan_id: str) -> Iterator[Deed]:
        if not (deed := Deed(self._project.state, plan_id)).acquire(5):
            raise PlaitError(f"Plan {plan_id} is in use by another process. Try again when that is done.")
        with deed.unless_announced():
            yield deed

    def _unused_plan_id(self) -> str:
        while self._archive.has_plan(plan_id := new_id()):
            continue
        return plan_id


def _refreshed(fold: PlanFold, current: Settings) -> Settings:
    """The stored settings, with what the user has since changed of those that no flag sets, or that were no use."""
    stored = fold.settings
    unusable = not stored.model or fold.report.plan.reason in ("bad_model", "wrong_api")
    if unusable:
        names = ("model", "base_url", "api", "provider")
        stored = replace(stored, **{name: getattr(current, name) for name in names if current.gives(name)})
    own_rules = tuple(rule for rule in stored.allow if rule not in fold.standing_rules)
    return replace(
        stored,
        budget=fold.report.tokens.budget,
        providers=current.providers,
        prices=stored.prices | current.prices,
        personas=stored.personas | current.personas,
        share=current.share or stored.share,
        pass_env=current.pass_env or stored.pass_env,
        allow=tuple(dict.fromkeys(own_rules + current.allow)),
        deny=tuple(dict.fromkeys(stored.deny + current.deny)),
    )


def _still_to_do(fold: PlanFold) -> Plan | None:
    """The part of the plan that may yet need a model, or None while it is to be planned."""
    if not fold.report.subtasks:
        return fold.opened.plan
    given = {spec.id: spec for spec in fold.opened.plan.subtasks} if fold.opened.plan else {}
    unfinished = [subtask for subtask in fold.report.subtasks if subtask.status != "done"]
    return Plan(
        subtasks=tuple(given.get(s.id) or SubtaskSpec(s.id, s.intent, persona=s.persona_id) for s in unfinished)
    )
