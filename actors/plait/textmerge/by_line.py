"""Merges text by line, and by token inside the lines that both sides changed."""

import re
from functools import partial

from plait.textmerge.diff import shared_head
from plait.textmerge.weave import Clash, weave

# A line owns the break before it, so a last line with no newline is like any other.
LINE = re.compile(rb"(?:\r?\n|\A(?=[^\n]))(?:[^\r\n]+|\r(?!\n))*+")

# Tokens are coarse on purpose. All that stands between two delimiters is one value, which only one side may
# change: `1.2.3`, `dark red` and `"a, b"` are never spliced into something that neither side wrote.
JOINER = rb"(?:,|\|\|?|&&|\b(?:and|or)\b)"
DELIMITER = rb"(?:%b|[()\[\]{};=]|[:.](?!\S))" % JOINER
QUOTED = rb"""(?:"(?:[^"\\\n]|\\.){0,500}+"|'(?:[^'\\\n]|\\.){0,500}+')"""
TOKEN = re.compile(rb"\s*+(?:%b|(?:%b|(?![ \t]{0,80}+%b)[^\r\n])++)|\s+" % (DELIMITER, QUOTED, DELIMITER))
LEADS_ITEM = re.compile(rb"\s*%b|\r?\n" % JOINER)
ENDS_ITEM = re.compile(rb"\s*%b" % JOINER)


def merge_lines(base: bytes, ours: bytes, theirs: bytes, *, ours_first: bool, prose: bool) -> bytes:
    """Raises `Clash` unless every edit of both sides can be kept."""
    settle = partial(_settle_lines, ours_first=ours_first, prose=prose)
    return b"".join(weave(LINE.findall(base), LINE.findall(ours), LINE.findall(theirs), settle))


def _settle_lines(
    base: list[bytes], ours: list[bytes], theirs: list[bytes], *, ours_first: bool, prose: bool
) -> list[bytes]:
    if base:
        old, mine, yours = (TOKEN.findall(b"".join(lines)) for lines in (base, ours, theirs))
        return weave(old, mine, yours, partial(_settle_tokens, ours_first=ours_first))
    first, second = (ours, theirs) if ours_first else (theirs, ours)
    head = shared_head(first, second)
    if head == min(len(first), len(second)):
        return max(first, second, key=len)
    # Two entries can share a new heading. Two bodies cannot share a function's first line.
    if prose and any(line.strip() for line in first[:head]):
        tail = shared_head(first[head:][::-1], second[head:][::-1])
        return first[: len(first) - tail] + second[head:]
    return first + second


def _settle_tokens(base: list[bytes], ours: list[bytes], theirs: list[bytes], *, ours_first: bool) -> list[bytes]:
    if base:
        raise Clash
    both_lead = LEADS_ITEM.match(ours[0]) and LEADS_ITEM.match(theirs[0])
    both_end = ENDS_ITEM.fullmatch(ours[-1]) and ENDS_ITEM.fullmatch(theirs[-1])
    if not (both_lead or both_end):
        raise Clash
    return ours + theirs if ours_first else theirs + ours
