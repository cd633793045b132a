"""Shows a plan on a terminal: a live dashboard at the bottom, lasting messages above it, and one question at a time.

One thread draws, reads keys and sends answers, so the screen never tears. The plan runs on in the engine's threads.

A key must never answer a question that the user has not seen. So a question appears only once the keyboard has been
quiet, keys typed before it was drawn are discarded, and messages are held back while they would scroll it away.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.text import Text

from plait import System
from plait.cli import describe
from plait.cli.dashboard import dashboard
from plait.cli.keyboard import Keyboard
from plait.cli.layout import wrapped
from plait.cli.narration import Narrator
from plait.cli.output import diff_colour, harmless, is_terminal, visible
from plait.cli.progress import Progress
from plait.cli.prompt import Prompt
from plait.cli.questions import Question, open_questions
from plait_protocol import events as e

FRAME = 0.125  # seconds between polls of the journal; a key press ends the wait early
QUIET = 0.5  # seconds with no key press before a question appears, so that stray typing cannot answer it

# Events that are printed above the dashboard, which shows them briefly or not at all.
_KEPT = (
    *(e.PlanOpened, e.PlanRejected, e.BudgetChanged, e.AiApprovalResolved, e.WorkReturned),
    *(e.AiConflictDetected, e.AiConflictRecommended, e.AiConflictResolved),
    *(e.RevisionRequested, e.PlanAccepted, e.ReplanStarted, e.PlanAmended, e.QuestionAnswered, e.SubtaskTold),
    *(e.AgentFinished, e.SubtaskAssigned),
)


class Terminal:
    event_timeout = 0.0  # `refresh` waits on the keyboard instead

    def __init__(self, system: System, progress: Progress) -> None:
        self._system, self._progress, self._narrator = system, progress, Narrator(progress)
        self._console = Console(markup=False, emoji=False, highlight=False, force_terminal=True)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._keyboard = Keyboard(sys.stdin.fileno()) if is_terminal(sys.stdin) else None
        self._questions: dict[str, Question] = {}
        self._questions_seq = 0  # the seq at which `_questions` was computed
        self._prompt: Prompt | None = None
        self._asked: set[str] = set()
        self._left: set[str] = set()
        self._gap: list[RenderableType] = []  # a blank line between a question and the messages after it
        self._unprinted: list[RenderableType] = []  # held back while they would push a question out of sight
        self._drawn: object = None

    @contextmanager
    def on_screen(self) -> Iterator[Self]:
        try:
            with self._live:
                # The cursor marks the prompt. Also, a stopped or killed process could not restore a hidden one.
                self._console.show_cursor()
                yield self
        finally:
            if self._keyboard:
                self._keyboard.release()
            self._print_final_dashboard()

    def show(self, event: e.Event | e.AiTextDelta) -> None:
        if isinstance(event, e.Event) and (line := self._narrator.line(event)) and _is_kept(event):
            self._unprinted.append(Text(wrapped(harmless(line))))
        self._unprinted += [Text(harmless(warning), "yellow") for warning in describe.warnings(event)]

    def refresh(self) -> bool:
        waiting = self._waiting()
        self._next_question(waiting)
        prompt = self._prompt
        if self._progress.report.ended and not prompt:
            return False
        self._draw()
        was_in_use = prompt is not None and prompt.in_use  # its answer may reopen a plan that has ended
        if prompt:
            self._read(prompt)
        elif self._keyboard:
            self._keyboard.line(FRAME)
        else:
            time.sleep(FRAME)
        is_awaited = any(not question.optional for question in waiting.values())
        return is_awaited or was_in_use or bool(prompt and prompt.in_use)

    def _waiting(self) -> dict[str, Question]:
        keyboard, report = self._keyboard, self._progress.report
        if keyboard is None or not keyboard.is_listening:
            return {}
        if report.seq != self._questions_seq:
            self._questions = {question.id: question for question in open_questions(self._system, self._progress)}
            self._questions_seq = report.seq
        return {id: question for id, question in self._questions.items() if id not in self._left}

    def _next_question(self, waiting: dict[str, Question]) -> None:
        """Picks the question to show.

        A question stays until it is answered, here or elsewhere, or left for later. An optional question gives way to
        another, unless the user has begun to answer it.
        """
        prompt, first = self._prompt, next(iter(waiting.values()), None)
        if prompt and not prompt.question.optional and prompt.question.id in waiting:
            prompt.question = waiting[prompt.question.id]  # the same text, but its answers carry the newest seq
            return
        if prompt:
            is_still_first = first is not None and first.id == prompt.question.id
            if not (prompt.question.optional and (prompt.in_use or is_still_first)):
                self._prompt = None
        self._print_unprinted()
        if self._prompt is None and first and self._keyboard:
            self._keyboard.forget()
            if self._keyboard.idle_seconds >= QUIET:
                self._ask(first, self._keyboard)

    def _ask(self, question: Question, keyboard: Keyboard) -> None:
        self._prompt = Prompt(question, keyboard, self._handed_over)
        if not (question.optional and question.id in self._asked):  # an optional one returns often, so print it once
            self._asked.add(question.id)
            self._unprinted, self._gap = _question_lines(question), []
            self._print_unprinted()
            self._gap = [Text()]
        with self._console:  # buffers the frame, so that every key typed before it appears is discarded
            self._draw()
            keyboard.forget()

    def _read(self, prompt: Prompt) -> None:
        if remark := prompt.read(FRAME):
            self._unprinted += _coloured(remark)
            self._print_unprinted()
        if prompt.left:
            self._left.add(prompt.question.id)
            self._prompt = None

    @contextmanager
    def _handed_over(self) -> Iterator[None]:
        assert self._keyboard
        self._live.update("", refresh=True)
        self._keyboard.release()
        try:
            yield
        finally:
            self._drawn = None
            self._keyboard.forget()

    def _draw(self) -> None:
        """Redraws, but only if something has changed, since drawing holds the GIL and slows the engine."""
        (width, height), now = self._console.size, time.time()
        prompt = self._prompt.lines(width) if self._prompt else []
        frame = self._progress.report.seq, int(now), width, height, prompt
        if frame == self._drawn:
            return
        self._drawn = frame
        room = height - 2 if not prompt else height - 1 - len(prompt)
        if self._prompt and not self._prompt.question.optional:
            room = min(room, height // 4)  # so that the question stays in sight
        lines = [Text(), *dashboard(self._progress, now, width, max(0, room)), *prompt]
        self._live.update(_cropped(lines[-height:]), refresh=True)

    def _print_unprinted(self) -> None:
        if self._unprinted:
            lines, self._unprinted, self._gap = [*self._gap, *self._unprinted], [], []
            self._live.update("")  # or printing would redraw the previous frame
            self._drawn = None
            self._console.print(Group(*lines))

    def _print_final_dashboard(self) -> None:
        self._print_unprinted()
        if self._progress.report.subtasks and not self._progress.report.plan.proposed:
            lines = dashboard(self._progress, time.time(), self._console.width, height=sys.maxsize)
            self._console.print(_cropped([Text(), *lines]), no_wrap=True, overflow="ellipsis")


def _is_kept(event: e.Event) -> bool:
    if isinstance(event, e.ModelCallEnded | e.LimitWaitStarted):
        return event.retry_at - event.at >= 8  # the cause of a long wait matters, and the dashboard has no room for it
    return isinstance(event, _KEPT)


def _question_lines(question: Question) -> list[RenderableType]:
    verdict = [Text(), Text(wrapped(harmless(question.verdict)))] if question.verdict else []
    title = Rule(Text(question.title, "bold"), align="left", style="yellow")
    return [Text(), title, Text(harmless(question.body), overflow="fold"), *_coloured(question.diff), *verdict]


def _coloured(text: str) -> list[Text]:
    return [Text(visible(line), diff_colour(line) or "") for line in text.split("\n")] if text else []


def _cropped(lines: list[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)
