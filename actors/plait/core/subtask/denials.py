"""The calls that one attempt was denied. In an unattended run, nobody would otherwise hear of them."""

from plait.core.text import one_line
from plait_protocol import events as e
from plait_protocol.values import Finding

_NAMED = 5


class Denials:
    def __init__(self) -> None:
        self._calls: dict[str, None] = {}
        self._not_run: e.AiToolCallStarted | None = None

    def apply(self, event: e.Event) -> None:
        match event:
            case e.AiToolCallStarted():
                self._not_run = None if event.allowed_by else event
            case e.AiToolCallCompleted(id, tool, result) if self._not_run and self._not_run.call_id == id:
                if result.startswith("denied"):
                    self._calls[f"`{one_line(str(self._not_run.arguments.get('command', tool)), 80)}`"] = None

    @property
    def findings(self) -> tuple[Finding, ...]:
        if not (calls := list(self._calls)):
            return ()
        named = ", ".join(calls[:_NAMED]) + (f" and {len(calls) - _NAMED} more" if calls[_NAMED:] else "")
        detail = f"This run is unattended, and denied {named}. Whatever its agent says, that did not run."
        return (Finding("call_denied", None, None, detail),)
