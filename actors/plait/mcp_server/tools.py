"""The tools. Each is one class: its name is the tool's, and its fields are the tool's arguments.

A model reads the docstrings and descriptions here, and can give no field that is not here. No tool approves, resolves,
resumes or applies: those are the user's decisions.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Annotated, ClassVar, NamedTuple

import msgspec
from mcp.types import ToolAnnotations
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from plait.mcp_server import limits
from plait.mcp_server.arguments import Arguments
from plait.mcp_server.limits import Json
from plait.mcp_server.status import Advice, progress, read_report, state, status_record
from plait.system.asynchronous import AsyncSystem
from plait_protocol import commands as c
from plait_protocol import values
from plait_protocol.errors import UsageError
from plait_protocol.records import Report

DEFAULT_TIMEOUT = 45  # seconds; clients usually give up on a call after 60
PROGRESS_SECONDS = 2.0

_READS = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_ADDS = ToolAnnotations(read_only_hint=False, destructive_hint=False)
_STOPS = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)

PlanId = Annotated[str, Meta(min_length=1, description="As `run` or `merge` gave it.")]
Base = Annotated[str, Meta(description="The branch or commit to start from. By default, HEAD.")]
Seen = Annotated[
    int, Meta(ge=0, description="The `seq` of the status that you read. If that is out of date, the call is refused.")
]
Offset = Annotated[int, Meta(ge=0, description="The `next_offset` of the page before.")]


class Host(NamedTuple):
    system: AsyncSystem
    advice: Advice
    notify: Callable[[float, str], Awaitable[None]]  # sends the caller progress: a number that grows, and a message


class Tool(Arguments):
    hints: ClassVar[ToolAnnotations]

    async def call(self, host: Host) -> Json:
        raise NotImplementedError


class Subtask(Arguments):
    """One agent's work, in a git worktree of its own."""

    # Each field becomes the field of `SubtaskSpec` that has its name.
    id: Annotated[str, Meta(description="A short name, unique in the plan.")]
    intent: Annotated[str, Meta(description="What to do, in full. Its agent cannot see your conversation.")]
    deps: Annotated[tuple[str, ...], Meta(description="The ids of the subtasks whose work it needs first.")] = ()
    files: Annotated[tuple[str, ...], Meta(description="The paths that it expects to write.")] = ()
    persona: Annotated[str, Meta(description="coder, architect, tester, reviewer, or one of the user's.")] = "coder"
    tools: Annotated[tuple[str, ...], Meta(description="By default, the persona's.")] | UnsetType = UNSET


class Plan(Arguments):
    """Your own split of the work. Subtasks run at once unless `deps` orders them, so give them different files."""

    subtasks: tuple[Subtask, ...]
    request: Annotated[str, Meta(description="The goal of the whole plan.")] = ""
    notes: Annotated[str, Meta(description="What all subtasks must agree on, such as names and signatures.")] = ""


class Run(Tool):
    """Starts coding agents on a task, in parallel, and returns a `plan_id` at once. Call `wait` next.

    Give a `request` for Plait to split, or a `plan` that you have split. The agents start from the last commit,
    unless you ask for `uncommitted`. Their work is merged into a new branch, where the project's check runs. The user's
    checkout does not change. A plan cannot hold shell commands or settings.
    """

    request: Annotated[str, Meta(description="What to do, in full. The agents cannot see your conversation.")] = ""
    plan: Plan | UnsetType = UNSET
    base: Base = ""
    follow_up: Annotated[str, Meta(description="The id of an ended plan, to build on its unapplied work.")] = ""
    issue: Annotated[int, Meta(ge=1, description="The number of a ticket, whose text is the request.")] | UnsetType = (
        UNSET
    )
    uncommitted: Annotated[bool, Meta(description="Start from the checkout with its uncommitted changes.")] = False

    hints = _ADDS

    async def call(self, host: Host) -> Json:
        work: str | values.Plan = self.request
        if self.plan is not UNSET:
            plan = msgspec.convert(msgspec.to_builtins(self.plan), values.Plan)
            work = replace(plan, request=self.request or plan.request)
        elif not (self.request.strip() or self.issue):
            raise UsageError("Say what to do: give a `request` or a `plan`.")
        conversation_id = (await host.system.status(self.follow_up)).plan.conversation_id if self.follow_up else None
        base, issue = self.base or None, self.issue or None
        plan_id = await host.system.submit(
            work, conversation_id=conversation_id, base=base, issue=issue, uncommitted=self.uncommitted
        )
        return await _started(host.system, plan_id)


class Merge(Tool):
    """Starts merging existing git branches into one new, checked branch, and returns a `plan_id`. Call `wait` next.

    The branches and the user's checkout do not change. A conflict that Plait cannot settle waits for the user.
    """

    branches: Annotated[tuple[str, ...], Meta(min_length=1, description="Their names, in the order to merge them.")]
    base: Base = ""

    hints = _ADDS

    async def call(self, host: Host) -> Json:
        return await _started(host.system, await host.system.merge(self.branches, base=self.base or None))


