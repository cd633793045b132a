"""Learns which of the MCP servers' and the host's tools a model does not take, so that only those are left out.

Most servers name the tool, by its name or its place in the list, or say how many they take. For a server that only says
that the request is bad, the tools that it has never accepted become *suspects*. The next calls are then *trials*, whose
replies are not used: first with no suspect, since the fault may lie elsewhere, and then with half of them at a time.
"""

import re
from collections.abc import Sequence

from plait.core.agent.tools import BUILT_IN
from plait_protocol.values import ToolSpec

_MAX_SEARCHES = 8  # then every remaining suspect is left out, since the fault may be their number
_MAXIMUM = re.compile(
    r"tools\W+(?:array too long.{0,40}maximum length|maximum number of items is) (\d+)"  # OpenAI, Groq
    r"|(?:at most|more than|maximum of|up to) (\d+) (?:function|tool)"  # Gemini
    r"|(?:too many|maximum|number of) tools.{0,80}?(?:maximum|max|limit|exceeds)\D{0,20}(\d+)\b(?! tools have)"
)
_PLACE = re.compile(r"(?:function_?declarations|tools(?!\[0\]\.function_?declarations))[.\[](\d+)")
_ABOUT_A_DEFINITION = re.compile(r"schema|parameters|\.name\b|\.description\b|function name")


class RefusedTools:
    """What is known of one model. Calls may overlap, so each method is told which tools its call had."""

    def __init__(self) -> None:
        self._refused: dict[ToolSpec, str] = {}  # with the server's words
        self._accepted: set[ToolSpec] = set()
        self._maximum: int | None = None
        self._suspects: list[ToolSpec] = []
        self._is_a_tools_fault = False  # a trial with no suspect has passed
        self._searches = 0

    def left_out(self, tools: Sequence[ToolSpec]) -> dict[ToolSpec, str]:
        """The tools that cannot be sent, and why. If there are too many, the last go. Plait's own are always sent."""
        refused = {tool: self._refused[tool] for tool in tools if tool in self._refused}
        excess = len(tools) - len(refused) - (self._maximum or len(tools))
        others = [tool for tool in tools if tool.name not in BUILT_IN and tool not in refused]
        if excess > 0:
            refused |= dict.fromkeys(others[-excess:], f"it takes {self._maximum} tools")
        return refused

    def trial(self, tools: Sequence[ToolSpec]) -> tuple[ToolSpec, ...] | None:
        """The tools for a trial, if one must come before a call with `tools`."""
        if not (suspects := [tool for tool in self._suspects if tool in tools]):
            return None
        tried = suspects[: (len(suspects) + 1) // 2] if self._is_a_tools_fault else []
        unproven = set(self._unproven(tools)).difference(tried)
        return tuple(tool for tool in tools if tool not in unproven)

    def accepted(self, sent: Sequence[ToolSpec], *, in_trial: bool) -> None:
        self._accepted.update(sent)
        self._suspects = self._unproven(self._suspects)
        self._is_a_tools_fault |= in_trial

    def learn_from_words(self, sent: Sequence[ToolSpec], words: str, why: str) -> bool:
        """Says whether the error names tools, or a number of them, that the next request can do without."""
        if found := _MAXIMUM.search(words):
            self._maximum = int(next(filter(None, found.groups())))
            return bool(self.left_out(sent))
        places, named = set(map(int, _PLACE.findall(words))), set(re.findall(r"[\w-]+", words))
        blamed = self._unproven([t for at, t in enumerate(sent) if at in places or t.name.lower() in named])
        if not (blamed and _ABOUT_A_DEFINITION.search(words)):
            return False
        self._refuse(blamed, why)
        return True

    def suspect(self, sent: Sequence[ToolSpec], why: str) -> bool:
        """Says whether the tools may have caused an error that names no cause, so that another try is worth it."""
        if not (unproven := self._unproven(sent)):
            self._suspects = []
        elif self.left_out(sent):
            pass  # another call has found a cause meanwhile
        elif self._suspects and self._is_a_tools_fault and (len(unproven) == 1 or self._searches > _MAX_SEARCHES):
            self._refuse(unproven, why)
        elif not self._suspects:
            self._suspects, self._is_a_tools_fault, self._searches = unproven, False, self._searches + 1
        elif not set(self._suspects) <= set(unproven):
            self._suspects = unproven
        return bool(unproven)

    def _refuse(self, tools: Sequence[ToolSpec], why: str) -> None:
        self._refused |= dict.fromkeys(tools, why)
        self._suspects = []

    def _unproven(self, tools: Sequence[ToolSpec]) -> list[ToolSpec]:
        return [tool for tool in tools if tool.name not in BUILT_IN and tool not in self._accepted]
