"""One plan under one owner: how it is taken up, and how its actors write to and read from the log."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from plait.core.actor_factory import Core, create_core
from plait.core.addresses import COORDINATOR, MERGER, Address
from plait.core.messages import ActorCommand, EventBatch, Reopen, Tick
from plait.core.plan_context import PlanContext
from plait.core.routing import recipients
from plait.runtime import streams
from plait.runtime.ports import Log
from plait_protocol import events as e
from plait_protocol.fold import fold_plan

Observer = Callable[[list[e.Event]], None]


class PlanSession:
    """`observe` gets the events that are committed, in the log's order. Other writers wait until it returns."""

    def __init__(self, log: Log, plan_id: str, observe: Observer | None = None) -> None:
        events = log.read(streams.of_plan(plan_id))
        fold = fold_plan(events)
        self.log, self.context, self.taken_up = log, PlanContext.of(fold), fold.taken_up
        self.has_ended, self.observe = fold.report.ended, observe
        self.unfinished = _unfinished(events)
        self._last_heard = {actor: event.seq for event in events for actor in recipients(event)}

    def take_up(self, taken_up: e.PlanTakenUp, reopen: Reopen | None, now: float) -> bool:
        """Records a new owner of a plan at rest. Returns False, and records none, if the plan has ended and stays so.

        The new owner has a new account, so open a new session to run the plan.
        """
        if reopen:
            self.decide_at_rest(COORDINATOR, reopen, now)
        if not self.has_ended:
            self.commit([storable(taken_up)], now)
        return not self.has_ended

    def decide_at_rest(self, actor: Address, command: ActorCommand, now: float) -> None:
        """Has an actor of a plan that is not running decide a command. The effects wait for a resume."""
        events = self.rebuild(actor).decide(command, now)
        self.commit(events, now)
        for stopped in (Address.of(event) for event in events if isinstance(event, e.SubtaskStopping)):
            self.commit(self.rebuild(stopped).decide(Tick(), now), now)  # cancels its pending approval

    def rebuild(self, actor: Address) -> Core:
        core = create_core(actor, self.context)
        for event in self.heard_by(actor, 0):
            core.apply(event)
        return core

    def commit(self, events: Sequence[e.Event], now: float) -> dict[Address, EventBatch]:
        """Stores the events, and returns them by the actors that hear them."""
        ids = {"conversation_id": self.context.conversation_id, "plan_id": self.context.plan_id}
        batches: dict[Address, EventBatch] = {}
        if events:
            self.log.append([replace(event, at=now, **ids) for event in events], partial(self._route, batches))
        return batches

    def heard_by(self, actor: Address, after: int) -> list[e.Event]:
        plan_id = self.context.plan_id
        if actor in (COORDINATOR, MERGER):
            stream = streams.of_plan(plan_id)
        else:
            stream = streams.of_subtask(plan_id, actor.id if actor.kind == "subtask" else None)
        return [event for event in self.log.read(stream, after) if actor in recipients(event)]

    def _route(self, batches: dict[Address, EventBatch], events: list[e.Event]) -> None:
        """The log calls this in the order of seqs, so each batch can name the previous event that its actor heard."""
        if self.observe:
            self.observe(events)
        heard: dict[Address, list[e.Event]] = {}
        for event in events:
            if isinstance(event, e.AiCompleted | e.PlanReopened):
                self.has_ended = isinstance(event, e.AiCompleted)
            for actor in recipients(event):
                heard.setdefault(actor, []).append(event)
        for actor, its_events in heard.items():
            batches[actor] = EventBatch(self._last_heard.get(actor, 0), tuple(its_events))
            self._last_heard[actor] = its_events[-1].seq


def storable(taken_up: e.PlanTakenUp) -> e.PlanTakenUp:
    """Leaves out the settings that may hold secrets."""
    return replace(taken_up, settings=taken_up.settings.without_secrets())


def _unfinished(events: Sequence[e.Event]) -> list[Address]:
    """The actors that have unfinished work, and so must be woken."""
    actors = dict.fromkeys((COORDINATOR, MERGER))
    for event in events:
        match event:
            case e.SubtaskAssigned() | e.ReviewRequested():
                actors[recipients(event)[1]] = None
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled() | e.ReviewEnded():
                actors.pop(recipients(event)[1], None)
    return list(actors)