class Wait(Tool):
    """Waits until a plan ends, pauses or `timeout` passes, and returns its status record. Read `state` and `next`.

    `state` is one of:
    - running: the time limit passed, and the plan goes on. Call `wait` again.
    - paused: it needs the user, for an approval, a conflict, more budget or a provider's limit. Show them the
      `plait` commands in `next`.
    - interrupted: no process runs it. The user can carry it on with `plait resume`.
    - done: the work is on `plan.branch`. Report `plan.check`, any `findings` and any subtask that failed. The user
      takes the work with `plait apply`.
    - error: it failed or was cancelled, and `next` says why.
    """

    plan_id: PlanId
    timeout: Annotated[float, Meta(ge=0, description="Seconds. Stay below your limit on a call.")] = DEFAULT_TIMEOUT
    through_pause: Annotated[
        bool, Meta(description="Go on waiting while it is paused. Use it only after telling the user what to decide.")
    ] = False

    hints = _READS

    async def call(self, host: Host) -> Json:
        unfinished = ("running", "paused") if self.through_pause else ("running",)
        start, report = time.monotonic(), await read_report(host.system, self.plan_id)
        while state(report) in unfinished and (waited := time.monotonic() - start) < self.timeout:
            await host.notify(waited, progress(report))
            await _wait_for_change(host.system, report, min(PROGRESS_SECONDS, self.timeout - waited))
            report = await read_report(host.system, self.plan_id)
        return limits.shortened(status_record(report, host.system.sync.root, host.advice))


class Status(Tool):
    """Returns a plan's status record at once, as `wait` describes it.

    Long texts and lists are shortened, and `cut` names them. Give one of those names as `part` to read it whole.
    """

    plan_id: Annotated[str, Meta(description="By default, the project's newest plan.")] = ""
    part: Annotated[str, Meta(description="A path in the record, such as subtasks/0/output. It comes in pages.")] = ""
    offset: Offset = 0

    hints = _READS

    async def call(self, host: Host) -> Json:
        report = await read_report(host.system, self.plan_id or None)
        record = status_record(report, host.system.sync.root, host.advice)
        if self.part:
            return limits.page("text", limits.part(record, self.part), self.offset)
        if self.offset:
            raise UsageError("An `offset` needs a `part` to page through, such as subtasks.")
        return limits.shortened(record)


class Diff(Tool):
    """Returns the change that `plait apply` would bring, or one subtask's change, as a unified diff.

    A long diff comes in pages, until `next_offset` is null. For a large change, ask for `stat`, and then for `paths`.
    """

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(description="Only what this subtask changed, once it has ended.")] = ""
    attempt: Annotated[int, Meta(ge=0, description="Only this one of that subtask's `attempts`.")] = 0
    paths: Annotated[tuple[str, ...], Meta(description="Only these files or folders, from the repository's root.")] = ()
    stat: Annotated[bool, Meta(description="Only list the files, and how many lines changed.")] = False
    offset: Offset = 0

    hints = _READS

    async def call(self, host: Host) -> Json:
        query = c.Diff(self.plan_id, self.subtask_id or None, self.stat, self.paths, self.attempt or None)
        reply = await host.system.send(query)
        return limits.page("diff", reply.text, self.offset) | {"note": reply.note}


class Tell(Tool):
    """Gives guidance to a subtask that has not ended. Its agent reads it before its next step. It approves nothing."""

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(min_length=1, description="Its `id` in the status record.")]
    text: Annotated[str, Meta(min_length=1, description="What its agent should know, or do differently.")]
    seen: Seen | UnsetType = UNSET

    hints = _ADDS

    async def call(self, host: Host) -> Json:
        await host.system.send(c.Tell(**msgspec.to_builtins(self)))
        return {"plan_id": self.plan_id, "next": "Its agent reads that when it next runs. Call `wait`."}


class Cancel(Tool):
    """Stops a plan, or one subtask and those that depend on it. No finished work is deleted."""

    plan_id: PlanId
    subtask_id: Annotated[str, Meta(min_length=1, description="Only this subtask.")] | UnsetType = UNSET
    seen: Seen | UnsetType = UNSET

    hints = _STOPS

    async def call(self, host: Host) -> Json:
        await host.system.send(c.Cancel(**msgspec.to_builtins(self)))
        return {"plan_id": self.plan_id, "next": "It is being stopped. Call `wait` to see how the plan ends."}


class Tickets(Tool):
    """Lists the tickets and tasks of `plait work`, newest first, each with its status, pull request, plans and cost."""

    offset: Offset = 0

    hints = _READS

    async def call(self, host: Host) -> Json:
        return limits.page("tickets", _lines(await host.system.tickets()), self.offset)


class Cost(Tool):
    """Lists the tokens and dollars that were spent, by plan, model and day."""

    days: Annotated[float, Meta(gt=0, le=36_500, description="How far to look back.")] = 7
    offset: Offset = 0

    hints = _READS

    async def call(self, host: Host) -> Json:
        return limits.page("costs", _lines(await host.system.cost(time.time() - self.days * 86_400)), self.offset)


def _lines(records: Sequence[msgspec.Struct]) -> str:
    return msgspec.json.Encoder().encode_lines(records).decode()


TOOLS = {tool.__name__.lower(): tool for tool in (Run, Merge, Wait, Status, Diff, Tell, Cancel, Tickets, Cost)}


async def _started(system: AsyncSystem, plan_id: str) -> Json:
    warnings = (await system.status(plan_id)).plan.warnings
    return {"plan_id": plan_id, "warnings": list(warnings), "next": "The plan has started. Call `wait`."}


async def _wait_for_change(system: AsyncSystem, report: Report, seconds: float) -> None:
    with suppress(TimeoutError):
        if not report.paused:
            await system.wait(report.plan.id, timeout=seconds)
            return
        async with asyncio.timeout(seconds):  # `system.wait` would return at once
            with system.events(report.plan.id, after=report.seq) as events:
                await anext(aiter(events), None)
