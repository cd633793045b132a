"""A plan in the hands of one owner: how it is taken up, and how its actors write to and read from the log."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from plait.runtime import streams
from plait.runtime.seams import Core, Log
from plait_protocol import events as e
from plait_protocol.audience import REVIEWER, SUBTASK, audience
from plait_protocol.fold import PlanFold, fold_plan
from plait_protocol.messages import COORDINATOR, MERGER, Charter, News, Order, Tick

Cast = Callable[[str, Charter], Core]


class Tenure:
    def __init__(self, log: Log, plan_id: str) -> None:
        events = log.read(streams.of_plan(plan_id))
        fold, taken_up = fold_plan(events), [event for event in events if isinstance(event, e.PlanTakenUp)][-1]
        assert fold, "a plan is opened before it is taken up"
        self.log, self.taken_up = log, taken_up
        self.charter = _charter(fold, taken_up)
        self.unfinished = _unfinished(events)
        self._last_heard = {actor: event.seq for event in events for actor in audience(event)}

    def commit(
        self, actor: str, events: Sequence[e.Event], now: float, tell: Callable[[str, News], None]
    ) -> News | None:
        """Stores an actor's events, and tells the others who hear them. Returns the actor's own news."""
        charter = self.charter
        stamped = [
            replace(event, at=now, conversation_id=charter.conversation_id, plan_id=charter.plan_id) for event in events
        ]
        news: dict[str, News] = {}
        self.log.append(stamped, partial(self._sort_out, news))
        own = news.pop(actor, None)
        for other, told in news.items():
            tell(other, told)
        return own

    def _sort_out(self, news: dict[str, News], events: list[e.Event]) -> None:
        heard: dict[str, list[e.Event]] = {}
        for event in events:
            for actor in audience(event):
                heard.setdefault(actor, []).append(event)
        for actor, its_events in heard.items():
            news[actor] = News(self._last_heard.get(actor, 0), tuple(its_events))
            self._last_heard[actor] = its_events[-1].seq

    def heard_by(self, actor: str, after: int) -> list[e.Event]:
        plan_id = self.charter.plan_id
        if actor in (COORDINATOR, MERGER):
            stream = streams.of_plan(plan_id)
        else:
            stream = streams.of_subtask(plan_id, None if actor.startswith(REVIEWER) else actor.removeprefix(SUBTASK))
        return [event for event in self.log.read(stream, after) if actor in audience(event)]

    def recall(self, actor: str, cast: Cast) -> Core:
        core = cast(actor, self.charter)
        for event in self.heard_by(actor, 0):
            core.apply(event)
        return core

    def obey_at_rest(self, actor: str, order: Order, cast: Cast, now: float) -> None:
        """Has an actor of a plan that is not running decide an order. Its effects wait for a resume."""
        if events := self.recall(actor, cast).decide(order, now):
            self.commit(actor, events, now, lambda *_: None)
        for stopped in (f"{SUBTASK}{event.subtask_id}" for event in events if isinstance(event, e.SubtaskStopping)):
            if ending := self.recall(stopped, cast).decide(Tick(), now):  # so that its approval is cancelled at once
                self.commit(stopped, ending, now, lambda *_: None)


def _charter(fold: PlanFold, taken_up: e.PlanTakenUp) -> Charter:
    opened = fold.opened
    return Charter(
        plan_id=fold.report.plan.id,
        conversation_id=opened.conversation_id,
        epoch=taken_up.seq,
        request=opened.request,
        base=opened.base,
        plan=opened.plan,
        guide=opened.guide,
        history=opened.history,
        obstacle=opened.obstacle,
        dry_run=opened.dry_run,
        folder=opened.folder,
        file_map=opened.file_map,
        models=taken_up.models,
        settings=replace(taken_up.settings, budget=fold.report.tokens.budget),
        confined=taken_up.confined,
        host_tools=taken_up.host_tools,
        charged=fold.spending.charged,
    )


def _unfinished(events: Sequence[e.Event]) -> list[str]:
    """The actors that have work in hand."""
    actors = dict.fromkeys((COORDINATOR, MERGER))
    for event in events:
        match event:
            case e.SubtaskAssigned() | e.ReviewRequested():
                actors[audience(event)[1]] = None
            case e.AiSubFlowCompleted() | e.AiSubFlowCancelled() | e.ReviewEnded():
                actors.pop(audience(event)[1], None)
    return list(actors)
