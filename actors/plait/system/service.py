"""Validates and handles every command, whether it comes from Python, a socket or the web view."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from plait.adapters.git.fast_forward import FastForward
from plait.adapters.project import Project
from plait.core.configuration import Configuration
from plait.runtime import streams
from plait.runtime.logs import logger
from plait.runtime.subscriptions import Subscription
from plait.system import config
from plait.system.record_store import RecordStore, new_id
from plait.system.subscribers import ProjectSubscribers
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import CLOSED, PlaitError, UsageError
from plait_protocol.records import Conversation, PlanRecord, Report
from plait_protocol.settings import SETTINGS
from plait_protocol.values import Plan

if TYPE_CHECKING:  # the modules that run plans are imported on first use, so that reading stays quick
    from plait.system.control import PlanControl
    from plait.system.work import WorkLoop

C = TypeVar("C", bound=c.Command)


class Service:
    """`flags` are the host's settings. `start` creates the `PlanControl`, when a command first needs it."""

    def __init__(
        self, project: Project, flags: Mapping[str, Any], attended: bool, start: Callable[[], "PlanControl"]
    ) -> None:
        self._project, self._flags, self._attended, self._start = project, config.dashed(flags), attended, start
        self.store = RecordStore(project)
        self.subscribers = ProjectSubscribers(project, self.store)
        self.on_apply_check: Callable[[PlanRecord], None] = lambda plan: None  # `Apply` has to run the check again
        self.control: PlanControl | None = None
        self._work_loops: list[WorkLoop] = []
        self.closed = False
        self._lock, self._calls = threading.Condition(), 0
        config.with_flags(Configuration(), self._flags)  # refuses a bad flag now

    def configuration(self, given: Mapping[str, Any] | None = None) -> Configuration:
        """What a new plan would get, if its command had these settings."""
        return self._load(given or {}, given or {})

    def _load(self, given: Mapping[str, Any], binding: Mapping[str, Any]) -> Configuration:
        """`given` is applied, and the project's files may not loosen what `binding` sets."""
        loaded = config.with_flags(config.load(self._project.root, self._flags, self._project.folder, binding), given)
        config.withhold_credentials(loaded.settings)
        return replace(loaded, attended=self._attended)

    def handle(self, command: c.Command, *, trusted: bool = False) -> c.Reply:
        """Unless it is `trusted`, a command may carry only the settings that a project's file may set."""
        command = self._validated(command, trusted)
        if isinstance(command, c.Query):
            return self._answer(command)
        with self.kept_open():
            if isinstance(command, c.Submit | c.MergeBranches | c.Apply | c.Clean) and (outcome := self.recover()):
                logger().warning(outcome)
            return self._execute(command)

    def recover(self) -> str:
        repository = self._project.repository
        return FastForward(repository).recover() if repository else ""

    def draft(self, submit: c.Submit) -> tuple[Plan, int]:
        submit = self._validated(submit, trusted=True)
        with self.kept_open():
            configuration = self.configuration(submit.settings)
            return self.started().draft(self._with_ticket(submit, configuration)[0], configuration)

    def work(self, command: c.Work) -> "WorkLoop":
        """Starts the work, and returns at once."""
        from plait.system.work import WorkLoop

        command = self._validated(command, trusted=True)
        with self.kept_open():
            configuration = self.configuration({**command.settings, "unattended": True})
            loop = WorkLoop(self.started(), command, configuration, self.wait)
            self._work_loops = [*(each for each in self._work_loops if not each.done.done()), loop]
            return loop

    def status(self, plan_id: str | None) -> Report:
        report = self.store.fold(plan_id).report
        report.owner = None if report.ended else self.owner(report.plan.id)
        self.store.read_applied(report.plan)
        return report

    def subscribe(self, plan_id: str | None, after: int) -> Subscription:
        journal, plan_id = self.store.journal, plan_id and self.store.plan_id(plan_id)
        runs_here = self.control is not None and plan_id in self.control.runner.owned
        if not (runs_here or (plan_id and journal.ending(plan_id))):
            self.subscribers.hear_other_processes()
        return Subscription(journal, plan_id, after, self.subscribers)

    def wait(
        self, plan_id: str | None, timeout: float | None = None, abandoned: threading.Event | None = None
    ) -> Report:
        """The plan's report once it has ended, waits for a person, or has no owner."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self.kept_open():
            fold = self.store.fold(plan_id)
            report, orphaned = fold.report, False
            with Subscription(self.store.journal, report.plan.id, report.seq, self.subscribers) as events:
                while not (report.ended or report.paused):
                    if self.closed:
                        raise PlaitError("This system was closed, and the plan can be resumed.")
                    if (abandoned and abandoned.is_set()) or time.monotonic() > deadline:
                        raise TimeoutError(f"Plan {report.plan.id} is still at work.")
                    if isinstance(event := events.get(0 if orphaned else 0.1), e.Event):
                        fold.apply(event)
                    elif event is None and orphaned:
                        break
                    elif event is None:
                        orphaned = self.owner(report.plan.id) is None
            if self.control and report.ended:
                self.control.runner.wait_until_gone(report.plan.id)
            report.owner = self.owner(report.plan.id)
            self.store.read_applied(report.plan)
            return report

    def owner(self, plan_id: str) -> int | None:
        """The id of the process that is running the plan."""
        from plait.runtime.plan_lock import PlanLock

        if self.control and (failure := self.control.runner.failures.get(plan_id)):
            raise failure
        owner = PlanLock(self._project.state, plan_id).owner()
        return owner.pid if owner else None

    def started(self) -> "PlanControl":
        with self._lock:
            self._require_open()
            self.control = self.control or self._start()
            return self.control

    @contextmanager
    def kept_open(self) -> Iterator[None]:
        """`close` waits until the block is over."""
        with self._lock:
            self._require_open()
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._lock.notify_all()

    def close(self) -> bool:
        """Refuses further commands, and waits for those under way. Says whether the service was open."""
        for loop in self._work_loops:
            loop.stop()
        with self._lock:
            if self.closed:
                return False
            self.closed = True
            if self.control:
                self.control.end_waits()
            self._lock.wait_for(lambda: not self._calls)
            return True

    def _require_open(self) -> None:
        if self.closed:
            raise PlaitError(CLOSED)

    def _validated(self, command: C, trusted: bool) -> C:
        """Checks a Python caller's field types as the socket's decoder would, and limits untrusted settings."""
        if trusted and isinstance(command, c.ListPlans | c.ListConversations):
            return command  # the cap on `limit` is only there to keep a socket's reply small
        try:
            command = msgspec.json.decode(msgspec.json.encode(command, enc_hook=dict), type=type(command))
        except (ValueError, TypeError, RecursionError) as error:
            raise UsageError(f"That cannot be used: {error}.") from error
        if isinstance(command, c.Submit | c.MergeBranches | c.Resume | c.Work):
            given = config.dashed(command.settings)
            return replace(command, settings=given if trusted else self._admitted(command, given))
        return command

    def _admitted(self, command: c.Command, given: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(command, c.Resume):
            return config.from_socket(given, self.configuration())
        # A client may raise the budget, as it may give an approval. Any other setting must be no looser than the
        # host's, and than the plan's own.
        raised = {s.key: given.pop(s.key) for s in SETTINGS.values() if s.about.answers_pause and s.key in given}
        if given:
            for own in (self.configuration(), Configuration.of(self.store.fold(command.plan_id))):
                given = config.from_socket(given, own)
        return given | raised

    def _settings_for_resume(self, command: c.Resume) -> Configuration:
        """A resume reads the project's personas and prices again. The plan's own model and cost limit bind them."""
        stored = self.store.fold(command.plan_id).settings
        chosen = {"agent": stored.agent, "model": stored.model, "max-cost": stored.max_cost}
        binding = {name: value for name, value in chosen.items() if value not in ("", None)} | command.settings
        return self._load({}, binding)

    def _answer(self, query: c.Query) -> c.Reply:
        store = self.store
        match query:
            case c.Replay(after, plan_id):
                stream = streams.of_plan(store.plan_id(plan_id)) if plan_id else None
                return c.Events(list(map(msgspec.Raw, store.journal.page(stream, after))) if store.exists else [])
            case c.Status(plan_id):
                return self.status(plan_id)
            case c.Show(plan_id, subtask_id):
                return store.trace(plan_id, subtask_id)
            case c.Diff(plan_id):
                from plait.system.delivery import diff

                return diff(self._project.repository, store, self.status(plan_id), query)
            case c.ListPlans(limit):
                return c.Plans(store.plans(limit))
            case c.ListTickets(limit):
                from plait.system.work import is_working

                return c.Tickets(list(islice(store.tickets(), limit)), store.exists and is_working(self._project.state))
            case c.Cost(since):
                from plait.system.cost_report import of_project

                return c.Costs(list(of_project(store.journal, self._project.root, since)) if store.exists else [])
            case c.ListConversations(limit):
                return c.Conversations(store.conversations(limit))
            case c.ShowConversation(conversation_id):
                return self._conversation(conversation_id)
        raise UsageError(f"That is not a command: {type(query).__name__}.")

    def _execute(self, command: c.Command) -> c.Reply:
        match command:
            case c.Submit() | c.MergeBranches():
                return c.Accepted(self._submit(command))
            case c.Work():
                self.work(command)
                return c.Accepted()
            case c.Decision():
                return self._decide(command)
            case c.Clean(force):
                from plait.system.cleanup import clean

                return c.Text(clean(self._project, self.store, force))
            case c.CreateConversation():
                return self._create_conversation(command.conversation_id or new_id(), command.title)
            case c.AddMessage():
                return self._add_message(command)
            case c.DeleteConversation(conversation_id):
                self._delete_conversation(conversation_id)
                return c.Accepted()
        raise UsageError(f"That is not a command: {type(command).__name__}.")

    def _submit(self, command: c.Submit | c.MergeBranches) -> str:
        from plait.system.intake import Purpose

        configuration = self.configuration(command.settings)  # a bad setting starts nothing
        if isinstance(command, c.Submit):
            submit, ticket = self._with_ticket(command, configuration)
            return self.started().submit(submit, configuration, Purpose(ticket=ticket))
        if not command.branches:
            raise UsageError("Name at least one branch to merge.")
        purpose = Purpose(merges={name: name for name in command.branches})
        submit = c.Submit(conversation_id=command.conversation_id, base=command.base)
        return self.started().submit(submit, configuration, purpose)

    def _with_ticket(self, submit: c.Submit, configuration: Configuration) -> tuple[c.Submit, str]:
        """The command with its ticket's text in the request, and that ticket's address."""
        if submit.issue is None:
            return submit, ""
        from plait.system.upstream import read_ticket

        text, url = read_ticket(self._project.repository, submit.issue, configuration.settings.forges)
        return replace(submit, request=f"{text}\n\n{submit.request}".strip()), url

    def _decide(self, decision: c.Decision) -> c.Reply:
        plan_id = self.plan_of(decision)
        if decision.seen is not None and decision.seen > self.store.last_seq():  # or nothing could make it stale
            raise UsageError(f"This project has no event {decision.seen}. As `seen`, give the `seq` of a report.")
        if not isinstance(decision, c.Response):  # the owner in another process may know a newer plan
            decision = replace(decision, plan_id=plan_id)
        match decision:
            case c.Amendment():
                from plait.system.moved_branch import cancel_merges

                self.started().steer(plan_id, decision)
                cancel_merges(self.started(), self.wait, [plan_id])
            case c.Steering():
                self.started().steer(plan_id, decision)
            case c.Resume():
                self.started().steer(plan_id, decision, self._settings_for_resume(decision))
            case c.Apply() | c.PullRequest() if decision.message and not decision.squash:
                raise UsageError("Only a squash takes a message. Give --squash too.")
            case c.Apply():
                from plait.system.applying import apply

                return apply(self.started(), plan_id, decision, self.configuration(), self.on_apply_check, self.wait)
            case c.PullRequest():
                from plait.runtime.steering import require_fresh
                from plait.system.delivery_checks import DeliveryChecks
                from plait.system.pull_requests import pull_request

                fold = self.store.fold(plan_id)
                require_fresh(decision, self.store.journal, plan_id)
                checks = DeliveryChecks(self.started().runner, fold, self.configuration(), self.on_apply_check)
                return c.Text(pull_request(self._project.repository, self.store, fold, decision, checks))
            case _:
                raise UsageError(f"That is not a command: {type(decision).__name__}.")
        return c.Accepted(plan_id)

    def plan_of(self, decision: c.Decision) -> str:
        """The id of the plan that a decision is about."""
        if not isinstance(decision, c.Response):
            return self.store.plan_id(getattr(decision, "plan_id", None))
        if not self.store.has_plan(plan_id := decision.settled_id.partition("-")[0]):
            raise decision.unknown()
        return plan_id

    # Conversations

    def _conversation(self, id: str) -> Conversation:
        if (conversation := self.store.conversation(id)) is None:
            raise PlaitError(f"There is no conversation {id!r}.")
        return conversation

    def _create_conversation(self, id: str, title: str) -> Conversation:
        if self.store.conversation(id):
            raise PlaitError(f"The conversation {id!r} exists already.")
        self._record(id, e.ConversationCreated(title))
        return self._conversation(id)

    def _add_message(self, command: c.AddMessage) -> Conversation:
        id = command.conversation_id
        if not any(message.id == command.message_id for message in self._conversation(id).messages):
            self._record(id, e.MessageAdded(command.message_id or new_id(), command.role, command.content))
        return self._conversation(id)

    def _delete_conversation(self, id: str) -> None:
        for plan_id in self._conversation(id).plan_ids:
            try:
                self.started().steer(plan_id, c.Cancel(plan_id))
            except PlaitError:
                if not self.status(plan_id).ended:
                    raise
            self.wait(plan_id)
        self._record(id, e.ConversationDeleted())

    def _record(self, conversation_id: str, event: e.Event) -> None:
        self.store.journal.append([replace(event, at=time.time(), conversation_id=conversation_id)])
