"""Finds what one scope defines twice: a key, a definition, or the value of an enum's member."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from plait.core.textmerge.grammars import is_function, is_preamble, parse, text_of
from plait.core.textmerge.languages import Language, is_prose, language_of
from plait.core.textmerge.names import name_of, names_bound_by, source_of
from plait.core.textmerge.outline import COMMENT, rows

if TYPE_CHECKING:
    from tree_sitter import Node

MAX_HEADER_BYTES = 200

# What looks like a definition in a file with no grammar.
PLAIN_DEFINITION = re.compile(
    rb"""
        (?:def|class|function|func|fun|fn|sub|struct|module|message|enum|\#define)[ ]+([\w.]+)
      | gem[ ]["']([\w.-]+)
      | (?!RUN|exec|if)(?:\w++[ ]+){0,3}([\w.$"][\w.$"-]*+)[ \t]*+[:?<>~]?=
      | ([\w.$"-]++):(?!\S)
      | ((?:[\w*:]++[ ]+){0,3}(?!if|for|while|switch)[\w*:]++[ ]?\([^()]*+\))[ ]*\{
      | (\[[^\[\]]+\])$
      | <\w+[ ](?:name|key|id|Include)="([^"]+)"
      | (CMD|ENTRYPOINT)[ ]
    """,
    re.VERBOSE,
)
ENUM = re.compile(rb"\benum|Enum\b|(?:Flag|Choices)\)|^message |^oneof ")
# The constant that a member is given, as in `A = 1`, `A(1)`, `a: 1` or `#define A 1`.
CONSTANT = re.compile(
    rb"""(?:\#define \w+|[^=("']*?(?:=>?|:|\()|["']\w+["'] ?(?::|=>))\s*"""
    rb"""(-?\d[\w.]*(?: ?<< ?\d+)?|"[^"]*"|'[^']*')\s*(?:[,;)\[#]|//|$)"""
)
# Names that may be defined any number of times, and entries whose name is only their text.
REPEATABLE = (b"_", b"init")
NO_DEFINITIONS = ("list", "list_item", "pipe_table_row", "media_statement")


class Scope(NamedTuple):
    """Siblings, as text, with the names that they define and the text that introduces them."""

    header: bytes
    members: list[bytes]
    names: list[bytes]

    @property
    def constants(self) -> list[bytes]:
        found = (CONSTANT.match(member) for member in self.members)
        return [each[1].replace(b"'", b'"') for each in found if each]

    @property
    def doubles(self) -> Iterator[bytes]:
        yield from repeats(name for name in self.names if name not in REPEATABLE)
        if ENUM.search(self.header):
            yield from (b"the value " + constant for constant in repeats(self.constants))


def doubled(path: str, ours: bytes, theirs: bytes, merged: bytes) -> set[bytes]:
    """The names that `merged` defines twice in one scope, where neither side does.

    So overloads and a property's setter are no fault: whoever wrote the second one had the first in view.
    """
    if not (found := _doubles(path, merged)):
        return set()
    mine, yours = _doubles(path, ours), _doubles(path, theirs)
    # A scope's header may have been edited, so the name must also be doubled more often than before.
    total, *earlier = (Counter(name for _, name in each.elements()) for each in (found, mine, yours))
    return {
        name for _, name in found.keys() - mine.keys() - yours.keys() if total[name] > max(e[name] for e in earlier)
    }


@lru_cache(maxsize=8)  # one merge's result is the next one's side
def _doubles(path: str, text: bytes) -> Counter[tuple[bytes, bytes]]:
    return Counter((scope.header, name) for scope in scopes(path, text) for name in scope.doubles)


def scopes(path: str, text: bytes) -> Iterator[Scope]:
    language, root = language_of(path), parse(path, text)
    if language is None or root is None:
        yield from () if language or is_prose(path) else plain_scopes(text)
        return
    pending = [(root, False)]
    for parent, is_local in pending:
        children = parent.named_children
        is_local = is_local or is_function(parent)
        pending += ((node, is_local) for node in children if node.named_child_count)
        if len(children) > 1:
            names = [name for node in children for name in _defined(language, node, is_local)]
            imported = {(name, source_of(language, node)) for node in children for name in names_bound_by(node)}
            members = [text[node.start_byte : min(node.end_byte, node.start_byte + 200)] for node in children]
            yield Scope(_header(text, parent), members, [*names, *(name for name, _ in imported)])


def _defined(language: Language, node: "Node", is_local: bool) -> Iterator[bytes]:
    """The name of `node`, with any `#[cfg]` that chooses between it and another. A local may be assigned again."""
    is_assignment = node.type == "expression_statement" or node.type in language.assignments
    if node.type not in NO_DEFINITIONS and not (is_local and is_assignment) and (name := name_of(language, node)):
        above = node.prev_named_sibling
        while above and is_preamble(above):
            name += b" " + text_of(above) if text_of(above).startswith(b"#[cfg") else b""
            above = above.prev_named_sibling
        yield name


def _header(text: bytes, node: "Node") -> bytes:
    start = node.parent.start_byte if node.parent else node.start_byte
    return text[start : min(node.start_byte, start + MAX_HEADER_BYTES)].partition(b"\n")[0]


def plain_scopes(text: bytes) -> Iterator[Scope]:
    """The scopes of a text with no grammar: the lines of one `[section]` that are indented under one line."""
    groups: dict[tuple[int, int, bytes], list[bytes]] = defaultdict(list)
    section, title = -1, b""
    for row in rows(text):
        if row.text.startswith(b"[") and not row.parents:
            groups[-1, -1, b""].append(row.text)
            section, title = row.number, row.text
        elif not COMMENT.match(row.text):
            groups[section, row.parent, row.parents[-1].text if row.parents else title].append(row.text)
    for (_, _, header), lines in groups.items():
        found = filter(None, map(PLAIN_DEFINITION.match, lines))
        yield Scope(header[:MAX_HEADER_BYTES], lines, [b"".join(each.groups(b"")) for each in found])


def repeats(names: Iterable[bytes]) -> Iterator[bytes]:
    seen = set()
    for name in names:
        if name in seen:
            yield name
        seen.add(name)
