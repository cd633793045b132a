"""Which language a file is in, and whether it parses."""

import json
import tomllib
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from posixpath import splitext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_PARSED_BYTES = 2_000_000

SUFFIXES = {
    "python": (".py", ".pyi"),
    "javascript": (".js", ".jsx", ".mjs", ".cjs"),
    "typescript": (".ts", ".mts", ".cts"),
    "tsx": (".tsx",),
    "rust": (".rs",),
    "go": (".go",),
    "java": (".java",),
    "json": (".json", ".jsonc"),
    "toml": (".toml",),
    "yaml": (".yaml", ".yml"),
}
PROSE_SUFFIXES = ("", ".md", ".markdown", ".rst", ".txt", ".adoc")


def language_of(path: str) -> str | None:
    suffix = splitext(path)[1].lower()
    return next((language for language, suffixes in SUFFIXES.items() if suffix in suffixes), None)


def is_prose(path: str) -> bool:
    return splitext(path)[1].lower() in PROSE_SUFFIXES


def is_binary(text: bytes) -> bool:
    return b"\0" in text


def parse(path: str, text: bytes) -> "Node | None":
    """The syntax tree, errors and all; None if the file has no grammar or is too large."""
    language = language_of(path)
    if language is None or len(text) > MAX_PARSED_BYTES:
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
    child = node.child_by_field_name(field)
    return text_of(child) if child else b""


def is_preamble(node: "Node") -> bool:
    """Whether this belongs to the sibling after it, as a comment or a Rust attribute does."""
    return node.type == "attribute_item" or "comment" in node.type


class Syntax:
    """Holds a new version of a file to the parsers that accept its earlier versions.

    A parser that rejects one of those is out of date or meets a dialect, so its word counts for nothing.
    """

    def __init__(self, path: str, *earlier: bytes) -> None:
        self._path = path
        parsers = (self._own_parser_error, self._grammar_error)
        self._parsers = [parser for parser in parsers if not any(map(parser, earlier))]

    def error(self, text: bytes) -> str | None:
        return next(filter(None, (parser(text) for parser in self._parsers)), None)

    def _grammar_error(self, text: bytes) -> str | None:
        node = parse(self._path, text)
        if node is None or not node.has_error:
            return None
        while not node.is_error and (broken := [child for child in node.children if child.has_error]):
            node = broken[0]
        line = text.count(b"\n", 0, node.start_byte) + 1
        return f"syntax error at line {line}"

    def _own_parser_error(self, text: bytes) -> str | None:
        """Tree-sitter forgives what the language does not, such as bad indentation or a misplaced argument."""
        load = OWN_PARSERS.get(language_of(self._path))
        if load is None or len(text) > MAX_PARSED_BYTES:
            return None
        try:
            load(text)
        except SyntaxError as error:
            return f"{error.msg} at line {error.lineno}"
        except (ValueError, RecursionError, MemoryError) as error:
            return str(error) or "nested too deeply"
        return None


def _compile_python(text: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return compile(text, "<merge>", "exec", dont_inherit=True)


OWN_PARSERS: dict[str | None, Callable[[bytes], object]] = {
    "python": _compile_python,
    "json": json.loads,
    "toml": lambda text: tomllib.loads(text.decode("utf-8-sig")),
}


@cache
def _grammar(language: str) -> "Language":
    from tree_sitter import Language

    if language in ("typescript", "tsx"):
        return Language(getattr(import_module("tree_sitter_typescript"), f"language_{language}")())
    return Language(import_module(f"tree_sitter_{language}").language())
