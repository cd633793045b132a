"""`System`: all that Plait can do in one project. The command line and the sockets use nothing else."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import msgspec

from plait import config
from plait.runtime import streams
from plait.system.archive import Archive, new_id
from plait.system.following import Followers, Subscription
from plait.workspace import credentials
from plait.workspace.project import Project, default_home
from plait_protocol import commands as c
from plait_protocol import events as e
from plait_protocol.connection import Connection
from plait_protocol.errors import CLOSED, PlaitError, UsageError
from plait_protocol.records import Conversation, PlanRecord, Report, Trace
from plait_protocol.settings import Settings
from plait_protocol.values import Choice, Plan

if TYPE_CHECKING:  # what runs plans is imported on first use, so that reading stays quick
    import openai

    from plait.runtime.keyring import Keyring
    from plait.system.control import Control
    from plait.system.engine import Engine
    from plait.system.keeper import Keeper
    from plait.system.server import Server
    from plait.system.tools import Tool

C = TypeVar("C", bound=c.Command)


class System:
    """Plait in the project that holds `folder`. Any thread may call it. A refusal raises `PlaitError`.

    `settings` stand where flags would, here and in each method that takes them. A `plan_id` of None is the newest.
    `client` and async tools run on `loop`, which must then never be blocked by a call of this system.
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
    ) -> None:
        if client is not None:
            from plait.system.lending import borrow

            client = borrow(client, loop)
        self._project = Project.find(Path(folder), Path(home).resolve() if home else default_home())
        self._archive = Archive(self._project)
        self._given, self._client, self._engine = config.dashed(settings or {}), client, engine
        self._tools = {tool.spec.name: tool.on(loop) for tool in tools}
        self._loop = loop
        self._followers = Followers()
        self._claims: set[Future[None]] = set()
        self._lock = threading.Condition()
        self._calls = 0  # under way; closing waits for them
        self._keeper: Keeper | None = None
        self._started: Control | None = None
        self._server: Server | None = None
        self._closed = False
        config.overlay(Settings(), self._given, "Settings")
        if serve:
            try:
                self.serve()
            except BaseException:
                self.close()
                raise

    @property
    def root(self) -> Path:
        return self._project.root

    def settings(self, given: Mapping[str, Any] | None = None) -> Settings:
        """The settings that a new plan would get."""
        loaded = config.load(self.root, self._given, self._project.folder)
        settings = config.overlay(loaded, config.dashed(given or {}), "Settings")
        credentials.withhold(provider.key_env for provider in settings.providers.values())
        return settings

    # Starting plans

    def submit(
        self,
        request: str | Plan,
        *,
        conversation_id: str | None = None,
        user_message_id: str | None = None,
        base: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> str:
        """Starts a plan, and returns its id. In a known conversation it builds on the last unapplied plan."""
        with self._working() as control:
            return control.submit(_submission(request, conversation_id, user_message_id, base), self.settings(settings))

    def draft(
        self,
        request: str | Plan,
        *,
        conversation_id: str | None = None,
        base: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> tuple[Plan, int]:
        """Plans a request and runs nothing. Returns the plan, and the tokens that it took."""
        with self._working() as control:
            return control.draft(_submission(request, conversation_id, None, base), self.settings(settings))

    def merge(
        self, branches: Iterable[str], *, base: str | None = None, settings: Mapping[str, Any] | None = None
    ) -> str:
        """Starts a plan whose subtasks are existing branches, and returns its id."""
        with self._working() as control:
            return control.submit(c.MergeBranches(tuple(branches), base), self.settings(settings))

    def resume(
        self, plan_id: str | None = None, *, retry: bool = False, settings: Mapping[str, Any] | None = None
    ) -> str:
        """Carries a plan on, with `settings` over its stored ones. A plan at work takes only a new `budget`."""
        plan_id, given = self._archive.plan_id(plan_id), config.dashed(settings or {})
        with self._working() as control:
            control.resume(c.Resume(plan_id, retry, given), self.settings())
        return plan_id

    def resume_all(self) -> list[str]:
        """Resumes each unfinished plan that has no live owner, oldest first, and returns their ids."""
        unfinished = [
            id for id in self._archive.plan_ids() if self._archive.outline(id).status not in ("done", "error")
        ]
        return [self.resume(id) for id in reversed(unfinished) if self.status(id).owner is None]

    # Steering

    def approve(self, approval_id: str, *, always: bool = False) -> None:
        with self._working() as control:
            control.order(self._plan_of("approval", approval_id), c.Approve(approval_id, always))

    def deny(self, approval_id: str) -> None:
        with self._working() as control:
            control.order(self._plan_of("approval", approval_id), c.Deny(approval_id))

    def resolve(self, conflict_id: str, resolution: Choice) -> None:
        with self._working() as control:
            control.order(self._plan_of("conflict", conflict_id), _checked(c.Resolve(conflict_id, resolution)))

    def tell(self, subtask_id: str, text: str, *, plan_id: str | None = None) -> None:
        plan_id = self._archive.plan_id(plan_id)
        with self._working() as control:
            control.order(plan_id, _checked(c.Tell(subtask_id, text, plan_id)))

    def cancel(self, plan_id: str | None = None, *, subtask_id: str | None = None) -> None:
        plan_id = self._archive.plan_id(plan_id)
        with self._working() as control:
            control.order(plan_id, _checked(c.Cancel(plan_id, subtask_id)))

    # Following

    def events(self, plan_id: str | None = None, *, after: int = 0) -> Subscription:
        """One plan's events until it ends; with no plan, the whole project's. Use `for`, `async for` or `get`."""
        plan_id = plan_id and self._archive.plan_id(plan_id)
        return Subscription(self._archive.journal, plan_id, after, self._followers)

    def listen(self, listener: Callable[[e.Event | e.AiTextDelta], object]) -> Subscription:
        """Calls `listener` with each event from now on, on a thread of its own, until the subscription is closed."""
        subscription = self.events(after=self.last_seq())
        self._followers.relay(subscription, listener)
        return subscription

    def wait(self, plan_id: str | None = None, *, timeout: float | None = None) -> Report:
        """The plan's report once it has ended, waits for a person, or has no owner. Or else raises `TimeoutError`."""
        return self._wait(plan_id, timeout, threading.Event())

    # Records

    def status(self, plan_id: str | None = None) -> Report:
        report = self._archive.fold(plan_id).report
        report.owner = None if report.ended else self._owner(report.plan.id)
        return report

    def plans(self, limit: int = 20) -> list[PlanRecord]:
        """Newest first."""
        return [self._archive.outline(plan_id) for plan_id in islice(self._archive.plan_ids(), limit)]

    def show(self, plan_id: str | None = None, *, subtask_id: str | None = None) -> Trace:
        return self._archive.trace(plan_id, subtask_id)

    def diff(self, plan_id: str | None = None, *, subtask_id: str | None = None) -> str:
        from plait.system.delivery import diff

        return diff(self._project.repository, self._archive.fold(plan_id).report, subtask_id)

    def replay(self, after: int = 0, *, plan_id: str | None = None) -> list[bytes]:
        """A page of stored events, each as its JSON. It is empty at the end of the log."""
        stream = streams.of_plan(self._archive.plan_id(plan_id)) if plan_id else None
        return self._archive.journal.page(stream, after) if self._archive.exists else []

    def last_seq(self) -> int:
        return self._archive.journal.last_seq() if self._archive.exists else 0

    # Getting the work out

    def apply(self, plan_id: str | None = None, *, squash: bool = False, unchecked: bool = False) -> str:
        """Merges a done plan into the checkout, and returns the checkout's new commit."""
        with self._working() as control:
            return control.apply(self._archive.plan_id(plan_id), squash, unchecked, self.settings())

    def pull_request(self, plan_id: str | None = None, *, remote: str = "origin", draft: bool = False) -> str:
        """Pushes a done plan's branch, opens a pull request with `gh`, and returns its address."""
        from plait.system.delivery import deliverable, pull_request

        self.settings()  # names the keys that git and gh must not get
        report = self._archive.fold(plan_id).report
        repository, commit = deliverable(self._project.repository, report, unchecked=False)
        return pull_request(repository, report, commit, remote, draft)

    def clean(self, *, force: bool = False) -> str:
        """Frees disk, and says what it did. Only with `force` does it remove unmerged work."""
        from plait.system.housekeeping import clean

        return clean(self._project, self._archive, force)

    # Conversations

    def conversations(self, limit: int = 100) -> list[Conversation]:
        """Newest first, without their messages and plans."""
        return self._archive.conversations(limit)

    def conversation(self, conversation_id: str) -> Conversation:
        if (conversation := self._archive.conversation(conversation_id)) is None:
            raise PlaitError(f"There is no conversation {conversation_id!r}.")
        return conversation

    def create_conversation(self, conversation_id: str | None = None, *, title: str = "") -> Conversation:
        _checked(c.CreateConversation(conversation_id, title))
        conversation_id = conversation_id or new_id()
        if self._archive.conversation(conversation_id):
            raise PlaitError(f"The conversation {conversation_id!r} exists already.")
        self._archive.journal.append([e.ConversationCreated(title, at=time.time(), conversation_id=conversation_id)])
        return self.conversation(conversation_id)

    def add_message(
        self, conversation_id: str, role: Literal["user", "assistant"], content: str, *, message_id: str | None = None
    ) -> Conversation:
        """Adds a message that the conversation's later plans will see. A known `message_id` is not added twice."""
        _checked(c.AddMessage(conversation_id, role, content, message_id))
        if not any(message.id == message_id for message in self.conversation(conversation_id).messages):
            added = e.MessageAdded(
                message_id or new_id(), role, content, at=time.time(), conversation_id=conversation_id
            )
            self._archive.journal.append([added])
        return self.conversation(conversation_id)

    def delete_conversation(self, conversation_id: str) -> None:
        """Stops its plans, which end as errors, and takes it off the list. Its events stay in the log."""
        for plan_id in self.conversation(conversation_id).plan_ids:
            try:
                self.cancel(plan_id)
            except PlaitError:
                if not self.status(plan_id).ended:
                    raise
            self.wait(plan_id)
        self._archive.journal.append([e.ConversationDeleted(at=time.time(), conversation_id=conversation_id)])

    # Hosting

    @contextmanager
    def permit(self, conversation_id: str = "host") -> Iterator[None]:
        """Waits for, and holds, the permit for one model call of the host's own."""
        with self._prepare_claim(conversation_id) as granted:
            granted.result()
            yield

    def serve(self, *, events: str | None = None, commands: str | None = None) -> Connection:
        """Opens the sockets until the system is closed: private ipc ones by default. `tcp://` needs `keyring` keys."""
        from plait.system.server import Server

        with self._lock:
            self._require_open()
            self._server = Server(self, self._project.settle(), events, commands)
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
        from plait.runtime.keyring import Keyring

        return Keyring(self._project.settle() / "keys.json")

    def close(self) -> None:
        """Stops every plan where it is, to be resumed, and leaves no thread, socket or process."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            if self._started:
                self._started.closing = True
            for granted in self._claims:
                with suppress(InvalidStateError):
                    granted.set_exception(PlaitError("This system was closed before it had a permit to give."))
            self._lock.wait_for(lambda: not self._calls)
        if self._server:
            self._server.close()
        if self._keeper:
            self._keeper.close()
        self._followers.close()
        self._archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self._closed:
            raise PlaitError(CLOSED)

    @contextmanager
    def _kept_open(self) -> Iterator[None]:
        with self._lock:
            self._require_open()
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                self._lock.notify_all()

    @contextmanager
    def _working(self) -> Iterator["Control"]:
        with self._kept_open():
            yield self._start()

    def _start(self) -> "Control":
        from plait.system.commands import obey
        from plait.system.control import Control
        from plait.system.keeper import Keeper

        def from_another_process(command: c.Command, _: str) -> c.Reply:
            return obey(self, command, trusted=True)

        with self._lock:
            self._require_open()
            if self._started is None:
                project, tools = self._project, self._tools
                self._keeper = Keeper(
                    project, self._engine, self._client, tools, from_another_process, self._followers.offer, self._loop
                )
                specs = tuple(tool.spec for tool in tools.values())
                self._started = Control(project, self._archive, self._keeper, specs)
            return self._started

    def _wait(self, plan_id: str | None, timeout: float | None, abandoned: threading.Event) -> Report:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with self._kept_open():
            fold = self._archive.fold(plan_id)
            report, orphaned = fold.report, False
            with self.events(report.plan.id, after=report.seq) as events:
                while not (report.ended or report.paused):
                    if self._closed:
                        raise PlaitError("This system was closed, and the plan can be resumed.")
                    if abandoned.is_set() or time.monotonic() > deadline:
                        raise TimeoutError(f"Plan {report.plan.id} is still at work.")
                    if isinstance(event := events.get(0 if orphaned else 0.1), e.Event):
                        fold.apply(event)
                    elif event is None and orphaned:
                        break
                    elif event is None:
                        orphaned = self._owner(report.plan.id) is None
            if self._keeper and report.ended:
                self._keeper.wait_until_gone(report.plan.id)
            report.owner = self._owner(report.plan.id)
            return report

    def _prepare_claim(self, conversation_id: str) -> AbstractContextManager[Future[None]]:
        from plait.system.engine import claim

        engine, limits = self._start().keeper.engine, self.settings().limits

        @contextmanager
        def refused_on_closing() -> Iterator[Future[None]]:
            with claim(engine, conversation_id, limits) as granted:
                with self._lock:
                    self._require_open()
                    self._claims.add(granted)
                try:
                    yield granted
                finally:
                    with self._lock:
                        self._claims.remove(granted)

        return refused_on_closing()

    def _owner(self, plan_id: str) -> int | None:
        from plait.runtime.ownership import Deed

        if self._keeper and (failure := self._keeper.failures.get(plan_id)):
            raise failure
        owner = Deed(self._project.state, plan_id).owner()
        return owner.pid if owner else None

    def _plan_of(self, kind: str, id: str) -> str:
        """An approval's or a conflict's id begins with its plan's."""
        if not self._archive.has_plan(plan_id := id.partition("-")[0]):
            raise PlaitError(f"There is no {kind} {id!r}. `plait status` lists them.")
        return plan_id


def _submission(request: str | Plan, conversation_id: str | None, message_id: str | None, base: str | None) -> c.Submit:
    text, plan = ("", request) if isinstance(request, Plan) else (request, None)
    return _checked(c.Submit(text, plan, conversation_id, message_id, base))


def _checked(command: C) -> C:
    """Holds a Python caller to what a socket's client is held to."""
    try:
        return msgspec.json.decode(msgspec.json.encode(command), type=type(command))
    except (msgspec.ValidationError, UnicodeError, TypeError) as error:
        raise UsageError(f"That cannot be used: {error}.") from error
