"""One outside agent's process, and Plait's Agent Client Protocol session with it.

An effect has one result, but a prompt turn has many: text, tool calls, permission requests, usage. So the prompt runs
as a background task that queues its results in an `OpenTurn`, and the core reads them with one `FollowTurn` after
another. `follow` keeps returning the first queued result until `FollowTurn.after` changes, which shows that the core
has stored that result. So a cancelled or repeated effect loses nothing, and an agent that asks for permission gets its
answer only after the decision is in the journal.
"""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import acp
from acp import schema
from acp.connection import Connection
from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from plait.adapters.agents import choices, failures
from plait.adapters.agents.calls import CallContext
from plait.adapters.agents.jobs import Jobs
from plait.adapters.agents.setup import AgentSetup
from plait.adapters.agents.turn import OpenTurn
from plait.adapters.agents.usage import UsageMeter
from plait.adapters.models.catalog import price_of
from plait.adapters.models.lenient_json import field, objects, string
from plait.adapters.sandbox.piped import PipedProcess
from plait.core import effects as fx
from plait.core.presets import Preset
from plait.core.text import clip
from plait_protocol.codes import Reason
from plait_protocol.settings import McpServer
from plait_protocol.values import Usage

logging.getLogger("acp").addHandler(logging.NullHandler())  # or Python prints its tracebacks on the terminal

GRACE_SECONDS = 2.0  # to end a cancelled turn, and then to save its session and exit
_FAILURES = (acp.RequestError, ConnectionError, ValidationError)

Message = TypeVar("Message", bound=BaseModel)


