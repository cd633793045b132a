"""A syntax tree cut into pieces that join back into exactly the same bytes.

A tree-sitter node leaves out the white space around it, but a merge must keep each side's layout. So every byte of a
piece belongs to exactly one of its children, as text or as separator. A piece that cannot be cut up in that way has no
children, and is merged as text.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import is_preamble, parse
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of, source_of
from plait.core.textmerge.tokens import WORD

if TYPE_CHECKING:
    from tree_sitter import Node


@dataclass(frozen=True, eq=False)
class Piece:
    """A node with the white space before it. The comma or semicolon after it is set apart as its `separator`."""

    language: Language
    node: "Node"
    source: bytes
    start: int
    stop: int
    separator: bytes = b""

    @property
    def kind(self) -> str:
        return self.node.type

    @property
    def is_text(self) -> bool:
        is_literal = any(word in self.kind for word in ("string", "comment", "scalar"))
        return (is_literal and not self.is_block) or self.kind in self.language.prose

    @property
    def is_list(self) -> bool:
        return self.kind in self.language.lists

    @property
    def is_block(self) -> bool:
        return self.kind in self.language.blocks

    @property
    def is_mapping(self) -> bool:
        return self.kind in self.language.mappings

    @property
    def is_import(self) -> bool:
        return self.node.is_named and self.kind in self.language.imports

    @cached_property
    def text(self) -> bytes:
        return self.source[self.start : self.stop]

    @cached_property
    def body(self) -> bytes:
        return self.text.lstrip()

    @property
    def lead(self) -> bytes:
        return self.text.removesuffix(self.body)

    @property
    def margin(self) -> bytes:
        """The last line break before the piece, with the piece's indentation."""
        above, _, indent = self.lead.rpartition(b"\n")
        return (b"\r\n" if above.endswith(b"\r") else b"\n") + indent

    @cached_property
    def normalised(self) -> bytes:
        """The text with each run of white space collapsed to one space."""
        return b" ".join(self.text.split())

    @cached_property
    def words(self) -> frozenset[bytes]:
        return frozenset(WORD.findall(self.text))

    @cached_property
    def name(self) -> bytes | None:
        return name_of(self.language, self.node) or source_of(self.language, self.node) if self.node.is_named else None

    @cached_property
    def items(self) -> list["Piece"]:
        """The children that commas would separate, if this is a list."""
        module = self.node.child_by_field_name("module_name")
        return [c for c in self.children if c.node.is_named and not is_preamble(c.node) and c.node != module]

    @cached_property
    def children(self) -> list["Piece"]:
        """The pieces that this one consists of. Empty if it can only be merged as text."""
        if self.is_text or self.kind in self.language.values or self.node.is_error:
            return []
        pieces: list[Piece] = []
        done = self.start
        for child in self.node.children:
            stop = child.start_byte + len(self.source[child.start_byte : child.end_byte].rstrip())
            if stop == child.start_byte:
                continue
            if self.source[done : child.start_byte].strip():
                return []
            if child.type in (",", ";") and pieces and not pieces[-1].separator:
                pieces[-1] = replace(pieces[-1], separator=self.source[done:stop])
            elif pieces and self._continues(pieces[-1], child):
                pieces[-1] = replace(pieces[-1], stop=stop)
            else:
                pieces.append(replace(self, node=child, start=done, stop=stop, separator=b""))
            done = stop
        return pieces if done == self.stop else []

    def _continues(self, item: "Piece", node: "Node") -> bool:
        """Whether `node` is a further part of `item`, as a parameter's default value is in Kotlin."""
        if self.kind not in self.language.flat_lists or item.separator or not item.node.is_named:
            return False
        return node.next_sibling is not None and not is_preamble(node) and not is_preamble(item.node)


def whole(path: str, text: bytes, piece: type[Piece] = Piece) -> Piece | None:
    """The whole file as one piece, or None if it is empty or cannot be parsed. Syntax errors inside merge as text."""
    language, root = language_of(path), parse(path, text + b"\n")
    return piece(language, root, text, 0, len(text.rstrip())) if text and language and root else None
