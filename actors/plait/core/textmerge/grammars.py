"""Parses a file with its language's grammar, which is loaded on first use, and reads the nodes."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from plait.core.textmerge.frameworks import NEVER
from plait.core.textmerge.languages import Language, language_of

if TYPE_CHECKING:
    from tree_sitter import Language as Grammar
    from tree_sitter import Node

MAX_PARSED_BYTES = 2_000_000

_FUNCTION = re.compile(r"func|method|lambda|closure|constructor|do_block")
_TYPE = re.compile(r"class|struct|enum|interface|impl|trait|mod|namespace")


def is_binary(text: bytes) -> bool:
    return b"\0" in text


def parse(path: str, text: bytes) -> "Node | None":
    """The syntax tree, errors and all; None if the file has no grammar or is too large or too deep."""
    language = language_of(path)
    if language is None or len(text) > max(MAX_PARSED_BYTES, language.max_bytes):
        return None
    if language.too_deep != NEVER and re.search(language.too_deep, text):
        return None
    from tree_sitter import Parser

    return Parser(_grammar(language)).parse(text).root_node


def walk(root: "Node") -> Iterator["Node"]:
    """Every named node, in the order of the text."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def text_of(node: "Node") -> bytes:
    return node.text or b""


def field_text(node: "Node", field: str) -> bytes:
    found = node.child_by_field_name(field)
    return text_of(found) if found else b""


def child(node: "Node", part: str) -> "Node | None":
    """The child in the field of that name, or else the first of that kind."""
    return node.child_by_field_name(part) or next((each for each in node.named_children if each.type == part), None)


def is_preamble(node: "Node") -> bool:
    """Whether `node` belongs to the sibling after it, as a comment or a Rust attribute does."""
    return node.type == "attribute_item" or "comment" in node.type


def is_function(node: "Node") -> bool:
    return bool(_FUNCTION.search(node.type) and (child(node, "body") or child(node, "function_body")))


def is_scope(node: "Node") -> bool:
    """Whether `node` is a function, a class or the like: its body does not run as a part of the code around it."""
    return is_function(node) or bool(_TYPE.search(node.type) and child(node, "body"))


def first_error(root: "Node", text: bytes) -> str:
    """Says where the first error is, in a tree that has one."""
    node = root
    while not node.is_error and (broken := [each for each in node.children if each.has_error]):
        node = broken[0]
    line = text.count(b"\n", 0, node.start_byte) + 1
    return f"syntax error at line {line}"


class Syntax:
    """Checks a new version of a file with each parser that accepts the file's earlier versions.

    A parser that rejects an earlier version is out of date or does not know the dialect, so it is ignored.
    """

    def __init__(self, path: str, *earlier: bytes) -> None:
        self._path, self._language = path, language_of(path)
        is_judged = self._language and not self._language.is_always_valid
        parsers = (self._own_parser_error, self._grammar_error) if is_judged else ()
        self._parsers = [parser for parser in parsers if not any(map(parser, earlier))]

    def error(self, text: bytes) -> str | None:
        return next(filter(None, (parser(text) for parser in self._parsers)), None)

    def _grammar_error(self, text: bytes) -> str | None:
        node = parse(self._path, text)
        return first_error(node, text) if node and node.has_error else None

    def _own_parser_error(self, text: bytes) -> str | None:
        """Asks the language's own parser, since tree-sitter accepts bad indentation or a misplaced argument."""
        load = self._language.own_parser if self._language else None
        if load is None or len(text) > MAX_PARSED_BYTES:
            return None
        try:
            load(text)
        except SyntaxError as error:
            return f"{error.msg} at line {error.lineno}"
        except (ValueError, RecursionError, MemoryError) as error:
            return str(error) or "nested too deeply"
        return None


@cache
def _grammar(language: Language) -> "Grammar":
    from tree_sitter import Language as Grammar

    wheel, function = language.grammar.split(".")
    return Grammar(getattr(import_module(f"tree_sitter_{wheel}"), function)())
