"""Applies one side's change of indentation to all three versions of a text.

If one side wraps a block in `with`, every line of the block changes, and conflicts with any edit of the other side.
Once the base and the other side are shifted in the same way, only the real edits differ.
"""

from typing import NamedTuple

from plait.core.textmerge.diff import gaps, matches
from plait.core.textmerge.three_way import Unmergeable, is_one_sided, pick


class Line(NamedTuple):
    newline: bytes
    indent: bytes
    text: bytes

    @classmethod
    def of(cls, line: bytes) -> "Line":
        indented = line.lstrip(b"\r\n")
        text = indented.lstrip()
        return cls(line.removesuffix(indented), indented.removesuffix(text), text)

    def shifted(self, by: int, blank: bytes) -> bytes:
        if not self.text:
            return self.newline + self.indent
        return self.newline + (self.indent[-by:] if by < 0 else blank * by + self.indent) + self.text


def reindented(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[list[bytes]]:
    """The three versions, each with both sides' shifts.

    Raises `Unmergeable` if the sides shifted a line differently.
    """
    old, mine, yours = ([Line.of(line) for line in lines] for lines in (base, ours, theirs))
    (my_anchors, my_shifts), (your_anchors, your_shifts) = _trace(old, mine), _trace(old, yours)
    if not all(is_one_sided(0, *shifts) for shifts in zip(my_shifts, your_shifts, strict=True)):
        raise Unmergeable
    wanted = [pick(0, *shifts) for shifts in zip(my_shifts, your_shifts, strict=True)]
    blank = b"\t" if any(line.indent.startswith(b"\t") for line in mine) else b" "

    def shift(lines: list[Line], anchors: list[int | None], made: list[int]) -> list[bytes]:
        return [
            line.shifted(0 if i is None else wanted[i] - made[i], blank) for line, i in zip(lines, anchors, strict=True)
        ]

    return [
        shift(old, list(range(len(old))), [0] * len(old)),
        shift(mine, my_anchors, my_shifts),
        shift(yours, your_anchors, your_shifts),
    ]


def _trace(base: list[Line], side: list[Line]) -> tuple[list[int | None], list[int]]:
    """Returns the base line that each line of `side` shifts with, and how far the side shifted each base line."""
    same = matches([line.text for line in base], [line.text for line in side])
    same = [(i, j) for i, j in same if base[i].text]
    moved = {i: len(side[j].indent) - len(base[i].indent) for i, j in same}
    origins = {j: i for i, j in same}
    for old, new in gaps(same, len(base), len(side)):
        rewritten = [i for i in old if base[i].text], [j for j in new if side[j].text]
        if all(rewritten):
            origins[rewritten[1][0]] = rewritten[0][0]
    return _inherit(side, origins), [shift or 0 for shift in _inherit(base, moved)]


def _inherit(lines: list[Line], known: dict[int, int]) -> list[int | None]:
    """A value for each line: its own in `known`, or else that of the nearest line above that is indented no further."""
    values: list[int | None] = []
    above: list[int] = []
    for i, line in enumerate(lines):
        while line.text and above and len(lines[above[-1]].indent) > len(line.indent):
            above.pop()
        values.append(known.get(i, values[above[-1]] if above else None))
        if line.text:
            above.append(i)
    return values
