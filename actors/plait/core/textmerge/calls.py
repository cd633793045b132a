"""Matches the arguments of calls with the parameters of the functions in the same file, by the functions' names."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import field_text, is_preamble, text_of
from plait.core.textmerge.languages import Language
from plait.core.textmerge.names import name_of

if TYPE_CHECKING:
    from tree_sitter import Node

Signatures = dict[bytes, list[bytes]]  # for each function, the parameters that arguments fill by position

CONSTRUCTORS = (b"__init__", b"constructor", b"initialize", b"__construct")
RECEIVER = re.compile(rb"(?:&|mut )*(?:self|cls)\b")
VARIADIC = re.compile(rb"\*|.*\.\.\.|params |vararg ")


def callee_of(items: "Node") -> bytes:
    """The name that stands before a list of arguments or parameters."""
    before = items.prev_named_sibling
    return b"".join(re.findall(rb"\w*$", text_of(before)[-100:])[:1]) if before else b""


def is_passed_by_position(language: Language, argument: "Node") -> bool:
    is_named = argument.type in language.keyed and name_of(language, argument)
    return not (is_named or "splat" in argument.type or is_preamble(argument))


def signatures_in(language: Language, nodes: Iterable["Node"]) -> Signatures:
    """Of functions with one name, the last counts, as the one that follows its overloads in Python."""
    found = {}
    for node in nodes:
        if node.type in language.lists and "parameter" in node.type and "type_" not in node.type:
            name, owner = callee_of(node), node.parent
            while name in CONSTRUCTORS and owner:
                name, owner = ("class" in owner.type and field_text(owner, "name")) or name, owner.parent
            names = found[name] = list[bytes]()
            for each in node.named_children:
                if VARIADIC.match(text_of(each)):
                    break
                if not (is_preamble(each) or RECEIVER.match(text_of(each))):
                    names.append(name_of(language, each) or text_of(each))
    return found
