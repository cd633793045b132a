"""Merges text by line, and by token inside the lines that both sides changed."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from plait.core.textmerge.diff import shared_head
from plait.core.textmerge.indentation import Line, reindented
from plait.core.textmerge.three_way import Unmergeable, is_one_sided, merge_sequences, pick
from plait.core.textmerge.tokens import are_list_items, tokens, words

# A line includes the break before it, so a last line with no newline needs no special case.
LINE = re.compile(rb"(?:\r?\n|\A(?=[^\n]))(?>(?:[^\r\n]+|\r(?!\n))*)")


@dataclass(frozen=True)
class LineMerge:
    """Where both sides insert in one place, `ours_first` says which insertion goes first."""

    ours_first: bool
    prose: bool

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes:
        """Raises `Unmergeable` unless every edit of both sides can be kept."""
        versions = [LINE.findall(text) for text in (base, ours, theirs)]
        with suppress(Unmergeable):
            return self._merge_lines(*reindented(*versions))
        return self._merge_lines(*versions)

    def _merge_lines(self, base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> bytes:
        return b"".join(merge_sequences(base, ours, theirs, self._settle_lines))

    def _settle_lines(self, base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
        """Merges a stretch of lines that both sides edited."""
        if not ours or not theirs:
            return _without(base, ours or theirs)
        head = shared_head(ours, theirs)
        tail = shared_head(ours[head:][::-1], theirs[head:][::-1])
        before, after = ours[:head], ours[len(ours) - tail :]
        only_ours, only_theirs = ours[head : len(ours) - tail], theirs[head : len(theirs) - tail]
        if base:
            # If the lines that both sides share hold all of the base's words, the rest is two insertions.
            agreed = bool(head or tail) and words(b"".join(base)) <= words(b"".join(before + after))
            if not agreed:
                old, mine, yours = (tokens(b"".join(lines)) for lines in (base, ours, theirs))
                return merge_sequences(old, mine, yours, self._settle_tokens)
        elif self.prose:
            # Two entries can share a new heading.
            agreed = not (only_ours and only_theirs) or any(line.strip() for line in before)
        else:
            # One insertion may contain the other, unless its extra lines would give one function a second body.
            agreed = not (only_ours and only_theirs) and _depth(only_ours or only_theirs) <= _depth(ours)
        return before + self._both(only_ours, only_theirs) + after if agreed else self._both(ours, theirs)

    def _settle_tokens(self, base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
        old, mine, yours = (tuple(filter(bytes.strip, side)) for side in (base, ours, theirs))
        if is_one_sided(old, mine, yours):
            return ours if pick(old, mine, yours) == mine else theirs
        if not old and are_list_items(ours, theirs):
            return self._both(ours, theirs)
        raise Unmergeable

    def _both(self, ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
        return ours + theirs if self.ours_first else theirs + ours


def _without(deleted: list[bytes], lines: list[bytes]) -> list[bytes]:
    """Applies one side's deletion to the other side's `lines`, and keeps what that side inserted around it.

    Raises `Unmergeable` if an insertion decorates the deleted lines, or continues their block.
    """
    filled = [i for i, line in enumerate(deleted) if line.strip()]
    if not filled:
        return lines
    core = deleted[filled[0] : filled[-1] + 1]
    if Counter(lines) <= Counter(deleted):
        return []
    if core[0] in lines:
        start = lines.index(core[0])
        before, after = lines[:start], lines[start + len(core) :]
        decorated = before and before[-1].lstrip().startswith((b"@", b"#["))
        if lines[start : start + len(core)] == core and not decorated and _depth(after) <= _depth(core):
            return before + after
    raise Unmergeable


def _depth(lines: list[bytes]) -> int:
    return next((len(line.indent) for line in map(Line.of, lines) if line.text), 0)
