"""Orders two runs of statements that both sides inserted in one place, so that no `return` cuts the other run off."""

from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import is_function, is_preamble, text_of, walk
from plait.core.textmerge.languages import Language
from plait.core.textmerge.overrides import RELEASE
from plait.core.textmerge.pieces import Piece

if TYPE_CHECKING:
    from tree_sitter import Node


def may_return(run: list[Piece]) -> bool:
    return any(_returns(piece.language, piece.node) for piece in run)


def goes_last(run: list[Piece]) -> bool:
    """Whether `run` should go last, because it may return, or frees something that later code may use."""
    return may_return(run) or any(RELEASE.match(piece.body) for piece in run)


def hands_over(run: list[Piece], other: list[Piece]) -> bool:
    """Whether `run` ends by returning a plain variable, and `other` ends by returning a value built from it.

    Then `run` can drop its `return`, and `other` can follow.
    """
    if len([piece for piece in run if not is_preamble(piece.node)]) < 2 or not other or may_return(run[:-1]):
        return False
    plain, further = _returned(run[-1]), _returned(other[-1])
    if not (plain and further and plain.type.endswith(run[-1].language.identifiers)):
        return False
    return any(text_of(part) == text_of(plain) for part in walk(further) if part != further)


def _is_return(language: Language, node: "Node") -> bool:
    return node.type in language.exits and node.type.startswith("return")


def _returns(language: Language, node: "Node") -> bool:
    if is_function(node):
        return False
    return _is_return(language, node) or any(_returns(language, each) for each in node.named_children)


def _returned(piece: Piece) -> "Node | None":
    node = piece.node
    if not (_is_return(piece.language, node) and node.named_children):
        return None
    value = node.named_children[0]
    return value.named_children[0] if value.type.endswith("_list") and value.named_child_count == 1 else value