class Session:
    def __init__(
        self, name: str, agent: Preset, setup: AgentSetup, process: PipedProcess, context: CallContext
    ) -> None:
        self.name, self._agent, self.process, self._context = name, agent, process, context
        self.setup, self.gateway = setup, setup.gateway
        self.id = self._model = ""
        self.turn: OpenTurn | None = None
        self._meter, self._after = UsageMeter(), 0
        # The usage that the agent reports in a metered turn. It is charged only if the gateway saw no call.
        self._withheld_usage: list[fx.UsageSeen] = []
        self._last_returned: fx.Result | None = None
        self._jobs: Jobs | None = None
        self._must_restart = False
        self._connection: Connection | None = None
        self._prompting: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        """Whether the agent could take a prompt now."""
        is_up = bool(self.id) and not (self.process.has_ended or self._must_restart)
        return is_up and (self.turn is None or self.turn.is_over)

    async def open(self, effect: fx.OpenSession, servers: Mapping[str, McpServer], mode: str) -> fx.Result:
        """Connects to the agent, and loads the earlier session or else makes a new one."""
        try:
            async with asyncio.timeout(effect.time_limit):
                await self.process.connect()
                # Not the SDK's typed client, which logs a traceback for each vendor-specific method.
                self._connection = Connection(self._handle, self.process.writer, self.process.reader)
                return await self._open(effect, servers, mode)
        except TimeoutError:
            return self._failed(
                f"did not answer within {effect.time_limit:g} seconds. Does its command speak ACP?", Reason.TIMEOUT
            )
        except _FAILURES as error:
            return await self._failure(error)

    async def follow(self, effect: fx.FollowTurn, on_text: Callable[[str], None]) -> fx.Result:
        """Returns the turn's next result, first sending the prompt if this is a new turn."""
        if self.turn is None or self.turn.number != effect.turn:
            self.turn = OpenTurn(effect.turn, self._context, on_text)
            self._prompting = asyncio.create_task(self._prompt(self.turn, effect.prompt))
        elif effect.after != self._after:
            self.turn.answer(effect.granted)
        turn, self._after = self.turn, effect.after
        while time.time() < effect.deadline or turn.is_over:
            turn.changed.clear()
            if turn.results:
                self._last_returned = turn.results[0][0]
                return self._last_returned
            if effect.interrupt and not (turn.awaits_a_call or turn.is_cancelled):
                await self._cancel(turn)
            if turn.runs_a_call:
                setting, limit = "command-timeout", effect.call_limit
            else:
                setting, limit = "timeout", effect.idle_limit
            waits_for_model = self.gateway and self.gateway.is_busy
            time_left = limit if waits_for_model else turn.heard_at + limit - time.time()
            if time_left <= 0:
                return self._failed(f"was silent for {limit:g} seconds, which is its `{setting}`.", Reason.TIMEOUT)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(time_left, effect.deadline - time.time())):
                    await turn.changed.wait()
        return self._failed("used up max-time.", Reason.TIMEOUT)

    async def close(self) -> list[fx.UsageSeen]:
        """Ends the agent and every process that it started. Returns the usage that no effect has returned yet."""
        grace = 0.0
        try:
            if self.turn and self._prompting and not self.turn.is_over:
                await self._cancel(self.turn)
                await asyncio.wait([self._prompting], timeout=GRACE_SECONDS)
            if self.is_idle:
                self.process.writer.close()
                grace = GRACE_SECONDS
        finally:
            await self.process.end(grace)
            if self._connection:
                with suppress(ConnectionError):
                    await self._connection.close()
            if self._prompting:
                self._prompting.cancel()
            await self.setup.close()
        unread = (result for result, _ in (self.turn.results if self.turn else ()) if result is not self._last_returned)
        return [*(result for result in unread if isinstance(result, fx.UsageSeen)), *self._uncounted()]

    # What Plait asks

    async def _open(
        self, effect: fx.OpenSession, servers: Mapping[str, McpServer], mode: str
    ) -> fx.SessionOpened | fx.Failed:
        capabilities = schema.ClientCapabilities(field_meta=self._agent.client_meta or None)
        hello = schema.InitializeRequest(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=capabilities)
        answer = _read(schema.InitializeResponse, await self._request("initialize", hello))
        if answer.protocol_version != acp.PROTOCOL_VERSION:
            return self._failed(f"speaks ACP {answer.protocol_version}, and Plait {acp.PROTOCOL_VERSION}.")
        if too_old := self._too_old(answer.agent_info.version if answer.agent_info else ""):
            return too_old
        if method := self.setup.access.auth_method:
            with suppress(acp.RequestError):  # if authentication was needed, the next request fails and says so
                await self._request("authenticate", schema.AuthenticateRequest(method_id=method))
        offered = answer.agent_capabilities or schema.AgentCapabilities()
        has_http = bool(offered.mcp_capabilities and offered.mcp_capabilities.http)
        listed = [_server(name, server) for name, server in servers.items() if has_http or not server.url]
        place: dict[str, Any] = {"cwd": str(self._context.worktree), "mcp_servers": listed}
        place["field_meta"] = self._agent.session_meta or None
        id, made, reported = "", None, (Usage(), 0.0)
        if (earlier := effect.session_id) and offered.load_session:
            with suppress(acp.RequestError):
                made = await self._request("session/load", schema.LoadSessionRequest(session_id=earlier, **place))
                id, reported = earlier, (effect.reported, effect.reported_cost)
        loaded = bool(id)
        if not loaded:
            made = await self._request("session/new", schema.NewSessionRequest(**place))
            id = _read(schema.NewSessionResponse, made).session_id
        if mode:  # a failure must be fatal, since in another mode the agent might act without asking
            await self._request("session/set_mode", schema.SetSessionModeRequest(session_id=id, mode_id=mode))
        self._model, made = await self._choose(id, made, "model", effect.model)
        await self._choose(id, made, "thought_level", effect.effort)
        self._meter = UsageMeter(*reported, thinking_apart=self._agent.thinking_apart)
        self._jobs = await asyncio.to_thread(Jobs, self.process.pid)
        self.id = id
        return fx.SessionOpened(id, loaded, metered=self.gateway is not None)

    async def _choose(self, id: str, session: Any, category: str, wanted: str) -> tuple[str, Any]:
        """Selects `wanted`, if the agent offers it. Returns the value now in force, and the session's options.

        The options may have changed, since each model has its own efforts.
        """
        assert self._connection
        if (choice := choices.choice_of(session, category)) is None:
            return "", session
        if wanted and (request := choice.request_for(wanted)):
            with suppress(acp.RequestError):
                answer = await self._connection.send_request(choice.method, {"sessionId": id, **request})
                return request[choice.value_name], answer if field(answer, "configOptions") else session
        return choice.current, session

    async def _prompt(self, turn: OpenTurn, text: str) -> None:
        self._meter.begin_turn()
        if self.gateway:
            self.gateway.begin_turn(turn.heard)
        request = schema.PromptRequest(session_id=self.id, prompt=[schema.TextContentBlock(type="text", text=text)])
        answer = None
        try:
            answer = await self._request("session/prompt", request)
            stop_reason = schema.PromptResponse.model_validate(answer).stop_reason
            self._report(turn, self._meter.of_turn(answer.get("usage")))
            if failed := failures.in_answer(answer):
                raise failed
        except _FAILURES as error:
            if (said := turn.take_text()).strip():
                turn.add(fx.Spoke(said))
            ending = await self._failure(error)
        else:
            assert self._jobs
            jobs = await asyncio.to_thread(self._jobs.running, turn.commands())
            ending = fx.TurnEnded(stop_reason, turn.take_answer(), self.process.error_output, jobs)
        if self.gateway:
            await self.gateway.end_turn()
        self._report(turn, await asyncio.to_thread(self._priced, answer))
        turn.add(*self._uncounted())
        turn.end(ending)

    async def _cancel(self, turn: OpenTurn) -> None:
        assert self._connection
        turn.cancel()
        with suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await self._connection.send_notification("session/cancel", {"sessionId": self.id})

    async def _request(self, method: str, request: BaseModel) -> Any:
        assert self._connection
        return await self._connection.send_request(method, _wire(request))

    # What the agent sends

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Any:
        """Handles a message from the agent. Updates outside a turn are ignored: they only replay a loaded session."""
        turn = self.turn if self.turn and not self.turn.is_over else None
        if turn:
            turn.heard()
        if method == "session/request_permission":
            request = _read(schema.RequestPermissionRequest, params)
            if turn and all(option.kind != "allow_once" for option in request.options):
                turn.add(self._failed("offers no way to allow just one call, and Plait grants no more."))
            return _outcome(await turn.permits(request.tool_call) if turn else None, request.options)
        if not is_notification:
            raise acp.RequestError.method_not_found(method)
        if method == "session/update" and turn:
            with suppress(ValidationError):  # a kind of update that is newer than the SDK
                self._update(turn, _read(schema.SessionNotification, params))
        return None

    def _update(self, turn: OpenTurn, notification: schema.SessionNotification) -> None:
        match update := notification.update:
            case schema.AgentMessageChunk():
                if isinstance(update.content, schema.TextContentBlock):
                    turn.said(update.content.text)
                self._report(turn, self._meter.of_call((update.field_meta or {}).get("usage")))
            case schema.ToolCallStart() | schema.ToolCallProgress():
                turn.call_changed(update)
                self._meter.expect_call()
            case schema.UsageUpdate(used=used, cumulative_usage=tokens, cost=cost):
                if not turn.runs_a_call:
                    self._report(turn, self._meter.of_context(used))
                self._report(turn, self._meter.of_session(tokens and _wire(tokens)))
                self._report(turn, self._meter.cost_of_session(cost.amount if cost and cost.currency == "USD" else 0))

    # What the agent spends

    def _report(self, turn: OpenTurn, seen: list[fx.UsageSeen]) -> None:
        if self.gateway:
            self._withheld_usage += seen
        else:
            turn.add(*seen)

    def _uncounted(self) -> list[fx.UsageSeen]:
        """Takes the withheld usage, and returns it if the gateway saw no call in this turn.

        A project's own settings can send an agent's calls around the gateway. Then only the agent's reports show the
        cost.
        """
        withheld, self._withheld_usage = self._withheld_usage, []
        return [] if self.gateway and self.gateway.was_called else withheld

    def _priced(self, answer: Any) -> list[fx.UsageSeen]:
        """Estimates the turn's cost if the agent reported none, at the price of the most expensive model that it names.

        Returns nothing if a price is set under the agent's name, because the core applies that price.
        """
        usage, settings = self._meter.unpriced, self.setup.settings
        if not usage.total or self.name in settings.prices or (self.gateway and self.gateway.was_called):
            return []
        named = [string(each, "model") for each in objects(field(answer, "_meta", "quota", "model_usage"))]
        models = filter(None, named or [self._model])
        prices = (settings.prices.get(model) or price_of(settings, choices.plain(model)) for model in models)
        costs = [replace(price, above=()).cost(usage) for price in prices if price]  # no long-prompt rates for a sum
        return [fx.UsageSeen(Usage(), max(*costs, 0.0))] if costs else []

    # Failures

    async def _failure(self, error: acp.RequestError | ConnectionError | ValidationError) -> fx.Result:
        if isinstance(error, ConnectionError):
            return self._failed(f"ended with exit status {await self.process.end(GRACE_SECONDS)}.")
        if isinstance(error, ValidationError):
            faults = "; ".join(" ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
            return self._failed(f"sent an answer that is not valid ACP: {clip(faults, 500)}.")
        if limit := failures.limit_in(error):
            return limit
        if not failures.is_logged_out(error):
            return self._failed(f"failed: {failures.said(error)}")
        if await self.setup.has_newer_login():
            self._must_restart = True
            return fx.LimitReached("Its login has just been renewed, so it starts again.")
        return failures.not_logged_in(self.name, self._agent, f"It says: {failures.said(error)}")

    def _too_old(self, version: str) -> fx.Failed | None:
        found = re.match(r"(\d{1,9})\.(\d{1,9})", version)
        if not found or (int(found[1]), int(found[2])) >= self._agent.oldest:
            return None
        return fx.Failed(
            Reason.AGENT_MISSING,
            f"{self.name} is version {found.string[:30]}, which is too old: Plait needs "
            f"{'.'.join(map(str, self._agent.oldest))} or later. On a Node before 22, npm installs an old one. "
            f"Upgrade it, on Node 22 or later, with: {self._agent.install}@latest",
        )

    def _failed(self, what: str, reason: Reason = Reason.AGENT_FAILED) -> fx.Failed:
        output = self.process.error_output
        if reason != Reason.TIMEOUT and self.setup.reaches_no_provider:
            what += f" In the sandbox it can reach no provider: set `api` or `network` under [agents.{self.name}]."
        if output:
            what += f" Its error output ends:\n{output}"
        return fx.Failed(reason, f"{self.name} {what}")


def _outcome(granted: bool | None, options: list[schema.PermissionOption]) -> dict[str, Any]:
    """The answer to a permission request. It never picks `allow_always`, after which the agent would stop asking."""
    kind = {True: "allow_once", False: "reject_once", None: None}[granted]
    chosen = next((option.option_id for option in options if option.kind == kind), None)
    return {"outcome": {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}}


def _server(name: str, server: McpServer) -> schema.HttpMcpServer | schema.McpServerStdio:
    if server.url:
        headers = [schema.HttpHeader(name=key, value=value) for key, value in server.headers.items()]
        return schema.HttpMcpServer(type="http", name=name, url=server.url, headers=headers)
    env = [schema.EnvVariable(name=key, value=value) for key, value in server.env.items()]
    return schema.McpServerStdio(name=name, command=server.command[0], args=list(server.command[1:]), env=env)


def _read(kind: type[Message], received: Any) -> Message:
    return kind.model_validate(received, context=acp.WIRE_VALIDATION_CONTEXT)


def _wire(message: BaseModel) -> dict[str, Any]:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)
