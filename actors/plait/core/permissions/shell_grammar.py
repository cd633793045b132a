"""Parses bash with tree-sitter, gives the value of a word, and detects where bash would read the text differently."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.core.permissions.arguments import Computed, Glob

if TYPE_CHECKING:
    from tree_sitter import Node

_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:([$`"\\])|\n)')
_BRACE_LIST = re.compile(r"\{.*(,|\.\.).*\}")
_CONTINUATION = re.compile(rb"(?<=[ \t])\\\n|\\\n(?=[ \t])")
_PLAIN_EXPANSION = frozenset({"${", "}", "-", ":-", "+", ":+", "?", ":?", "#", "##", "%", "%%", "/", "//"})


def syntax_tree(source: bytes) -> Node:
    import tree_sitter
    import tree_sitter_bash

    # A parser cannot be shared between threads, and a new one costs next to nothing.
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())).parse(source).root_node


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def word_value(node: Node) -> str:
    """The word that a program would receive, without its quotes and escapes."""
    if node.type == "command_name":
        return word_value(node.children[0])
    pieces = node.children if node.type == "concatenation" else [node]
    values = [_piece_value(piece) for piece in pieces]
    unquoted = "".join(_ESCAPE.sub("", text(piece)) for piece in pieces if piece.type == "word")
    if None in values or text(node).startswith("~") or _BRACE_LIST.search(unquoted):
        return Computed(text(node))
    value = "".join(filter(None, values))
    return Glob(value) if any(wildcard in unquoted for wildcard in "*?[") else value


def _piece_value(node: Node) -> str | None:
    match node.type:
        case "word" | "number" | "variable_name" | "test_operator" if not node.children:
            return _ESCAPE.sub(r"\1", text(node))
        case "raw_string":
            return text(node)[1:-1]
        case "string" if all(child.type == "string_content" for child in node.named_children):
            return _ESCAPE_IN_QUOTES.sub(r"\1", text(node)[1:-1])
        case _:
            return None if node.is_named else text(node)


def evaluates_text(node: Node) -> bool:
    """Whether bash treats a variable's value as code in this node, as it does in arithmetic and in `${name@P}`."""
    if node.type == "expansion":
        return not _operators(node) <= _PLAIN_EXPANSION
    return node.type in ("arithmetic_expansion", "subscript", "array") or "((" in _operators(node)


def _operators(node: Node) -> set[str]:
    return {child.type for child in node.children if not child.is_named}


def _descendants(root: Node) -> list[Node]:
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    return nodes


def is_faithful(root: Node, source: bytes) -> bool:
    """Whether bash would run just what the tree shows.

    The grammar was made for editors. It reports no error where it misses a substitution or joins two lines.
    """
    return not root.has_error and not any(_is_misread(node, source) for node in _descendants(root))


def _is_misread(node: Node, source: bytes) -> bool:
    match node.type:
        case "word":
            return _holds_substitution(text(node)) or "\n" in text(node)
        case "regex" | "extglob_pattern" | "string_content":
            return _holds_substitution(text(node))
        case "expansion":
            return "'" in text(node) and _holds_substitution(text(node))
        case "comment":
            return node.start_byte > 0 and source[node.start_byte - 1] not in b" \t\n;"
        case "command_substitution" if text(node).startswith("`"):
            return "\\" in text(node)
        case "test_command" if "[" in _operators(node):
            # To bash, `[` is a program like any other: `>` redirects it, and `||` or a new line ends it.
            shell_syntax = ("<", ">", "|", "&", ";", "(")
            tokens = (text(leaf) for leaf in _descendants(node) if _is_bare_token(leaf))
            return "\n" in text(node) or any(mark in token for token in tokens for mark in shell_syntax)
        case "heredoc_redirect":
            return _is_misread_heredoc(node, source)
        case "string" | "heredoc_body":
            return False
    gaps = [_CONTINUATION.sub(b"", source[a.end_byte : b.start_byte]) for a, b in pairwise(node.children)]
    blanks = b" \t" if node.type in ("command", "file_redirect", "redirected_statement") else b" \t\n"
    # The grammar drops the dash of `python - <<END`. It stands for standard input, so it changes no judgement.
    droppable = (b"", b"-") if node.type == "redirected_statement" else (b"",)
    return any(gap.strip(blanks) not in droppable for gap in gaps)


def _is_bare_token(node: Node) -> bool:
    return not node.children and node.type not in ("raw_string", "string_content", "$(")


def _is_misread_heredoc(node: Node, source: bytes) -> bool:
    parts = {child.type: child for child in node.children}
    if not {"heredoc_start", "heredoc_body", "heredoc_end"} <= parts.keys():
        return True
    start, body, end = parts["heredoc_start"], parts["heredoc_body"], parts["heredoc_end"]
    indent = b"\t" if "<<-" in parts else b""
    lines = [line.lstrip(indent) for line in source[start.end_byte : end.end_byte].split(b"\n")[1:]]
    ends_there = lines[-1:] == [end.text] and end.text not in lines[:-1]
    if not ends_there or source[end.end_byte : end.end_byte + 1] not in b"\n":
        return True
    if text(start) != text(end):  # A quoted delimiter makes the body plain text.
        return False
    unparsed = text(body)
    for child in body.named_children:
        if child.type != "heredoc_content":
            unparsed = unparsed.replace(text(child), "", 1)
    return _holds_substitution(unparsed) or "\\\n" in unparsed


def _holds_substitution(unparsed: str) -> bool:
    unescaped = _ESCAPE.sub("", unparsed)
    return "`" in unescaped or "$(" in unescaped
