"""A plan on a terminal: a live board at the bottom, what is worth keeping above it, and one question at a time.

One thread draws, reads keys and answers, so nothing tears. The plan goes on in the engine's threads meanwhile.
"""

import sys
import time
from contextlib import ExitStack
from typing import Self, TypeGuard

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.rule import Rule
from rich.text import Text

from plait import System
from plait.cli import describe
from plait.cli.dashboard import dashboard
from plait.cli.keyboard import Keyboard
from plait.cli.layout import columns, one_line
from plait.cli.output import diff_colour, harmless, is_terminal, visible
from plait.cli.progress import Progress
from plait.cli.questions import Question, open_questions
from plait_protocol import events as e
from plait_protocol.errors import PlaitError

FRAME = 0.125  # seconds between looks at the journal; a key cuts the wait short

# What the board does not show, or shows only in passing.
_KEPT = (
    *(e.PlanOpened, e.PlanRejected, e.BudgetChanged, e.AiApprovalResolved, e.WorkReturned),
    *(e.AiConflictDetected, e.AiConflictRecommended, e.AiConflictResolved),
)
_LEAVE = ("l", "leave")


class Terminal:
    patience = 0.0  # it waits on the keyboard instead

    def __init__(self, system: System, progress: Progress) -> None:
        self._system, self._progress = system, progress
        self._console = Console(markup=False, emoji=False, highlight=False, force_terminal=True)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
        )
        self._keyboard = Keyboard(sys.stdin.fileno()) if is_terminal(sys.stdin) else None
        self._questions: dict[str, Question] = {}
        self._questions_seq = 0  # the event up to which they are known
        self._question: Question | None = None
        self._left: set[str] = set()
        self._error = ""
        self._unprinted: list[RenderableType] = []  # held back while it would push a question out of sight
        self._drawn: object = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.callback(self._print_final_dashboard)
            if self._keyboard:
                cleanup.enter_context(self._keyboard)
            cleanup.enter_context(self._live)
            self._console.show_cursor()  # it marks the prompt, and a stopped or killed process could not bring it back
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def show(self, event: e.Event | e.AiTextDelta) -> None:
        if isinstance(event, _KEPT) or _is_long_backoff(event):
            self._unprinted.append(Text(harmless(describe.event(event))))
        self._unprinted += [Text(harmless(warning), "yellow") for warning in describe.warnings(event)]

    def refresh(self) -> bool:
        self._next_question()
        self._draw()
        question = self._question
        if self._keyboard is None:
            time.sleep(FRAME)
        elif (typed := self._keyboard.line(FRAME)) and question:
            self._answer(question, typed.strip().lower())
        return question is not None

    def _next_question(self) -> None:
        """A question stays until it is answered, here or elsewhere, or left."""
        waiting = self._waiting()
        if self._question and self._question.id in waiting:
            return
        self._question, self._error = next(iter(waiting.values()), None), ""
        if self._keyboard and self._question:
            self._unprinted += _question_lines(self._question)
            self._keyboard.forget()
        self._print_unprinted()

    def _waiting(self) -> dict[str, Question]:
        keyboard, report = self._keyboard, self._progress.report
        if keyboard is None or keyboard.closed or not keyboard.in_foreground:
            return {}
        if report.seq != self._questions_seq:
            self._questions = {question.id: question for question in open_questions(self._system, report)}
            self._questions_seq = report.seq
        return {id: question for id, question in self._questions.items() if id not in self._left}

    def _answer(self, question: Question, typed: str) -> None:
        self._error = ""
        if typed in _LEAVE:
            self._left.add(question.id)
        elif not typed or (action := question.action(typed)) is None:
            self._error = f"{typed!r} is none of these."
        else:
            try:
                if isinstance(remark := action(), str):
                    self._unprinted += _coloured(remark)
                    self._print_unprinted()
            except (PlaitError, OSError) as refusal:
                self._error = one_line(str(refusal))

    def _draw(self) -> None:
        """Only when something has changed, since drawing takes the interpreter away from the engine."""
        (width, height), now, typed = self._console.size, time.time(), self._keyboard and self._keyboard.typed
        scene = self._progress.report.seq, int(now), width, height, self._question, typed, self._error
        if scene == self._drawn:
            return
        self._drawn = scene
        prompt = self._prompt(self._question, width) if self._question else []
        room = min(height // 4, height - 1 - len(prompt)) if prompt else height - 2
        lines = [Text(), *dashboard(self._progress, now, width, max(0, room)), *prompt]
        self._live.update(_cropped(lines[-height:]), refresh=True)

    def _prompt(self, question: Question, width: int) -> list[Text]:
        assert self._keyboard
        rows = [(answer.key, answer.word, answer.meaning) for answer in question.answers]
        menu = [Text(f"  {row}") for row in columns([*rows, (*_LEAVE, "decide later")]).split("\n")]
        for row in menu:
            row.stylize("bold yellow", 2, 3)
        complaint = list(Text(self._error, "red").wrap(self._console, width)) if self._error else []
        return [Text(), *menu, *complaint, Text.assemble((f"{question.title}? ", "bold"), self._keyboard.typed)]

    def _print_unprinted(self) -> None:
        if self._unprinted:
            news, self._unprinted = self._unprinted, []
            self._live.update("")  # or printing would draw the frame before once more
            self._drawn = None
            self._console.print(Group(*news))

    def _print_final_dashboard(self) -> None:
        self._print_unprinted()
        if self._progress.has_subtasks:
            lines = dashboard(self._progress, time.time(), self._console.width, height=sys.maxsize)
            self._console.print(_cropped([Text(), *lines]), no_wrap=True, overflow="ellipsis")


def _is_long_backoff(event: e.Event | e.AiTextDelta) -> TypeGuard[e.Event]:
    """The board has no room for the cause, which matters once the wait is no longer brief."""
    return isinstance(event, e.ModelCallEnded) and event.retry_at - event.at >= 8


def _question_lines(question: Question) -> list[RenderableType]:
    verdict = [Text(), Text(harmless(question.verdict))] if question.verdict else []
    title = Rule(Text(question.title, "bold"), align="left", style="yellow")
    return [Text(), title, Text(harmless(question.body), overflow="fold"), *_coloured(question.diff), *verdict]


def _coloured(text: str) -> list[Text]:
    return [Text(visible(line), diff_colour(line) or "") for line in text.split("\n")] if text else []


def _cropped(lines: list[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)
