"""A syntax tree cut into pieces that join back into the very same bytes."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from plait.textmerge.names import name_of

if TYPE_CHECKING:
    from tree_sitter import Node

WORD = re.compile(rb"[\w\x80-\xff]+")


@dataclass(frozen=True, eq=False)
class Piece:
    """A node with the white space before it, and the comma after it set apart."""

    node: "Node"
    source: bytes
    start: int
    stop: int
    comma: bytes = b""

    @property
    def kind(self) -> str:
        return self.node.type

    @property
    def is_text(self) -> bool:
        return any(word in self.kind for word in ("string", "comment", "scalar"))

    @property
    def is_item(self) -> bool:
        """Whether, in a list, this is something that commas separate."""
        return self.node.is_named and "comment" not in self.kind and self.kind != "attribute_item"

    @cached_property
    def text(self) -> bytes:
        return self.source[self.start : self.stop]

    @cached_property
    def body(self) -> bytes:
        return self.text.lstrip()

    @property
    def lead(self) -> bytes:
        return self.text.removesuffix(self.body)

    @cached_property
    def gist(self) -> bytes:
        """The text with its layout taken out."""
        return b"".join(self.text.split())

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(WORD.findall(self.text))

    @cached_property
    def name(self) -> bytes | None:
        return name_of(self.node)

    @cached_property
    def children(self) -> list["Piece"]:
        """Empty for what can only be merged as text."""
        if self.is_text:
            return []
        pieces: list[Piece] = []
        done = self.start
        for child in self.node.children:
            stop = child.start_byte + len(self.source[child.start_byte : child.end_byte].rstrip())
            if stop == child.start_byte:
                continue
            if self.source[done : child.start_byte].strip():
                return []
            if child.type == "," and pieces and not pieces[-1].comma:
                pieces[-1] = replace(pieces[-1], comma=self.source[done:stop])
            else:
                pieces.append(Piece(child, self.source, done, stop))
            done = stop
        return pieces if done == self.stop else []
