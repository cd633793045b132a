"""Runs the plans that this system owns, and releases each one when it ends or pauses.

`run` wires a plan's adapters to the engine's dispatcher. Releasing goes in a fixed order: stop the actors, wait for the
effects in flight, end the processes that remain, tidy, and only then unlock. So the next owner of a plan never meets a
command or a git step of the last owner.
"""

import asyncio
import importlib
import os
import queue
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import zmq
from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.models.client import preload
from plait.adapters.overlap.finder import OverlapFinder
from plait.adapters.project import Project
from plait.adapters.sandbox import backends
from plait.adapters.sandbox.policy import Sandbox
from plait.adapters.tools.mcp_servers import Listing, McpServers, McpTools
from plait.adapters.tools.sources import FileTools, ToolSource
from plait.adapters.worktrees.workspace import Workspace
from plait.core.addresses import Address
from plait.core.messages import ActorCommand
from plait.runtime import streams
from plait.runtime.effect_runner import EffectRunner
from plait.runtime.journal import Journal
from plait.runtime.logs import logger
from plait.runtime.plan_lock import Owner, PlanLock
from plait.runtime.session import Observer, PlanSession
from plait.server import endpoints
from plait.server.command_socket import CommandServer, private_endpoint
from plait.system.cleanup import tidy
from plait.system.clusters import Clusters, Survey
from plait.system.engine import Engine, HostPermits
from plait.system.executor import RealEffects
from plait.system.models import Models
from plait.system.notifying import notifier
from plait.system.runners import Runners, runners_of, workspace_of
from plait_protocol.commands import Command, Reply
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta, Event, PlanTakenUp
from plait_protocol.fold import fold_plan
from plait_protocol.records import PlanRecord
from plait_protocol.settings import Settings
from plait_protocol.values import Api

T = TypeVar("T")


@dataclass
class OwnedPlan:
    lock: PlanLock
    journal: Journal
    effects: EffectRunner
    executor: RealEffects
    releasing: threading.Lock = field(default_factory=threading.Lock)
    gone: threading.Event = field(default_factory=threading.Event)


