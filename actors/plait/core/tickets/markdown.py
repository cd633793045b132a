"""Puts a model's or a stranger's words into a forge's Markdown, where they must do nothing but be read.

Forges differ in what they take for code, so no place in a text counts as safe. A zero-width space goes after each
character that would mention someone, link a ticket, load an image or open HTML.
"""

import re

from plait.core.findings.contents import publishable
from plait.core.text import clip

MAX_QUOTE = 8_000  # characters; GitHub takes a body of 65,536

_ACTIVE = re.compile(
    r"(?i)@|<(?=\S)|&(?=#|\w+;)|!(?=[\[\d])|#(?![\s#]|$)|\bgh-|/(?:issues|pulls?)/"
    r"|\b(?:cl|fi|re)(?=(?:os(?:e[sd]?|ing)|x(?:e[sd])?|solve[sd]?)\W{0,3}(?:\[|https?:))"
)
_WITHHELD = "(Left out, since it holds a likely secret.)"


def inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u200b", text)


def quoted(text: str) -> str:
    """Prose, as a block quote. Whatever the text leaves open, such as a code fence, ends with the quote."""
    return "\n".join(f"> {line.removeprefix('> ')}".rstrip() for line in inert(_fit(text)).splitlines())


def code(text: str) -> str:
    """Text that must be read exactly, as an indented block."""
    return "\n".join(f"    {line}" for line in _fit(text).splitlines())


def listed(rows: list[str]) -> str:
    lines = (f"- {inert(' '.join((publishable(row) or _WITHHELD).splitlines()))}" for row in rows)
    return clip("\n".join(lines), MAX_QUOTE)


def _fit(text: str) -> str:
    return clip(publishable(text.strip("\n")) or _WITHHELD, MAX_QUOTE) if text.strip() else ""
