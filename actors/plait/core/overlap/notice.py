"""The words in which an agent hears of overlaps, at the end of its edit's result."""

from collections.abc import Iterable, Sequence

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
    """It stays the same while the hunk does, whatever else the sibling edits, so `is_told` can find it again."""
    match overlap.kind:
        case "deleted":
            return f"Subtask {sibling} deleted or moved {path}."
        case "opaque":
            return f"Subtask {sibling} changed {path} too. It is binary, a link or too large, so no lines are compared."
    what = f"created {path} too" if overlap.kind == "created" else f"changed {path} at line {overlap.line}"
    sides = _side("-", overlap.removed, MAX_REMOVED_CHARS), _side("+", overlap.added, MAX_ADDED_CHARS)
    return "\n".join([f"Subtask {sibling} {what}:", *filter(None, sides)])


def is_told(text: str, results: Iterable[str]) -> bool:
    """Whether one of an agent's earlier tool results has this paragraph."""
    return any(f"\n\n{text}\n\n" in f"{result}\n\n" for result in results)


def notice(paragraphs: Sequence[str], room: int) -> str:
    """What to add to the result: as many whole paragraphs as fit in `room` characters."""
    heading, shown = f"\n\n{HEADING}", []
    room = min(room, MAX_CHARS) - len(heading) - len(_MORE)
    for text in paragraphs:
        if len(text) + 2 <= room:
            shown.append(f"\n\n{text}")
            room -= len(shown[-1])
    return "".join([heading, *shown, _MORE * (len(shown) < len(paragraphs))]) if shown else ""


def _side(sign: str, lines: Sequence[str], limit: int) -> str:
    return clip("\n".join(sign + line for line in lines), limit)
