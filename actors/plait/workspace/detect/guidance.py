"""The instructions that a project keeps for coding agents."""

from pathlib import Path

from plait.workspace.files.access import Refusal, load, locate
from plait.workspace.files.text import Text

MAX_CHARS = 16_000


def guide(root: Path) -> str:
    """AGENTS.md, or else CLAUDE.md, as far as the file tools would let an agent read it."""
    for name in ("AGENTS.md", "CLAUDE.md"):
        try:
            content = Text(load(locate(root.resolve(), name), name)).view.strip()
        except (Refusal, OSError):
            continue
        if len(content) > MAX_CHARS:
            note = f"\n[… cut short; the rest is in {name}]"
            return content[: MAX_CHARS - len(note)] + note
        if content:
            return content
    return ""
