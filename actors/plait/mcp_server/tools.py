"""What each tool does. None of them approves, resolves, resumes or applies: those are the user's decisions."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from plait.mcp_server import arguments, limits
from plait.mcp_server.limits import Json
from plait.mcp_server.status import Advice, progress, state, status_record
from plait.system.asynchronous import AsyncSystem
from plait_protocol import commands as c
from plait_protocol.errors import UsageError
from plait_protocol.records import Report
from plait_protocol.values import Plan

PROGRESS_SECONDS = 2.0


@dataclass
class ToolCall:
    """One call of a tool. `notify` sends its caller a progress notification: a number that grows, and a message."""

    system: AsyncSystem
    advice: Advice
    notify: Callable[[float, str], Awaitable[None]]

    async def run(self, given: arguments.Run) -> Json:
        work: str | Plan = given.request
        if given.plan is not UNSET:
            plan = msgspec.convert(msgspec.to_builtins(given.plan), Plan)
            work = replace(plan, request=given.request or plan.request)
        elif not given.request.strip():
            raise UsageError("Say what to do: give a `request` or a `plan`.")
        conversation_id = (await self.system.status(given.follow_up)).plan.conversation_id if given.follow_up else None
        plan_id = await self.system.submit(work, conversation_id=conversation_id, base=given.base or None)
        return await self._started(plan_id)

    async def merge(self, given: arguments.Merge) -> Json:
        return await self._started(await self.system.merge(given.branches, base=given.base or None))

    async def wait(self, given: arguments.Wait) -> Json:
        unfinished = ("running", "paused") if given.through_pause else ("running",)
        start, report = time.monotonic(), await self._report(given.plan_id)
        while state(report) in unfinished and (waited := time.monotonic() - start) < given.timeout:
            await self.notify(waited, progress(report))
            await self._wait_for_change(report, min(PROGRESS_SECONDS, given.timeout - waited))
            report = await self._report(given.plan_id)
        return limits.shortened(self._record(report))

    async def status(self, given: arguments.Status) -> Json:
        record = self._record(await self._report(given.plan_id or None))
        if given.part:
            return limits.page("text", limits.part(record, given.part), given.offset)
        if given.offset:
            raise UsageError("An `offset` needs a `part` to page through, such as subtasks.")
        return limits.shortened(record)

    async def diff(self, given: arguments.Diff) -> Json:
        reply = await self.system.send(c.Diff(given.plan_id, given.subtask_id or None, given.stat, given.paths))
        return limits.page("diff", reply.text, given.offset) | {"note": reply.note}

    async def tell(self, given: arguments.Tell) -> Json:
        await self._steer(c.Tell, given)
        return {"plan_id": given.plan_id, "next": "Its agent reads that when it next runs. Call `wait`."}

    async def cancel(self, given: arguments.Cancel) -> Json:
        await self._steer(c.Cancel, given)
        return {"plan_id": given.plan_id, "next": "It is being stopped. Call `wait` to see how the plan ends."}

    async def _steer(self, kind: type[c.Steering], given: arguments.Arguments) -> None:
        """The tool's arguments have the names of the command's fields."""
        await self.system.send(kind(**msgspec.to_builtins(given)))

    async def _started(self, plan_id: str) -> Json:
        warnings = (await self.system.status(plan_id)).plan.warnings
        return {"plan_id": plan_id, "warnings": list(warnings), "next": "The plan has started. Call `wait`."}

    async def _report(self, plan_id: str | None) -> Report:
        report = await self.system.status(plan_id)
        if state(report) == "interrupted":  # or the plan ended between the reads of its events and of its owner
            return await self.system.status(report.plan.id)
        return report

    async def _wait_for_change(self, report: Report, seconds: float) -> None:
        with suppress(TimeoutError):
            if not report.paused:
                await self.system.wait(report.plan.id, timeout=seconds)
                return
            async with asyncio.timeout(seconds):  # `wait` would return at once
                with self.system.events(report.plan.id, after=report.seq) as events:
                    await anext(aiter(events), None)

    def _record(self, report: Report) -> Json:
        return status_record(report, self.system.sync.root, self.advice)
