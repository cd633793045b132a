"""What an agent has been shown of the project: which files whole, and which folders' instructions."""

from plait_protocol.events import AiToolCallCompleted
from plait_protocol.values import Excerpt


class Seen:
    def __init__(self) -> None:
        self.files: frozenset[str] = frozenset()  # the digests of those that it has seen whole
        self.guides: set[str] = set()  # their paths
        self.guides_due: dict[str, str] = {}  # the text, by path, of those that it is yet to be told
        self._ranges: dict[str, list[tuple[int, int]]] = {}

    def record(self, ended: AiToolCallCompleted) -> None:
        if ended.excerpt and self._completes_its_file(ended.excerpt):
            self.files |= {ended.excerpt.digest}
        self.guides.update(path for path, _ in ended.guides)
        self.guides_due.update(ended.guides)

    def _completes_its_file(self, excerpt: Excerpt) -> bool:
        ranges = self._ranges[excerpt.digest] = sorted([*self._ranges.get(excerpt.digest, ()), *excerpt.ranges])
        reached = 0
        for first, last in ranges:
            if first <= reached + 1:
                reached = max(reached, last)
        return reached >= excerpt.lines
