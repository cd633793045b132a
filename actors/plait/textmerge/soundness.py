"""The rules that a merge must keep before the project's check is worth running on it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from plait.textmerge.grammars import Syntax, parse, walk
from plait.textmerge.names import name_of
from plait.textmerge.pieces import WORD

if TYPE_CHECKING:
    from tree_sitter import Node

EXITS = {"return_statement", "raise_statement", "throw_statement", "break_statement", "continue_statement"}

# What looks like a definition in a file with no grammar.
PLAIN_DEFINITION = re.compile(
    rb"""^[ \t]*+(?:
        (?:def|class|function|func|fun|fn|sub|struct|module|\#define)[ \t]+([\w.]+)
      | (?:export[ \t]+)?([\w.$-]+)[ \t]*+(?:[:?]?=|:(?!\S)|\(\)[ \t]*\{)
    )""",
    re.MULTILINE | re.VERBOSE,
)


class Soundness:
    """Judges merges of one file against what its two sides were."""

    def __init__(self, path: str, base: bytes, ours: bytes, theirs: bytes) -> None:
        self._path = path
        self._syntax = Syntax(path, ours, theirs)
        self._added = (_words(ours) | _words(theirs)) - _words(base)
        self._tolerated = self._overrides(ours) | self._overrides(theirs)

    def holds_for(self, merged: bytes) -> bool:
        return (
            self._added <= _words(merged)
            and self._syntax.error(merged) is None
            and self._overrides(merged) <= self._tolerated
        )

    def _overrides(self, text: bytes) -> Counter[bytes]:
        """Counts the places where one part of the file silences another."""
        root = parse(self._path, text)
        if root is None:
            return Counter(_repeats([b"".join(groups) for groups in PLAIN_DEFINITION.findall(text)]))
        return Counter(name for node in walk(root) if node.named_child_count > 1 for name in _silenced(node))


def _words(text: bytes) -> Counter[bytes]:
    return Counter(WORD.findall(text))


def _silenced(parent: "Node") -> Iterator[bytes]:
    children = [child for child in parent.named_children if "comment" not in child.type]
    yield from _repeats([name for child in children if (name := name_of(child))])
    yield from (b"<unreachable>" for child in children[:-1] if child.type in EXITS and parent.type != "if_statement")


def _repeats(names: list[bytes]) -> Iterator[bytes]:
    return (Counter(names) - Counter(set(names))).elements()
