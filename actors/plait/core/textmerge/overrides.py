"""Finds where one part of a file may override another: a name that is set twice, or code after a `return`.

This errs towards finding too much, since it only withholds a candidate. `duplicates.py` has the cases that are certain.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from plait.core.textmerge.duplicates import plain_scopes, repeats, scopes
from plait.core.textmerge.grammars import is_preamble, parse, text_of, walk
from plait.core.textmerge.languages import Language, language_of
from plait.core.textmerge.names import name_of, names_bound_by

if TYPE_CHECKING:
    from tree_sitter import Node

# Node kinds that can still run after an exit: `#else`, `rescue`, or a label that is jumped to.
STILL_REACHED = ("preproc_", "labeled_", "rescue", "ensure", "else", "function_declaration")

# Calls that release a resource. Making the same call twice is an error.
RELEASE = re.compile(rb"(?i)[\w.>$:-]*(?:free|close|release|unlock|dispose|destroy)\w*\(|delete ")


def overrides(path: str, text: bytes) -> Counter[bytes]:
    """Counts each name that is set again within one scope, and each repeated or unreachable statement."""
    language, root = language_of(path), parse(path, text)
    found: Counter[bytes] = Counter()
    groups = list(scopes(path, text) if root else plain_scopes(text, path))
    if language and root:
        for node in walk(root):
            if node.type in ("block_scalar", "code_fence_content"):  # a script in YAML or Markdown
                groups += plain_scopes(text_of(node))
            elif node.named_child_count > 1 or node.type in language.blocks:
                found.update(_overridden(language, node))
    for scope in groups:
        found.update(scope._replace(errs_towards_duplicates=True).duplicates)
    return found


def _overridden(language: Language, parent: "Node") -> Iterator[bytes]:
    children = [child for child in parent.named_children if not is_preamble(child)]
    imported = [name for child in children for name in names_bound_by(child)]
    yield from repeats([*imported, *filter(None, (name_of(language, child) for child in children))])
    if parent.type in language.blocks and parent.type != "if_statement":  # an `if`'s children are alternatives
        after_exits = (after for child, after in pairwise(children) if _is_exit(language, child))
        yield from (text_of(after) for after in after_exits if not after.type.startswith(STILL_REACHED))
        texts = [text_of(child) for child in children]
        yield from (second for first, second in pairwise(texts) if first == second)
        yield from repeats(filter(RELEASE.match, texts))
        calls = (re.match(language.declaring_call, text) for text in texts)
        yield from repeats(call[0].replace(b"'", b'"') for call in calls if call)
    if parent.type in language.grids:
        yield from (b"a ragged row" for row in children if row.named_child_count != children[0].named_child_count)


def _is_exit(language: Language, node: "Node") -> bool:
    is_wrapped = node.type == "expression_statement" and node.named_children
    return (node.named_children[0] if is_wrapped else node).type in language.exits
