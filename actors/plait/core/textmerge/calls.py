"""Matches the arguments of calls with the parameters of the functions, by the functions' names."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import field_text, is_preamble, parse, text_of, walk
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of

if TYPE_CHECKING:
    from tree_sitter import Node

Signatures = dict[bytes, list[bytes]]  # for each function, the parameters that arguments fill by position

CONSTRUCTORS = (b"__init__", b"constructor", b"initialize", b"__construct")
RECEIVER = re.compile(rb"(?:&|mut )*(?:self|cls)\b")
FIELD = re.compile(rb"(\w+) ?:")
VARIADIC = re.compile(rb"\*|.*\.\.\.|params |vararg ")


def callee_of(items: "Node") -> bytes:
    """The name that stands before a list of arguments or parameters."""
    before = items.prev_named_sibling
    return b"".join(re.findall(rb"\w*$", text_of(before)[-100:])[:1]) if before else b""


def is_passed_by_position(language: Language, argument: "Node") -> bool:
    is_named = argument.type in language.keyed and name_of(language, argument)
    return not (is_named or "splat" in argument.type or is_preamble(argument))


def signatures_in(language: Language, nodes: Iterable["Node"]) -> Signatures:
    """If functions share a name, the last one counts: in Python, the real function follows its overloads."""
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


def misleads_callers(path: str, side: bytes, merged: bytes, others: Callable[[], Iterable[tuple[str, bytes]]]) -> bool:
    """Whether a side's `others` files pass an argument by position, which the merge gives to another parameter."""
    own, now = _signatures(path, side), _signatures(path, merged)
    moved = {  # for each function, the first position whose parameter the merge has changed
        function: next(at for at, name in enumerate(names) if now[function][at : at + 1] != [name])
        for function, names in own.items()
        if function in now and now[function][: len(names)] != names
    }
    if not moved:
        return False
    for other, text in others():
        language = language_of(other)
        if not (language and any(name in text for name in moved) and (root := parse(other, text))):
            continue
        for node in walk(root):
            if "argument" in node.type and (function := callee_of(node)) in moved:
                passed = sum(is_passed_by_position(language, each) for each in node.named_children)
                if passed > moved[function]:
                    return True
    return False


def _signatures(path: str, text: bytes) -> Signatures:
    """The file's signatures, including those that Python makes from a dataclass's annotated fields."""
    if not ((language := language_of(path)) and (root := parse(path, text))):
        return {}
    fields = {
        field_text(node, "name"): [found[1] for each in body.named_children if (found := FIELD.match(text_of(each)))]
        for node in walk(root)
        if node.type == "class_definition" and (body := node.child_by_field_name("body"))
    }
    return fields | signatures_in(language, walk(root))
