"""The prompt for one question on a terminal: it draws the choices, and acts on each line that is typed."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from rich.cells import chop_cells
from rich.text import Text

from plait.cli.keyboard import ESCAPE, Keyboard
from plait.cli.layout import columns, one_line
from plait.cli.questions import Question, Reply
from plait_protocol.errors import PlaitError

MAX_TYPED_ROWS = 6  # of a longer text, only the end is shown
_LEAVE = ("l", "leave")


class Prompt:
    """`hand_over` gives the terminal to another program for a while."""

    def __init__(
        self, question: Question, keyboard: Keyboard, hand_over: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.question, self._keyboard, self._hand_over = question, keyboard, hand_over
        self._reply = question.reply  # set while the user types free text instead of a choice
        self._error = ""
        self.left = False  # the user has left the question for later

    @property
    def in_use(self) -> bool:
        """Whether the person has begun to answer."""
        return bool(self._keyboard.typed or self._reply) and self._keyboard.is_listening

    def read(self, timeout: float) -> str:
        """Reads what is typed, and acts on it. Returns any message to show."""
        question = self.question
        keys = (*(answer.key for answer in question.answers), _LEAVE[0])
        line = self._keyboard.line(timeout, keys if question.single_keys and not self._reply else ())
        if not (line and line.strip()):
            return ""
        self._error, word = "", line.strip().lower()
        if line == ESCAPE:
            self.left = self._reply is question.reply  # from a follow-up prompt, Esc only goes back to the choices
            self._reply = question.reply
        elif self._reply:
            return self._act(partial(self._reply.act, line.strip()), retyped=line)
        elif word in _LEAVE:
            self.left = True
        elif answer := question.answer(word):
            with self._hand_over() if answer.needs_terminal else nullcontext():
                return self._act(answer.act)
        else:
            self._error = f"{one_line(word, 40)!r} is none of these."
        return ""

    def lines(self, width: int) -> list[Text]:
        question = self.question
        if self._reply:
            label = f"{self._reply.label}? "
            menu = [Text(f"  Enter sends it. Esc {'leaves it for later' if question.reply else 'goes back'}.", "dim")]
        else:
            label = f"{question.title}? "
            rows = [(answer.key, answer.word, answer.meaning) for answer in question.answers]
            rows.append((*_LEAVE, "let it be" if question.optional else "decide later"))
            menu = [Text(f"  {row}") for row in columns(rows).split("\n")]
            for row in menu:
                row.stylize("bold yellow", 2, 3)
        complaint = [Text(row, "red") for row in chop_cells(self._error, width)] if self._error else []
        return [Text(), *menu, *complaint, *self._typed_rows(label, width)]

    def _typed_rows(self, label: str, width: int) -> list[Text]:
        typed = self._keyboard.typed[-width * MAX_TYPED_ROWS :].replace("\n", "↵").replace("\t", " ")
        rows = [Text(row) for row in chop_cells(label + typed, max(2, width - 1))]
        rows[0].stylize("bold", 0, len(label))
        return rows

    def _act(self, act: Callable[[], object], retyped: str = "") -> str:
        try:
            result = act()
        except (PlaitError, OSError) as refusal:
            self._error, self._keyboard.typed = one_line(str(refusal), 600), retyped
            return ""
        self._reply = result if isinstance(result, Reply) else self.question.reply
        return result if isinstance(result, str) else ""
