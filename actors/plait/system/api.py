"""`System`: Plait in one project, for a host to embed. Each of its methods builds a command for the service."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from msgspec.structs import replace

from plait.adapters.project import Project, default_home
from plait.runtime import streams
from plait.runtime.subscriptions import Subscription
from plait.system.service import Service
from plait.system.verbs import SteeringVerbs
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.connection import Connection
from plait_protocol.errors import PlaitError, UsageError
from plait_protocol.records import Conversation, CostRecord, PlanRecord, Report, TicketRecord, Trace
from plait_protocol.settings import Settings
from plait_protocol.values import Plan

if TYPE_CHECKING:  # the modules that run plans are imported on first use, so that reading stays quick
    import distributed
    import openai

    from plait.adapters.tools.host import Tool
    from plait.server.keyring import Keyring
    from plait.server.server import Server
    from plait.system.control import PlanControl
    from plait.system.engine import Engine

Flags = Mapping[str, Any] | None


class System(SteeringVerbs[None, list[str]]):
    """Plait in the project that holds `folder`. Any thread may call it. A refusal raises `PlaitError`.

    `settings` take the place of flags, here and in each method that takes them. A `plan_id` of None is the newest.
    With `attended`, a person is there: a model's plan waits to be accepted, and agents may ask questions.
    `client` and async tools run on `loop`, which must then never be blocked by a call of this system.
    Commands run on the workers of `cluster`, a Dask client that stays the host's to close.
    """

    def __init__(
        self,
        folder: Path | str = ".",
        *,
        home: Path | str | None = None,
        settings: Mapping[str, Any] | None = None,
        tools: Iterable["Tool"] = (),
        client: "openai.AsyncOpenAI | None" = None,
        engine: "Engine | None" = None,
        serve: bool = False,
        loop: asyncio.AbstractEventLoop | None = None,
        attended: bool = False,
        cluster: "distributed.Client | None" = None,
    ) -> None:
        if cluster is not None:
            from plait.system.clusters import address_of

            settings = {"cluster": address_of(cluster), **(settings or {})}
        if client is not None:
            from plait.adapters.host_loop import borrow

            client = borrow(client, loop)
        self._project = Project.find(Path(folder), Path(home).resolve() if home else default_home())
        host_tools = list(tools)

        def start() -> "PlanControl":
            from plait.adapters.tools.host import HostTools
            from plait.system.clusters import Clusters
            from plait.system.control import PlanControl
            from plait.system.models import Models
            from plait.system.plan_runner import PlanRunner

            models, source = Models(client, loop), HostTools(host_tools, loop)
            on_text = self.service.subscribers.offer
            runner = PlanRunner(self._project, engine, models, source, self.send, on_text, Clusters(cluster))
            return PlanControl(self._project, self.service.store, runner)

        self.service = Service(self._project, settings or {}, attended, start)  # internal: for Plait's own hosts
        self._server: Server | None = None
        if serve:
            try:
                self.serve()
            except BaseException:
                self.close()
                raise

    @property
    def root(self) -> Path:
        return self._project.root

    def settings(self, given: Flags = None) -> Settings:
        """The settings that a new plan would get."""
        return self.service.configuration(given).settings

    def send(self, command: c.Command[c.R]) -> c.R:
        """Sends any of the protocol's commands, and returns its reply."""
        return cast(c.R, self.service.handle(command, trusted=True))

    # Starting plans

    def submit(
        self,
        request: str | Plan = "",
        *,
        conversation_id: str | None = None,
        user_message_id: str | None = None,
        base: str | None = None,
        settings: Flags = None,
        issue: int | None = None,
        uncommitted: bool = False,
    ) -> str:
        """Starts a plan, and returns its id. With no `base`, it builds on its conversation's unapplied work.

        The ticket `issue` comes before the request. With `uncommitted`, the plan starts from the checkout as it is.
        """
        submit = _submission(request, conversation_id, user_message_id, base, settings)
        return self.send(replace(submit, issue=issue, uncommitted=uncommitted)).plan_id or ""

    def draft(
        self,
        request: str | Plan,
        *,
        conversation_id: str | None = None,
        base: str | None = None,
        settings: Flags = None,
        issue: int | None = None,
        uncommitted: bool = False,
    ) -> tuple[Plan, int]:
        """Plans a request and runs nothing. Returns the plan, and the tokens that it took."""
        submit = _submission(request, conversation_id, None, base, settings)
        return self.service.draft(replace(submit, issue=issue, uncommitted=uncommitted))

    def work(
        self,
        *,
        label: str = "",
        tasks: Iterable[str] = (),
        watch: bool = False,
        every: float = 60,
        remote: str = "origin",
        settings: Flags = None,
    ) -> list[TicketRecord]:
        """Takes each labelled ticket to a pull request, or each task to a branch, and returns where they stand.

        With `watch`, it goes on until the system is closed.
        """
        loop = self.service.work(c.Work(label, _several(tasks), watch, every, remote, dict(settings or {})))
        loop.done.result()
        return loop.records

    def merge(self, branches: Iterable[str], *, base: str | None = None, settings: Flags = None) -> str:
        """Starts a plan whose subtasks are existing branches, and returns its id."""
        return self.send(c.MergeBranches(_several(branches), base, dict(settings or {}))).plan_id or ""

    def resume(
        self,
        plan_id: str | None = None,
        *,
        retry: bool = False,
        skip_stopped: bool = False,
        settings: Flags = None,
        only: Iterable[str] | None = None,
        seen: int | None = None,
    ) -> str:
        """Carries a plan on, with `settings` over its stored ones. A plan at work takes only `budget` or `max-cost`.

        `only` names the failed or stopped subtasks that run again.
        """
        chosen = None if only is None else _several(only)
        return self.send(c.Resume(plan_id, retry, dict(settings or {}), skip_stopped, chosen, seen=seen)).plan_id or ""

    def resume_all(self) -> list[str]:
        """Resumes each unfinished plan that has no live owner, oldest first, and returns their ids."""
        store = self.service.store
        unfinished = [id for id in store.plan_ids() if store.outline(id).status not in ("done", "error")]
        return [self.resume(id) for id in reversed(unfinished) if self.status(id).owner is None]

    # Following

    def events(self, plan_id: str | None = None, *, after: int = 0) -> Subscription:
        """One plan's events until it ends; with no plan, the whole project's. Use `for`, `async for` or `get`."""
        return self.service.subscribe(plan_id, after)

    def listen(self, listener: Callable[[e.Event | e.AiTextDelta], object]) -> Subscription:
        """Calls `listener` with each event from now on, on a thread of its own, until the subscription is closed."""
        self.service.subscribers.relay(subscription := self._events_from_now(), listener)
        return subscription

    def wait(self, plan_id: str | None = None, *, timeout: float | None = None) -> Report:
        """The plan's report once it has ended, waits for a person, or has no owner. Or else raises `TimeoutError`."""
        return self.service.wait(plan_id, timeout)

    # Records

    def status(self, plan_id: str | None = None) -> Report:
        return self.send(c.Status(plan_id))

    def plans(self, limit: int = 20) -> list[PlanRecord]:
        """Newest first."""
        return self.send(c.ListPlans(limit)).plans

    def tickets(self, limit: int = 200) -> list[TicketRecord]:
        """The tickets and tasks that `work` has met, newest first."""
        return self.send(c.ListTickets(limit)).tickets

    def cost(self, since: float = 0) -> list[CostRecord]:
        """What was spent since a time, by plan, model and day."""
        return self.send(c.Cost(since)).costs

    def show(self, plan_id: str | None = None, *, subtask_id: str | None = None) -> Trace:
        return self.send(c.Show(plan_id, subtask_id))

    def diff(
        self,
        plan_id: str | None = None,
        *,
        subtask_id: str | None = None,
        stat: bool = False,
        paths: Iterable[str] = (),
        attempt: int | None = None,
    ) -> str:
        """What `apply` would bring, or what one subtask changed. `paths` start at the repository's root."""
        return self.send(c.Diff(plan_id, subtask_id, stat, _several(paths), attempt)).text

    def replay(self, after: int = 0, *, plan_id: str | None = None) -> list[bytes]:
        """A page of stored events, each as its JSON. It is empty at the end of the log."""
        return list(map(bytes, self.send(c.Replay(after, plan_id)).events))

    def last_seq(self) -> int:
        return self.service.store.last_seq()

    # Getting the work out

    def apply(
        self,
        plan_id: str | None = None,
        *,
        squash: bool = False,
        message: str = "",
        unchecked: bool = False,
        despite: str = "",
        seen: int | None = None,
    ) -> str:
        """Merges a done plan into the checkout, and returns the checkout's new commit. `message` is a squash's.

        If findings block it, `Blocked` has them, and the code for `despite` that overrules them.
        """
        return self.send(c.Apply(plan_id, squash, unchecked, message=message, despite=despite, seen=seen)).commit

    def recover(self) -> str:
        """Finishes or undoes an `apply` that was killed, and says which. Empty if there was none."""
        return self.service.recover()

    def pull_request(
        self,
        plan_id: str | None = None,
        *,
        remote: str = "origin",
        draft: bool = False,
        squash: bool = False,
        message: str = "",
        despite: str = "",
        each: bool = False,
        seen: int | None = None,
    ) -> str:
        """Pushes a done plan, opens or updates its pull request, and returns the address. `each` gives one a line."""
        command = c.PullRequest(plan_id, remote, draft, squash, each, message=message, despite=despite, seen=seen)
        return self.send(command).text

    def clean(self, *, force: bool = False) -> str:
        """Frees disk, and says what it did. Only with `force` does it remove unmerged work."""
        return self.send(c.Clean(force)).text

    # Conversations

    def conversations(self, limit: int = 100) -> list[Conversation]:
        """Newest first, without their messages and plans."""
        return self.send(c.ListConversations(limit)).conversations

    def conversation(self, conversation_id: str) -> Conversation:
        return self.send(c.ShowConversation(conversation_id))

    def create_conversation(self, conversation_id: str | None = None, *, title: str = "") -> Conversation:
        return self.send(c.CreateConversation(conversation_id, title))

    def add_message(
        self, conversation_id: str, role: Literal["user", "assistant"], content: str, *, message_id: str | None = None
    ) -> Conversation:
        """Adds a message that the conversation's later plans will see. A known `message_id` is not added twice."""
        return self.send(c.AddMessage(conversation_id, role, content, message_id))

    def delete_conversation(self, conversation_id: str) -> None:
        """Stops the conversation's plans, which end as errors, and unlists it. Its events stay in the log."""
        self.send(c.DeleteConversation(conversation_id))

    # Hosting

    @contextmanager
    def permit(self, conversation_id: str = "host") -> Iterator[None]:
        """Waits for, and holds, the permit for one model call of the host's own."""
        with self._prepare_permit(conversation_id) as granted:
            granted.result()
            yield

    def serve(self, *, events: str | None = None, commands: str | None = None) -> Connection:
        """Opens the sockets until the system is closed: private ipc ones by default. `tcp://` needs `keyring` keys."""
        from plait.server.server import Server

        with self.service.kept_open():
            state = self._project.prepare_state()
            self._server = Server(self.service.handle, self._events_from_now, state, events, commands)
            return self._server.connection

    @property
    def connection(self) -> Connection:
        """Where the sockets are."""
        if self._server is None:
            raise PlaitError("This system does not serve. Call serve(), or give serve=True.")
        return self._server.connection

    @property
    def keyring(self) -> "Keyring":
        """The client keys that `tcp://` admits."""
        from plait.server.keyring import Keyring

        return Keyring(self._project.prepare_state())

    def close(self) -> None:
        """Stops every plan where it is, to be resumed, and leaves no thread, socket or process."""
        service = self.service
        if service.close():
            if self._server:
                self._server.close()
            if service.control:
                service.control.runner.close()
            service.subscribers.close()
            service.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _steer(self, decision: c.Steering) -> None:
        self.send(decision)

    def _amend(self, amendment: c.Amendment) -> list[str]:
        before = self.last_seq()
        plan_id = self.send(amendment).plan_id
        events = self.service.store.journal.read(streams.of_plan(plan_id), before)
        reached = ([*event.dropped, *event.restarted] for event in events if isinstance(event, e.PlanAmended))
        return next(ids for ids in reached if c.subtask_of(amendment) in ids)

    def _events_from_now(self) -> Subscription:
        return self.events(after=self.last_seq())

    def _prepare_permit(self, conversation_id: str) -> AbstractContextManager[Future[None]]:
        return self.service.started().runner.permits.request(conversation_id, self.settings().limits)


def _submission(
    request: str | Plan, conversation_id: str | None, message_id: str | None, base: str | None, settings: Flags
) -> c.Submit:
    text, plan = ("", request) if isinstance(request, Plan) else (request, None)
    return c.Submit(text, plan, conversation_id, message_id, base, dict(settings or {}))


def _several(names: Iterable[str]) -> tuple[str, ...]:
    """Refuses one string, whose letters would each be taken for a name."""
    if isinstance(names, str):
        raise UsageError(f"Give a list, such as [{names!r}], and not one string.")
    return tuple(names)
