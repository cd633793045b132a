"""Carries out `Work`: finds the tickets, and works on several at once until there is nothing more to do.

A pass takes one ticket as far as it can go for now. Under `--watch`, every ticket gets a new pass at each interval.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec.structs import replace

from plait.adapters import credentials
from plait.adapters.forges import forge_of, github
from plait.adapters.forges.rest import ForgeError
from plait.adapters.git.branches import HEADS
from plait.adapters.git.remote import Remote
from plait.core.configuration import Configuration
from plait.core.overview import FINISHED
from plait.core.text import one_line
from plait.core.tickets.task import Rounds, Task
from plait.core.tickets.ticket import Ticket
from plait.runtime import streams, ticket_pass
from plait.runtime.logs import logger
from plait.runtime.plan_lock import Owner, PlanLock
from plait.system.control import PlanControl
from plait.system.record_store import new_id
from plait.system.ticket_effects import Run, Source, TaskEffects, TicketEffects
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import Report, TicketRecord
from plait_protocol.values import Plan, SubtaskSpec, WorkRun

_TICKETS_LOCK, _TASKS_LOCK = "work-tickets", "work-tasks"


class WorkLoop:
    """One `plait work`, on a thread of its own. `stop` leaves each ticket where it is, as a kill would."""

    def __init__(
        self,
        control: PlanControl,
        command: c.Work,
        configuration: Configuration,
        wait: Callable[[str, float, threading.Event], Report],
    ) -> None:
        if bool(command.label) == bool(command.tasks) or (command.watch and command.tasks):
            raise UsageError("Give a --label, which you can --watch, or else --tasks with at least one open item.")
        if (repository := control.project.repository) is None or (head := repository.resolve("HEAD")) is None:
            raise UsageError("Each ticket gets a branch, so `plait work` needs a git repository with a commit.")
        self._control, self._store, self._command, self._wait, self._head = control, control.store, command, wait, head
        self._repository = repository
        work_run = WorkRun(new_id(), configuration.settings.max_cost, relays_questions=bool(command.label))
        self._run = Run(control, replace(configuration, attended=False, work_run=work_run), self._follow)
        self._stopping, self._tasks = threading.Event(), {Task.id_of(text): text for text in command.tasks}
        self._source: Source | None = None
        self._ids: dict[str, None] = {}  # of the tickets that this run has met
        self.records: list[TicketRecord] = []  # of those tickets, once the run is done
        self.done = futures.Future[None]()
        with ExitStack() as held:
            held.callback(self._lock().release)
            if command.label:
                credentials.withhold_forge_tokens(github.TOKENS)
                remote = Remote(repository, command.remote)
                forge = held.enter_context(closing(forge_of(remote, configuration.settings.forges)))
                self._source = Source(remote, forge, command.label, remote.default_branch())
            # A trial plan fails now for whatever would refuse every plan, such as a missing model.
            control.draft(c.Submit(plan=Plan(subtasks=(SubtaskSpec("main", "Work"),))), configuration)
            self._held = held.pop_all()
        threading.Thread(target=self._work, name="plait-work", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        futures.wait([self.done])

    def _lock(self) -> PlanLock:
        """A ticket may have two labels, so all labels share one lock."""
        lock = PlanLock(self._control.project.state, _TICKETS_LOCK if self._command.label else _TASKS_LOCK)
        if not lock.acquire(1):
            raise PlaitError("Another `plait work` is running in this project. Stop it, or wait until it is done.")
        lock.announce(Owner(os.getpid(), self._control.runner.endpoint))
        return lock

    def _work(self) -> None:
        at_once = self._run.configuration.settings.limits.system_subtasks
        try:
            with self._held, futures.ThreadPoolExecutor(at_once, "plait-ticket") as pool:
                self._take_passes(pool)
            self.records = sorted(map(self._store.ticket, self._ids), key=lambda each: each.number or 0)
        except Exception as error:
            self.done.set_exception(error)
        else:
            self.done.set_result(None)

    def _take_passes(self, pool: futures.Executor) -> None:
        command, run, passes = self._command, self._run, dict[str, futures.Future[None]]()
        give_up_at = time.time() + run.configuration.settings.max_wait
        while True:
            try:
                for id in self._due(is_first=not passes):
                    if id in passes:
                        if not passes[id].done():
                            continue
                        passes[id].result()  # raises what the last pass raised
                    passes[id] = pool.submit(self._take_pass, id)
            except ForgeError as error:
                if not (error.until or (command.watch and passes)):
                    raise
                logger().warning(f"The tickets could not be listed: {error}")
                run.limited_until = error.until or 0
            if not command.watch or run.halted:
                for each in passes.values():
                    each.result()
                if run.halted or not time.time() < run.limited_until < give_up_at:
                    return
            interval = command.every if command.watch else 0
            if self._stopping.wait(max(interval, run.limited_until - time.time())):
                return

    def _due(self, *, is_first: bool) -> Iterator[str]:
        """The ids that need a pass: the tasks, or the tickets that are labelled or under way. Records the new ones."""
        found = [e.TicketFound(one_line(text, 200), ticket=id) for id, text in self._tasks.items()]
        if source := self._source:
            source.forge.forget_writers()
            prefix = f"{source.forge.name}#"
            for issue in source.forge.labelled(source.label):
                about = one_line(issue.title, 200), issue.number, issue.url, source.label
                found.append(e.TicketFound(*about, ticket=f"{prefix}{issue.number}"))
            known = self._store.tickets() if is_first else map(self._store.ticket, list(self._ids))
            own = (each for each in known if each.id.startswith(prefix) and each.label == source.label)
            under_way = {each.id: None for each in own if each.status not in FINISHED}
            self._ids |= under_way
            yield from under_way
        for event in found:
            record = self._store.ticket(event.ticket)
            is_over, has_other_label = record.status in FINISHED, record.label != event.label
            was_yielded = source is not None and event.ticket in self._ids and not is_over
            if not record.id or (has_other_label and is_over):
                ticket_pass.record(self._store.journal, event.ticket, [event], time.time())
            elif has_other_label or was_yielded:  # a ticket stays with its first label until it is over
                continue
            self._ids[event.ticket] = None
            yield event.ticket

    def _take_pass(self, id: str) -> None:
        events, source = self._store.journal.read(streams.of_ticket(id)), self._source
        ticket: Rounds = Ticket(id, events) if source else Task(self._tasks[id], self._head, events)
        if self._command.watch and (ticket.record.until or 0) > time.time():
            return
        effects = TicketEffects(self._run, ticket.record, source) if source else TaskEffects(self._run, ticket.record)
        ticket_pass.take_pass(ticket, self._store.journal, effects.perform, time.time, self._stopping.is_set)

    def _follow(self, plan_id: str) -> Report:
        """The plan's report, which names no branch if the user has deleted that."""
        try:
            report = self._wait(plan_id, self._command.every, self._stopping)
        except TimeoutError:
            return replace(self._store.fold(plan_id).report, owner=os.getpid())
        plan = report.plan
        is_deleted = report.ended and not plan.applied and not self._repository.resolve(f"{HEADS}{plan.branch}")
        return replace(report, plan=replace(plan, branch=None)) if is_deleted else report


def is_working(state: Path) -> bool:
    return any(PlanLock(state, name).owner() for name in (_TICKETS_LOCK, _TASKS_LOCK))
