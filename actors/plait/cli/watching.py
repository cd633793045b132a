"""Following a running plan, and showing it as JSON, as plain lines or on a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Protocol

from plait import Subscription, System
from plait.cli import describe
from plait.cli.narration import Narrator
from plait.cli.output import ReaderGone, emit, is_terminal, say, warn
from plait.cli.progress import Progress
from plait_protocol import events as e
from plait_protocol.records import Report

BATCH_SECONDS = 0.02  # events gather this long, since waking for each would take the GIL from the agents
OWNER_CHECK_SECONDS = 3.0  # seconds between looks at whether the plan still has an owner


class View(Protocol):
    event_timeout: float  # how long the watcher may wait for an event before it calls `refresh`

    def show(self, event: e.Event | e.AiTextDelta) -> None: ...

    def refresh(self) -> bool:
        """Brings the display up to date. Says whether to keep watching a paused plan, since a person can answer."""


class Lines:
    """For a pipe or a file. The plan goes on if the reader closes the pipe."""

    event_timeout = 1.0

    def __init__(self, progress: Progress, as_json: bool) -> None:
        self._narrator, self._as_json = Narrator(progress), as_json

    def show(self, event: e.Event | e.AiTextDelta) -> None:
        with suppress(ReaderGone):
            if self._as_json:
                emit(event)
            elif isinstance(event, e.Event) and (line := self._narrator.line(event)):
                say(line)
        for warning in describe.warnings(event):
            warn(warning)

    def refresh(self) -> bool:
        return False


def watch(system: System, plan_id: str, after: int, as_json: bool) -> Report:
    """Shows the plan's events after `after`, until it ends or waits for a person who is not there."""
    with system.events(plan_id) as events:
        stored = list(_arrivals(events, 0))
        progress = Progress(next(event for event in stored if isinstance(event, e.PlanOpened)))
        with _view(system, progress, as_json) as view:

            def catch_up(arrivals: Iterable[e.Event | e.AiTextDelta]) -> None:
                for event in arrivals:
                    if isinstance(event, e.Event):
                        progress.apply(event)
                    if not isinstance(event, e.Event) or event.seq > after:
                        view.show(event)

            catch_up(stored)
            report = progress.report
            next_owner_check, last_heard = time.monotonic() + OWNER_CHECK_SECONDS, 0
            while view.refresh() or not (report.ended or report.paused):
                time.sleep(BATCH_SECONDS)
                catch_up(_arrivals(events, view.event_timeout))
                if time.monotonic() >= next_owner_check and not report.ended:
                    if report.seq == last_heard and system.status(plan_id).owner is None:
                        break
                    next_owner_check, last_heard = time.monotonic() + OWNER_CHECK_SECONDS, report.seq
            report = system.wait(plan_id)
            catch_up(_arrivals(events, 0))
    return report


def _view(system: System, progress: Progress, as_json: bool) -> AbstractContextManager[View]:
    if as_json or not is_terminal(sys.stdout):
        return nullcontext(Lines(progress, as_json))
    from plait.cli.terminal import Terminal

    return Terminal(system, progress).on_screen()


def _arrivals(events: Subscription, timeout: float) -> Iterator[e.Event | e.AiTextDelta]:
    """The next event, if it comes in time, and every event that is already waiting."""
    event = events.get(timeout)
    while event:
        yield event
        event = events.get(0)