class PlanRunner:
    """`handle` gets the commands that other processes send to a plan that runs here."""

    def __init__(
        self,
        project: Project,
        engine: Engine | None,
        models: Models,
        host_tools: ToolSource,
        handle: Callable[[Command], Reply],
        on_text: Callable[[AiTextDelta], None],
        clusters: Clusters,
    ) -> None:
        self._engine, self._owns_engine = engine or Engine(), engine is None
        self._project, self.models, self.host_tools, self._on_text = project, models, host_tools, on_text
        self._mcp_servers, self._clusters = McpServers(project.root), clusters
        self._dispatcher, self._loop = self._engine.dispatcher, self._engine.loop
        self.permits = HostPermits(self._dispatcher)
        self.owned: dict[str, OwnedPlan] = {}
        self.failures: dict[str, PlaitError] = {}  # of plans whose journal could not record their end
        self._releases = ThreadPoolExecutor(max_workers=4, thread_name_prefix="plait-release")
        self._notices = ThreadPoolExecutor(max_workers=1, thread_name_prefix="plait-notify")
        self.endpoint = private_endpoint()
        self._context = zmq.Context()
        router = CommandServer.router(self._context)
        router.bind(self.endpoint)
        self._server = CommandServer(router, lambda command, _: handle(command))

    def preload(self, taken_up: PlanTakenUp) -> None:
        """Imports the slow libraries in the background, while git opens the plan and the first model call waits."""
        apis = {model.api for model in taken_up.models.values() if model.name}
        self._loop.run(asyncio.to_thread(_preload, apis))

    def list_mcp_tools(self, settings: Settings) -> Listing:
        return self._wait_for(self._mcp_servers.list_tools(settings.mcp))

    def survey_cluster(self, settings: Settings) -> Survey:
        return self._wait_for(self._clusters.survey(settings))

    def run(self, journal: Journal, taken_up: PlanTakenUp, lock: PlanLock) -> None:
        """Runs a plan whose lock is held. The journal has `taken_up` already, but only this copy has its secrets."""
        fold = fold_plan(journal.read(streams.of_subtask(taken_up.plan_id, None)))
        plan, settings = fold.report.plan, taken_up.settings
        sandbox = backends.chosen(settings) if taken_up.confined else None
        trusted = plan.earlier_base or plan.base
        workspace = workspace_of(self._project, self.models, settings, sandbox, trusted, plan)
        history = journal.read(streams.of_plan(plan.id))
        runners = runners_of(workspace, self._clusters, partial(_record, journal, plan), history)
        overlaps = _overlap_finder(plan, workspace, history)
        mcp_tools = McpTools(self._mcp_servers, settings.mcp, taken_up.host_tools)
        sources: list[ToolSource] = [FileTools(runners.local.sandbox_prefix, overlaps), mcp_tools, self.host_tools]
        model = partial(self.models.client_of, settings)
        executor = RealEffects(plan, runners, model, sources, self._on_text)
        lock.announce(Owner(os.getpid(), self.endpoint))
        self.failures.pop(plan.id, None)
        self.owned[plan.id] = owned = OwnedPlan(lock, journal, EffectRunner(self._loop, executor.execute), executor)

        def ended(error: PlaitError | None) -> None:
            if error:
                self.failures[plan.id] = error
            self._releases.submit(self._release, plan.id, owned)

        observers: list[Observer] = [overlaps.hear] if overlaps else []
        if settings.notify and not fold.opened.dry_run:
            observers.append(notifier(settings.notify, plan, self._project.root, self._notices))

        def observe(events: list[Event]) -> None:
            for each in observers:
                each(events)

        self._dispatcher.open(journal, plan.id, owned.effects, ended, observe)

    def ask(self, plan_id: str, actor: Address, command: ActorCommand) -> None:
        answers: queue.SimpleQueue[PlaitError | None] = queue.SimpleQueue()
        self._dispatcher.ask(plan_id, actor, command, answers.put)
        if refusal := answers.get():
            raise refusal

    def at_rest(
        self,
        plan: PlanRecord,
        settings: Settings,
        sandbox: Sandbox | None,
        head: str,
        work: Callable[[Runners], Coroutine[Any, Any, T]],
    ) -> T:
        """Runs a check or hooks in the workspace of a plan that is not running. `head` is the commit to trust."""
        runners = runners_of(workspace_of(self._project, self.models, settings, sandbox, head, plan), self._clusters)
        try:
            return self._wait_for(work(runners))
        finally:
            self._wait_for(runners.commands.close())

    def release(self, plan_id: str) -> None:
        """Stops a plan where it is, as a kill would, but waits until its commands and git steps have ended."""
        if owned := self.owned.get(plan_id):
            self._release(plan_id, owned)

    def wait_until_gone(self, plan_id: str) -> None:
        if owned := self.owned.get(plan_id):
            owned.gone.wait()

    def close(self) -> None:
        for plan_id in list(self.owned):
            self._dispatcher.close(plan_id)
        for plan_id in list(self.owned):
            self.release(plan_id)
        self._releases.shutdown()
        self._notices.shutdown()
        self._server.close()
        self._context.term()
        endpoints.remove(self.endpoint)
        self._wait_for(self.models.close())
        self._wait_for(self._mcp_servers.close())
        self._wait_for(self._clusters.close())
        if self._owns_engine:
            self._engine.close()

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return self._loop.run(work).result()

    def _release(self, plan_id: str, owned: OwnedPlan) -> None:
        with owned.releasing:
            if owned.gone.is_set():
                return
            try:
                self._dispatcher.close(plan_id)
                self._wait_for(owned.effects.settled())
                if reports := self._wait_for(owned.executor.close()):
                    PlanSession(owned.journal, plan_id).commit(reports, time.time())
                tidy(self._project, owned.journal, plan_id)
            except (PlaitError, OSError):  # `plait clean` does the same later
                logger(plan=plan_id).exception("tidying failed")
            finally:
                owned.lock.release()
                del self.owned[plan_id]
                owned.gone.set()


def _preload(apis: Iterable[Api]) -> None:
    for api in apis:
        preload(api)
    for name in ("jsonschema", "pygit2"):
        importlib.import_module(name)


async def _record(journal: Journal, plan: PlanRecord, event: Event) -> None:
    """Stores an event that no actor hears."""
    stamped = replace(event, at=time.time(), conversation_id=plan.conversation_id, plan_id=plan.id)
    await run_to_completion(journal.append, [stamped])


def _overlap_finder(plan: PlanRecord, workspace: Workspace, history: list[Event]) -> OverlapFinder | None:
    if not (workspace.repository and plan.base):  # the subtasks run one by one, so none can overlap
        return None
    overlaps = OverlapFinder(
        workspace,
        workspace.repository,
        lambda: logger(plan.conversation_id, plan.id).exception("looking for overlaps failed"),
    )
    overlaps.hear(history)
    return overlaps
