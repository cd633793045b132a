"""Which language a file is in, whether it parses, and what the kinds of its syntax nodes mean for a merge."""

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


# Commas separate their children.
LISTS = {
    *("argument_list", "arguments", "parameters", "formal_parameters", "parameter_list", "type_parameters"),
    *("list", "tuple", "set", "array", "array_expression", "array_initializer", "flow_sequence", "literal_value"),
    *("dictionary", "object", "object_pattern", "inline_table", "flow_mapping", "field_initializer_list"),
    *("import_from_statement", "named_imports", "export_clause", "use_list", "enum_variant_list"),
}

FILES = {"module", "program", "source_file", "document"}

# They hold any number of statements, members, entries or clauses.
BLOCKS = FILES | {
    *("block", "statement_block", "statement_list", "constructor_body", "switch_body", "match_block"),
    *("class_body", "interface_body", "object_type", "declaration_list", "field_declaration_list"),
    *("table", "block_mapping", "block_sequence", "import_spec_list"),
    *("jsx_opening_element", "jsx_self_closing_element"),
    *("decorated_definition", "if_statement", "try_statement"),
}

# When both sides add one of these under one name, it takes the entries of both. Anything else has two values.
MAPPINGS = FILES | {
    *("dictionary", "object", "table", "inline_table", "block_mapping", "flow_mapping"),
    *("import_from_statement", "named_imports"),
}

# They have fixed parts, one of which may be a mapping.
WRAPPERS = {
    *("stream", "document", "pair", "block_mapping_pair", "block_node", "flow_node"),
    *("import_statement", "import_clause"),
}

# One value, however many parts it has: `30 * 5` and `60 * 10` must not make `30 * 10`.
FORMULAS = {"binary_operator", "binary_expression", "unary_operator", "unary_expression"}

# Nothing after one of these runs.
EXITS = {"return_statement", "raise_statement", "throw_statement", "break_statement", "continue_statement"}
