"""Notices that an agent has run its `verify` command itself, and has changed nothing since."""

from plait.core.agent.tools import READING
from plait_protocol import events as e


class OwnRun:
    def __init__(self, command: str) -> None:
        self._words = command.split()
        self._call: str | None = None
        self.passed_with: str | None = None  # the output of the agent's run, if that passed

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AiToolCallStarted(id, tool, arguments) if tool not in READING:
                words = str(arguments.get("command", "")).removesuffix("2>&1").split()
                self._call = self.passed_with = None
                if tool == "run_command" and words and words == self._words and not arguments.get("background"):
                    self._call = id
            case e.AiToolCallCompleted(self._call, result=output, exit_code=0, aborted=None):
                self.passed_with = output
