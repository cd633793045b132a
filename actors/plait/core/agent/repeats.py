"""Notices an agent that goes round in circles."""

from collections import Counter, deque

from plait_protocol.events import AiToolCallCompleted
from plait_protocol.values import ToolCall

REPEATS = 3  # of one call, before a warning
MAX_WARNINGS = 2  # about one failing call, before the agent is stopped

Call = tuple[str, str]  # a tool and its arguments


class Repeats:
    """A call may fail any number of times, as a test does, so long as the agent changes something in between."""

    def __init__(self) -> None:
        self._recent: deque[tuple[Call, str]] = deque(maxlen=2 * REPEATS)
        self._failures: Counter[Call] = Counter()
        self._warnings: Counter[Call] = Counter()
        self._succeeded: set[Call] = set()  # repeating one of these calls is not progress

    @property
    def circling(self) -> bool:
        same_result = bool(self._recent) and self._recent.count(self._recent[-1]) >= REPEATS
        return same_result or bool(self._failing())

    @property
    def stuck_on(self) -> Call | None:
        """The call that still fails, after all its warnings."""
        return next((call for call in self._failing() if self._warnings[call] >= MAX_WARNINGS), None)

    def record(self, made: ToolCall, ended: AiToolCallCompleted, *, only_reads: bool) -> None:
        call = made.name, made.arguments
        if ended.error or ended.exit_code:
            self._failures[call] += 1
        elif not only_reads and call not in self._succeeded:
            self._succeeded.add(call)
            self._failures.clear()
            self._warnings.clear()
        self._recent.append((call, ended.result))

    def warned(self) -> None:
        for call in self._failing():
            self._warnings[call] += 1
            del self._failures[call]
        self._recent.clear()

    def _failing(self) -> list[Call]:
        return [call for call, count in self._failures.items() if count >= REPEATS]
