"""Runs one holder's commands on a Dask worker, from the machine that owns the plan.

A step is one command or check. For each step, a session reserves a thread on a worker, asks which git objects the
worker lacks, uploads them, has the worktree brought up to date, and runs the step. The worker keeps the session's
worktree for as long as the first reservation is held, so later steps ask for the same worker. If the worker is lost,
the step starts again on another, unless it is a command that had begun: that may have had effects, so the core decides
what follows.
"""

import asyncio
import os
import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import nullcontext, suppress
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from plait.adapters.blocking import run_to_completion
from plait.adapters.cluster import messages as m
from plait.adapters.cluster import objects
from plait.adapters.cluster.placement import ClusterLost, Placement, Slot, WorkerLost
from plait.adapters.cluster.scheduler import Worker
from plait.adapters.cluster.source import Source
from plait.adapters.worktrees.setup import SetupFailed
from plait.core import cluster
from plait.core import effects as fx
from plait.core.permissions.hosts import parse
from plait.core.text import clip
from plait_protocol import events as e

R = TypeVar("R", bound=m.Reply)

_END_SECONDS = 5  # to confirm the end of a session; after that, the scheduler tells the worker
_MAX_RECORDED = 500  # characters of a command


class Step(NamedTuple):
    effect: fx.RunCommand | fx.Check
    commits: tuple[str, ...]  # the worktree is filled from the first
    worktree: m.Prepare | None = None  # None for a check in a fresh worktree
    home_path: str = ""  # of the holder's worktree

    @property
    def subtask_id(self) -> str | None:
        return self.worktree.holder.subtask_id if self.worktree else None

    @property
    def kind(self) -> Literal["command", "verify", "check"]:
        if isinstance(self.effect, fx.RunCommand):
            return "command"
        return "verify" if self.worktree else "check"


class Outcome(NamedTuple):
    ran: m.Ran
    worker: Worker
    waited: float
    moved: bool  # the step ran in a new worktree, without what the holder's earlier commands left


