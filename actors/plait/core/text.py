"""Fitting text into prompts, events and commit messages."""

import re

FRONT_MATTER = re.compile(r"\A---[ \t]*\n(.{0,8000}?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)  # of a Markdown file


def clip(text: str, limit: int) -> str:
    """`text`, cut in the middle to about `limit` characters."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[… {len(text) - 2 * half} characters cut …]\n{text[-half:]}"


def clip_evenly(parts: list[str], limit: int) -> str:
    """The parts, one after another. The longest are cut first, so that no long part crowds out a short one."""
    share = limit
    for index, size in enumerate(sorted(map(len, parts))):
        if size > (share := limit // (len(parts) - index)):
            break
        limit -= size
    return "\n".join(clip(part, share) for part in parts)


def clip_diff(diff: str, limit: int) -> str:
    """A diff whose longest files are cut first, so that a generated file does not hide the code."""
    if len(diff) <= limit:
        return diff
    files = re.split(r"\n(?=diff --git )", diff)
    return clip(clip_evenly(files, max(limit * 9 // 10, 1000 * len(files))), limit)


def one_line(text: str, width: int) -> str:
    """`text` with no line break or control character, at most `width` long."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 4 * width]).split())
    return line if len(line) <= width else line[: width - 1].rstrip() + "…"


def valid_unicode(text: str) -> str:
    """`text` with no surrogates, which UTF-8 cannot encode and so no event can hold.

    Surrogates come from JSON escapes and from file names that are not UTF-8. A pair becomes its character, and a lone
    surrogate becomes U+FFFD.
    """
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def sections(*titled: tuple[str, str]) -> str:
    """Joins the sections that have any text."""
    return "\n\n".join(f"## {title}\n{text}" for title, text in titled if text)
