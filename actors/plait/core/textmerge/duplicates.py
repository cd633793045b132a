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
        (?:local[ ]|export[ ])?
        (?:def|class|function|func|fun|fn|sub|struct|module|message|enum|type|\#define)[ ]+(?P<name>[\w.]+)
      | (?P<shell_function>\w+)[ ]?\(\)[ ]*(?:\{|$)
      | (?:gem|msgid)[ ]["'](?P<quoted>[^"']+)
      | (?P<block>(?:variable|output|resource|data|provider)(?:[ ]"[\w-]+")+)[ ]*\{
      | (?!RUN|exec|if)(?:\w++[ ]+){0,3}(?P<variable>[\w.$"][\w.$"-]*+)[ \t]*+[:?<>~]?=
      | (?P<key>[\w.$"-]++):(?!\S)
      | (?P<signature>(?:[\w*:]++[ ]+){0,3}(?!if|for|while|switch)[\w*:]++[ ]?\([^()]*+\))[ ]*\{
      | (?P<section>\[[^\[\]]+\])$
      | <(?!input|option|a[ ])\w+[ ](?:name|key|id|Include)="(?P<element>[^"]+)"
      | (?P<instruction>CMD|ENTRYPOINT)[ ]
    """,
    re.VERBOSE,
)
# What an item of a list, or a line, gives a value to.
SETTING = re.compile(
    rb"""
        (?:-[ ]|\{\s*|\[\[.*\]\]\s*)["']?(?:name|id|key)["']?[ ]?[:=][ ]*["']?([\w./-]+)   # - name: PORT
      | (?:-[ ])?["']?(--?[a-zA-Z][\w.-]*?)(?:[= "']|(?<=^-.)\d|(?<=[ "']-.)\d|\s*$)       # --workers=2, -j2
      | (?:-[ ]["']?|["'])([\w./-]+)(?:\[[\w, ]*\])?[ ]?(?:[=<>~!]=?[ ]?[\w$"']|[:@]v?\d)  # "flask>=2", PORT=80
      | ([\w.-]+)(?:\[[\w, ]*\])?[=~]=\d                                                   # flask==2
      | @?([\w.]+\(["']/[^"']*["'](?:,[ ]*methods=[^)]*)?)                                 # @app.get("/users")
      | (//go:build|export[ ]default)[ ]
    """,
    re.VERBOSE,
)
# Where a function may have several clauses or overloads, and where `name = value` defines nothing.
OVERLOADING = (".swift", ".scala", ".dart", ".ex", ".exs", ".groovy", ".jl", ".nim")
NO_VARIABLES = (".sql", ".html", ".service", ".socket", ".timer")
ENUM = re.compile(rb"\benum|Enum\b|(?:Flag|Choices)\)|^message |^oneof ")
# The constant that a member is given, as in `A = 1`, `A(1)`, `a: 1` or `#define A 1`.
CONSTANT = re.compile(
    rb"""(?:\#define \w+|[^=("']*?(?:= \(|=>?|:|\()|["']\w+["'] ?(?::|=>))\s*"""
    rb"""(-?\d[\w.]*(?: ?<< ?\d+)?|"[^"]*"|'[^']*')\s*(?:[,;)\[#]|//|$)"""
)
# Names that may be defined any number of times, and entries whose name is only their text.
REPEATABLE = (b"_", b"init", b".PHONY")
NO_DEFINITIONS = ("list", "list_item", "pipe_table_row", "media_statement", "rule_set", "interface_declaration")


class Scope(NamedTuple):
    """Siblings, as text, with the names that they define and the text that introduces them."""

    header: bytes
    members: list[bytes]
    names: list[bytes]
    errs_towards_duplicates: bool = False

    @property
    def constants(self) -> list[bytes]:
        """The members' values. In an enum, a member that is only a name follows the member before it."""
        values, number = [], None
        for member in self.members:
            if found := CONSTANT.match(member):
                number = _number(found[1])
                values.append(found[1].replace(b"'", b'"') if number is None else b"%d" % number)
            elif number is not None and member.decode(errors="replace").isidentifier() and ENUM.search(self.header):
                number += 1
                values.append(b"%d" % number)
        return values

    @property
    def duplicates(self) -> Iterator[bytes]:
        yield from repeats(name for name in self.names if name not in REPEATABLE)
        settings = (b"".join(found.groups(b"")) for found in map(SETTING.match, self.members) if found)
        yield from repeats(name if name.startswith(b"-") else name.lower().replace(b"_", b"-") for name in settings)
        if ENUM.search(self.header):
            yield from (b"the value " + constant for constant in repeats(self.constants))
        else:
            yield from self._next_number()

    def _next_number(self) -> Iterator[bytes]:
        """The number that two members share, if the members count up as an enum's do, though none is declared."""
        numbers = [int(each) for each in self.constants if each.isdigit() and len(each) < 20]
        shared = [number for number, count in Counter(numbers).items() if count > 1]
        if len(shared) != 1:
            return
        number = shared[0]
        are_constants = all(re.search(rb"\b[A-Z]", each) for each in self.members if CONSTANT.match(each))
        is_next = number - 1 in numbers or (number and number / 2 in numbers)
        if is_next and (are_constants or (number > 1 and self.errs_towards_duplicates)):
            yield b"the number %d" % number


def _number(constant: bytes) -> int | None:
    if not (found := re.fullmatch(rb"(0|-?[1-9]\d{0,18}|0x[\da-fA-F]{1,16}|0b[01]{1,64})(?: ?<< ?(\d\d?))?", constant)):
        return None
    return int(found[1], 0) << int(found[2] or 0)


def duplicated(path: str, ours: bytes, theirs: bytes, merged: bytes) -> set[bytes]:
    """The names that `merged` defines twice in one scope, where neither side does.

    So overloads and a property's setter are no fault: whoever wrote the second one had the first in view.
    """
    if not (found := _duplicates(path, merged)):
        return set()
    mine, yours = _duplicates(path, ours), _duplicates(path, theirs)
    # A scope's header may have been edited, so the name must also be duplicated more often than before.
    total, *earlier = (Counter(name for _, name in each.elements()) for each in (found, mine, yours))
    return {
        name for _, name in found.keys() - mine.keys() - yours.keys() if total[name] > max(e[name] for e in earlier)
    }


@lru_cache(maxsize=8)  # one merge's result is the next one's side
def _duplicates(path: str, text: bytes) -> Counter[tuple[bytes, bytes]]:
    return Counter((scope.header, name) for scope in scopes(path, text) for name in scope.duplicates)


def scopes(path: str, text: bytes) -> Iterator[Scope]:
    language, root = language_of(path), parse(path, text)
    if language is None or root is None:
        if not (language or is_prose(path)):
            yield from plain_scopes(text, path)
        return
    pending = [(root, False)]
    for parent, is_local in pending:
        children = parent.named_children
        is_local = is_local or is_function(parent)
        pending += ((node, is_local) for node in children if node.named_child_count)
        if children and children[0].type == "minus_metadata":  # Markdown's front matter
            yield from plain_scopes(text_of(children[0]))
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
            if text_of(above).startswith(b"#[cfg"):
                name += b" " + text_of(above)
            above = above.prev_named_sibling
        yield name


def _header(text: bytes, node: "Node") -> bytes:
    start = (node.parent or node).start_byte - (node.parent or node).start_point.column
    return text[start : min(node.start_byte, start + MAX_HEADER_BYTES)].partition(b"\n")[0].strip()


def plain_scopes(text: bytes, path: str = "") -> Iterator[Scope]:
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
        yield Scope(header[:MAX_HEADER_BYTES], lines, list(filter(None, (_plain_name(line, path) for line in lines))))


def _plain_name(line: bytes, path: str) -> bytes:
    if not (found := PLAIN_DEFINITION.match(line)) or not found.lastgroup:
        return b""
    name = found[found.lastgroup]
    if found.lastgroup == "variable":
        builds_on_itself = re.search(rb"\$[{(]?%s\b" % re.escape(name), line[found.end() :])
        is_scratch = path.endswith((".sh", ".bash")) and not name.isupper()
        if builds_on_itself or is_scratch or path.endswith(NO_VARIABLES):
            return b""
        return name.lower() if path.endswith((".ini", ".cfg")) else name
    return name + line[found.end() :].partition(b")")[0] if path.endswith(OVERLOADING) else name


def repeats(names: Iterable[bytes]) -> Iterator[bytes]:
    seen = set()
    for name in names:
        if name in seen:
            yield name
        seen.add(name)