class RemoteSession:
    """Runs one step at a time. With `keep`, the steps stay on one worker and share a worktree there."""

    def __init__(self, placement: Placement, source: Source, *, keep: bool) -> None:
        self._placement, self._source, self._keep = placement, source, keep
        self._first: Slot | None = None  # the worker keeps the session for as long as this is reserved
        self._ignored: m.Files = {}  # the ignored files, as they were last sent
        self._has_begun = False  # whether the current step's command has started
        self._has_left_files = False  # a step has run in the worktree on this worker
        self._moved = False  # such a worktree was lost, and the agent has not been told yet
        self.has_background = False

    async def run(self, step: Step, avoid: Collection[str] = ()) -> Outcome:
        """Raises `WorkerLost` only once a command has begun. A check is safe to repeat, and so starts again."""
        started, lost = time.monotonic(), 0
        unusable: Worker | None = None
        while True:
            slot, self._has_begun = None, False
            try:
                slot = await self._reserve(avoid)
                outcome = await self._run_in(slot, step, started)
                if unusable and unusable != slot.worker:
                    why = f"The setup command fails there, and passes on {slot.worker.name}."
                    await self._placement.refuse(unusable, why)
                return outcome
            except SetupFailed:
                self._forget()
                if not slot or unusable or not await self._placement.has_other_than(slot.worker):
                    raise
                unusable, avoid = slot.worker, (*avoid, slot.worker.address)  # the fault may be that worker's
            except WorkerLost:
                self._forget()
                if slot and not self._placement.has_refused(slot.worker):
                    lost += 1
                    await self._placement.record(e.WorkerLost(slot.worker.name, subtask_id=step.subtask_id))
                if self._has_begun and isinstance(step.effect, fx.RunCommand):
                    self._moved = False  # the note about the interruption tells the agent already
                    raise
                if why := cluster.too_many_losses(lost):
                    raise ClusterLost(why) from None
            except BaseException:
                await self.close(wait=True)
                raise
            finally:
                if slot and slot is not self._first:
                    slot.reservation.release()

    async def end_background(self, effect: fx.RunCommand) -> m.Ran | None:
        """Sends `effect`, which ends the background commands, without waiting for a thread. None if they are gone."""
        self.has_background = False
        with suppress(WorkerLost):
            return await self._call(self._first, m.Run(effect, keep=True), m.Ran) if self._first else None
        self._forget()
        return None

    async def close(self, *, wait: bool = False) -> None:
        """With background commands, or with `wait`, this waits until the worker has ended the session's processes."""
        try:
            if self._first and (wait or self.has_background):
                with suppress(WorkerLost, TimeoutError):
                    async with asyncio.timeout(_END_SECONDS):
                        await self._call(self._first, m.End(), m.Ready)
        finally:
            self._forget()

    def _forget(self) -> None:
        if self._first:
            self._first.reservation.release()
            self._moved |= self._has_left_files
        self._first, self._ignored, self.has_background, self._has_left_files = None, {}, False, False

    async def _reserve(self, avoid: Collection[str]) -> Slot:
        if self._first:
            with suppress(WorkerLost):
                return await self._placement.reserve(on=self._first.worker)
            self._forget()
        return await self._placement.reserve(avoid=avoid)

    async def _run_in(self, slot: Slot, step: Step, started: float) -> Outcome:
        effect, path = step.effect, ""
        sent = await self._send_objects(slot, step)
        if worktree := step.worktree:
            changed = {name: file for name, file in worktree.ignored.items() if self._ignored.get(name) != file}
            unlisted = self._ignored.keys() - worktree.ignored.keys()  # deleted, or no longer ignored
            root = os.fsencode(step.home_path)
            deleted: m.Files = {name: None for name in unlisted if not os.path.lexists(root + b"/" + name)}
            sent += _size(changed)
            path = (await self._call(slot, replace(worktree, ignored=deleted | changed), m.Ready)).path
            self._ignored = worktree.ignored
        # An agent knows its worktree by the path at home. A path that needs quotes could change the command's meaning.
        if path and shlex.quote(path) == path:
            effect = replace(effect, command=effect.command.replace(step.home_path, path))
        placed = slot.worker.name, step.kind, clip(step.effect.command, _MAX_RECORDED), sent
        await self._placement.record(e.CommandPlaced(*placed, subtask_id=step.subtask_id))
        waited = time.monotonic() - started
        self._has_begun = True
        ran = await self._call(slot, m.Run(effect, self._keep), m.Ran)
        self._source.open_hosts.add(map(parse, ran.hosts))
        if path:
            ran = replace(ran, result=replace(ran.result, output=ran.result.output.replace(path, step.home_path)))
        self.has_background |= isinstance(ran.result, fx.Exited) and bool(ran.result.log)
        moved, self._has_left_files = self._moved, True
        self._moved &= step.kind == "verify"  # the agent may never see a verify's output, so tell it again
        if not self._keep:
            self._forget()
        return Outcome(ran, slot.worker, waited, moved)

    async def _send_objects(self, slot: Slot, step: Step) -> int:
        """Uploads what the worker lacks for the step, and returns the number of bytes."""
        source, config, sent = self._source, None, 0
        if self._first is None:
            self._first = slot
            config = await run_to_completion(source.terms, step.commits[0])
            sent += _size(config.copies)
        wanted = await run_to_completion(source.wanted, step.commits, *([step.worktree.tree] if step.worktree else []))
        async with self._placement.transfers[slot.worker.address]:
            for missing, known in (await self._call(slot, m.Offer(wanted, config), m.Missing)).wanted:
                async with nullcontext() if known else self._placement.first_transfers:
                    uploads = self._uploads(missing, known, step.commits[0])
                    while upload := await run_to_completion(next, uploads, None):
                        await self._call(slot, upload, m.Ready)
                        sent += sum(len(part.data) for part in upload.parts)
        return sent

    def _uploads(self, wanted: m.Wanted, known: tuple[str, ...], commit: str) -> Iterator[m.Upload]:
        repository, batch, size = self._source.repository_of(wanted.module), [], 0
        for part in objects.parts(repository, wanted, known, lfs=self._source.uses_lfs(commit) and not wanted.module):
            batch.append(part)
            size += len(part.data)
            if size >= objects.PART_BYTES:
                yield m.Upload(tuple(batch), None)
                batch, size = [], 0
        yield m.Upload(tuple(batch), wanted)

    async def _call(self, slot: Slot, request: m.Offer | m.Upload | m.Prepare | m.Run | m.End, expected: type[R]) -> R:
        assert self._first
        envelope = m.Envelope(slot.reservation.key, self._first.reservation.key, request, self._source.open_hosts.names)
        if isinstance(reply := await self._placement.call(slot.worker, envelope), m.SetupFailure):
            raise SetupFailed(reply.detail, reply.refused)
        assert isinstance(reply, expected)
        return reply


def _size(files: m.Files) -> int:
    return sum(len(file.content) for file in files.values() if file)
