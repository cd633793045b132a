"""Checks that each line keeps what it belongs to.

A line gets its meaning from its place: a decorator from the declaration below it, a statement from the function or the
`case` around it, an argument from its position, a shebang from being first. Each version of a file is reduced to such
*places*, and these are merged as counts. A merge must have every place that results, unless the other side's edit
has changed the thing or its owner beyond recognition.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.core.textmerge.calls import Signatures, callee_of, is_passed_by_position, signatures_in
from plait.core.textmerge.frameworks import NEVER
from plait.core.textmerge.grammars import child, is_preamble, parse, text_of, walk
from plait.core.textmerge.languages import Language, is_prose, language_of
from plait.core.textmerge.names import name_of
from plait.core.textmerge.outline import COMMENT, CONTINUES, Row, rows
from plait.core.textmerge.tokens import WORD

if TYPE_CHECKING:
    from tree_sitter import Node

Place = tuple[bytes, bytes]  # a thing, and its owner

ANNOTATION = re.compile(rb"@\w|#\[|\[\[?[A-Z]\w+.*\]$|template ?<")
# Directives that must be a file's first lines, and those that only comments may precede in their block.
VERY_FIRST = re.compile(rb"(?i)#!(?!\[)|#.*coding[:=]|# ?(?:syntax|escape)=|<\?(?:xml|php)|@charset|@echo off|---$")
FIRST = re.compile(
    rb"""(?i)["']use \w+["']|[ru]?"{3}|#!\[|//!|#pragma once|<!doctype|declare\(|set -[a-z]*e|//go:build|/// <ref"""
    rb"|// @(?:ts-\w*check|flow)|/\* eslint-|# (?:frozen_string_literal|typed|shellcheck|ruff|mypy|pylint)\b"
)
BY_POSITION = re.compile(r"argument(?:s|_list)$|^tuple|^(?:expression|pattern)_list$|^array_pattern$|parameter")
OPTION = re.compile(rb"""(?:- )?["']?(--?[a-zA-Z][\w-]*)["']?""")


class Placement:
    def __init__(self, path: str, base: bytes, ours: bytes, theirs: bytes) -> None:
        self._path = path
        old, mine, yours = (_places(path, text) for text in (base, ours, theirs))
        # What both sides took from its owner, such as a comment at the top of a list, belonged to no one.
        loose = {thing for thing, _ in (old - mine) & (old - yours)}
        wanted = merged_counts(old, mine, yours)
        self._wanted = Counter({place: count for place, count in wanted.items() if place[0] not in loose})
        self._things = {thing for thing, _ in mine | yours}

    def is_kept_in(self, merged: bytes) -> bool:
        actual = _places(self._path, merged)
        gone = self._things - {thing for thing, _ in actual}
        return all(owner == b"" or thing in gone or owner in gone for thing, owner in self._wanted - actual)


def merged_counts(base: Counter[Place], ours: Counter[Place], theirs: Counter[Place]) -> Counter[Place]:
    """The least that a merge must have of each. What both sides added counts once."""
    return base - (base - ours) - (base - theirs) + ((ours - base) | (theirs - base))


def _places(path: str, text: bytes) -> Counter[Place]:
    lines = list(rows(text))
    found = Counter((row.text, b"") for row in lines)
    for row in lines:
        if WORD.search(row.text):  # a bracket has no identity
            found.update((row.text, parent.text) for parent in row.parents if parent.text[:1] not in b")]{")
    found.update(_directives(lines))
    if not is_prose(path):
        found.update(_preambles(lines))
    if re.search(rb"\\\r?\n", text):
        found.update(_continued_lines(text))
    if (language := language_of(path)) and (root := parse(path, text)):
        parents = [node for node in walk(root) if node.named_child_count]
        signatures = signatures_in(language, parents)
        for parent in parents:
            found.update(_children(language, parent))
            if BY_POSITION.search(parent.type) or _has_fixed_size(language, parent):
                found.update(_positions(language, parent, signatures))
    return found


