"""The conversation's prompt: line editing, a private history, and requests of several lines."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import NestedCompleter
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle

from plait.cli.keyboard import discard_typed_ahead
from plait.core.text import valid_unicode

PROMPT = "plait> "


class _PrivateHistory(FileHistory):
    def store_string(self, string: str) -> None:
        with suppress(OSError):  # the request must not be lost to a full disk
            os.close(os.open(self.filename, os.O_CREAT | os.O_WRONLY, 0o600))
            super().store_string(valid_unicode(string))


class RequestPrompt:
    def __init__(self, history: Path) -> None:
        output = Vt100_Output.from_pty(sys.stdout, os.environ.get("TERM"))
        output.enable_cpr = False  # a cursor position report could arrive late, and be read as keys
        self._session = PromptSession[str](
            [("bold", PROMPT)],
            multiline=True,
            prompt_continuation=" " * len(PROMPT),
            key_bindings=_keys(),
            history=_PrivateHistory(history),
            complete_style=CompleteStyle.READLINE_LIKE,
            enable_suspend=True,
            output=output,
        )

    def read(self, completions: Mapping[str, set[str]]) -> str:
        """Reads one request. Ctrl-C and Ctrl-D raise, as they do in `input`.

        `completions` maps each first word to the words that may follow it.
        """
        clear_typeahead(self._session.input)
        discard_typed_ahead()
        return valid_unicode(self._session.prompt(completer=NestedCompleter.from_nested_dict(completions))).strip()


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
