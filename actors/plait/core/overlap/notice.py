"""The notice about overlaps that an agent gets at the end of an edit's result."""

from collections.abc import Sequence

from msgspec.structs import replace

from plait.core.effects import ToolAnswered
from plait.core.overlap.rule import Overlap
from plait.core.text import clip

HEADING = (
    "Your edit is made, but it overlaps work that another subtask did in its own copy of the project. "
    "The two will be merged, so keep yours compatible with what follows. Do not copy lines that it only added."
)
MAX_CHARS = 5000  # of a notice
MAX_REMOVED_CHARS, MAX_ADDED_CHARS = 600, 1500  # of a hunk

_MORE = "\n\n[Other overlaps are left out.]"


def paragraph(sibling: str, path: str, overlap: Overlap) -> str:
    """Describes one hunk. The text stays the same while the hunk does, so that an agent is told of it only once."""
    match overlap.kind:
        case "deleted":
            return f"Subtask {sibling} deleted or moved {path}."
        case "opaque":
            return f"Subtask {sibling} changed {path} too. It is binary, a link or too large, so no lines are compared."
    what = f"created {path} too" if overlap.kind == "created" else f"changed {path} at line {overlap.line}"
    sides = _side("-", overlap.removed, MAX_REMOVED_CHARS), _side("+", overlap.added, MAX_ADDED_CHARS)
    return "\n".join([f"Subtask {sibling} {what}:", *filter(None, sides)])


def with_notice(answered: ToolAnswered, paragraphs: Sequence[str], max_chars: int) -> ToolAnswered:
    """Adds to an edit's result as many whole paragraphs as keep it within `max_chars`."""
    heading, shown = f"\n\n{HEADING}", []
    room = min(max_chars - len(answered.text), MAX_CHARS) - len(heading) - len(_MORE)
    for text in paragraphs:
        if len(text) + 2 <= room:
            shown.append(text)
            room -= len(text) + 2
    if not shown:
        return answered
    notice = "\n\n".join([heading, *shown])
    if len(shown) < len(paragraphs):
        notice += _MORE
    return replace(answered, text=answered.text + notice, overlaps=tuple(shown))


def _side(sign: str, lines: Sequence[str], limit: int) -> str:
    return clip("\n".join(sign + line for line in lines), limit)
