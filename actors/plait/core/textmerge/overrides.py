"""Finds where one part of a file overrides another, such as a name defined twice, or code after a `return`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.core.textmerge.grammars import is_preamble, parse, text_of, walk
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of, names_bound_by

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_SCOPE_BYTES = 200

# Node kinds that can still run after an exit: `#else`, `rescue`, or a label that is jumped to.
STILL_REACHED = ("preproc_", "labeled_", "rescue", "ensure", "else", "function_declaration")

# Calls that release a resource. Making the same call twice is an error.
RELEASE = re.compile(rb"(?i)[\w.>$:-]*(?:free|close|release|unlock|dispose|destroy)\w*\(|delete ")

# What looks like a definition in a file with no grammar.
PLAIN_DEFINITION = re.compile(
    rb"""
        (?:def|class|function|func|fun|fn|sub|struct|module|\#define)[ ]+([\w.]+)
      | gem[ ]["']([\w.-]+)
      | (?:\w++[ ]+){0,3}([\w.$"-]++)[ \t]*+[:?<>~]?=
      | ([\w.$"-]++):(?!\S)
      | ((?:[\w*:]++[ ]+){0,3}(?!if|for|while|switch)[\w*:]++[ ]?\([^()]*+\))[ ]*\{
      | (\[[^\[\]]+\])$
    """,
    re.VERBOSE,
)


def overrides(path: str, text: bytes) -> Counter[bytes]:
    """Counts each name that is defined again within one scope, and each repeated or unreachable statement."""
    language, root = language_of(path), parse(path, text)
    if language is None or root is None:
        return Counter(_repeats(list(_plain_definitions(text))))
    parents = (node for node in walk(root) if node.named_child_count > 1 or node.type in language.blocks)
    return Counter(name for parent in parents for name in _silenced(language, parent))


def _silenced(language: Language, parent: "Node") -> Iterator[bytes]:
    children = [child for child in parent.named_children if not is_preamble(child)]
    imported = [name for child in children for name in names_bound_by(child)]
    yield from _repeats([*imported, *filter(None, (name_of(language, child) for child in children))])
    if parent.type in language.blocks and parent.type != "if_statement":  # an `if`'s children are alternatives
        after_exits = (after for child, after in pairwise(children) if _is_exit(language, child))
        yield from (text_of(after) for after in after_exits if not after.type.startswith(STILL_REACHED))
        texts = [text_of(child) for child in children]
        yield from (second for first, second in pairwise(texts) if first == second)
        yield from _repeats(list(filter(RELEASE.match, texts)))
        calls = (re.match(language.declaring_call, text) for text in texts)
        yield from _repeats([call[0].replace(b"'", b'"') for call in calls if call])
    if parent.type in language.grids:
        yield from (b"a ragged row" for row in children if row.named_child_count != children[0].named_child_count)


def _is_exit(language: Language, node: "Node") -> bool:
    is_wrapped = node.type == "expression_statement" and node.named_children
    return (node.named_children[0] if is_wrapped else node).type in language.exits


def _plain_definitions(text: bytes) -> Iterator[bytes]:
    """Yields each defined name with its scope: the last `[section]`, and the nearest line that is indented less."""
    section = b""
    outer: list[tuple[int, bytes]] = []
    for line in filter(bytes.strip, text.splitlines()):
        depth, content = len(line) - len(line.lstrip()), line.strip()
        while outer and outer[-1][0] >= depth:
            outer.pop()
        if content.startswith(b"["):
            section = content[:MAX_SCOPE_BYTES]
        if found := PLAIN_DEFINITION.match(content):
            yield b"\n".join([section, outer[-1][1] if outer else b"", *found.groups(b"")])
        outer.append((depth, content[:MAX_SCOPE_BYTES]))


def _repeats(names: list[bytes]) -> Iterator[bytes]:
    seen = set()
    for name in names:
        if name in seen:
            yield name
        seen.add(name)