def _directives(lines: list[Row]) -> Iterator[Place]:
    for row in lines:
        if not VERY_FIRST.match(row.text):
            break
        yield row.text, b"the first lines"
    begun = set()
    for row in lines:
        if FIRST.match(row.text) and row.parent not in begun:
            yield row.text, b"the top"
        elif not (COMMENT.match(row.text) or VERY_FIRST.match(row.text) or CONTINUES.match(row.text)):
            begun.add(row.parent)


def _preambles(lines: list[Row]) -> Iterator[Place]:
    """Annotations belong to the next line beside them, and so do comments that stand right above it."""
    waiting: dict[int, list[Row]] = {}
    for above, row in pairwise([*lines[:1], *lines]):
        earlier = waiting.pop(row.parent, [])
        if row.number > above.number + 1:
            earlier = [each for each in earlier if ANNOTATION.match(each.text)]
        is_directive = VERY_FIRST.match(row.text) or FIRST.match(row.text)
        if (COMMENT.match(row.text) or ANNOTATION.match(row.text)) and not is_directive:
            waiting[row.parent] = [*earlier, row]
        else:
            yield from ((each.text, row.text) for each in earlier)


def _continued_lines(text: bytes) -> Iterator[Place]:
    for above, line in pairwise(text.splitlines()):
        if WORD.search(line):
            yield line.strip(b" \t,\\"), b"after a backslash" if above.endswith(b"\\") else b"a line of its own"


def _children(language: Language, parent: "Node") -> Iterator[Place]:
    children = [node for node in parent.named_children if not is_preamble(node)]
    if parent.type in language.lists or "sequence" in parent.type:
        for before, item in pairwise(children):
            if (option := OPTION.fullmatch(text_of(before).strip())) and not OPTION.match(text_of(item)):
                yield b"value " + text_of(item).strip(), option[0]
            yield b"value " + text_of(item).strip(), b""
    if parent.type in language.blocks and language.governors != NEVER:
        governor = b"no label"
        for node in children:
            if re.match(language.governors, b"%b %b" % (node.type.encode(), text_of(node)[:20])):
                governor = b"label " + text_of(node)
            else:
                yield b"member " + (name_of(language, node) or text_of(node)), governor
    for case, following in zip(children, [*children[1:], None], strict=False):
        if case.type in language.cases and _falls_through(language, case):
            yield b"falls " + _label(case), b"into " + (_label(following) if following else b"")


def _has_fixed_size(language: Language, items: "Node") -> bool:
    if not (language.sized != NEVER and items.type in language.lists and items.parent):
        return False
    declaration = items.parent.parent or items.parent
    return bool(re.search(language.sized, text_of(declaration)[: items.start_byte - declaration.start_byte][-200:]))


def _positions(language: Language, parent: "Node", signatures: Signatures) -> Iterator[Place]:
    """An item that is known by its position belongs to the parameter that it fills, or else to that position."""
    items = [node for node in parent.named_children if not is_preamble(node)]
    if parent.type == "tuple" and all(item.type == "string" for item in items):
        return  # a list of names, by Python's custom
    callee = callee_of(parent)
    parameters = signatures.get(callee, []) if "argument" in parent.type else []
    for position, item in enumerate(items):
        if "parameter" not in parent.type:
            is_positional = is_passed_by_position(language, item)
        else:  # the callers of a required parameter conflict too, and are judged by their arguments
            is_positional = item.type in language.positional and not child(item, language.positional[item.type])
        if is_positional:
            owner = parameters[position] if position < len(parameters) else b"%d" % position
            yield b"item %b %b" % (callee, name_of(language, item) or text_of(item)), b"position " + owner


def _falls_through(language: Language, case: "Node") -> bool:
    last = case
    while last.type not in language.exits and (inner := [n for n in last.named_children if not is_preamble(n)]):
        last = inner[-1]
    return last.type not in language.exits


def _label(case: "Node") -> bytes:
    return re.split(rb"(?<!:):(?!:)", text_of(case), maxsplit=1)[0]
