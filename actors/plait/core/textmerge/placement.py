"""Checks that new text stays in the context that gives it meaning: after `private`, under a heading, or in a macro."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.core.textmerge.frameworks import NEVER
from plait.core.textmerge.grammars import parse, text_of
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of

if TYPE_CHECKING:
    from tree_sitter import Node

Place = tuple[bytes, bytes]  # a name or a text, and the context that governs it


def places(path: str, text: bytes) -> set[Place]:
    found = set(_continued_lines(text)) if re.search(rb"\\\r?\n", text) else set()
    language = language_of(path)
    if language and language.governors != NEVER and (root := parse(path, text)):
        found.update(_governed(language, root))
    return found


def is_misplaced(wanted: set[Place], actual: set[Place]) -> bool:
    """Whether something in `wanted` is in `actual` under another context.

    What is missing from `actual` altogether was merged with the other side's edit, and is not judged here.
    """
    present = {thing for thing, _ in actual}
    return any(thing in present for thing, _ in wanted - actual)


def _continued_lines(text: bytes) -> Iterator[Place]:
    for above, line in pairwise(text.splitlines()):
        if content := line.strip(b" \t\\"):
            yield b"line " + content, b"\\" if above.endswith(b"\\") else b""


def _governed(language: Language, root: "Node") -> Iterator[Place]:
    def governs(node: "Node") -> bool:
        return bool(re.match(language.governors, b"%b %b" % (node.type.encode(), text_of(node)[:20])))

    pending = [(root, b"")]
    for parent, governor in pending:
        for node in parent.named_children:
            if governs(node):
                governor = text_of(node).strip()
            elif node.named_child_count:
                pending.append((node, governor))
                if parent.type in language.blocks and not governs(node.named_children[0]):
                    yield name_of(language, node) or text_of(node).strip(), governor
