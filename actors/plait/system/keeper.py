"""The plans that this system owns: taking one up, running it, and letting it go."""

import asyncio
import os
import queue
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import zmq

from plait.llm.client import ModelClient, preload
from plait.llm.endpoints import Endpoint, resolve
from plait.runtime.errands import Errands
from plait.runtime.journal import Journal
from plait.runtime.logs import logger
from plait.runtime.ownership import Deed, Owner
from plait.runtime.sockets import CommandServer, Handler, private_endpoint
from plait.system.engine import Engine, parts
from plait.system.housekeeping import tidy
from plait.system.lending import LentModel
from plait.system.performer import RealEffects
from plait.system.tools import Tool
from plait.workspace.pool import Pool
from plait.workspace.project import Project
from plait.workspace.workshop import Workshop
from plait_protocol.errors import PlaitError
from plait_protocol.events import AiTextDelta
from plait_protocol.messages import Order
from plait_protocol.records import PlanRecord
from plait_protocol.settings import Settings

if TYPE_CHECKING:
    import openai

T = TypeVar("T")


@dataclass
class Owned:
    deed: Deed
    journal: Journal
    errands: Errands
    leaving: threading.Lock = field(default_factory=threading.Lock)
    gone: threading.Event = field(default_factory=threading.Event)


class Keeper:
    def __init__(
        self,
        project: Project,
        engine: Engine | None,
        client: "openai.AsyncOpenAI | None",
        tools: Mapping[str, Tool],
        handle: Handler,
        on_text: Callable[[AiTextDelta], None],
        hosts_loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.engine, self._owns_engine = engine or Engine(), engine is None
        self.owned: dict[str, Owned] = {}
        self.failures: dict[str, PlaitError] = {}  # of plans whose journal could not record their end
        self._project, self._client, self._tools, self._on_text = project, client, tools, on_text
        self._dispatch, self._loop = parts(self.engine)
        self._models: dict[str, ModelClient] = {}
        self._lent = LentModel(Endpoint("chat", ""), client, hosts_loop) if client else None
        self._releases = ThreadPoolExecutor(max_workers=4, thread_name_prefix="plait-release")
        self.endpoint = private_endpoint()
        self._context = zmq.Context()
        router = CommandServer.router(self._context)
        router.bind(self.endpoint)
        self._server = CommandServer(router, handle)

    def preload(self) -> None:
        """Imports the SDK beside the git steps that open a plan."""
        self._loop.run(asyncio.to_thread(preload, "chat"))

    def workshop(self, plan: PlanRecord, settings: Settings, confined: bool) -> Workshop:
        project = self._project
        pool = Pool(project.repository, project.state) if project.repository and plan.base else None
        keys = os.environ.get("OPENAI_API_KEY", "").strip(), self._client.api_key if self._client else ""
        return Workshop(project, pool, plan.id, settings, confined, keys)

    def run(self, plan: PlanRecord, deed: Deed, journal: Journal, settings: Settings, confined: bool) -> None:
        """Runs a plan whose deed is held, and whose taking up is stored."""
        if settings.base_url not in self._models:
            self._models[settings.base_url] = self._lent or ModelClient(resolve(settings, "", os.environ))
        workshop, model = self.workshop(plan, settings, confined), self._models[settings.base_url]
        effects = RealEffects(plan, workshop, self._project.repository, model, self._tools, self._on_text)
        deed.announce(Owner(os.getpid(), self.endpoint))
        self.failures.pop(plan.id, None)
        self.owned[plan.id] = owned = Owned(deed, journal, Errands(self._loop, effects.perform))

        def ended(error: PlaitError | None) -> None:
            if error:
                self.failures[plan.id] = error
            self._releases.submit(self._release, plan.id, owned)

        self._dispatch.open(journal, plan.id, owned.errands, ended)

    def ask(self, plan_id: str, actor: str, order: Order) -> None:
        answers: queue.SimpleQueue[PlaitError | None] = queue.SimpleQueue()
        self._dispatch.ask(plan_id, actor, order, answers.put)
        if refusal := answers.get():
            raise refusal

    def release(self, plan_id: str) -> None:
        """Stops a plan where it is, as a kill would, but waits until its commands and git steps have ended."""
        if owned := self.owned.get(plan_id):
            self._release(plan_id, owned)

    def wait_until_gone(self, plan_id: str) -> None:
        if owned := self.owned.get(plan_id):
            owned.gone.wait()

    def close(self) -> None:
        for plan_id in list(self.owned):
            self._dispatch.close(plan_id)
        for plan_id in list(self.owned):
            self.release(plan_id)
        self._releases.shutdown()
        self._server.close()
        self._context.term()
        Path(self.endpoint.removeprefix("ipc://")).unlink(missing_ok=True)
        for model in self._models.values():
            self._loop.run(model.close()).result()
        if self._owns_engine:
            self.engine.close()

    def wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        return self._loop.run(work).result()

    def _release(self, plan_id: str, owned: Owned) -> None:
        with owned.leaving:
            if owned.gone.is_set():
                return
            try:
                self._dispatch.close(plan_id)
                self.wait_for(owned.errands.settled())
                tidy(self._project, owned.journal, plan_id)
            except (PlaitError, OSError):  # `plait clean` does the same later
                logger(plan=plan_id).exception("tidying failed")
            finally:
                owned.deed.release()
                del self.owned[plan_id]
                owned.gone.set()
